"""The metrics of a run, derived from its log: overall, and by hour, cell, trip length and driver."""

from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from hexcommon.errors import InputError
from hexcommon.jit.decorators import jit_allocating
from hexcommon.units import HOUR_S, HOURS_PER_DAY, KILOMETRE_M
from simulator.day import ORIGIN_ROW
from simulator.engine.activities import ACTIVITY_LABELS, Activity, OrderStatus, list_activities
from simulator.geo.grid import format_cell_ids, get_cell_centres
from simulator.metrics.run_log import RunLog

# The hourly income of a driver with less time on duty is too noisy for the measures of dispersion.
MIN_HOURS_FOR_SPREAD = 0.5
# The bands of a trip's great-circle length.
LENGTH_EDGES_M = (1000, 2000, 3000, 5000, 8000, 15_000)
LENGTH_NAMES = (
    f"under {LENGTH_EDGES_M[0] // KILOMETRE_M} km",
    *(f"{low_m // KILOMETRE_M} to {high_m // KILOMETRE_M} km" for low_m, high_m in pairwise(LENGTH_EDGES_M)),
    f"over {LENGTH_EDGES_M[-1] // KILOMETRE_M} km",
)
# The columns of a table of driver hours: free, driving to a pickup, and carrying a passenger.
FREE_COLUMN = 0
PICKUP_COLUMN = 1
OCCUPIED_COLUMN = 2
HOURS_COLUMN_COUNT = 3


class _DriverHours(NamedTuple):
    """Tables of driver hours, each with HOURS_COLUMN_COUNT columns."""

    by_hour: np.ndarray
    by_cell: np.ndarray
    by_driver: np.ndarray


class _OrderValues(NamedTuple):
    """The terms of the order metrics, with one entry per order. An entry is 0 where it does not apply."""

    is_matched: np.ndarray
    is_completed: np.ndarray
    income: np.ndarray
    pickup_m: np.ndarray
    wait_s: np.ndarray


