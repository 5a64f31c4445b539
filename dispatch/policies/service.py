"""Service terms, which any policy accepts: a floor on each district's answer rate, and a price on waiting."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from dispatch.planning.policy import NamedArrays, ServiceBonuses, WeightAdjuster
from dispatch.planning.policy_history import History, select_recent_days
from dispatch.policies.service_shortfall import (
    ANSWER_RATE_TOLERANCE,
    DISTRICT_SHORTFALL,
    HOUR_COUNT,
    ORDER_PSEUDOCOUNT,
    SHORTFALL_TOTALS,
    ShortfallState,
    add_bonuses,
    subtract_matches,
    update_shortfalls,
)
from hexcommon.errors import InputError
from hexcommon.units import HOUR_S, MINUTE_S
from learning.transitions import Transitions
from simulator.observation.briefing import Briefing
from simulator.observation.pairs import Pairs

# The number of target days from which the answer rates of `closest` are estimated.
BASELINE_DAYS = 5
FLEET_COUNT_INTERVAL_S = 300.0
# The maximum shortfall that is carried over from earlier days, as a fraction of a day's orders.
MAX_CARRIED_SHORTFALL_FRACTION = 0.05
_MIN_DENOMINATOR = 1e-9


class _HourlyOrderCounts(NamedTuple):
    """Numbers of orders, by hour of the request and origin cell."""

    requested: np.ndarray
    answered: np.ndarray


class ServiceTerms(WeightAdjuster):
    """A floor on each district's answer rate, and a price on waiting, which adjust the weights of any policy.

    Attach it as `policy.service_terms`, or by name as in `mdp(floor=closest,wait_price=0.2)`. The orders of a
    district that falls behind its floor get a bonus, which grows with the shortfall. The floor is a target and not
    a guarantee, because weights cannot serve a district that no driver can reach.

    Parameters
    ----------
    floor : float, "closest" or None, default None
        The target answer rate of every district, in (0, 1]. With "closest", each district's target is its own
        answer rate under that policy minus one percentage point, estimated from earlier days. With None, there is
        no floor.
    wait_price : float, default 0
        The amount to subtract from a pair's weight for each minute from the request to the pickup, in the units of
        the policy's weights.

    Attributes
    ----------
    floor : float, "closest" or None
        The `floor` argument.
    wait_price : float
        The `wait_price` argument.

    Raises
    ------
    InputError
        If `floor` is none of the above, or if `wait_price` is not a finite number >= 0.
    """

    remembers = False
    needs_history = True
    needs_replays = True

    def __init__(self, floor: float | Literal["closest"] | None = None, wait_price: float = 0.0) -> None:
        is_valid_rate = type(floor) in (int, float) and 0 < floor <= 1  # type: ignore[operator]
        if floor not in (None, "closest") and not is_valid_rate:
            raise InputError(f"floor must be an answer rate in (0, 1] or 'closest', got {floor!r}.")
        if type(wait_price) not in (int, float) or not 0 <= wait_price < math.inf:
            raise InputError(f"wait_price must be a finite number >= 0, got {wait_price!r}.")
        self.floor = floor
        self.wait_price = wait_price
        self._learning_disabled = floor != "closest"

    def learn(self, history: History) -> None:
        target_replays = history.replays[len(history.source) :]
        days = max(select_recent_days(history.replays), target_replays[-BASELINE_DAYS:], key=len)
        cells = np.unique(np.concatenate([day.cells for day in history.replays]))
        counts = _count_orders(days, cells)
        # The first target day is skipped, because it was simulated under `closest` and not under this policy.
        policy_counts = _count_orders(history.target[1:], cells)
        closest_counts = _count_orders(target_replays[1:], cells)
        # These keys are part of the format of saved policies.
        self._baseline = {
            "cells": cells,
            # The daily means under `closest`, by hour and cell.
            "orders": counts.requested / len(days),
            "answered": counts.answered / len(days),
            # By cell: how many fewer orders the policy has answered than `closest`, and out of how many.
            "debt": (closest_counts.answered - policy_counts.answered).sum(axis=0),
            "scored": policy_counts.requested.sum(axis=0),
            # The orders per second and driver on duty, by hour.
            "load": counts.requested.sum(axis=1) / np.maximum(_compute_hourly_duty_s(days), 1),
        }

    def start(self, briefing: Briefing) -> None:
        if self.floor is None:
            return
        district_by_cell = briefing.cell_district.astype(np.intp)
        districts = np.zeros(district_by_cell.max() + 1, DISTRICT_SHORTFALL)
        totals = np.zeros(1, SHORTFALL_TOTALS)
        totals["counting_delay_s"] = briefing.rules.mean_timeout_s
        if self.floor == "closest":
            district_by_baseline_cell = district_by_cell[briefing.grid.find_nearest(self._baseline["cells"])]
            target_rates = self._apply_baseline(districts, district_by_baseline_cell)
            baseline_load = np.array(self._baseline["load"], float).reshape(HOUR_COUNT)
        else:
            target_rates = np.full((HOUR_COUNT, len(districts)), float(self.floor))
            baseline_load = np.empty(0)
        self._state = ShortfallState(totals, districts, district_by_cell, target_rates, baseline_load)
        self._next_fleet_count_s = -math.inf
        self._on_duty_count = 0

    def adjust_weights(self, pairs: Pairs, weights: np.ndarray) -> np.ndarray:
        if self.wait_price:
            weights = weights - self.wait_price / MINUTE_S * (pairs.wait_s + pairs.pickup_s)
        if self.floor is None:
            return weights
        if pairs.time_s >= self._next_fleet_count_s:
            self._next_fleet_count_s = pairs.time_s + FLEET_COUNT_INTERVAL_S
            self._on_duty_count = len(pairs.supply(math.inf))
        orders = pairs.requests()
        update_shortfalls(self._state, pairs.time_s, self._on_duty_count, orders)
        if self.bonus_applied:
            return weights
        order_indices, _, _ = pairs.edges()
        weights = weights.copy()
        add_bonuses(self._state, orders, order_indices, pairs.pickup_s, pairs.driver_cell, weights)
        return weights

    def get_bonuses(self) -> ServiceBonuses | None:
        if self.floor is None:
            return None
        return ServiceBonuses(
            by_cell=self._state.districts["bonus"][self._state.district_by_cell],
            mean=self._state.totals["mean_bonus"].item(),
        )

    def matched(self, pairs: Pairs, chosen: np.ndarray) -> None:
        if self.floor is not None:
            order_indices, _, _ = pairs.edges()
            subtract_matches(self._state, pairs.requests(), order_indices, chosen)

    def _export_arrays(self) -> NamedArrays:
        return self._baseline if self.floor == "closest" else {}

    def _restore_arrays(self, arrays: NamedArrays) -> None:
        self._baseline = arrays

    def _apply_baseline(self, districts: np.ndarray, district_by_baseline_cell: np.ndarray) -> np.ndarray:
        """Initialise `districts` from the baseline, and return the answer rates of `closest` by hour and district."""

        def sum_by_district(values_by_cell: np.ndarray) -> np.ndarray:
            return np.bincount(district_by_baseline_cell, values_by_cell, len(districts))

        requested = np.array([sum_by_district(hour_counts) for hour_counts in self._baseline["orders"]])
        answered = np.array([sum_by_district(hour_counts) for hour_counts in self._baseline["answered"]])
        daily_orders = requested.sum(axis=0)
        tolerated_shortfall = ANSWER_RATE_TOLERANCE * sum_by_district(self._baseline["scored"])
        carried_shortfall = sum_by_district(self._baseline["debt"]) - tolerated_shortfall
        districts["order_count"] = daily_orders / 2
        districts["shortfall"] = carried_shortfall.clip(0, MAX_CARRIED_SHORTFALL_FRACTION * daily_orders)
        return _estimate_answer_rates(requested, answered)


def _estimate_answer_rates(requested: np.ndarray, answered: np.ndarray) -> np.ndarray:
    """Return `answered` / `requested` by hour and district, shrunk toward each district's daily rate."""
    daily_answered = answered.sum(axis=0)
    daily_rates = daily_answered / np.maximum(requested.sum(axis=0), _MIN_DENOMINATOR)
    rates = (answered + ORDER_PSEUDOCOUNT * daily_rates) / (requested + ORDER_PSEUDOCOUNT)
    rates = rates.reshape(HOUR_COUNT, -1)
    # Rescale the rates, so that the shrinkage does not change the daily rate.
    predicted_answered = np.maximum((rates * requested).sum(axis=0), _MIN_DENOMINATOR)
    return np.ascontiguousarray(np.minimum(rates * daily_answered / predicted_answered, 1))


