"""Extraction of the transitions that values are learnt from, out of simulated or recorded driver activity."""

from dataclasses import replace

import numpy as np
import pandas as pd

from learning import bellman
from learning.settings import LearningRules
from learning.transitions import ORDER, SHIFT, DayRecord, Stretches, Transitions
from simulator.day import Day
from simulator.engine.activities import Activity, OrderStatus
from simulator.geo.grid import Grid
from simulator.metrics.run_log import RunLog
from simulator.readers.layouts.statuses import COMPLETED
from simulator.trip_log import TripLog

# In every activity that is not listed here, a driver is free.
_STATE_BY_ACTIVITY = {
    Activity.OFF_DUTY: bellman.OFF,
    Activity.SERVE: bellman.BUSY,
    Activity.EN_ROUTE: bellman.BUSY,
    Activity.OCCUPIED: bellman.BUSY,
}
_STATE_BY_ACTIVITY_CODE = np.array([_STATE_BY_ACTIVITY.get(activity, bellman.FREE) for activity in Activity])


def extract_run_transitions(log: RunLog, rules: LearningRules) -> Transitions:
    """Return the transitions of the simulated day in `log`, with a record of its orders and shifts."""
    rows = log.activity_records
    fares = log.fares[rows["order"]]
    if log.riders is not None:
        # A shared ride has a pickup leg and a drop-off leg, and its fare is credited to the second.
        is_dropoff_leg = (rows["order"] >= 0) & pd.Index(rows["order"]).duplicated()
        fares[~is_dropoff_leg] = 0
    intervals = Stretches(
        rows["driver"],
        _STATE_BY_ACTIVITY_CODE[rows["activity"]],
        rows["start_s"],
        rows["end_s"],
        rows["start_cell"],
        rows["end_cell"],
        fares,
    )
    transitions = Transitions.from_stretches(intervals, log.briefing.grid.cells, log.day.covered_s, rules)
    record = DayRecord(_extract_orders(log), _extract_shifts(log), log.day.date.toordinal())
    return replace(transitions, record=record)


def extract_trip_transitions(day: Day, rules: LearningRules) -> Transitions:
    """Return the transitions of a platform's recorded trips: the completed orders of `day` with a `driver_id`."""
    grid = Grid.from_visited_cells(day.cells.ravel())
    orders = TripLog(day).orders
    driver_indices = pd.factorize(orders["driver_id"])[0]
    is_trip = (orders["status"] == COMPLETED).to_numpy() & (driver_indices >= 0)
    origin_cells, dest_cells = day.cells
    intervals = Stretches.from_trips(
        driver_indices[is_trip],
        day.request_s[is_trip],
        orders["dropoff_s"].to_numpy()[is_trip],
        grid.get_indices(origin_cells)[is_trip],
        grid.get_indices(dest_cells)[is_trip],
        day["fare"][is_trip],
    )
    return Transitions.from_stretches(intervals, grid.cells, day.covered_s, rules)


def _extract_orders(log: RunLog) -> np.ndarray:
    """Return one `ORDER` record per order in `log`."""
    records = log.order_records
    is_answered = log.final_offers["status"] != OrderStatus.WAITING
    columns = [
        log.day.request_s,
        records["origin"]["cell"],
        records["dest"]["cell"],
        records["duration_s"],
        log.fares,
        is_answered,
    ]
    return np.asarray(np.rec.fromarrays(columns, ORDER))


def _extract_shifts(log: RunLog) -> np.ndarray:
    """Return one `SHIFT` record per shift in `log`.

    A shift starts when an off-duty interval ends. It lasts until the driver's next off-duty interval, or else
    until the end of the driver's last interval.
    """
    rows = log.activity_records
    off_duty = rows[_STATE_BY_ACTIVITY_CODE[rows["activity"]] == bellman.OFF]
    off_duty = off_duty[np.argsort(off_duty["driver"], kind="stable")]
    last_end_s = np.zeros(len(log.driver_ids))
    last_end_s[rows["driver"]] = rows["end_s"]
    has_next_off_duty = np.diff(off_duty["driver"], append=-1) == 0
    end_s = np.where(has_next_off_duty, np.roll(off_duty["start_s"], -1), last_end_s[off_duty["driver"]])
    return np.asarray(np.rec.fromarrays([off_duty["end_s"], end_s, off_duty["end_cell"]], SHIFT))
