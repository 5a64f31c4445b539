"""The log of a run: what happened to every order and every driver."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from simulator.day import Day, to_timestamps
from simulator.engine.activities import (
    ACTIVITY_LABELS,
    OFFER_ANSWER_LABELS,
    ORDER_STATUS_LABELS,
    Activity,
    OrderStatus,
    list_activities,
)
from simulator.engine.engine import Engine
from simulator.engine.records import OFFER
from simulator.observation.briefing import Briefing
from simulator.readers.columns import ORDER_COLUMNS

ACTIVITY_CHUNK_ROWS = 1_000_000


@dataclass(frozen=True)
class RunLog:
    """The complete log of one simulated day, which `Policy.observe` receives.

    The DataFrames `orders`, `offers` and `activity` are the log's tables, and their docstrings list the columns.
    They are built on first use from the engine's records, which are the fields. Times in seconds count from
    midnight of the day.

    Attributes
    ----------
    day : Day
        The simulated orders, after any what-if multipliers.
    briefing : Briefing
        The date, seed, grid, rules and drivers of the run.
    order_records : numpy.ndarray
        The engine's record of each order, in the row order of `day.orders`.
    offer_records : numpy.ndarray
        The engine's record of each offer, sorted by time.
    activity_records : numpy.ndarray
        The engine's record of each activity interval. Each driver's records are sorted by time.
    end_s : float
        The time of the last round.
    boarding_s : float
        The time from a vehicle's arrival to the start of the ride, including any pooling stop time.
    fares : numpy.ndarray
        The quoted fare of each order, after any pooling discount and price multiplier.
    quotes : numpy.ndarray or None
        The price multiplier of each order, or None if no price was set.
    riders : numpy.ndarray or None
        The engine's pooling record of each order, or None if rides were not shared.
    """

    day: Day
    briefing: Briefing
    order_records: np.ndarray
    offer_records: np.ndarray
    activity_records: np.ndarray
    end_s: float
    boarding_s: float
    fares: np.ndarray
    quotes: np.ndarray | None = None
    riders: np.ndarray | None = None

    @classmethod
    def from_engine(cls, engine: Engine) -> RunLog:
        """Return the log of `engine`, which must have resolved its last order."""
        state = engine.state
        counters = state.counters[0]
        return cls(
            day=engine.day,
            briefing=engine.make_briefing(),
            order_records=state.orders,
            offer_records=state.offers[: counters["offer_count"]],
            activity_records=state.intervals[: counters["interval_count"]],
            end_s=engine.time_s,
            boarding_s=state.parameters[0]["boarding_s"] + state.parameters[0]["stop_s"],
            fares=engine.fares,
            quotes=state.quoted_multipliers if len(state.quoted_multipliers) else None,
            riders=state.schedules.riders if state.schedules else None,
        )

    @property
    def driver_ids(self) -> np.ndarray:
        """The id of each driver, by driver index."""
        return self.briefing.driver_ids

    @property
    def round_count(self) -> int:
        """The number of rounds from the start of the day to `end_s`."""
        return int((self.end_s - self.day.start_s) / self.briefing.rules.round_s + 1e-9) + 1

    @cached_property
    def final_offers(self) -> np.ndarray:
        """The record of the offer that resolved each order. An order without one has indices of -1 and times of NaN."""
        null_offer = np.zeros(1, OFFER)
        for name in ("order", "driver", "previous_offer"):
            null_offer[name] = -1
        for name in ("time_s", "pickup_m", "pickup_s"):
            null_offer[name] = np.nan
        null_offer["status"] = OrderStatus.WAITING
        # Copying raw bytes is faster, because NumPy copies records field by field.
        raw_dtype = np.dtype((np.void, OFFER.itemsize))
        offers = np.concatenate([self.offer_records.view(raw_dtype), null_offer.view(raw_dtype)])
        offer_indices = np.where(
            self.order_records["status"] == OrderStatus.WAITING, -1, self.order_records["last_offer"]
        )
        return offers.take(offer_indices).view(OFFER)

    @cached_property
    def pickup_s(self) -> np.ndarray:
        """The time at which each order's ride began, or NaN if the order was not completed."""
        if self.riders is not None:
            return self.riders["pickup_s"]
        offers = self.final_offers
        return np.where(
            offers["status"] == OrderStatus.COMPLETED, offers["time_s"] + offers["pickup_s"], np.nan
        )

    @cached_property
    def shared(self) -> np.ndarray:
        """Whether each order's ride overlapped another in the same vehicle. It requires `riders`."""
        assert self.riders is not None
        rides = pd.DataFrame(
            {
                "driver": self.final_offers["driver"],
                "pickup_s": self.pickup_s,
                "dropoff_s": self.riders["dropoff_s"],
            }
        )
        rides = rides.dropna().sort_values(["driver", "pickup_s"])
        by_driver = rides.assign(max_dropoff_s=rides.groupby("driver")["dropoff_s"].cummax()).groupby(
            "driver"
        )
        overlaps_earlier = rides["pickup_s"] < by_driver["max_dropoff_s"].shift()
        overlaps_later = by_driver["pickup_s"].shift(-1) < rides["dropoff_s"]
        return (
            (overlaps_earlier | overlaps_later).reindex(range(len(self.riders)), fill_value=False).to_numpy()
        )

    @cached_property
    def orders(self) -> pd.DataFrame:
        """One row per order, with its status, driver and times.

        Returns
        -------
        pandas.DataFrame
            The columns are:

            - `order_id`, `request_time`, `origin_lat`, `origin_lng`, `dest_lat`, `dest_lng`, `duration_s` and
              `fare`: as in the order table.
            - `status`: "completed", "cancelled", "expired", "priced out" or "party too large".
            - `driver_id`, `match_time` and `pickup_m`: the matched driver, the time of the match, and the
              great-circle pickup distance. They are missing if the order was not matched.
            - `arrival_time`, `pickup_time` and `dropoff_time`: when the vehicle reached the passenger, when the
              ride began, and when it ended. They are missing if the order was not completed.
            - `direct_s`, `party_size` and `shared`, only with shared rides: the duration of a direct ride, the
              number of passengers, and whether the ride overlapped another.
            - `multiplier`, only if prices were set: the quoted price multiplier.
            - `price`, only with shared rides or prices: the fare after the discount and the multiplier.
        """
        offers = self.final_offers
        day = self.day
        riders = self.riders
        dropoff_s = self.pickup_s + day["duration_s"] if riders is None else riders["dropoff_s"]
        table = day.orders[list(ORDER_COLUMNS)].assign(
            status=pd.array(ORDER_STATUS_LABELS, dtype="str").take(self.order_records["status"]),
            driver_id=pd.array(self.driver_ids).take(offers["driver"], allow_fill=True),
            match_time=to_timestamps(day.date, offers["time_s"]),
            arrival_time=to_timestamps(day.date, self.pickup_s - self.boarding_s),
            pickup_time=to_timestamps(day.date, self.pickup_s),
            dropoff_time=to_timestamps(day.date, dropoff_s),
            pickup_m=offers["pickup_m"],
        )
        if riders is not None:
            table = table.assign(
                direct_s=riders["direct_s"], party_size=riders["party_size"], shared=self.shared
            )
        if self.quotes is not None:
            table = table.assign(multiplier=self.quotes)
        if riders is not None or self.quotes is not None:
            table = table.assign(price=self.fares)
        return table

    @cached_property
    def offers(self) -> pd.DataFrame:
        """One row per match that was offered to a driver, sorted by time.

        Returns
        -------
        pandas.DataFrame
            The columns are:

            - `order_id` and `driver_id`: the matched pair.
            - `time`: the time of the round.
            - `answer`: "accepted", "declined" by the driver, or "cancelled" by the passenger.
            - `pickup_m`: the great-circle pickup distance.
            - `pickup_s`: the time from the offer until the ride would start.
        """
        records = self.offer_records
        return pd.DataFrame(
            {
                "order_id": self.day.orders["order_id"].array.take(records["order"]),
                "driver_id": self.driver_ids[records["driver"]],
                "time": to_timestamps(self.day.date, records["time_s"]),
                "answer": pd.Categorical.from_codes(records["status"], OFFER_ANSWER_LABELS),
                "pickup_m": records["pickup_m"],
                "pickup_s": records["pickup_s"],
            }
        )

    @cached_property
    def activity(self) -> pd.DataFrame:
        """One row per interval of a driver's time on duty, sorted by driver and time.

        Returns
        -------
        pandas.DataFrame
            The columns are:

            - `driver_id`: the driver.
            - `activity`: "idle" (parked), "drift" or "seek" (cruising), "reposition" (sent by a repositioner),
              "decline" (blocked by a declined offer), or "serve" (from the match to the drop-off, including the
              pickup). With shared rides, the legs of a plan are "fetch" (empty) and "carry" (occupied).
            - `start_time` and `end_time`: the bounds of the interval.
            - `start_lat`, `start_lng`, `end_lat` and `end_lng`: the driver's locations at those times.
            - `order_id`: the interval's order, if it has one. For a leg of a plan, it is the order whose stop ends
              the leg.
            - `load`, only with shared rides: the number of passengers on board.
        """
        return pd.concat(self.iter_activity_chunks(), ignore_index=True)

    def iter_activity_chunks(self) -> Iterator[pd.DataFrame]:
        """Yield `activity` in chunks of whole drivers, because the table is several times as large as its records."""
        drivers = self.activity_records["driver"].copy()
        by_driver = np.argsort(drivers, kind="stable")
        driver_ends = np.cumsum(np.bincount(drivers))
        target_ends = range(ACTIVITY_CHUNK_ROWS, len(by_driver), ACTIVITY_CHUNK_ROWS)
        chunk_ends = np.unique(driver_ends[np.searchsorted(driver_ends, target_ends)])
        for indices in np.split(by_driver, chunk_ends):
            yield self._build_activity_table(self.activity_records[indices])

    def _build_activity_table(self, records: np.ndarray) -> pd.DataFrame:
        """Convert `records`, which are sorted by driver and time, to rows of `activity`."""
        end_lat, end_lng = self.briefing.plane.to_lat_lng(records)
        is_nonempty = (records["end_s"] > records["start_s"]) | (records["order"] >= 0)
        # A driver's first record is off duty, so each retained record follows one of the same driver.
        retained = np.flatnonzero((records["activity"] != Activity.OFF_DUTY) & is_nonempty)
        records = records[retained]
        reported_labels = [ACTIVITY_LABELS[activity] for activity in list_activities(self.riders is not None)]
        activities = pd.Categorical.from_codes(records["activity"], ACTIVITY_LABELS)
        order_ids = self.day.orders["order_id"].convert_dtypes().array
        table = pd.DataFrame(
            {
                "driver_id": self.driver_ids[records["driver"]],
                "activity": activities.set_categories(reported_labels),
                "start_time": to_timestamps(self.day.date, records["start_s"]),
                "end_time": to_timestamps(self.day.date, records["end_s"]),
                "start_lat": end_lat[retained - 1],
                "start_lng": end_lng[retained - 1],
                "end_lat": end_lat[retained],
                "end_lng": end_lng[retained],
                "order_id": order_ids.take(records["order"], allow_fill=True),
            }
        )
        if self.riders is not None:
            order_indices = records["order"]
            # An order's first leg ends at its pickup, and its second at its drop-off.
            direction = np.where(pd.Index(order_indices).duplicated(), -1, 1)
            load_change = np.where(
                order_indices >= 0, direction * self.riders["party_size"][order_indices], 0
            )
            table["load"] = np.cumsum(load_change) - load_change
        return table