class Metrics:
    """The metrics of `log`, computed on first use.

    An order counts in the hour and cell of its request. Driver time counts in the hour in which it is spent, and in
    the cell where its interval began. The warm-up is excluded: it ends at `warmup_end_s`, and `scored_orders` is
    the slice of the orders after it.
    """

    def __init__(self, log: RunLog) -> None:
        warmup_s = log.briefing.rules.warmup_s
        self.log = log
        self.warmup_end_s = log.day.start_s + warmup_s
        self.scored_orders = slice(np.searchsorted(log.day.request_s, self.warmup_end_s), None)
        if log.day.request_s[-1] < self.warmup_end_s:
            raise InputError(
                f"rules.warmup_s = {warmup_s:g} excludes every order of {log.day.date}. Shorten it."
            )

    @cached_property
    def overall(self) -> dict[str, float]:
        """The metrics of the whole run, by name."""
        totals = self._aggregate_orders(None, self._driver_hours.by_hour.sum(axis=0, keepdims=True))
        metrics = {name: column[0].item() for name, column in totals.items()}
        incomes = self.hourly_incomes
        gini_weights = 2 * np.arange(len(incomes)) + 1 - len(incomes)
        empty_km = float(
            self.km_by_activity[
                [
                    activity
                    for activity in list_activities(self.log.riders is not None)
                    if activity != Activity.OCCUPIED
                ]
            ].sum()
        )
        return metrics | {
            "driver_income_sd": float(incomes.std()) if len(incomes) else np.nan,
            "driver_income_gini": float(
                compute_ratio((gini_weights * incomes).sum(), len(incomes) * incomes.sum())
            ),
            "empty_km": empty_km,
            "reposition_km": float(self.km_by_activity[Activity.REPOSITION]),
            "net_income": metrics["income"] - self.log.briefing.rules.cost_per_km * empty_km,
            "drivers": int(np.count_nonzero(self._driver_hours.by_driver.sum(axis=1))),
            "rounds": self.log.round_count,
        }

    @cached_property
    def by_hour(self) -> pd.DataFrame:
        """The metrics by `hour`. Hours from 24 up are after midnight."""
        table = pd.DataFrame(self._aggregate_orders(self.log.day.hour, self._driver_hours.by_hour))
        return _drop_empty_rows(table.rename_axis("hour").reset_index())

    @cached_property
    def by_cell(self) -> pd.DataFrame:
        """`cell_totals`, with each cell's H3 id as a string, its centre, and the name of its district."""
        districts = self.log.briefing.districts
        cells = self.cell_totals["cell"].to_numpy()
        lat, lng = get_cell_centres(cells)
        table = pd.DataFrame({"cell": format_cell_ids(cells), "lat": lat, "lng": lng})
        table = table.join(self.cell_totals.drop(columns="cell"))
        return table.assign(district=districts.get_names(districts.compute_ids(cells)))

    @cached_property
    def cell_totals(self) -> pd.DataFrame:
        """The metrics by H3 id in `cell`. An order counts in the cell of its origin, even outside the city's grid."""
        grid_cells = self.log.briefing.grid.cells
        origin_cells = self.log.day.cells[ORIGIN_ROW]
        cells = np.union1d(grid_cells, pd.unique(origin_cells))
        hours = np.zeros((len(cells), HOURS_COLUMN_COUNT))
        hours[np.searchsorted(cells, grid_cells)] = self._driver_hours.by_cell
        totals = self._aggregate_orders(np.searchsorted(cells, origin_cells), hours)
        return _drop_empty_rows(pd.DataFrame({"cell": cells} | totals))

    @cached_property
    def by_length(self) -> pd.DataFrame:
        """The order metrics by `length`, which is an index into LENGTH_NAMES."""
        bands = np.searchsorted(LENGTH_EDGES_M, self.log.day.trip_m, "right")
        table = pd.DataFrame(self._aggregate_orders(bands, np.zeros((len(LENGTH_NAMES), HOURS_COLUMN_COUNT))))
        table = table.drop(columns=["driver_hours", "income_per_driver_hour", "utilisation"])
        return table.rename_axis("length").reset_index()

    @cached_property
    def by_driver(self) -> pd.DataFrame:
        """The income, hours and utilisation of each driver who was on duty."""
        hours = self._driver_hours.by_driver.sum(axis=1)
        columns = {
            "driver_id": self.log.driver_ids,
            "income": self._driver_income,
            "driver_hours": hours,
            "income_per_driver_hour": compute_ratio(self._driver_income, hours),
            "utilisation": compute_ratio(self._driver_hours.by_driver[:, OCCUPIED_COLUMN], hours),
        }
        return pd.DataFrame(columns)[hours > 0].reset_index(drop=True)

    @cached_property
    def hourly_incomes(self) -> np.ndarray:
        """The sorted incomes per hour of the drivers with at least MIN_HOURS_FOR_SPREAD on duty."""
        hours = self._driver_hours.by_driver.sum(axis=1)
        return np.sort(compute_ratio(self._driver_income, hours)[hours >= MIN_HOURS_FOR_SPREAD])

    @property
    def waits_s(self) -> np.ndarray:
        """The time from request to pickup of each completed order."""
        values = self._order_values
        return values.wait_s[self.scored_orders][values.is_completed[self.scored_orders]]

    @property
    def off_network_share(self) -> float:
        """The fraction of orders whose origin or destination is off the road network."""
        orders = self.log.order_records[self.scored_orders]
        return float(np.mean((orders["origin"]["access_node"] < 0) | (orders["dest"]["access_node"] < 0)))

    @cached_property
    def km_by_activity(self) -> np.ndarray:
        """The straight-line kilometres driven in each activity. For SERVE, only the drive to the pickup counts."""
        log = self.log
        km = (
            _sum_distance_by_activity(log.activity_records, len(log.driver_ids), self.warmup_end_s)
            / KILOMETRE_M
        )
        if log.riders is None:
            pickup_m = np.where(self._order_values.is_completed, self._order_values.pickup_m, 0.0)
            km[Activity.SERVE] = pickup_m[self.scored_orders].sum() / KILOMETRE_M
        return km

    def _aggregate_orders(self, groups: np.ndarray | None, hours: np.ndarray) -> dict[str, np.ndarray]:
        """Return the metrics of each group, from each order's index in `groups` and each group's driver `hours`.

        If `groups` is None, all orders form one group.
        """

        def sum_by_group(terms: np.ndarray) -> np.ndarray:
            if groups is None:
                return terms[self.scored_orders].sum(dtype=float, keepdims=True)
            return np.bincount(groups[self.scored_orders], terms[self.scored_orders], len(hours))

        values = self._order_values
        order_counts = sum_by_group(np.ones(len(values.income)))
        matched_counts = sum_by_group(values.is_matched)
        completed_counts = sum_by_group(values.is_completed)
        income = sum_by_group(values.income)
        duty_hours = hours.sum(axis=1)
        return {
            "orders": order_counts.astype(int),
            "matched": matched_counts.astype(int),
            "completed": completed_counts.astype(int),
            "answer_rate": compute_ratio(matched_counts, order_counts),
            "completion_rate": compute_ratio(completed_counts, order_counts),
            "income": income,
            "driver_hours": duty_hours,
            "income_per_driver_hour": compute_ratio(income, duty_hours),
            "pickup_m": compute_ratio(sum_by_group(values.pickup_m), matched_counts),
            "wait_s": compute_ratio(sum_by_group(values.wait_s), completed_counts),
            "utilisation": compute_ratio(hours[:, OCCUPIED_COLUMN], duty_hours),
        }

    @cached_property
    def _order_values(self) -> _OrderValues:
        offers = self.log.final_offers
        is_matched = offers["status"] != OrderStatus.WAITING
        is_completed = offers["status"] == OrderStatus.COMPLETED
        return _OrderValues(
            is_matched=is_matched,
            is_completed=is_completed,
            income=np.where(is_completed, self.log.fares, 0.0),
            pickup_m=np.where(is_matched, offers["pickup_m"], 0.0),
            wait_s=np.where(is_completed, self.log.pickup_s - self.log.day.request_s, 0.0),
        )

    @cached_property
    def _driver_income(self) -> np.ndarray:
        drivers = self.log.final_offers["driver"][self.scored_orders]
        income = self._order_values.income[self.scored_orders]
        # Unmatched orders have the driver index -1, and fall into the first bin, which is dropped.
        return np.bincount(drivers + 1, income, len(self.log.driver_ids) + 1)[1:]

    @cached_property
    def _driver_hours(self) -> _DriverHours:
        log = self.log
        hour_count = max(int(log.activity_records["end_s"].max(initial=0) / HOUR_S) + 1, HOURS_PER_DAY)
        tables = _DriverHours(
            by_hour=np.zeros((hour_count, HOURS_COLUMN_COUNT)),
            by_cell=np.zeros((len(log.briefing.grid.cells), HOURS_COLUMN_COUNT)),
            by_driver=np.zeros((len(log.driver_ids), HOURS_COLUMN_COUNT)),
        )
        _accumulate_driver_hours(
            log.activity_records, np.ascontiguousarray(log.pickup_s), self.warmup_end_s, *tables
        )
        return tables


