"""Scheduling of a comparison's runs on the workers, in the order that `EvaluationSplit` describes."""

from collections.abc import Iterator
from datetime import date
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from dispatch.planning.policy_history import History
from dispatch.planning.resolved_policy import ResolvedPolicy
from dispatch.runs.history import build_history
from dispatch.runs.progress import ProgressCallback, ProgressCounter
from dispatch.scenario.inputs import ScenarioInputs
from dispatch.study.evaluation_split import EvaluationSplit
from dispatch.study.run_cache import RunCache, RunTables, make_run_key
from dispatch.study.tasks import ScoredDay, run_scored_days, run_unscored_day
from dispatch.study.workers import WorkerPool
from hexcommon.errors import InputError
from learning import Transitions, Values, evaluate
from simulator.city import City
lazy from dispatch.policies.change_points import detect_changes

# The policy name in the cache keys of unscored days, which all policies share.
_UNSCORED_NAME = ""
# The first of these in a study provides the target values. Those that do not use the source period come first.
_TARGET_VALUE_POLICIES = ("mdp", "neural", "transfer", "adaptive")
# The attributes of `Changes` that are cached, and that become attributes of `Study`.
_CHANGE_TABLE_NAMES = ("windows", "districts")


class RunChain(NamedTuple):
    """The scored `dates` that one policy has yet to run with one seed. They must run in order."""

    seed: int
    policy_name: str
    dates: list[date]


