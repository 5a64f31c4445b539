"""The file format of a fitted policy: a zip of NumPy arrays, with the city data that matching a round needs.

The archive holds these arrays:

- `about`: JSON metadata, with the format version, the policy's name and parameters, and the city's rules.
- `cells` and `cell_district`: the H3 id and the district index of each cell of the grid.
- `times.NAME`: the fields of the travel time model.
- `INDEX.NAME`: the fitted arrays of the component with that index in `ResolvedPolicy.components`.
"""

import json
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

from dispatch.planning.policy import NamedArrays
from dispatch.planning.resolved_policy import ResolvedPolicy
from dispatch.policies.parameters import get_parameters, list_parameterized_components
from dispatch.scenario.policy_names import parse_policy_spec
from hexcommon.errors import InputError
from simulator.city import City
from simulator.config import RulesConfig
from simulator.geo.grid import Grid
from simulator.geo.plane import Plane
from simulator.travel.times import TravelTimes

FORMAT_NAME = "hexdispatch.policy"
FORMAT_VERSION = 1
MAX_UNCOMPRESSED_GIB = 4
_GIB_BYTES = 2**30


@dataclass(frozen=True)
class SavedPolicy:
    """The contents of a policy file."""

    name: str  # the built-in policy and its add-ons, without parameters
    parameters: list[dict[str, Any]]  # one entry for each of `list_parameterized_components`
    fitted_arrays: list[NamedArrays]  # one entry for each of `ResolvedPolicy.components`
    rules: RulesConfig
    plane: Plane
    grid: Grid
    travel_times: TravelTimes
    cell_district: np.ndarray  # the district index of each cell of `grid`
    timezone: str | None
    day_start_s: float  # the start of a service day, in seconds from midnight

    @classmethod
    def from_policy(
        cls, spec: str, policy: ResolvedPolicy, city: City, timezone: str | None, day_start_s: float
    ) -> SavedPolicy:
        """Capture `policy`, which was built from the name `spec` and fitted in `city`."""
        return cls(
            name="+".join(part.name for part in parse_policy_spec(spec.lower())),
            parameters=[
                get_parameters(component) for component in list_parameterized_components(policy.instance)
            ],
            fitted_arrays=[component._export_arrays() for component in policy.components],
            rules=city.rules,
            plane=city.plane,
            grid=city.grid,
            travel_times=city.times,
            cell_district=city.districts.compute_indices(city.grid.cells),
            timezone=timezone,
            day_start_s=day_start_s,
        )

    @classmethod
    def from_file(cls, path: str | Path) -> SavedPolicy:
        """Read the file `path`. Raise InputError if it is missing, damaged, too large or in an unknown format."""
        if not Path(path).is_file():
            raise InputError(
                f"There is no policy file {path}. `dispatch learn --policy NAME --out PATH` writes one."
            )
        try:
            arrays = _read_archive(path)
            metadata = json.loads(str(arrays["about"]))
            if metadata["format"] != FORMAT_NAME:
                raise InputError(
                    f"{path} has the format {metadata['format']!r}, not {FORMAT_NAME!r}. "
                    "`dispatch learn --policy NAME --out PATH` writes a policy file."
                )
            if metadata["version"] > FORMAT_VERSION:
                raise InputError(
                    f"{path} has format version {metadata['version']}, from a later Hexdispatch; this one reads up "
                    f"to version {FORMAT_VERSION}. Upgrade to read it."
                )
            return cls._from_arrays(arrays, metadata)
        except InputError:  # It is a ValueError, so the next clause would catch it.
            raise
        except (OSError, ValueError, LookupError, TypeError, zipfile.BadZipFile, zlib.error) as error:
            raise InputError(
                f"{path} is damaged, or not a file of `dispatch learn --policy` ({error})."
            ) from error

    @classmethod
    def _from_arrays(cls, arrays: NamedArrays, metadata: dict[str, Any]) -> SavedPolicy:
        grid = Grid.from_cell_ids(arrays["cells"].tolist())
        # The districts are renumbered from 0, because compiled code uses them as indices without bounds checks.
        _, cell_district = np.unique(arrays["cell_district"], return_inverse=True)
        return cls(
            name=metadata["name"],
            parameters=metadata["parameters"],
            fitted_arrays=[_select_by_prefix(arrays, f"{index}.") for index in range(metadata["parts"])],
            rules=RulesConfig(**metadata["rules"]),
            plane=Plane(*metadata["plane"]),
            grid=grid,
            travel_times=TravelTimes.from_arrays(_select_by_prefix(arrays, "times.")),
            cell_district=cell_district.reshape(grid.cells.shape),
            timezone=metadata["timezone"],
            day_start_s=metadata["opens_s"],
        )

    def write_archive(self, file: IO[bytes]) -> None:
        """Write the policy to the open binary `file`."""
        metadata = {
            "name": self.name,
            "parameters": self.parameters,
            "timezone": self.timezone,
            "opens_s": self.day_start_s,
            "format": FORMAT_NAME,
            "version": FORMAT_VERSION,
            "rules": self.rules.model_dump(),
            "plane": [self.plane.lat, self.plane.lng],
            "parts": len(self.fitted_arrays),
        }
        arrays = _add_prefix(self.travel_times.to_arrays(), "times.")
        for index, component_arrays in enumerate(self.fitted_arrays):
            arrays |= _add_prefix(component_arrays, f"{index}.")
        arrays["about"] = json.dumps(metadata)
        arrays["cells"] = self.grid.cells
        arrays["cell_district"] = self.cell_district
        np.savez_compressed(file, allow_pickle=False, **arrays)


def _read_archive(path: str | Path) -> NamedArrays:
    """Return all arrays in the file `path`, after checking its uncompressed size."""
    with zipfile.ZipFile(path) as archive:
        size_gib = sum(member.file_size for member in archive.infolist()) / _GIB_BYTES
    if size_gib > MAX_UNCOMPRESSED_GIB:
        raise InputError(
            f"{path} decompresses to {size_gib:,.1f} GiB; the limit is {MAX_UNCOMPRESSED_GIB} GiB."
        )
    with np.load(path, allow_pickle=False) as file:
        return dict(file)


def _add_prefix(arrays: NamedArrays, prefix: str) -> dict[str, Any]:
    return {prefix + name: array for name, array in arrays.items()}


def _select_by_prefix(arrays: NamedArrays, prefix: str) -> NamedArrays:
    """Return the arrays whose names begin with `prefix`, with the prefix removed."""
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}
