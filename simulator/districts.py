"""The definition of a district: one of the user's zones, or else a coarse H3 cell."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import h3.api.basic_int as h3
import numpy as np
import pandas as pd
from pydantic import Field

from hexcommon.errors import InputError
from hexcommon.settings import Settings
from simulator.geo.grid import get_cell_centres
from simulator.readers import ImportOptions
lazy from simulator.readers.gazetteer import name_h3_cells
lazy from simulator.readers.zones import Zones

# The id and name of the district that contains every cell outside the zones.
OUTSIDE_ID = -1
OUTSIDE_NAME = "Outside the zones"


class DistrictConfig(Settings):
    """The districts by which results are broken down."""

    zones: Path | None = Field(
        default=None,
        description="A shapefile, GeoJSON file or table of centres that defines the districts. Unset: "
        "`reading.zones` if that is set, and otherwise H3 cells.",
    )
    field: str | None = Field(
        default=None,
        description="The field of the zones file that names a district. Zones with the same value form one "
        "district. Unset: the zone id.",
    )
    resolution: int = Field(
        default=6,
        ge=3,
        le=10,
        description="The H3 resolution of the districts when there are no zones. A cell covers 36 km² at 6, and "
        "5 km² at 7.",
    )


@dataclass(frozen=True)
class Districts:
    """A mapping from H3 cells to districts that depends neither on the day nor on the other cells."""

    resolution: int = 6  # It applies only without `file`.
    file: str | None = None  # The zones file, which is read on first use.
    field: str | None = None
    swapped: bool = False  # Whether `file` has latitude and longitude exchanged.

    @classmethod
    def from_config(cls, config: DistrictConfig, reading: ImportOptions) -> Districts:
        """Use `config.zones`, or else `reading.zones`, or else H3 cells of `config.resolution`."""
        if config.zones:
            districts = cls(file=str(config.zones), field=config.field)
        elif reading.zones:
            districts = cls(
                file=str(reading.zones),
                field=config.field or reading.zone_id,
                swapped=reading.lat_lng == "swapped",
            )
        else:
            return cls(config.resolution)
        # Invalid zones are reported before any day is simulated. The order import has validated `reading.zones`.
        if config.zones or config.field:
            districts._validate_zones()
        return districts

    @cached_property
    def zones(self) -> Zones | None:
        """The zones of `file`, or None if the districts are H3 cells."""
        return Zones(self.file, self.field, self.swapped, "districts.field") if self.file else None

    def __getstate__(self) -> dict[str, Any]:
        """Include the loaded zones, because a worker on another machine may not have `file`."""
        return vars(self) | {"zones": self.zones}

    def compute_ids(self, cells: np.ndarray) -> np.ndarray:
        """Return the district id of each H3 id in `cells`.

        Without zones, the id is the H3 id of the parent cell. With zones, it is the index of the zone at the
        cell's centre. A cell whose centre is in no zone, as on a shore, takes the nearest zone within one edge
        length, or else OUTSIDE_ID.
        """
        inverse, unique_cells = pd.factorize(np.asarray(cells, np.uint64))
        if not len(unique_cells):
            return np.empty(0, np.int64)
        cell_resolution = h3.get_resolution(int(unique_cells[0]))
        if self.zones:
            edge_m = h3.average_hexagon_edge_length(cell_resolution, "m")
            return self.zones.locate_points(*get_cell_centres(unique_cells), edge_m)[inverse]
        parent_resolution = min(cell_resolution, self.resolution)
        parents = [h3.cell_to_parent(cell, parent_resolution) for cell in unique_cells.tolist()]
        return np.array(parents, np.int64)[inverse]

    def compute_indices(self, cells: np.ndarray) -> np.ndarray:
        """Return the district of each H3 id in `cells`, numbered from 0 in order of first appearance."""
        return pd.factorize(self.compute_ids(cells))[0]

    def get_names(self, ids: np.ndarray) -> np.ndarray:
        """Return a readable name for each district id in `ids`. A repeated name gets a numeric suffix."""
        unique_ids, inverse = np.unique(ids, return_inverse=True)
        if self.zones:
            names = pd.Series(np.append(self.zones.names, OUTSIDE_NAME)[unique_ids], dtype=str)
        else:
            names = pd.Series(name_h3_cells(unique_ids.tolist()), dtype=str)
        occurrence = names.groupby(names).cumcount() + 1
        unique_names = names.where(occurrence == 1, names + " (" + occurrence.astype(str) + ")")
        return unique_names.to_numpy(object)[inverse]

    def _validate_zones(self) -> None:
        if self.zones and self.zones.ids_without_shape:
            raise InputError(
                f"Zone '{self.zones.ids_without_shape[0]}' of {self.file} has no shape or centre "
                f"that can be read, so its "
                "orders would count in another district. Add a shape or centre, or remove the zone."
            )
