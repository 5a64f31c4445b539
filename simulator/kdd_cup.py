"""Support for the KDD Cup 2020: Didi's hexagons, its idle transitions, and the contest's two scores."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from hexcommon.errors import InputError
from hexcommon.units import HOURS_PER_DAY
from simulator.fleet.drift import STAY, NeighbourDrift, compute_cumulative_probabilities
from simulator.geo.grid import Grid
from simulator.geo.sphere import EARTH_RADIUS_M, to_points
from simulator.metrics.run_log import RunLog
from simulator.metrics.run_metrics import Metrics
from simulator.observation.briefing import Briefing
from simulator.random_streams import StreamId, compute_keys, draw_uniform
from simulator.readers import read_idle_transitions, read_kdd_grid

# Didi's hexagons have edges of about 620 m, so a location farther than this from every centre is in no hexagon.
MAX_CENTRE_DISTANCE_M = 1000
MAX_DESTINATIONS_PER_CELL = 24


class NamedLocations:
    """Named points, such as the centres of hexagons, with a nearest-neighbour index."""

    def __init__(self, names: np.ndarray, lat: np.ndarray, lng: np.ndarray) -> None:
        self.names = pd.Index(names)
        self.lat = lat
        self.lng = lng
        self._tree = KDTree(to_points(lat, lng) * EARTH_RADIUS_M)

    @classmethod
    def from_kdd_grid(cls, path: Path) -> NamedLocations:
        """Read the hexagon centres from Didi's grid table at `path`."""
        table = read_kdd_grid(path).drop_duplicates("grid_id")
        return cls(table["grid_id"].to_numpy(), table["lat"].to_numpy(), table["lng"].to_numpy())

    @classmethod
    def from_grid(cls, grid: Grid) -> NamedLocations:
        """Return the cell centres of `grid`."""
        return cls(grid.names, grid.lat, grid.lng)

    def find_nearest(self, lat: np.ndarray, lng: np.ndarray, within_m: float = np.inf) -> np.ndarray:
        """Return the index of the point nearest to each location, or -1 if it is farther than `within_m`."""
        distance_m, index = self._tree.query(to_points(lat, lng) * EARTH_RADIUS_M)
        return np.where(distance_m <= within_m, index, -1)


@dataclass(frozen=True)
class TransitionDrift:
    """A `DriftModel` that follows Didi's idle transitions, whose hours are read as local time.

    A cell and hour that the transitions do not cover falls back to `NeighbourDrift`.
    """

    hexagons: NamedLocations
    # The columns are hour, origin, destination (indices into `hexagons`) and probability.
    moves: pd.DataFrame

    @classmethod
    def from_files(cls, transitions_path: Path, grid_path: Path) -> TransitionDrift:
        """Read Didi's idle transitions, and keep those between hexagons of the grid table."""
        hexagons = NamedLocations.from_kdd_grid(grid_path)
        moves = read_idle_transitions(transitions_path)
        moves = moves.assign(
            origin=hexagons.names.get_indexer(moves["origin"]),
            destination=hexagons.names.get_indexer(moves["destination"]),
        )
        moves = moves[(moves["origin"] >= 0) & (moves["destination"] >= 0)]
        if moves.empty:
            raise InputError(f"{transitions_path} has no transition between hexagons of {grid_path}.")
        return cls(hexagons, moves)

    def build_table(self, grid: Grid, arrival_counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """See `DriftModel.build_table`."""
        moves = self._map_moves_to_cells(grid)
        destinations = np.full((len(grid.cells), MAX_DESTINATIONS_PER_CELL), STAY, np.int32)
        destinations[moves["cell"], moves["rank"]] = moves["dest_cell"]
        weights = np.zeros((HOURS_PER_DAY, *destinations.shape))
        np.add.at(weights, (moves["hour"].astype(int), moves["cell"], moves["rank"]), moves["probability"])

        is_uncovered = weights.sum(axis=2, keepdims=True) == 0
        fallback_weights = np.where(is_uncovered, NeighbourDrift().compute_weights(grid, arrival_counts), 0.0)
        probabilities = compute_cumulative_probabilities(np.concatenate([weights, fallback_weights], axis=2))
        return np.hstack([destinations, grid.neighbours]), probabilities

    def _map_moves_to_cells(self, grid: Grid) -> pd.DataFrame:
        """Return the likeliest moves from each `cell` of `grid`, each with its `dest_cell` and that cell's `rank`."""
        cells = pd.DataFrame(
            {"origin": self.hexagons.find_nearest(grid.lat, grid.lng, MAX_CENTRE_DISTANCE_M)}
        )
        moves = cells.rename_axis("cell").reset_index().merge(self.moves, on="origin")
        cell_by_hexagon = NamedLocations.from_grid(grid).find_nearest(
            self.hexagons.lat, self.hexagons.lng, MAX_CENTRE_DISTANCE_M
        )
        stays = moves["origin"] == moves["destination"]
        moves["dest_cell"] = np.where(stays, STAY, cell_by_hexagon[moves["destination"]])
        totals = moves.groupby(["cell", "dest_cell"])["probability"].sum()
        ranks = totals.sort_values(ascending=False, kind="stable").groupby("cell").cumcount().rename("rank")
        moves = moves.join(ranks, on=["cell", "dest_cell"])
        return moves[moves["rank"] < MAX_DESTINATIONS_PER_CELL]


def select_controlled_drivers(briefing: Briefing, count: int) -> np.ndarray:
    """Return the indices of the `count` drivers that an agent may reposition. They do not depend on the policy."""
    keys = compute_keys(briefing.driver_ids, briefing.seed, briefing.date)
    return np.argsort(draw_uniform(keys, StreamId.CONTROLLED_DRIVERS))[:count]


def compute_contest_scores(metrics: Metrics, log: RunLog, controlled_count: int) -> dict[str, float]:
    """Return the total reward of completed orders, and the controlled drivers' mean income per hour online."""
    controlled_ids = log.driver_ids[select_controlled_drivers(log.briefing, controlled_count)]
    is_controlled = metrics.by_driver["driver_id"].isin(controlled_ids)
    hourly_income = metrics.by_driver["income_per_driver_hour"][is_controlled]
    return {"dispatch_score": metrics.overall["income"], "reposition_score": float(hourly_income.mean())}
