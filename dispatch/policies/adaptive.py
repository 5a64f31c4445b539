"""The `adaptive` policy: transfer, with the target days chosen by a stationarity test."""

from dataclasses import replace

import learning
from dispatch.planning.policy_history import History
from dispatch.policies.change_points import detect_changes
from dispatch.policies.mdp import Mdp
from dispatch.scenario.capabilities import Capability
from learning.values import Values


class Adaptive(Mdp):
    """Uses the latest stationary segment of days as the target, and all earlier days as the source.

    Districts that show no evidence of the change also contribute source days to the target. They contribute at
    most as many days as the segment has, so that the earlier days cannot outweigh the later ones. The length of
    the segment is reported as the metric `stationary_days`.
    """

    remembers = False
    needs_replays = True
    _learning_capabilities = frozenset({Capability.TRANSFER_PENALTY, Capability.CONCORDANCE_CONSTRAINT})
    _stationary_day_count = float("nan")

    def fit_values(self, history: History) -> Values:
        days = history.source + history.target
        changes = detect_changes(history.replays, test_all_windows=False)
        self._stationary_day_count = len(days) - changes.start
        if changes.start == 0:
            return learning.evaluate(days, history.rules)

        source_days = days[: changes.start]
        target_days = list(days[changes.start :])
        recent_source_days = list(enumerate(source_days))[-len(target_days) :]
        for day_index, day in recent_source_days:
            is_cell_unchanged = changes.applies(day_index, day.cells)
            if is_cell_unchanged.any():
                unchanged_rows = day.rows[is_cell_unchanged[day.rows["cell"]]]
                target_days.append(replace(day, rows=unchanged_rows))
        source_values = learning.evaluate(source_days, history.rules)
        return learning.transfer(target_days, source_values, history.rules)

    def finish(self) -> dict[str, float]:
        return {"stationary_days": self._stationary_day_count}
