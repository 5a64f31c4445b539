"""The summary of a sensitivity analysis, which repeats a comparison in variants of its scenario."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from dispatch.results.baseline import BASELINE_POLICY
from dispatch.results.metric_formatting import format_winner_phrase, get_gain_columns, select_primary_metric
from hexcommon.text import format_count

REFERENCE_VARIANT = "as given"  # The name of the unmodified scenario in the `world` column.
OVER_WINNER_COLUMNS = ["over_winner", "over_winner_low", "over_winner_high"]
VARIANT_COLUMNS = [
    "world",
    "assumption",
    "policy",
    "income",
    "answer_rate",
    *get_gain_columns("income"),
    *OVER_WINNER_COLUMNS,
]
_RANGE_COLUMNS = ["policy", "as_given", "least", "least_in", "most", "most_in", "worlds_beyond_noise"]


@dataclass(frozen=True)
class Robustness:
    """The sensitivity analysis of a comparison, as returned by `Study.robustness`.

    Attributes
    ----------
    table
        A row for each scenario variant (`world`) and `policy`, with the unmodified scenario first.
        `assumption` names what the variant changes. `over_winner` is the policy's paired gain, in that variant,
        over the winner of the unmodified scenario.
    """

    table: pd.DataFrame

    @property
    def primary_metric(self) -> str:
        """The metric that ranks the policies: `income`, or `welfare` if a policy sets prices."""
        return select_primary_metric(self.table)

    @property
    def gain_columns(self) -> list[str]:
        """The columns of the gain in `primary_metric`, and of its lower and upper confidence limits."""
        return get_gain_columns(self.primary_metric)

    @cached_property
    def winners(self) -> pd.DataFrame:
        """The row with the highest `primary_metric` in each variant. A tie goes to the first policy."""
        row_labels = self.table.groupby("world", sort=False)[self.primary_metric].idxmax()
        return self.table.loc[row_labels].set_index("world")

    @property
    def winner(self) -> str:
        """The best policy in the unmodified scenario."""
        return self.winners["policy"].iloc[0]

    @property
    def changed_winners(self) -> pd.DataFrame:
        """The rows of `winners` whose policy is not `winner`."""
        return self.winners[self.winners["policy"] != self.winner]

    @cached_property
    def ranges(self) -> pd.DataFrame:
        """The range of each policy's gain over `closest`, indexed by policy, with the best policy first.

        `as_given` is the gain in the unmodified scenario. `least` and `most` are its minimum and maximum, which
        occur in the variants `least_in` and `most_in`. `worlds_beyond_noise` counts the variants in which the
        confidence interval is above 0.
        """
        gain_column, low_column, _ = self.gain_columns
        candidates = self.table[self.table["policy"] != BASELINE_POLICY].dropna(subset=gain_column)
        rows = []
        for policy, policy_rows in candidates.groupby("policy", sort=False):
            gains = policy_rows.set_index("world")[gain_column]
            reference_gain = gains.get(REFERENCE_VARIANT, float("nan"))
            significant_count = int((policy_rows[low_column] > 0).sum())
            extremes = (gains.min(), gains.idxmin(), gains.max(), gains.idxmax())
            rows.append((policy, reference_gain, *extremes, significant_count))
        ranges = pd.DataFrame(rows, columns=_RANGE_COLUMNS).set_index("policy")
        return ranges.sort_values("as_given", ascending=False, kind="stable")

    @cached_property
    def sensitivities(self) -> pd.Series:
        """The largest absolute change that each assumption causes in the best policy's gain, largest first."""
        if self.ranges.empty:
            return pd.Series(dtype=float)
        gain_column, _, _ = self.gain_columns
        best_policy = self.ranges.index[0]
        reference_gain = self.ranges["as_given"].iloc[0]
        rows = self.table[(self.table["policy"] == best_policy) & (self.table["world"] != REFERENCE_VARIANT)]
        changes = (rows[gain_column] - reference_gain).abs().dropna()
        largest_changes = changes.groupby(rows["assumption"], sort=False).max()
        return largest_changes.sort_values(ascending=False, kind="stable")

    @property
    def has_intervals(self) -> bool:
        """Whether any gain has a confidence interval."""
        _, low_column, _ = self.gain_columns
        return bool(self.table[low_column].notna().any())

    @property
    def matters_most(self) -> str | None:
        """The assumption that changes the best policy's gain most, or None if none changes it."""
        return self.sensitivities.index[0] if self.sensitivities.any() else None

    def format_summary(self, policy_labels: dict[str, str] | None = None) -> list[str]:
        """Summarise the analysis in up to three sentences.

        Parameters
        ----------
        policy_labels
            Display labels by policy name. A policy without one is shown by its name.

        Returns
        -------
        list of str
            Whether the winner changes, the range of the best policy's gain, and the most influential assumption.
        """
        labels = {policy: policy for policy in self.table["policy"]} | (policy_labels or {})
        sentences = [self._describe_winners(labels)]
        if len(self.ranges):
            sentences.append(self._describe_best_range(labels))
        if self.matters_most:
            sentences.append(
                f"The assumption that matters most is {self.matters_most}: "
                f"it moves that gain by {self.sensitivities.iloc[0] * 100:.1f} points."
            )
        return sentences

    def to_dict(self) -> dict[str, Any]:
        """Return the analysis as `--json` prints it."""
        return {
            "winner": self.winner,
            "winner_changes": not self.changed_winners.empty,
            "winners": self.winners["policy"].to_dict(),
            "matters_most": self.matters_most,
            "swings": self.sensitivities.to_dict(),
            "ranges": self.ranges.to_dict("index"),
            "worlds": self.table.to_dict("records"),
            "summary": " ".join(self.format_summary()),
        }

    def _describe_winners(self, labels: dict[str, str]) -> str:
        variants = format_count(len(self.winners) - 1, "scenario variant")
        changed_winners = self.changed_winners
        if changed_winners.empty:
            phrase = format_winner_phrase(self.primary_metric)
            return f"The winner does not change in {variants}: {labels[self.winner]} {phrase} in each."
        cases = [
            f"{labels[row.policy]} wins with {variant} ({_describe_significance(row.over_winner_low)})"
            for variant, row in changed_winners.iterrows()
        ]
        return f"The winner changes in {len(changed_winners)} of {variants}: {'; '.join(cases)}."

    def _describe_best_range(self, labels: dict[str, str]) -> str:
        best = self.ranges.iloc[0]
        text = f"The gain of {labels[best.name]} runs from {best['least']:+.1%} to {best['most']:+.1%}"
        if self.has_intervals:
            significant_count = best["worlds_beyond_noise"]
            text += f", and is above zero beyond noise in {significant_count} of all {len(self.winners)}"
        return f"{text}."


def _describe_significance(lower_limit: float) -> str:
    if pd.isna(lower_limit):
        return "noise unknown"
    return "beyond noise" if lower_limit > 0 else "within noise"
