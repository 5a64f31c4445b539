"""The sentences and tables about a panel that both its page and the `stationarity` commands show."""

import math
from collections.abc import Sequence

from dispatch.report.formatting import capitalize_first, join_with_and
from dispatch.report.pages.page_model import PageSummary, PageTable
from hexcommon.text import format_count, pluralize
from stationarity import Diagnosis, Difference, Evaluation, Panel, Recommendation, Value

_MAX_DIFFERENCE_ROWS = 12
_MAX_DECIMALS = 12
_MIN_PRINTED_P_VALUE = 0.001
_SENTENCE_SUBJECT_BY_KIND = {"reward": "The reward", "transition": "The transitions"}


def summarize_diagnosis(diagnosis: Diagnosis) -> PageSummary:
    """Summarise whether, when and for whom the panel of `diagnosis` changed, and the recommended policy's gain."""
    panel = diagnosis.panel
    cluster_count = len(diagnosis.choice.rectangles)
    has_changed = any(rectangle.start for rectangle in diagnosis.choice.rectangles)
    if has_changed:
        headline = _format_change_headline(diagnosis)
        text = describe_differences(diagnosis)
    else:
        headline = f"No change was found in {panel.time_index.format_duration(panel.n_steps)}"
        text = "All the data still apply."
    if cluster_count > 1:
        text += f" The subjects form {cluster_count} clusters, each with its own policy."
    if diagnosis.evaluation:
        text += f" {describe_policy_gain(diagnosis.evaluation, panel)}"
    return PageSummary(headline, text, "Changed" if has_changed else "No change", is_significant=has_changed)


def describe_adjustments(nuisance_names: Sequence[str]) -> str:
    """Return a sentence that lists the nuisance effects `nuisance_names`, for which the tests were adjusted."""
    if not nuisance_names:
        return "Nothing was adjusted for."
    return f"Adjusted for {join_with_and(nuisance_names)}."


def describe_policy_gain(evaluation: Evaluation, panel: Panel) -> str:
    """Return a sentence that compares the recommended policy in `evaluation` with the policy logged in `panel`."""
    gain = evaluation.overall.gains.get("logged")
    if not gain:
        return "The value of the recommended policy cannot be estimated from these data."
    low, high = gain.interval
    if low > 0:
        comparison = "is better than"
    elif high < 0:
        comparison = "is worse than"
    else:
        comparison = "is not significantly different from"
    return (
        f"The recommended policy {comparison} the logged one: {format_estimate(gain, signed=True)} "
        f"{panel.reward_name} per step (95% interval {_format_interval(gain, signed=True)}), "
        f"on {format_count(len(evaluation.subjects), 'subject')} that it was not fitted to."
    )


def describe_differences(diagnosis: Diagnosis) -> str:
    """Return sentences that name the actions under which the reward and the transitions of `diagnosis` changed."""
    if not diagnosis.choice.changed:
        return "These data show no change."
    differences = [
        difference for cluster_differences in diagnosis.differences for difference in cluster_differences
    ]
    sentences = []
    for kind, sentence_subject in _SENTENCE_SUBJECT_BY_KIND.items():
        actions = _list_changed_actions(differences, kind)
        if len(actions) == diagnosis.panel.n_actions:
            sentences.append(f"{sentence_subject} changed under every action.")
        elif actions:
            noun = pluralize("action", len(actions))
            sentences.append(f"{sentence_subject} changed under {noun} {join_with_and(actions)}.")
    if not sentences:
        sentences.append("No single model term changed significantly.")
        if differences:
            sentences.append(f"The most likely change is in {differences[0].outcome}.")
    return " ".join(sentences)


def build_rule_tables(recommendation: Recommendation) -> list[PageTable]:
    """Return the decision rule of each cluster in `recommendation` as a table of conditions and actions."""
    tables = []
    for cluster_index, group in enumerate(recommendation.groups):
        prefix = _format_cluster_prefix(cluster_index, len(recommendation.groups))
        subjects = format_count(len(group.subjects), "subject")
        title = f"Policy for {prefix}{subjects}, from the data since {group.since}"
        rows = [[condition, str(action)] for condition, action in group.rule.to_table()]
        tables.append(PageTable(title, ["when", "action"], rows, has_policy_column=False))
    return tables


def build_value_tables(evaluation: Evaluation) -> list[PageTable]:
    """Return a table of the policy values in `evaluation`, followed by one per cluster if there are several."""
    estimates_by_title = {"Reward per step": evaluation.overall}
    if len(evaluation.groups) > 1:
        for cluster_index, cluster_estimates in enumerate(evaluation.groups):
            if cluster_estimates:
                estimates_by_title[f"In cluster {cluster_index}"] = cluster_estimates

    header = ["policy", "value", "95% interval", "recommended gains", "95% interval"]
    tables = []
    for title, estimates in estimates_by_title.items():
        rows = [
            [
                policy,
                format_estimate(value),
                _format_interval(value),
                *_format_gain_cells(estimates.gains.get(policy)),
            ]
            for policy, value in estimates.values.items()
        ]
        tables.append(PageTable(title, header, rows, has_policy_column=False))
    return tables


