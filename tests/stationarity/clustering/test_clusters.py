import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from stationarity import DataWarning, InputError, Panel, change_point_error, cluster_subjects, designs


def compute_mean_rand_index(environment, clusterings):
    return np.mean([adjusted_rand_score(environment.labels, clustering.labels) for clustering in clusterings])


@pytest.mark.parametrize(
    ("method", "min_rand_index", "max_error"), [("refined", 0.8, 0.03), ("paper", 0.6, 0.08)]
)
def test_cluster_subjects_recovers_two_groups(method, min_rand_index, max_error):
    environment = designs.two_groups()
    clusterings = [cluster_subjects(environment.sample(seed), method=method, seed=seed) for seed in range(10)]
    errors = [
        change_point_error(clustering.change_points, environment.change_points, 49)
        for clustering in clusterings
    ]
    assert compute_mean_rand_index(environment, clusterings) > min_rand_index
    assert np.mean(errors) < max_error


@pytest.mark.parametrize(
    "environment",
    [*map(designs.building_block, designs.BLOCKS), designs.semi_synthetic(signal=2)],
    ids=[*designs.BLOCKS, "semi-synthetic"],
)
def test_cluster_subjects_recovers_benchmark_designs(environment):
    panel = environment.sample(0)
    clustering = cluster_subjects(panel)
    assert clustering.n_clusters == environment.labels.max() + 1
    assert adjusted_rand_score(environment.labels, clustering.labels) > 0.8
    assert change_point_error(clustering.change_points, environment.change_points, panel.n_steps) < 0.03
    covered_count = sum(rectangle.mask(panel).sum() for rectangle in clustering.rectangles)
    assert covered_count == (panel.n_steps - clustering.change_points).sum()


@pytest.mark.parametrize(
    "environment",
    [
        designs.three_actions(20, 50),
        designs.ihs_like(20, changes=()),
        designs.one_dimensional(3, 1, 1000, ()),
    ],
    ids=["heavy tails", "lagged state", "one subject"],
)
def test_cluster_subjects_finds_one_cluster_in_stationary_panel(environment):
    for seed in range(3):
        clustering = cluster_subjects(environment.sample(seed))
        assert not clustering.labels.any()
        assert not clustering.change_points.any()


def test_cluster_subjects_uses_current_dynamics_when_past_groups_differ():
    environment = designs.two_groups()
    environment.regimes[:, :34, 0] = np.where(np.arange(50) % 2, 0.5, -0.5)[:, None]
    clusterings = [cluster_subjects(environment.sample(seed)) for seed in range(6)]
    assert compute_mean_rand_index(environment, clusterings) > 0.6


def test_cluster_subjects_finds_more_than_four_clusters():
    expected_labels = np.arange(36) % 6
    states = 2 * expected_labels[:, None] + np.random.default_rng(0).normal(size=(36, 61))
    clustering = cluster_subjects(Panel(states, np.zeros((36, 60)), np.zeros((36, 60)), n_actions=1))
    assert clustering.labels.tolist() == expected_labels.tolist()


def test_cluster_subjects_leaves_subject_unlabelled_after_early_dropout():
    panel = designs.two_groups().sample(0)
    panel.states[0, 10:] = np.nan
    with pytest.warns(DataWarning, match="no cluster"):
        clustering = cluster_subjects(Panel(panel.states, panel.actions, panel.rewards))
    assert clustering.labels[0] == -1
    assert clustering.change_points[0] == 49
    assert clustering.n_clusters == 2


@pytest.mark.parametrize(
    "options", [{"clusters": 51}, {"windows": [1]}, {"starts": [49]}, {"method": "best"}]
)
def test_cluster_subjects_rejects_invalid_options(options):
    with pytest.raises(InputError):
        cluster_subjects(designs.two_groups().sample(0), **options)
