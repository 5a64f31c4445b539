"""The service level of the automatic fleet, which benchmarks.tune_fleet tunes and real_fleets reports."""

from collections.abc import Iterable
from typing import NamedTuple

import pandas as pd

import dispatch
from hexcommon.units import HOURS_PER_DAY
from simulator.readers import OrderSet


class DaySample(NamedTuple):
    """Some days of a dataset."""

    orders: OrderSet
    dates: list[str]

    @classmethod
    def from_month(cls, orders: OrderSet, month: str, days_of_month: Iterable[int]) -> DaySample:
        """Select `days_of_month` in `month`, which has the format YYYY-MM."""
        return cls(orders, [f"{month}-{day:02}" for day in days_of_month])


class ServiceLevel(NamedTuple):
    """The metrics of several days together. The hourly answer rates pool each hour of the day over the days."""

    order_count: int
    answer_rate: float
    min_hourly_answer_rate: float
    occupancy: float


def measure_service_level(sample: DaySample) -> ServiceLevel:
    """Simulate the days of `sample` under the default settings."""
    hours = pd.concat(dispatch.simulate(orders=sample.orders, day=day).by_hour for day in sample.dates)
    hours["occupied_hours"] = hours["utilisation"] * hours["driver_hours"]
    summed_columns = ["orders", "matched", "occupied_hours", "driver_hours"]
    hourly_totals = hours.groupby(hours["hour"] % HOURS_PER_DAY)[summed_columns].sum()
    totals = hourly_totals.sum()
    return ServiceLevel(
        order_count=round(totals["orders"]),
        answer_rate=totals["matched"] / totals["orders"],
        min_hourly_answer_rate=(hourly_totals["matched"] / hourly_totals["orders"]).min(),
        occupancy=totals["occupied_hours"] / totals["driver_hours"],
    )
