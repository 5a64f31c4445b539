"""The messages that tell the user which inputs a result is based on."""

from dispatch.scenario.inputs import ScenarioInputs

_RECORDED_DEMAND_MESSAGE = (
    "Rates are fractions of recorded demand: public files hold only the trips that were served."
)
_POOLING_MESSAGE = (
    "Rides are shared, and timed by the travel model. An order with no party_size (--column party_size=COLUMN) "
    "draws one from pooling.party_sizes."
)


def describe_inputs(inputs: ScenarioInputs) -> list[str]:
    """Return messages that state the source of the orders of `inputs`, and how they were selected and changed."""
    scenario = inputs.scenario
    days = inputs.days
    if inputs.order_set is None:
        messages = [f"Orders of the synthetic city {scenario.city.name}."]
    else:
        messages = [*inputs.order_set.summary.format_lines(), _RECORDED_DEMAND_MESSAGE]
    if days.day_start_h:
        messages.append(
            f"Each day runs from {days.day_start_h:02}:00 (day_starts_h), and has the date on which it begins."
        )
    if days.excluded:
        excluded_days = ", ".join(f"{day} ({reason})" for day, reason in days.excluded.items())
        messages.append(f"Left out: {excluded_days}. --set irregular_days=keep keeps them.")
    if scenario.whatif.has_effect:
        messages.append(inputs.what_if.description)
    if scenario.has_plans:
        messages.append(_POOLING_MESSAGE)
    if scenario.split_day:
        # The report reads the date from this message, with `PARTITION_MESSAGE_PATTERN`.
        messages.append(
            f"{days.dates[0]} was partitioned into {scenario.split_day} parts at random, so the source and "
            "target periods have no distribution shift for transfer to exploit."
        )
    return messages
