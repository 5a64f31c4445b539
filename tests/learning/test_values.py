from dataclasses import replace

import h3.api.basic_int as h3
import numpy as np
import pytest

import learning
from learning import LearningRules, Stretches, Transitions, Values
from learning.bellman import BUSY, FREE, OFF
from tests.learning.factories import CELLS, UNSMOOTHED_RULES, make_busy_day

WHOLE_DAY_S = (0.0, 86_399.0)


def make_transitions(*intervals):
    """Return a day of `intervals`, each a tuple of the fields of `Stretches`."""
    stretches = Stretches(*map(np.array, zip(*intervals, strict=True)))
    return Transitions.from_stretches(stretches, CELLS, WHOLE_DAY_S, UNSMOOTHED_RULES)


@pytest.fixture(scope="module")
def mean_fares():
    return np.random.default_rng(0).uniform(5, 15, len(CELLS))


@pytest.fixture(scope="module")
def source(mean_fares):
    return learning.evaluate([make_busy_day(1, mean_fares, driver_count=3000)], UNSMOOTHED_RULES)


def test_spread_reward_matches_example_of_xu_et_al():
    assert learning.spread_reward(30.0, 3.0, 0.9) == pytest.approx(27.1)
    assert learning.spread_reward(30.0, 3.0, 1.0) == 30


def test_evaluate_averages_targets_and_includes_wait_in_ride():
    day = make_transitions(
        (0, FREE, 0, 900, 0, 0, 0),
        (0, BUSY, 900, 2700, 0, 1, 30),
        (0, OFF, 2700, 2700, 1, 1, 0),
        (1, FREE, 600, 1200, 0, 0, 0),
        (1, OFF, 1200, 1200, 0, 0, 0),
    )
    values = learning.evaluate([day], UNSMOOTHED_RULES)
    ride_reward = 0.9**0.5 * 27.1
    assert values.table[:2, 0].tolist() == pytest.approx([0.9 * ride_reward / 2, ride_reward / 2])
    assert values.visits[:3, 0].tolist() == [1, 2, 0]
    assert not values.table[:, 1:].any()


def test_from_trips_treats_long_gap_as_off_duty():
    stretches = Stretches.from_trips(
        driver=np.array([0, 0, 0]),
        start_s=np.array([0.0, 1800, 20_000]),
        end_s=np.array([600.0, 2400, 20_600]),
        origin=np.array([0, 2, 4]),
        dest=np.array([1, 3, 5]),
        fare=np.array([5.0, 5, 5]),
    )
    rows = Transitions.from_stretches(stretches, CELLS, WHOLE_DAY_S, UNSMOOTHED_RULES).rows
    assert rows["bucket"].tolist() == [0, 1, 2, 3, 33]
    assert (rows["reward"] > 0).tolist() == [True, False, False, True, True]


def test_evaluate_extends_demand_beyond_partial_day():
    rules = LearningRules()
    fares = np.full(len(CELLS), 10.0)
    partial_day = learning.evaluate([make_busy_day(0, fares, hours=(19, 21))], rules)
    actual = partial_day.table[[0, 19 * 6, 21 * 6 - 1, -1]].mean(axis=1)
    assert actual.tolist() == pytest.approx([100] * 4, rel=0.04)
    assert learning.evaluate([make_busy_day(0, fares)], rules).table[-2].mean() == pytest.approx(10, rel=0.1)


def test_transfer_selects_penalty_only_when_source_order_holds(mean_fares, source):
    rules = LearningRules(smoothing=1)
    expected = learning.evaluate([make_busy_day(2, 1.5 * mean_fares, driver_count=3000)], UNSMOOTHED_RULES)
    days = [make_busy_day(3, 1.5 * mean_fares)]
    same_order = learning.transfer(days, source, rules)
    unsmoothed = learning.evaluate(days, UNSMOOTHED_RULES)
    assert (
        np.abs(same_order.table - expected.table).mean()
        < np.abs(unsmoothed.table - expected.table).mean() / 2
    )
    assert same_order.rules.weight >= 3
    reversed_order = learning.transfer(
        [make_busy_day(3, 30 - 2 * mean_fares, driver_count=600)], source, rules
    )
    assert reversed_order.rules.weight == 0


@pytest.mark.parametrize("smoothing", [0, 10])
def test_transfer_equals_evaluate_at_zero_weight(mean_fares, source, smoothing):
    days = [make_busy_day(3, mean_fares)]
    rules = LearningRules(smoothing=smoothing, weight=0)
    np.testing.assert_allclose(
        learning.transfer(days, source, rules).table, learning.evaluate(days, rules).table
    )


def test_transfer_finds_minimum_weight_that_satisfies_epsilon(mean_fares, source):
    days = [make_busy_day(4, mean_fares)]
    feasible = learning.transfer(days, source, LearningRules(smoothing=0, epsilon=0.05))
    infeasible = learning.transfer(
        days, source, LearningRules(smoothing=0, weight=0.97 * feasible.rules.weight)
    )
    assert learning.concordance_by_bucket(source, feasible).c <= 0.05
    assert learning.concordance_by_bucket(source, infeasible).c > 0.05
    assert learning.transfer(days, source, LearningRules(epsilon=0.5)).rules.weight == 0


def test_transfer_limits_scale_with_one_visit_to_low_value_cell(source):
    low_value_source = replace(source, table=source.table * np.where(np.arange(len(CELLS)) == 0, 1e-6, 1))
    day = make_transitions((0, BUSY, 600, 1200, 0, 1, 30), (0, OFF, 1200, 1200, 1, 1, 0))
    actual = learning.transfer([day], low_value_source, LearningRules(weight=10))
    assert actual.table.max() < 3 * source.table.max()


def test_smoothing_fills_unvisited_cells_from_neighbours():
    day = make_busy_day(5, np.full(len(CELLS), 10.0), driver_count=30)
    unsmoothed = learning.evaluate([day], UNSMOOTHED_RULES)
    smoothed = learning.evaluate([day], LearningRules())
    is_unvisited = unsmoothed.visits[72] == 0
    assert not unsmoothed.table[72, is_unvisited].any()
    assert smoothed.table[72, is_unvisited] == pytest.approx(100, rel=0.1)


def test_load_restores_values_and_rejects_truncated_file(source, tmp_path):
    path = tmp_path / "values.parquet"
    source.to_parquet(path)
    loaded = Values.load(path)
    assert (loaded.table == source.table).all()
    assert (loaded.cells == CELLS).all()
    assert loaded.rules == UNSMOOTHED_RULES
    truncated_path = tmp_path / "truncated.parquet"
    truncated_path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(learning.InputError, match="damaged"):
        Values.load(truncated_path)


def test_reindex_cells_maps_to_finer_and_coarser_resolutions(source):
    child = h3.cell_to_center_child(int(CELLS[7]))
    assert (source.reindex_cells(np.array([child], np.uint64)).table[:, 0] == source.table[:, 7]).all()
    parent = h3.cell_to_parent(int(CELLS[30]))
    is_child = np.isin(CELLS, np.array(h3.cell_to_children(parent), np.uint64))
    expected = np.average(source.table[9, is_child], weights=source.visits[9, is_child])
    assert source.reindex_cells(np.array([parent], np.uint64)).table[9, 0] == pytest.approx(expected)
