"""The growth of the state's buffers, and the read-only views of them that a planner receives."""

from dataclasses import replace
from typing import Any

import numpy as np

from hexcommon.arrays import resize_array
from hexcommon.errors import InputError
from simulator.engine.events import RESERVED_INTERVALS_PER_DRIVER, RESERVED_INTERVALS_PER_EVENT
from simulator.engine.state import SimulationState
from simulator.observation.briefing import Briefing
from simulator.observation.buffer import ObservationBuffer, make_read_only_view

MAX_PAIRS = 20_000_000
# The fields of `SimulationState` that have the same length as `pair_order`.
PAIR_BUFFER_NAMES = ("pair_order", "pair_driver", "pair_pickup_m", "pair_pickup_s", "truncations")
# A buffer that is too short grows to this multiple of its required length.
DEFAULT_GROWTH_FACTOR = 2
_GROWTH_FACTOR_OVERRIDES = {"requests": 4, "intervals": 1.5}


def check_pair_count(pair_count: int, time_s: float) -> None:
    """Raise InputError if the `pair_count` of the round at `time_s` exceeds MAX_PAIRS."""
    if pair_count > MAX_PAIRS:
        raise InputError(
            f"The round at {time_s:g} s has {pair_count:,} candidate pairs; the limit is {MAX_PAIRS:,}. "
            "Lower rules.radius_m or rules.round_s."
        )


def ensure_capacity(state: SimulationState) -> SimulationState:
    """Return `state` if its buffers are long enough to continue, and otherwise a copy with longer ones.

    The lengths depend only on the past, so that a policy cannot infer the rest of the day from them.
    """
    check_pair_count(state.counters["pair_count"].item(), state.now_s.item(0))
    resized_buffers: dict[str, Any] = {}
    for name, required_length in _compute_required_lengths(state).items():
        buffer = getattr(state, name)
        if required_length > len(buffer):
            growth_factor = _GROWTH_FACTOR_OVERRIDES.get(name, DEFAULT_GROWTH_FACTOR)
            resized_buffers[name] = resize_array(buffer, int(growth_factor * required_length))
    if not resized_buffers:
        return state
    if state.schedules and "pair_order" in resized_buffers:
        resized_buffers["insertions"] = resize_array(state.insertions, len(resized_buffers["pair_order"]) + 1)
    return replace(state, **resized_buffers)


def _compute_required_lengths(state: SimulationState) -> dict[str, int]:
    """Return the minimum length of each growable buffer of `state`, by field name."""
    counters = state.counters[0]
    driver_count = len(state.drivers)
    reserved_intervals = RESERVED_INTERVALS_PER_DRIVER * driver_count + RESERVED_INTERVALS_PER_EVENT
    if state.schedules:  # Each remaining stop ends one leg.
        reserved_intervals += state.schedules.vehicles["stop_count"].sum()
    required_lengths = dict.fromkeys(PAIR_BUFFER_NAMES, counters["pair_count"])
    required_lengths["requests"] = counters["order_count"] + 1
    required_lengths["intervals"] = counters["interval_count"] + reserved_intervals
    required_lengths["offers"] = counters["offer_count"] + driver_count
    return required_lengths


def make_observation_buffer(
    state: SimulationState, briefing: Briefing, order_ids: np.ndarray
) -> ObservationBuffer:
    """Return read-only views of `order_ids` and of the arrays of `state` that a planner may read."""
    return ObservationBuffer(
        briefing=briefing,
        now_s=make_read_only_view(state.now_s),
        requests=make_read_only_view(state.requests),
        order_ids=make_read_only_view(order_ids),
        positions=make_read_only_view(state.positions),
        pair_order=make_read_only_view(state.pair_order),
        pair_driver=make_read_only_view(state.pair_driver),
        pair_pickup_m=make_read_only_view(state.pair_pickup_m),
        pair_pickup_s=make_read_only_view(state.pair_pickup_s),
        insertions=make_read_only_view(state.insertions),
        truncations=make_read_only_view(state.truncations),
    )
