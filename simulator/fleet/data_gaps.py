"""Removal of gaps in the order data from the shifts of drivers without fixed hours."""

import numpy as np
import pandas as pd

from hexcommon.units import HOUR_S, HOURS_PER_DAY, MINUTE_S
from simulator.day import DATA_GAP_S, Day

# In an hour that normally has no orders, this shorter interval also counts as a data gap.
INACTIVE_HOUR_GAP_S = 900


def remove_data_gaps(
    shifts: pd.DataFrame, day: Day, active_hours: np.ndarray, grace_s: float
) -> pd.DataFrame:
    """Split `shifts` at each data gap of `day`.

    A shift pauses `grace_s` after the last order before the gap, and resumes in the minute of the next order.
    `active_hours` marks the hours of the day that normally have orders.
    """
    before_gap = _find_data_gaps(day, active_hours, grace_s)
    if len(before_gap) == 0:
        return shifts
    period_start_s = np.append(-np.inf, day.request_s[before_gap + 1] // MINUTE_S * MINUTE_S)
    period_end_s = np.append(day.request_s[before_gap] + grace_s, np.inf)
    start_s = shifts["start_s"].to_numpy()
    end_s = shifts["end_s"].to_numpy()
    row, period = np.nonzero((start_s[:, None] < period_end_s) & (end_s[:, None] > period_start_s))
    parts = shifts.iloc[row].reset_index(drop=True)
    # A resumed shift has no location, so it starts where the driver stopped.
    is_resumed = np.diff(row, prepend=-1) == 0
    parts.loc[is_resumed, ["lat", "lng"]] = np.nan
    return parts.assign(
        start_s=np.maximum(start_s[row], period_start_s[period]),
        end_s=np.minimum(end_s[row], period_end_s[period]),
    )


def _find_data_gaps(day: Day, active_hours: np.ndarray, grace_s: float) -> np.ndarray:
    """Return the index of the last order before each data gap."""
    gap_s = np.diff(day.request_s)
    candidates = np.flatnonzero(gap_s > max(INACTIVE_HOUR_GAP_S, grace_s + MINUTE_S))
    midpoint_s = day.request_s[candidates] + gap_s[candidates] / 2
    is_inactive = ~active_hours[(midpoint_s // HOUR_S).astype(int) % HOURS_PER_DAY]
    return candidates[is_inactive | (gap_s[candidates] > DATA_GAP_S)]
