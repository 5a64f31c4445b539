"""Readers for the auxiliary files of the KDD Cup 2020 dataset: cancellation curves, grid and idle transitions."""

import glob
import re
from pathlib import Path

import numpy as np
import pandas as pd

from hexcommon.errors import InputError
from hexcommon.units import HOURS_PER_DAY
from simulator.geo.datum import gcj02_to_wgs84
from simulator.readers.columns import CANCEL_COLUMNS, MAX_LAT, MAX_LNG
from simulator.readers.tables.numbers import to_degrees, to_numbers
from simulator.readers.tables.synonyms import HEXAGON_CORNERS
from simulator.readers.tables.table import TableSource, read_table
from simulator.readers.tables.text import as_text

# Matches the names of the dataset's files that do not contain orders.
AUXILIARY_FILE_PATTERN = re.compile(
    r"_cancel_prob|^hexagon_grid_table|^idle_transition_probability|^gps_\d{8}"
)


def find_cancellation_file(orders_path: Path) -> Path | None:
    """Return the `_cancel_prob` file of `orders_path`, from its directory or a sibling `*cancel*` directory."""
    directory = orders_path.absolute().parent
    pattern = glob.escape(orders_path.name.partition(".")[0]) + "_cancel_prob*"
    matches = list(directory.glob(pattern)) or list(directory.parent.glob(f"*cancel*/{pattern}"))
    return min(matches, default=None)


def read_cancellation_curves(path: Path) -> pd.DataFrame:
    """Read cancellation probabilities by pickup distance from `path`, indexed by unique order id."""
    column_names = ["order_id", *CANCEL_COLUMNS]
    rows = read_table(path, names=column_names, require=column_names).drop_duplicates("order_id")
    curves = pd.DataFrame({name: to_numbers(rows[name]) for name in CANCEL_COLUMNS})
    return curves.set_index(rows["order_id"])


def read_kdd_grid(source: TableSource) -> pd.DataFrame:
    """Read the KDD Cup's hexagon grid, and return the centre of each cell.

    Parameters
    ----------
    source : str, pathlib.Path or pandas.DataFrame
        A table of `grid_id` and six corners, each as a GCJ-02 longitude and latitude.

    Returns
    -------
    pandas.DataFrame
        The columns `grid_id`, `lat` and `lng`, in WGS-84. Rows that are not valid hexagons are omitted.

    Raises
    ------
    InputError
        If a column is missing, or at least half of the rows are not valid hexagons.
    """
    column_names = ["grid_id"]
    for corner in HEXAGON_CORNERS:
        column_names += [f"lng{corner}", f"lat{corner}"]
    rows = read_table(source, names=column_names, require=column_names)
    lat = np.mean([to_degrees(rows[f"lat{corner}"]) for corner in HEXAGON_CORNERS], axis=0)
    lng = np.mean([to_degrees(rows[f"lng{corner}"]) for corner in HEXAGON_CORNERS], axis=0)
    # A centre within one degree of (0, 0) is treated as invalid too.
    is_valid = (np.abs(lat) <= MAX_LAT) & (np.abs(lng) <= MAX_LNG) & (np.hypot(lat, lng) > 1)
    if is_valid.mean() <= 0.5:
        raise InputError(
            f"Only {is_valid.sum():,} of the {len(rows):,} rows of the grid table are an id and six corners, "
            "each as longitude, latitude."
        )
    lat, lng = gcj02_to_wgs84(lat[is_valid], lng[is_valid])
    return pd.DataFrame({"grid_id": as_text(rows["grid_id"])[is_valid].array, "lat": lat, "lng": lng})


def read_idle_transitions(source: TableSource) -> pd.DataFrame:
    """Read the KDD Cup's probabilities that an idle driver moves from one grid cell to another.

    Parameters
    ----------
    source : str, pathlib.Path or pandas.DataFrame
        A table with the four columns of the result, in that order if it has no header.

    Returns
    -------
    pandas.DataFrame
        The columns `hour` (0 to 23), `origin` and `destination` (grid ids, as text), and `probability`.

    Raises
    ------
    InputError
        If a column is missing or a row is invalid.
    """
    column_names = ["hour", "origin", "destination", "probability"]
    rows = read_table(source, names=column_names, require=column_names)[column_names]
    hour = to_numbers(rows["hour"])
    probability = to_numbers(rows["probability"])
    origin = as_text(rows["origin"])
    destination = as_text(rows["destination"])
    is_valid = (
        hour.isin(range(HOURS_PER_DAY)) & probability.between(0, 1) & (origin != "") & (destination != "")
    )
    if not is_valid.all():
        invalid_row = ", ".join(as_text(rows.loc[is_valid.idxmin()]))
        raise InputError(
            f"An idle transition must be an hour (0-23), two grid ids and a probability, got {invalid_row}."
        )
    return rows.assign(
        hour=hour.astype("int64"), origin=origin, destination=destination, probability=probability
    )
