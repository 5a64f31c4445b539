"""The marginal value of a driver, as a function of the time, the cell, and the nearby supply and demand."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.sparse import csr_array

from hexcommon.errors import InputError
from hexcommon.units import DAY_S, HOUR_S
from learning.cells import compute_parents, get_resolution
from learning.marginal.neighbourhoods import Neighbourhoods
from learning.marginal.samples import DRIVER_STATUSES, FEATURE_COUNT, STEP_S
from learning.tabular.evaluation import compute_covered_interval
from learning.transitions import Transitions

# Two rings of finer cells would not span a pickup.
MAX_RESOLUTION = 8
# The table extends past the end of the day, because the last rides do.
TAIL_S = 3 * HOUR_S
NEIGHBOUR_WEIGHT = 0.4
MIN_KERNEL_RADIUS_M = 1000.0
DEMAND_KERNEL_STEPS = 3
# The initial price of a second, as a fraction of the income from a second of riding.
INITIAL_PRICE_FRACTION = 0.25


@dataclass(frozen=True)
class MarginalValueFunction:
    """The marginal value M of a driver, in units of `mean_fare`.

    M = cell_advantage[step, cell] - (the integral of time_price so far) + feature_weights[status] . features
    """

    cells: np.ndarray  # H3 ids.
    radius_m: float  # The maximum pickup distance.
    mean_fare: float
    mean_ride_s: float
    demand: np.ndarray  # The expected number of orders, with shape (steps, cells).
    time_price: np.ndarray  # The shadow price of a second of driver time, by step.
    cell_advantage: np.ndarray  # It has the shape (steps, cells).
    feature_weights: np.ndarray  # It has the shape (statuses, features).
    # The city's mean number of free drivers by step, or a negative value if unknown.
    free_driver_counts: np.ndarray

    @classmethod
    def from_transitions(cls, days: Sequence[Transitions], radius_m: float) -> MarginalValueFunction:
        """Return the initial function on the cells and hours of `days`. Its `demand` is 0."""
        if not days or not all(len(day.record.orders) for day in days):
            raise InputError("Marginal values need past days with their orders.")
        visited_cells = [
            np.unique(day.cells[day.record.orders[end]]) for day in days for end in ("origin", "dest")
        ]
        cells = np.unique(np.concatenate(visited_cells))
        cells = np.unique(compute_parents(cells, min(get_resolution(cells), MAX_RESOLUTION)))
        _, end_s = compute_covered_interval(days)
        step_count = math.ceil((max(DAY_S, end_s) + TAIL_S) / STEP_S)
        mean_ride_s = max(float(days[-1].record.orders["duration_s"].mean()), 1.0)
        return cls(
            cells=cells,
            radius_m=radius_m,
            mean_fare=1.0,
            mean_ride_s=mean_ride_s,
            demand=np.zeros((step_count, len(cells))),
            time_price=np.full(step_count, INITIAL_PRICE_FRACTION / mean_ride_s),
            cell_advantage=np.zeros((step_count, len(cells))),
            feature_weights=np.zeros((len(DRIVER_STATUSES), FEATURE_COUNT)),
            free_driver_counts=np.full(step_count, -1.0),
        )

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> MarginalValueFunction:
        """Invert `to_arrays`. The shapes are validated, because compiled code does not check bounds."""

        def read_array(key: str, *shape: int) -> np.ndarray:
            return np.asarray_chkfinite(arrays[key], float).reshape(shape)

        cells = np.asarray(arrays["cells"], np.uint64)
        # Interpolation needs at least two steps.
        step_count = max(len(arrays["price"]), 2)
        return cls(
            cells=cells,
            radius_m=float(arrays["radius_m"]),
            mean_fare=float(arrays["fare"]),
            mean_ride_s=float(arrays["ride_s"]),
            demand=read_array("demand", step_count, len(cells)),
            time_price=read_array("price", step_count),
            cell_advantage=read_array("lead", step_count, len(cells)),
            feature_weights=read_array("effects", len(DRIVER_STATUSES), FEATURE_COUNT),
            free_driver_counts=read_array("free", step_count),
        )

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the fields under the keys that a saved policy stores."""
        return {
            "cells": self.cells,
            "radius_m": np.asarray(self.radius_m),
            "fare": np.asarray(self.mean_fare),
            "ride_s": np.asarray(self.mean_ride_s),
            "demand": self.demand,
            "price": self.time_price,
            "lead": self.cell_advantage,
            "effects": self.feature_weights,
            "free": self.free_driver_counts,
        }

    def estimate_demand(self, days: Sequence[Transitions]) -> MarginalValueFunction:
        """Return a copy whose `demand` and `mean_fare` are estimated from `days`."""
        order_counts = np.zeros(self.cell_advantage.shape)
        day_counts = np.zeros(len(order_counts))
        for day in days:
            orders = day.record.orders
            steps = np.minimum(orders["request_s"] // STEP_S, len(day_counts) - 1).astype(int)
            origins = self.neighbourhoods.find_nearest(day.cells)[orders["origin"]]
            np.add.at(order_counts, (steps, origins), 1)
            start_s, end_s = day.covered_s
            day_counts[int(start_s // STEP_S) : int(end_s // STEP_S) + 1] += 1
        order_counts = gaussian_filter1d(order_counts, DEMAND_KERNEL_STEPS, axis=0, mode="constant")
        day_counts = gaussian_filter1d(day_counts, DEMAND_KERNEL_STEPS, axis=0, mode="constant")
        mean_fare = float(np.concatenate([day.record.orders["fare"] for day in days]).mean(dtype=float))
        return replace(
            self, demand=order_counts / np.maximum(day_counts, 1e-3)[:, None], mean_fare=mean_fare or 1.0
        )

    @property
    def table(self) -> np.ndarray:
        """M without the feature term, at the middle of each step, with shape (steps, cells)."""
        return self.cell_advantage - STEP_S * (np.cumsum(self.time_price) - self.time_price / 2)[:, None]

    @cached_property
    def neighbourhoods(self) -> Neighbourhoods:
        """The spatial index of `cells`."""
        return Neighbourhoods(self.cells)

    @cached_property
    def neighbour_kernel(self) -> csr_array:
        """The weights of a sum over each cell and its adjacent cells."""
        return self.neighbourhoods.build_neighbour_kernel(NEIGHBOUR_WEIGHT)

    @cached_property
    def pickup_kernel(self) -> csr_array:
        """The weights of a sum over the cells within the pickup radius. They fall linearly, to 0.3 at the radius."""
        radius_m = max(self.radius_m, MIN_KERNEL_RADIUS_M)
        kernel = self.neighbourhoods.compute_typical_distances(radius_m)
        kernel.data = np.minimum(1.3 - kernel.data / radius_m, 1)
        return kernel
