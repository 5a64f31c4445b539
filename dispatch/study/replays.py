"""The transitions of all selected days, simulated under `closest` or taken from recorded trips."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date

from dispatch.runs.progress import ProgressCallback, ProgressCounter
from dispatch.runs.transitions import extract_trip_transitions
from dispatch.scenario.inputs import ScenarioInputs
from dispatch.study.run_cache import open_temporary_cache
from dispatch.study.tasks import run_unscored_day
from dispatch.study.workers import open_workers
from learning import Transitions
from simulator.city import City

# Fewer days than this are replayed without worker processes.
_MIN_PARALLEL_DAY_COUNT = 3


@contextmanager
def replay_days(
    inputs: ScenarioInputs, city: City, jobs: int | None, progress: ProgressCallback | None
) -> Iterator[list[Transitions]]:
    """Simulate each selected day under `closest`, and yield transitions that are valid only within the block."""
    dates = inputs.days.dates
    counter = ProgressCounter(progress, len(dates))
    with open_temporary_cache() as cache:
        with open_workers(jobs if len(dates) >= _MIN_PARALLEL_DAY_COUNT else 1) as workers:

            def replay_day(day: date) -> None:
                spec = inputs.runs.build_spec(day, inputs.scenario.seed, city)
                cache.save_transitions(str(day), workers.run_task(run_unscored_day, spec))
                counter.add_steps()

            workers.run_in_threads(replay_day, [(day,) for day in dates])
        days = [cache.load_transitions(str(day), inputs.scenario.learning) for day in dates]
        try:
            yield days
        finally:
            # The cache's files are about to be deleted, which fails on Windows while they are memory-mapped.
            days.clear()


def requires_simulation(inputs: ScenarioInputs, force_replay: bool) -> bool:
    """Return whether training data must be simulated, as opposed to taken from the drivers' recorded trips."""
    scenario = inputs.scenario
    if (
        force_replay
        or scenario.fleet.drivers is not None
        or scenario.fleet.file
        or scenario.whatif.has_effect
    ):
        return True
    if not inputs.days.has_order_files:
        return True
    return "driver_id" not in inputs.days.load_day(inputs.days.dates[0], scenario.seed).orders


def build_training_city(inputs: ScenarioInputs) -> City:
    """Build a city from all selected days."""
    return inputs.cities.build_city(inputs.scenario.seed, inputs.days.dates, "the days learnt from")


@contextmanager
def open_training_days(
    inputs: ScenarioInputs,
    is_simulated: bool,
    jobs: int | None,
    progress: ProgressCallback | None,
    city: City | None = None,
) -> Iterator[tuple[list[Transitions], str]]:
    """Yield the transitions of each selected day, and a message that states their origin."""
    scenario = inputs.scenario
    if not is_simulated:
        days = [
            extract_trip_transitions(inputs.days.load_day(day, scenario.seed), scenario.learning)
            for day in inputs.days.dates
        ]
        yield days, "Learnt from the drivers' own trips."
        return
    inputs.fleet.check_coverage(inputs.days.dates)
    city = city or build_training_city(inputs)
    with replay_days(inputs, city, jobs, progress) as days:
        yield days, f"Simulated under closest. {city.fleet.description}"
