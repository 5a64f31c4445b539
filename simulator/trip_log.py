"""One day of a real or simulated fleet's trips, and the shifts that are inferred from them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from hexcommon.units import HOUR_S
from simulator.day import Day
from simulator.readers.columns import COORDINATE_COLUMNS
from simulator.readers.layouts.statuses import CANCELLED, COMPLETED, UNANSWERED

# A driver with a longer gap between two trips is assumed to have been off duty.
MAX_TRIP_GAP_S = HOUR_S
# An inferred shift begins this long before its first order.
SHIFT_LEAD_S = 60


@dataclass(frozen=True)
class TripLog:
    """Tables derived from a `day` whose orders have a `driver_id`. Times are seconds from midnight, or NaN."""

    day: Day

    @cached_property
    def orders(self) -> pd.DataFrame:
        """Every order, with its `status` and its times. The passenger is on board from `aboard_s` to `dropoff_s`."""
        table = self.day.orders
        rows = table[["driver_id", *COORDINATE_COLUMNS, "duration_s", "fare"]].assign(
            request_s=self.day.request_s
        )
        for event in ("match", "arrival", "pickup"):
            column = f"{event}_time"
            rows[f"{event}_s"] = self.day.to_seconds(table[column]) if column in table else np.nan

        rows["status"] = _infer_statuses(rows)
        if "status" in table:
            rows["status"] = (
                table["status"].astype("str").replace("expired", UNANSWERED).fillna(rows["status"])
            )
        # Logs often record an order as cancelled when the passenger left before any driver was found.
        rows.loc[(rows["status"] == CANCELLED) & rows["driver_id"].isna(), "status"] = UNANSWERED
        rows["aboard_s"] = np.fmax(rows["pickup_s"].fillna(rows["arrival_s"]), rows["request_s"])
        return rows.assign(dropoff_s=rows["aboard_s"] + rows["duration_s"])

    @cached_property
    def trips(self) -> pd.DataFrame:
        """The completed orders, sorted by driver and time.

        `gap_s` is the time to the driver's next trip, which starts at `next_lat` and `next_lng`. `linked` is
        whether that trip belongs to the same inferred shift, and `shift_index` numbers the shifts.
        """
        rows = self.orders[(self.orders["status"] == COMPLETED) & self.orders["driver_id"].notna()]
        rows = rows.sort_values(["driver_id", "aboard_s"], kind="stable", ignore_index=True)
        next_rows = rows[["aboard_s", "origin_lat", "origin_lng"]].shift(-1)
        has_next_trip = rows["driver_id"].duplicated(keep="last")
        gap_s = (next_rows["aboard_s"] - rows["dropoff_s"]).where(has_next_trip).clip(lower=0)
        is_linked = gap_s <= MAX_TRIP_GAP_S
        return rows.assign(
            gap_s=gap_s,
            linked=is_linked,
            next_lat=next_rows["origin_lat"],
            next_lng=next_rows["origin_lng"],
            shift_index=(~is_linked).cumsum().shift(fill_value=0),
        )

    @cached_property
    def inferred_shifts(self) -> pd.DataFrame:
        """One shift per sequence of linked trips. It starts at the first origin and ends at the last drop-off."""
        start_s = self.trips["match_s"].fillna(self.trips["request_s"]) - SHIFT_LEAD_S
        return (
            self.trips.assign(start_s=start_s)
            .groupby("shift_index")
            .agg(
                driver_id=("driver_id", "first"),
                lat=("origin_lat", "first"),
                lng=("origin_lng", "first"),
                start_s=("start_s", "first"),
                end_s=("dropoff_s", "max"),
            )
            .reset_index(drop=True)
        )


def _infer_statuses(rows: pd.DataFrame) -> pd.api.extensions.ExtensionArray:
    """Infer each order's status from whether it has a driver, and a pickup time where the log records those."""
    lacks_pickup = rows["pickup_s"].isna() & rows["pickup_s"].notna().any()
    statuses = [UNANSWERED, CANCELLED, COMPLETED]
    codes = np.full(len(rows), statuses.index(COMPLETED))
    codes[lacks_pickup] = statuses.index(CANCELLED)
    codes[rows["driver_id"].isna()] = statuses.index(UNANSWERED)
    return pd.array(statuses, "str").take(codes)
