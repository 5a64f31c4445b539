"""The chronological split of a comparison's days, which ensures that no policy is fitted on a day it is scored on.

The source days and the first target day are simulated under `closest`, and are not scored. On each later day, a
policy is refitted on the days before it and is scored, and its own log is added to its training data.
"""

from dispatch.scenario.day_selection import DaySelection
from dispatch.scenario.inputs import ScenarioInputs
from hexcommon.errors import InputError

# One unscored day and one scored day.
_MIN_TARGET_DAY_COUNT = 2
MIN_DAY_COUNT = 1 + _MIN_TARGET_DAY_COUNT
_DEFAULT_SYNTHETIC_SEED_COUNT = 3


class EvaluationSplit:
    """The split of the days of `inputs`. The constructor first excludes irregular days from `inputs.days`.

    Attributes
    ----------
    source_dates : list of date
        The source period.
    unscored_dates : list of date
        The source period and the first target day.
    scored_dates : list of date
        The other target days.
    seeds : range
        The seeds with which each day is simulated.
    """

    def __init__(self, inputs: ScenarioInputs) -> None:
        inputs.days.exclude_irregular_days()
        scenario = inputs.scenario
        dates = inputs.days.dates
        if len(dates) < MIN_DAY_COUNT:
            raise _make_too_few_days_error(inputs.days)
        source_count = scenario.source_days or len(dates) // 2
        max_source_count = len(dates) - _MIN_TARGET_DAY_COUNT
        if source_count > max_source_count:
            raise InputError(
                f"--source-days must be at most {max_source_count} with {len(dates)} days, got {source_count}."
            )
        inputs.fleet.check_coverage(dates)

        self.source_dates = dates[:source_count]
        self.unscored_dates = dates[: source_count + 1]
        self.scored_dates = dates[source_count + 1 :]
        default_seed_count = 1 if inputs.days.has_order_files else _DEFAULT_SYNTHETIC_SEED_COUNT
        self.seeds = range(scenario.seed, scenario.seed + (scenario.seeds or default_seed_count))
        self._is_generated = inputs.days.is_generated

    def get_city_seed(self, seed: int) -> int:
        """Return the seed of the city for runs with `seed`. Seeds that have the same orders share one city."""
        return seed if self._is_generated else self.seeds[0]


def _make_too_few_days_error(days: DaySelection) -> InputError:
    sentences = [
        f"A comparison needs at least {MIN_DAY_COUNT} days, got {len(days.dates)}.",
        "Add days, or partition one day into several with --split-day 8.",
        *(f"{day} is left out ({reason})." for day, reason in days.excluded.items()),
    ]
    if days.excluded:
        sentences.append("--set irregular_days=keep keeps such days.")
    return InputError(" ".join(sentences))
