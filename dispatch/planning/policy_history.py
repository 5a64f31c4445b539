"""The data from past days that a policy receives in `learn`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

lazy from dispatch.scenario.run_spec import RunSpec
lazy from learning.settings import LearningRules
lazy from learning.transitions import Transitions
lazy from learning.values import Values

MIN_RECENT_ORDERS = 20_000
MAX_RECENT_DAYS = 8


@dataclass(frozen=True, eq=False)
class History:
    """The days before the day that is about to be simulated, as passed to `learn`.

    The days are divided into an earlier source period and a later target period.

    Attributes
    ----------
    source : tuple of learning.Transitions
        The drivers' transitions on each source day, in date order. It may be empty.
    target : tuple of learning.Transitions
        The same for each target day so far. In a comparison, the first target day was simulated under
        `closest`, and the others under the policy that receives this history.
    source_values : learning.Values
        The value function fitted to the source days.
    rules : learning.LearningRules
        The scenario's `learning.*` settings, such as the discount factor and the transfer penalty.
    replays : tuple of learning.Transitions
        All source and target days, simulated under `closest`. It may be empty unless the policy sets
        `needs_replays`.
    run_specs : tuple
        The inputs with which to simulate the most recent days of each period again, in date order. It is empty
        unless the policy sets `needs_run_specs`.
    """

    source: tuple[Transitions, ...]
    target: tuple[Transitions, ...]
    source_values: Values
    rules: LearningRules
    replays: tuple[Transitions, ...] = ()
    run_specs: tuple[RunSpec, ...] = ()


def select_recent_days(days: Sequence[Transitions]) -> Sequence[Transitions]:
    """Return the shortest suffix of `days` that has MIN_RECENT_ORDERS orders, up to MAX_RECENT_DAYS days."""
    order_counts = [len(day.record.orders) for day in reversed(days[-MAX_RECENT_DAYS:])]
    required_day_count = int(np.searchsorted(np.cumsum(order_counts), MIN_RECENT_ORDERS)) + 1
    return days[-min(required_day_count, MAX_RECENT_DAYS) :]
