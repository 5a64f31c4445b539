"""Aggregation of the tables of single runs into the tables of a `Study`."""

from collections.abc import Iterable
from datetime import date

import numpy as np
import pandas as pd

from dispatch.results.breakdown import SUMMED_COLUMNS
from dispatch.results.service_metrics import compute_worst_answer_rate
from dispatch.study.run_cache import RunTables
from simulator.districts import Districts
from simulator.metrics.run_metrics import LENGTH_NAMES

_CONCATENATED_TABLE_NAMES = ("runs", "hours", "quantiles", "by_district", "by_length")
_CELL_SUM_COLUMNS = ["orders", "matched", "completed", "income", "driver_hours"]


def aggregate_runs(
    runs: Iterable[tuple[str, int, date, RunTables]], districts: Districts
) -> dict[str, pd.DataFrame]:
    """Return the tables of a `Study` by field name, from the policy name, seed, date and tables of each run.

    Tables by cell are summed as `runs` is consumed, so that their memory does not grow with the number of days.
    """
    run_tables: dict[str, list[pd.DataFrame]] = {name: [] for name in _CONCATENATED_TABLE_NAMES}
    cell_totals: dict[str, pd.DataFrame] = {}
    for policy, seed, day, tables in runs:
        tables["by_district"] = _sum_by_district(tables["cells"], districts)
        tables["runs"]["worst_answer_rate"] = compute_worst_answer_rate(tables["by_district"])
        for name in _CONCATENATED_TABLE_NAMES:
            keys = pd.DataFrame(
                {"policy": policy, "seed": seed, "day": pd.Timestamp(day)}, tables[name].index
            )
            run_tables[name].append(keys.join(tables[name]))
        totals = tables["cells"].set_index("cell")[_CELL_SUM_COLUMNS]
        cell_totals[policy] = (
            cell_totals[policy].add(totals, fill_value=0) if policy in cell_totals else totals
        )

    study_tables = {name: pd.concat(tables, ignore_index=True) for name, tables in run_tables.items()}
    _broadcast_upper_bound(study_tables["runs"])
    study_tables["quantiles"] = _average_quantiles(study_tables["quantiles"])
    study_tables["by_length"]["length"] = np.array(LENGTH_NAMES)[study_tables["by_length"]["length"]]

    cells = pd.concat(cell_totals, names=["policy"]).reset_index()
    runs_per_policy = len(study_tables["runs"]) / len(cell_totals)
    cells[_CELL_SUM_COLUMNS] /= runs_per_policy
    district_ids = districts.compute_ids(cells["cell"].to_numpy())
    cells["district"] = districts.get_names(district_ids)
    cells["cell"] = cells["cell"].map("{:x}".format)
    study_tables["cells"] = cells

    district_names = dict(zip(district_ids, cells["district"], strict=True))
    study_tables["by_district"]["district"] = study_tables["by_district"]["district"].map(district_names)
    return study_tables


def _sum_by_district(cells: pd.DataFrame, districts: Districts) -> pd.DataFrame:
    district_ids = pd.Index(districts.compute_ids(cells["cell"].to_numpy()), name="district")
    return cells.groupby(district_ids)[SUMMED_COLUMNS].sum().query("orders > 0").reset_index()


def _broadcast_upper_bound(runs: pd.DataFrame) -> None:
    """Copy the `ceiling` column, which only the runs of `closest` compute, to the other policies' rows."""
    if "ceiling" in runs:
        runs["ceiling"] = runs.groupby(["seed", "day"])["ceiling"].transform("first")
        runs["ceiling_share"] = runs["income"] / runs["ceiling"].where(runs["ceiling"] > 0)


def _average_quantiles(quantiles: pd.DataFrame) -> pd.DataFrame:
    groups = quantiles.drop(columns=["seed", "day"]).groupby(["policy", "quantile"], sort=False)
    return groups.mean().reset_index()