def build_difference_tables(diagnosis: Diagnosis) -> list[PageTable]:
    """Return a table of the model terms before and after the change, for each changed cluster of `diagnosis`."""
    header = ["what", "action", "before", "after", "p"]
    tables = []
    clusters = zip(diagnosis.choice.rectangles, diagnosis.differences, strict=True)
    for cluster_index, (rectangle, differences) in enumerate(clusters):
        if not differences:
            continue
        prefix = _format_cluster_prefix(cluster_index, len(diagnosis.differences))
        title = capitalize_first(
            f"{prefix}the change of {diagnosis.panel.time_index.format_time(rectangle.start)}"
        )
        rows = [_format_difference_row(difference) for difference in differences[:_MAX_DIFFERENCE_ROWS]]
        tables.append(PageTable(title, header, rows, has_policy_column=False))
    return tables


def format_estimate(value: Value, signed: bool = False) -> str:
    """Format the point estimate of `value` to the precision of its interval. `signed` forces a plus sign."""
    return _format_at_precision(value.estimate, value, signed)


def _format_change_headline(diagnosis: Diagnosis) -> str:
    """Return the headline for a `diagnosis` in which at least one cluster has a change point."""
    panel = diagnosis.panel
    rectangles = diagnosis.choice.rectangles
    changed_rectangles = [rectangle for rectangle in rectangles if rectangle.start]
    headline = "The process changed"
    if len(changed_rectangles) < len(rectangles):
        subject_count = sum(len(rectangle.subjects) for rectangle in changed_rectangles)
        headline += f" for {subject_count:,} of {panel.n_subjects:,} subjects"
    change_steps = sorted({rectangle.start for rectangle in changed_rectangles})
    change_times = " and ".join(panel.time_index.format_time(step) for step in change_steps)
    preposition = "on" if panel.time_index.has_dates else "at"
    return f"{headline} {preposition} {change_times}"


def _list_changed_actions(differences: list[Difference], kind: str) -> list[str]:
    """Return the distinct actions, in order, of the significant `differences` of `kind`."""
    significant = [
        difference for difference in differences if difference.kind == kind and difference.is_significant
    ]
    # An action's lead over the others also changes when another action does, so such terms are only a fallback.
    direct = [difference for difference in significant if not difference.term.startswith("lead")]
    return list(dict.fromkeys(str(difference.action) for difference in direct or significant))


def _format_difference_row(difference: Difference) -> list[str]:
    """Format `difference` as the cells for its term, action, values before and after, and p-value."""
    decimals = _count_decimals(abs(difference.after - difference.before))
    is_below_minimum = difference.p_value < _MIN_PRINTED_P_VALUE
    return [
        f"{difference.outcome}: {difference.term}",
        str(difference.action),
        f"{difference.before:z,.{decimals}f}",
        f"{difference.after:z,.{decimals}f}",
        f"<{_MIN_PRINTED_P_VALUE}" if is_below_minimum else f"{difference.p_value:.3f}",
    ]


def _format_gain_cells(gain: Value | None) -> list[str]:
    """Format `gain` as the two cells for its estimate and its interval."""
    if not gain:
        return ["", ""]
    if gain.interval == (0, 0):
        return ["same actions", ""]
    return [format_estimate(gain, signed=True), _format_interval(gain, signed=True)]


def _format_cluster_prefix(cluster_index: int, cluster_count: int) -> str:
    """Return `cluster N: ` for `cluster_index`, or an empty string if `cluster_count` is 1."""
    return f"cluster {cluster_index}: " if cluster_count > 1 else ""


def _format_interval(value: Value, signed: bool = False) -> str:
    """Format the confidence interval of `value` as `low to high`."""
    return " to ".join(_format_at_precision(bound, value, signed) for bound in value.interval)


def _format_at_precision(number: float, value: Value, signed: bool) -> str:
    """Format `number` with the decimals of the interval half-width of `value`, or of its estimate if that is 0."""
    _, high = value.interval
    half_width = high - value.estimate
    decimals = _count_decimals(half_width or abs(value.estimate))
    sign_option = "+" if signed else ""
    return f"{number:{sign_option}z,.{decimals}f}"


def _count_decimals(precision: float) -> int:
    """Return the number of decimals that shows two significant digits of `precision`."""
    if not precision > 0:
        return 0
    return min(_MAX_DECIMALS, max(0, 1 - math.floor(math.log10(precision))))
