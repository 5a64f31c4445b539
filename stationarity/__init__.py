"""Tests of whether a decision process is the same over time and across subjects, and selection of valid data."""

from hexcommon.errors import InputError
from stationarity import designs, selectors
from stationarity.clustering.clusters import cluster_subjects
from stationarity.clustering.results import Clustering, Rectangle, change_point_error
from stationarity.data_selection import Choice, choose_data
from stationarity.diagnosis import Diagnosis, diagnose
from stationarity.differences import Difference, what_changed
from stationarity.environments.environment import World
from stationarity.environments.synthetic_study import SyntheticStudy
from stationarity.errors import DataWarning, UntestableWindow
from stationarity.evaluation import Evaluation, evaluate_recommendation
from stationarity.hypothesis_tests.cusum import cusum_test, cusum_tests
from stationarity.hypothesis_tests.options import CusumOptions
from stationarity.hypothesis_tests.segments import Segment, select_segment, select_segments
from stationarity.hypothesis_tests.window_cusum import CusumResult
from stationarity.online import OnlineRun, run_online
from stationarity.panel import Panel
from stationarity.policies.decision_tree import Rule
from stationarity.policies.fitted_q import TreePolicy, evaluate_policy, learn_policy
from stationarity.policies.policy_tree import learn_rule
from stationarity.policies.values import Value, Values, policy_values
from stationarity.recommendation import Recommendation, recommend

__all__ = [
    "Choice",
    "Clustering",
    "CusumOptions",
    "CusumResult",
    "DataWarning",
    "Diagnosis",
    "Difference",
    "Evaluation",
    "InputError",
    "OnlineRun",
    "Panel",
    "Recommendation",
    "Rectangle",
    "Rule",
    "Segment",
    "SyntheticStudy",
    "TreePolicy",
    "UntestableWindow",
    "Value",
    "Values",
    "World",
    "change_point_error",
    "choose_data",
    "cluster_subjects",
    "cusum_test",
    "cusum_tests",
    "designs",
    "diagnose",
    "evaluate_policy",
    "evaluate_recommendation",
    "learn_policy",
    "learn_rule",
    "policy_values",
    "recommend",
    "run_online",
    "select_segment",
    "select_segments",
    "selectors",
    "what_changed",
]