class ComparisonRunner:
    """Simulates the runs that `cache` lacks, and all runs of the policies in `uncacheable_names`.

    Attributes
    ----------
    reused_run_count : int
        The number of scored runs that were taken from `cache`.
    failures : dict of str to str
        The error message of each policy that failed.
    """

    def __init__(
        self,
        inputs: ScenarioInputs,
        split: EvaluationSplit,
        policies: dict[str, ResolvedPolicy],
        uncacheable_names: set[str],
        cache: RunCache,
        workers: WorkerPool,
    ) -> None:
        self.reused_run_count = 0
        self.failures: dict[str, str] = {}
        self._inputs = inputs
        self._split = split
        self._policies = policies
        self._uncacheable_names = uncacheable_names
        self._cache = cache
        self._workers = workers
        self._cities: dict[int, City] = {}
        self._has_pricer = any(policy.instance.pricer for policy in policies.values())
        self._target_value_policy = next((name for name in _TARGET_VALUE_POLICIES if name in policies), None)
        # The days that are simulated under `closest` as training data.
        self._replay_dates = split.unscored_dates
        if any(policy.needs_replays for policy in policies.values()):
            self._replay_dates = inputs.days.dates

    def run_pending(self, progress: ProgressCallback | None) -> None:
        """Simulate the pending runs, and save their results in the cache."""
        seeds = self._split.seeds
        chains = self._list_pending_chains()
        pending_run_count = sum(len(chain.dates) for chain in chains)
        self.reused_run_count = (
            len(seeds) * len(self._policies) * len(self._split.scored_dates) - pending_run_count
        )
        learning_seeds = sorted({chain.seed for chain in chains if self._is_learning_chain(chain)})
        unscored_runs = [
            (seed, day)
            for seed, day in product(learning_seeds, self._replay_dates)
            if not self._cache.has_transitions(make_run_key(seed, _UNSCORED_NAME, day))
        ]
        counter = ProgressCounter(progress, len(unscored_runs) + pending_run_count)
        counter.add_steps(0)

        city_seeds = sorted(set(map(self._split.get_city_seed, seeds)))
        self._workers.run_in_threads(self.get_city, [(seed,) for seed in city_seeds])
        self._workers.run_in_threads(partial(self._run_unscored_day, counter), unscored_runs)
        self._workers.run_in_threads(self._fit_source_values, [(seed,) for seed in learning_seeds])
        if seeds[0] in learning_seeds and any(map(_is_change_detector, self._policies.values())):
            self._detect_changes(seeds[0])
        # Policies that learn are slower. They start first, so that the faster ones fill idle workers at the end.
        chains.sort(key=self._is_learning_chain, reverse=True)
        self._workers.run_in_threads(partial(self._run_chain, counter), chains)

        if not self.failures:
            for seed, name, day in product(seeds, [_UNSCORED_NAME, *self._policies], self._inputs.days.dates):
                self._cache.delete_transitions(make_run_key(seed, name, day))

    def get_city(self, seed: int) -> City:
        """Return the city for runs with `seed`, which is built from the source days on first use."""
        seed = self._split.get_city_seed(seed)
        if seed not in self._cities:
            build_city = partial(
                self._inputs.cities.build_city, seed, self._split.source_dates, "the source days"
            )
            # Generating the source days is slow enough to need a worker. Order files are read only in this process.
            is_generated = self._inputs.days.is_generated
            self._cities[seed] = self._workers.run_task(build_city) if is_generated else build_city()
        return self._cities[seed]

    def iter_scored_runs(self) -> Iterator[tuple[str, int, date, RunTables]]:
        """Yield the policy name, seed, date and tables of each run of the policies that did not fail."""
        names = [name for name in self._policies if name not in self.failures]
        for name, seed, day in product(names, self._split.seeds, self._split.scored_dates):
            yield name, seed, day, self._cache.load_run(make_run_key(seed, name, day))

    def load_values(self) -> dict[str, Values]:
        """Return the first seed's values for the `source` and `target` periods, where they were fitted."""
        paths = {
            period: self._get_values_path(self._split.seeds[0], period) for period in ("source", "target")
        }
        return {period: Values.load(path) for period, path in paths.items() if path.exists()}

    def load_change_tables(self) -> dict[str, pd.DataFrame]:
        """Return the tables of the change-point test by name, if it ran."""
        paths = {name: self._cache.directory / f"{name}.parquet" for name in _CHANGE_TABLE_NAMES}
        return {name: pd.read_parquet(path) for name, path in paths.items() if path.exists()}

    def _list_pending_chains(self) -> list[RunChain]:
        chains = []
        scored_dates = self._split.scored_dates
        for seed, name in product(self._split.seeds, self._policies):
            dates = [day for day in scored_dates if not self._cache.has_run(make_run_key(seed, name, day))]
            # The state of a stateful policy is not cached, so it restarts from its first day.
            if name in self._uncacheable_names or (dates and self._policies[name].is_stateful):
                dates = scored_dates
            if dates:
                chains.append(RunChain(seed, name, dates))
        return chains

    def _is_learning_chain(self, chain: RunChain) -> bool:
        return bool(self._policies[chain.policy_name].learners)

    def _run_unscored_day(self, counter: ProgressCounter, seed: int, day: date) -> None:
        spec = self._inputs.runs.build_spec(day, seed, self.get_city(seed))
        transitions = self._workers.run_task(run_unscored_day, spec)
        self._cache.save_transitions(make_run_key(seed, _UNSCORED_NAME, day), transitions)
        counter.add_steps()

    def _fit_source_values(self, seed: int) -> None:
        if not self._get_values_path(seed, "source").exists():
            days = self._load_transitions(seed, _UNSCORED_NAME, self._split.source_dates)
            values = self._workers.run_task(evaluate, days, self._inputs.scenario.learning)
            self._save_values(seed, "source", values)

    def _detect_changes(self, seed: int) -> None:
        """Run the change-point test on all days, for the report only."""
        days = self._load_transitions(seed, _UNSCORED_NAME, self._replay_dates)
        changes = self._workers.run_task(detect_changes, days)
        for name in _CHANGE_TABLE_NAMES:
            self._cache.write_file(f"{name}.parquet", getattr(changes, name).to_parquet)

    def _run_chain(self, counter: ProgressCounter, seed: int, name: str, dates: list[date]) -> None:
        policy = self._policies[name]
        build_spec = partial(self._inputs.runs.build_spec, seed=seed, city=self.get_city(seed))
        source_values = Values.load(self._get_values_path(seed, "source")) if policy.learners else None
        observed_dates = self._split.unscored_dates if policy.observers else []
        # All days of a stateful policy form one task, because its state has to stay in one worker.
        batches = [dates] if policy.is_stateful else [[day] for day in dates]
        for batch in batches:
            specs = [build_spec(day) for day in batch]
            unscored_specs = [build_spec(day) for day in observed_dates]
            history = self._build_history(seed, name, batch[0], source_values) if source_values else None
            has_later_days = batch[-1] < dates[-1]
            try:
                scored_days = self._workers.run_task(
                    run_scored_days, specs, policy, history, unscored_specs, has_later_days, self._has_pricer
                )
            except InputError as error:
                self.failures.setdefault(name, str(error))
                return
            # `history` memory-maps files that are deleted below.
            del history
            for day, scored_day in zip(batch, scored_days, strict=True):
                self._save_scored_day(seed, name, day, scored_day)
            counter.add_steps(len(batch))
        for day in self._split.scored_dates:
            self._cache.delete_transitions(make_run_key(seed, name, day))

    def _save_scored_day(self, seed: int, name: str, day: date, scored_day: ScoredDay) -> None:
        key = make_run_key(seed, name, day)
        if scored_day.transitions:
            self._cache.save_transitions(key, scored_day.transitions)
        if scored_day.values and seed == self._split.seeds[0] and name == self._target_value_policy:
            self._save_values(seed, "target", scored_day.values)
        # The tables are saved last, because they mark the run as finished.
        self._cache.save_run(key, scored_day.tables)

    def _build_history(self, seed: int, name: str, day: date, source_values: Values) -> History:
        """Return what the policy `name` may learn from before `day`."""
        policy = self._policies[name]
        *source, first_target = self._load_transitions(seed, _UNSCORED_NAME, self._split.unscored_dates)
        earlier_scored_dates = [other for other in self._split.scored_dates if other < day]
        target = [first_target, *self._load_transitions(seed, name, earlier_scored_dates)]
        replays = []
        if policy.needs_replays:
            replays = self._load_transitions(seed, _UNSCORED_NAME, self._replay_dates)
        build_spec = partial(self._inputs.runs.build_spec, seed=seed, city=self.get_city(seed))
        rules = self._inputs.scenario.learning
        return build_history(policy, source, target, source_values, rules, replays, build_spec)

    def _load_transitions(self, seed: int, name: str, dates: list[date]) -> list[Transitions]:
        rules = self._inputs.scenario.learning
        return [self._cache.load_transitions(make_run_key(seed, name, day), rules) for day in dates]

    def _get_values_path(self, seed: int, period: str) -> Path:
        return self._cache.directory / f"{seed}-{period}.parquet"

    def _save_values(self, seed: int, period: str, values: Values) -> None:
        self._cache.write_file(self._get_values_path(seed, period).name, values.to_parquet)


def _is_change_detector(policy: ResolvedPolicy) -> bool:
    """Return whether `policy` itself learns from replays of all days, as `adaptive` does to detect changes."""
    return policy.instance.needs_replays and policy.is_learner(policy.instance)