def _count_orders(days: Sequence[Transitions], cells: np.ndarray) -> _HourlyOrderCounts:
    """Count the orders of all `days`. `cells` is sorted, and contains the cells of every day."""
    bin_count = HOUR_COUNT * len(cells)
    requested = np.zeros(bin_count)
    answered = np.zeros(bin_count)
    for day in days:
        orders = day.record.orders
        cell_indices = np.searchsorted(cells, day.cells)[orders["origin"]]
        hours = (orders["request_s"] // HOUR_S).clip(0, HOUR_COUNT - 1).astype(int)
        bin_indices = hours * len(cells) + cell_indices
        requested += np.bincount(bin_indices, minlength=bin_count)
        answered += np.bincount(bin_indices, orders["answered"], minlength=bin_count)
    return _HourlyOrderCounts(requested.reshape(HOUR_COUNT, -1), answered.reshape(HOUR_COUNT, -1))


def _compute_hourly_duty_s(days: Sequence[Transitions]) -> np.ndarray:
    """Return the driver-seconds on duty in each hour, summed over `days`."""
    shifts = np.concatenate([day.record.shifts for day in days])
    hour_start_s = np.arange(HOUR_COUNT)[:, None] * HOUR_S
    overlap_s = np.minimum(shifts["end_s"], hour_start_s + HOUR_S) - np.maximum(
        shifts["start_s"], hour_start_s
    )
    return overlap_s.clip(0).sum(axis=1)
