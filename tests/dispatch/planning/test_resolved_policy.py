"""`ResolvedPolicy`, and policies that attach hooks or components after they were resolved."""

import copy
import pickle
from dataclasses import dataclass

import numpy as np
import pytest

import dispatch
from dispatch.planning.resolved_policy import ResolvedPolicy
from dispatch.policies.loader import make_policy
from tests.factories import make_random_days

INPUTS = {"orders": make_random_days(0, 6, order_count=100), "drivers": 20}
LAST_DAY = "2024-03-09"


class DistancePolicy(dispatch.Policy):
    def weigh(self, pairs):
        return -pairs.pickup_m


class CountingRepositioner(dispatch.Repositioner):
    """Reports how often each of its hooks was called, as metrics."""

    interval_s = 1800

    def __init__(self):
        self.call_counts = {"start_count": 0, "move_count": 0, "learn_count": 0, "observe_count": 0}

    def start(self, briefing):
        self.call_counts["start_count"] += 1

    def learn(self, history):
        self.call_counts["learn_count"] += 1

    def observe(self, log):
        self.call_counts["observe_count"] += 1

    def move(self, drivers):
        self.call_counts["move_count"] += 1
        return super().move(drivers)

    def finish(self):
        return self.call_counts


class AttachInStartPolicy(DistancePolicy):
    def start(self, briefing):
        self.repositioner = self.repositioner or CountingRepositioner()


class AttachInLearnPolicy(DistancePolicy):
    def learn(self, history):
        self.repositioner = self.repositioner or CountingRepositioner()


def resolve_name(name):
    return make_policy(name, dispatch.Scenario())


@pytest.mark.parametrize(
    ("name", "expected_flags"),
    [
        ("closest", set()),
        ("closest(wait_price=1)", set()),
        ("closest(floor=closest)", {"needs_history", "needs_replays"}),
        ("mdp", {"needs_history"}),
        ("adaptive", {"needs_history", "needs_replays"}),
        ("marginal", {"needs_history", "needs_run_specs", "is_stateful"}),
    ],
)
def test_resolved_policy_has_flags_that_its_components_declare(name, expected_flags):
    policy = resolve_name(name)
    flags = ("needs_history", "needs_replays", "needs_run_specs", "is_stateful")
    assert {flag for flag in flags if getattr(policy, flag)} == expected_flags


def test_resolved_policy_lists_components_by_role():
    policy = resolve_name("mdp(wait_price=1)+demand+flat")
    instance = policy.instance
    assert policy.name == "mdp(wait_price=1)+demand+flat"
    assert policy.components == (instance, instance.repositioner, instance.service_terms, instance.pricer)
    assert policy.learners == (instance, instance.repositioner)
    assert policy.observers == ()
    assert policy.match_listeners == (instance.service_terms,)


def test_make_policy_neither_copies_nor_modifies_user_object():
    instance = DistancePolicy()
    assert make_policy(instance, dispatch.Scenario()).instance is instance
    assert vars(instance) == {}


def test_is_learner_distinguishes_components_that_compare_equal():
    @dataclass
    class EqualPolicy(AttachInLearnPolicy):
        pass

    policy = ResolvedPolicy.from_policy(EqualPolicy())
    assert policy.is_learner(policy.instance)
    assert not policy.is_learner(EqualPolicy())


class RebuildingPolicy(DistancePolicy):
    """Builds a new repositioner when it is copied or unpickled."""

    def __init__(self):
        self.repositioner = CountingRepositioner()

    def __reduce__(self):
        return RebuildingPolicy, ()


@pytest.mark.parametrize("copy_policy", [copy.deepcopy, lambda policy: pickle.loads(pickle.dumps(policy))])
def test_copy_describes_components_of_copied_instance(copy_policy):
    original = ResolvedPolicy.from_policy(RebuildingPolicy())
    actual = copy_policy(original)
    assert actual.instance is not original.instance
    assert actual.components == (actual.instance, actual.instance.repositioner)


def test_simulate_calls_hooks_that_start_attaches():
    class AttachHooksPolicy(DistancePolicy):
        def start(self, briefing):
            self.match_counts = []
            self.bound_call_count = 0
            self.matched = self.record_matches
            self.bound_for_order = self.compute_bound

        def record_matches(self, pairs, chosen):
            self.match_counts.append(len(chosen))

        def compute_bound(self, pairs):
            self.bound_call_count += 1
            return np.full(len(pairs), np.inf)

    policy = AttachHooksPolicy()
    run = dispatch.simulate(orders=INPUTS["orders"], drivers=500, day=LAST_DAY, policy=policy)
    assert sum(policy.match_counts) == len(run.offers) > 0
    assert policy.bound_call_count > 0


def test_simulate_calls_learn_that_observe_attaches():
    class AttachLearnPolicy(DistancePolicy):
        def observe(self, log):
            self.learn = self.store_day_count

        def store_day_count(self, history):
            self.day_count = len(history.source + history.target)

    policy = AttachLearnPolicy()
    dispatch.simulate(**INPUTS, day=LAST_DAY, policy=policy)
    assert policy.day_count == 4


@pytest.mark.parametrize(
    ("policy_class", "expected_start_count"), [(AttachInStartPolicy, 0), (AttachInLearnPolicy, 1)]
)
def test_simulate_uses_repositioner_that_hook_attaches(policy_class, expected_start_count):
    policy = policy_class()
    run = dispatch.simulate(**INPUTS, day=LAST_DAY, policy=policy)
    assert run.metrics["start_count"] == expected_start_count
    assert run.metrics["move_count"] == policy.repositioner.call_counts["move_count"] > 0


@pytest.mark.parametrize(
    ("policy_class", "expected_start_counts", "expected_learn_counts"),
    [(AttachInStartPolicy, [0, 1, 2], [0, 0, 0]), (AttachInLearnPolicy, [1, 2, 3], [0, 1, 2])],
)
def test_compare_calls_hooks_of_attached_repositioner_on_later_days(
    policy_class, expected_start_counts, expected_learn_counts
):
    study = dispatch.compare(**INPUTS, policies=[policy_class()], source_days=2, jobs=1)
    runs = study.runs[study.runs["policy"] == policy_class.__name__]
    assert runs["start_count"].tolist() == expected_start_counts
    assert runs["learn_count"].tolist() == expected_learn_counts
    assert runs["observe_count"].tolist() == [0, 1, 2]
