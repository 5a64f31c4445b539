"""One day of drivers' activity, as transitions between (bucket, cell) states."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hexcommon.units import HOUR_S
from learning.bellman import BUSY, FREE, OFF, TRANSITION, build_transitions
from learning.settings import LearningRules

# In a platform's log, a driver with a longer gap between two trips is assumed to have been off duty.
MAX_TRIP_GAP_S = HOUR_S

# `DayRecord` documents the fields of both types.
ORDER = np.dtype(
    [
        ("request_s", "f4"),
        ("origin", "i4"),
        ("dest", "i4"),
        ("duration_s", "f4"),
        ("fare", "f4"),
        ("answered", "?"),
    ],
    align=True,
)
SHIFT = np.dtype([("start_s", "f4"), ("end_s", "f4"), ("cell", "i4")])


class Stretches(NamedTuple):
    """Drivers' activity intervals, with one array entry per interval.

    Each driver's intervals are sorted by time, and the last one is OFF.

    Attributes
    ----------
    driver : numpy.ndarray
        The index of the driver, from 0.
    state : numpy.ndarray
        FREE (0), BUSY (1, from the match to the drop-off) or OFF (2).
    start_s, end_s : numpy.ndarray
        The bounds of the interval, in seconds from midnight.
    start_cell, end_cell : numpy.ndarray
        The driver's cells at those times, as indices into an array of H3 ids.
    fare : numpy.ndarray
        The fare of a BUSY interval. It is ignored in the other states.
    """

    driver: np.ndarray
    state: np.ndarray
    start_s: np.ndarray
    end_s: np.ndarray
    start_cell: np.ndarray
    end_cell: np.ndarray
    fare: np.ndarray

    @classmethod
    def from_trips(
        cls,
        driver: np.ndarray,
        start_s: np.ndarray,
        end_s: np.ndarray,
        origin: np.ndarray,
        dest: np.ndarray,
        fare: np.ndarray,
    ) -> Stretches:
        """Infer the intervals from trips alone.

        Between two trips a driver is free, and moves from the first's destination to the second's origin. A driver
        whose next trip is more than an hour later is off duty instead.

        Parameters
        ----------
        driver : numpy.ndarray
            The index of each trip's driver, from 0.
        start_s, end_s : numpy.ndarray
            The bounds of each trip, in seconds from midnight.
        origin, dest : numpy.ndarray
            The cell indices of each trip's ends.
        fare : numpy.ndarray
            The fare of each trip.

        Returns
        -------
        Stretches
            Two intervals per trip: the trip, and the gap after it.
        """
        by_driver_and_time = np.lexsort((start_s, driver))
        unsorted_trips = cls(driver, np.full(len(fare), BUSY), start_s, end_s, origin, dest, fare)
        trips = cls(*(column[by_driver_and_time] for column in unsorted_trips))
        next_start_s = np.roll(trips.start_s, -1)
        has_next_trip = np.diff(trips.driver, append=-1) == 0
        stays_on_duty = has_next_trip & (next_start_s - trips.end_s <= MAX_TRIP_GAP_S)
        # A log may contain overlapping trips of one driver.
        trips = trips._replace(
            end_s=np.where(stays_on_duty, np.minimum(trips.end_s, next_start_s), trips.end_s)
        )
        gaps = cls(
            driver=trips.driver,
            state=np.where(stays_on_duty, FREE, OFF),
            start_s=trips.end_s,
            end_s=np.where(stays_on_duty, next_start_s, trips.end_s),
            start_cell=trips.end_cell,
            end_cell=np.roll(trips.start_cell, -1),
            fare=np.zeros_like(trips.fare),
        )
        return cls(*(np.column_stack(columns).ravel() for columns in zip(trips, gaps, strict=True)))


class DayRecord(NamedTuple):
    """A day's demand and supply. Policy evaluation needs neither, so both may be empty.

    Attributes
    ----------
    orders : numpy.ndarray
        One record per order, served or not, sorted by time. The fields are `request_s`, `origin` and `dest`
        (indices into `Transitions.cells`), `duration_s`, `fare`, and `answered` (whether it was matched).
    shifts : numpy.ndarray
        One record per shift, with the fields `start_s`, `end_s` and `cell` (an index into `Transitions.cells`).
    ordinal : int
        The date, as `datetime.date.toordinal` returns it.
    """

    orders: np.ndarray = np.empty(0, ORDER)
    shifts: np.ndarray = np.empty(0, SHIFT)
    ordinal: int = 0


@dataclass(frozen=True)
class Transitions:
    """One day of drivers' transitions between (bucket, cell) states, discounted for one `gamma` and `bucket_s`.

    A free driver makes one transition per bucket. A ride is one transition, which includes the wait before it.

    Attributes
    ----------
    rows : numpy.ndarray
        One record per transition, sorted by `bucket`. The fields are:

        - `bucket`: the time bucket in which the transition starts, counted from midnight.
        - `cell` and `next_cell`: the cells in which it starts and ends, as indices into `cells`.
        - `driver`: the index of the driver.
        - `span`: its duration k, in buckets.
        - `reward`: its fare, discounted to its start, or 0 if it has no ride.
        - `discount`: gamma^k.
    cells : numpy.ndarray
        The H3 ids that the rows index, as uint64.
    covered_s : tuple of float
        The times of the day's first and last requests, in seconds from midnight.
    gamma : float
        The discount factor per bucket with which `reward` and `discount` were computed.
    bucket_s : float
        The length of a bucket, in seconds.
    record : DayRecord
        The day's `orders`, its `shifts`, and the `ordinal` of its date.
    """

    rows: np.ndarray
    cells: np.ndarray
    covered_s: tuple[float, float]
    gamma: float
    bucket_s: float
    record: DayRecord = DayRecord()  # noqa: RUF009

    @classmethod
    def from_stretches(
        cls, stretches: Stretches, cells: np.ndarray, covered_s: tuple[float, float], rules: LearningRules
    ) -> Transitions:
        """Convert one day's activity intervals to transitions.

        Parameters
        ----------
        stretches : Stretches
            The drivers' activity intervals.
        cells : numpy.ndarray
            The H3 ids that the intervals index, as uint64.
        covered_s : tuple of float
            The times of the day's first and last requests. No transition starts after the last request.
        rules : LearningRules
            The source of `gamma` and `bucket_s`.

        Returns
        -------
        Transitions
            The transitions, with an empty `record`.
        """
        intervals = Stretches(
            driver=np.array(stretches.driver, np.int32),
            state=np.array(stretches.state, np.int8),
            start_s=np.array(stretches.start_s, float),
            end_s=np.array(stretches.end_s, float),
            start_cell=np.array(stretches.start_cell, np.int32),
            end_cell=np.array(stretches.end_cell, np.int32),
            fare=np.array(stretches.fare, float),
        )
        free_s = (intervals.end_s - intervals.start_s)[intervals.state == FREE].sum()
        capacity = 2 * len(intervals.state) + int(free_s / rules.bucket_s)
        rows = np.empty(capacity, TRANSITION)
        if capacity:
            _, last_request_s = covered_s
            row_count = build_transitions(
                *intervals, float(last_request_s), rules.bucket_s, rules.gamma, rows
            )
            rows = rows[:row_count]
        # NumPy's stable sort of 16-bit integers is a radix sort.
        rows = rows.take(np.argsort(rows["bucket"].astype(np.int16), kind="stable"))
        return cls(rows, cells, covered_s, rules.gamma, rules.bucket_s)