def compute_ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Return `numerator / denominator`, or NaN where `denominator` is not positive."""
    return numerator / np.where(denominator > 0, denominator, np.nan)


@jit_allocating
def _accumulate_driver_hours(
    records: np.ndarray,
    pickup_s: np.ndarray,
    warmup_end_s: float,
    by_hour: np.ndarray,
    by_cell: np.ndarray,
    by_driver: np.ndarray,
) -> None:
    """Add the hours of the activity `records` after `warmup_end_s` to the three tables of `_DriverHours`."""
    for record in records:
        if record.activity == Activity.OFF_DUTY:
            continue
        # The vehicle is empty until `occupied_from_s`, and occupied for the rest of the interval.
        empty_column = PICKUP_COLUMN
        occupied_from_s = record.end_s
        if record.activity == Activity.SERVE:
            occupied_from_s = min(pickup_s[record.order], record.end_s)
        elif record.activity == Activity.OCCUPIED:
            occupied_from_s = record.start_s
        elif record.activity != Activity.EN_ROUTE:
            empty_column = FREE_COLUMN
        empty_part = (empty_column, record.start_s, occupied_from_s)
        occupied_part = (OCCUPIED_COLUMN, occupied_from_s, record.end_s)
        for column, start_s, end_s in (empty_part, occupied_part):
            start_s = max(start_s, warmup_end_s)
            while start_s < end_s:
                hour = int(start_s / HOUR_S)
                until_s = min(end_s, (hour + 1.0) * HOUR_S)
                duration_h = (until_s - start_s) / HOUR_S
                by_hour[hour, column] += duration_h
                by_cell[record.start_cell, column] += duration_h
                by_driver[record.driver, column] += duration_h
                start_s = until_s


@jit_allocating
def _sum_distance_by_activity(records: np.ndarray, driver_count: int, warmup_end_s: float) -> np.ndarray:
    """Return the straight-line metres of the `records` that start at or after `warmup_end_s`, by activity."""
    last_x = np.zeros(driver_count)
    last_y = np.zeros(driver_count)
    last_z = np.zeros(driver_count)
    distance_m = np.zeros(len(ACTIVITY_LABELS))
    for record in records:
        driver = record.driver
        if record.activity != Activity.OFF_DUTY and record.start_s >= warmup_end_s:
            distance_m[record.activity] += np.sqrt(
                (record.x - last_x[driver]) ** 2
                + (record.y - last_y[driver]) ** 2
                + (record.z - last_z[driver]) ** 2
            )
        last_x[driver] = record.x
        last_y[driver] = record.y
        last_z[driver] = record.z
    return distance_m


def _drop_empty_rows(table: pd.DataFrame) -> pd.DataFrame:
    return table[(table["orders"] > 0) | (table["driver_hours"] > 0)].reset_index(drop=True)
