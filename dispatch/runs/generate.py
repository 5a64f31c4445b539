"""Export of the synthetic city's orders."""

from collections.abc import Mapping
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from dispatch.scenario.day_selection import select_dates
from dispatch.scenario.loading import load_scenario
from dispatch.scenario.schema import ScenarioLike
from dispatch.scenario.unused_settings import reject_unused_settings
from hexcommon.errors import InputError, format_suggestion
from hexcommon.files import check_not_input, write_atomically
from hexcommon.manifest import Manifest
from simulator.readers import wgs84_to_gcj02, write_csv
from simulator.readers.orders.order_set import is_csv_output
from simulator.synthetic.generator import SyntheticCity

LAYOUTS = ("own", "kdd")


def generate(
    scenario: ScenarioLike = None,
    *,
    days: int | None = None,
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
) -> pd.DataFrame:
    """Generate the synthetic city's orders as one table.

    Parameters
    ----------
    scenario : Scenario, str or Path, optional
        A TOML file, the name of a built-in scenario, or a loaded scenario. The default is `chengdu`.
    days : int, optional
        The number of days. It overrides `city.days`.
    seed : int, optional
        The random seed. It overrides the scenario's `seed`.
    settings : mapping, optional
        Scenario overrides by dotted key, such as `{"city.orders_per_day": 5000}`.

    Returns
    -------
    pandas.DataFrame
        One row per order, in order of request time.

    Raises
    ------
    InputError
        If a setting is invalid or has no effect on the orders.
    """
    city, dates = _open_city(scenario, days, seed, settings)
    return pd.concat([city.day(day) for day in dates], ignore_index=True)


def write_generated(
    out: str | Path,
    scenario: ScenarioLike = None,
    *,
    layout: str = "own",
    days: int | None = None,
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
    overwrite: bool = False,
) -> dict[date, int]:
    """Generate the synthetic city's orders, and write them one day at a time.

    Parameters
    ----------
    out : str or Path
        With `layout="own"`, a Parquet or CSV file; or, if it has no suffix, a directory with one Parquet file per
        day. With `layout="kdd"`, a directory.
    scenario, days, seed, settings
        As for `generate`.
    layout : {"own", "kdd"}, default "own"
        The columns to write: those of Hexdispatch, or those of the KDD Cup 2020.
    overwrite : bool, default False
        Whether to replace earlier output at `out`.

    Returns
    -------
    dict of date to int
        The number of orders on each day.

    Raises
    ------
    InputError
        If `layout` or a setting is invalid, or `out` exists and `overwrite` is false.
    """
    if layout not in LAYOUTS:
        raise InputError(f"There is no layout '{layout}'. {format_suggestion(layout, LAYOUTS)}")
    output_path = Path(out)
    is_directory = layout == "kdd" or not output_path.suffix
    is_csv_file = not is_directory and is_csv_output(out)
    check_not_input(output_path, [scenario] if isinstance(scenario, str | Path) else [])
    daily_file_names = [file.name for file in output_path.glob("synthetic-????-??-??.parquet")]
    manifest = Manifest.from_directory(output_path, daily_file_names)
    manifest.contains_orders = True

    order_counts: dict[date, int] = {}
    parquet_writer = None
    output = manifest.replace_files(overwrite) if is_directory else write_atomically(out, overwrite)
    with output as temporary_path:
        city, dates = _open_city(scenario, days, seed, settings)
        for day in dates:
            orders = city.day(day)
            if layout == "kdd":
                kdd_orders = _convert_to_kdd_layout(orders, city.timezone)
                kdd_orders.to_csv(temporary_path / f"order_{day:%Y%m%d}", header=False, index=False)
            elif is_directory:
                orders.to_parquet(temporary_path / f"synthetic-{day}.parquet", index=False)
            elif is_csv_file:
                write_csv(orders, temporary_path, append=bool(order_counts))
            else:
                table = pa.Table.from_pandas(orders, preserve_index=False)
                if parquet_writer is None:
                    parquet_writer = pq.ParquetWriter(temporary_path, table.schema)
                parquet_writer.write_table(table)
            order_counts[day] = len(orders)
        if parquet_writer is not None:
            parquet_writer.close()
    return order_counts


def _open_city(
    scenario: ScenarioLike, day_count: int | None, seed: int | None, settings: Mapping[str, Any] | None
) -> tuple[SyntheticCity, list[date]]:
    """Return the synthetic city and the selected dates."""
    overrides = dict(settings or {})
    if day_count is not None:
        overrides["city.days"] = day_count
    if seed is not None:
        overrides["seed"] = seed
    resolved_scenario = load_scenario(scenario, overrides)
    reject_unused_settings("generate", scenario, settings, [resolved_scenario])
    city = SyntheticCity(resolved_scenario.city, resolved_scenario.seed)
    return city, select_dates(city.dates, resolved_scenario.days)


def _convert_to_kdd_layout(orders: pd.DataFrame, timezone: str) -> pd.DataFrame:
    """Return `orders` with hexadecimal ids, Unix times, and GCJ-02 coordinates with the longitude first."""
    start_s = orders["request_time"].dt.tz_localize(timezone).dt.as_unit("s").astype(np.int64)
    columns = {
        "order_id": orders["order_id"].map("{:032x}".format),
        "start_s": start_s,
        "end_s": start_s + orders["duration_s"].astype(np.int64),
    }
    for endpoint in ("origin", "dest"):
        lat, lng = wgs84_to_gcj02(orders[f"{endpoint}_lat"].to_numpy(), orders[f"{endpoint}_lng"].to_numpy())
        columns[f"{endpoint}_lng"] = lng.round(6)
        columns[f"{endpoint}_lat"] = lat.round(6)
    columns["fare"] = orders["fare"]
    return pd.DataFrame(columns)
