import pytest

from dispatch import analyse_experiment
from tests.dispatch.experiments.synthetic_logs import generate_log


@pytest.fixture(scope="package")
def hourly_log():
    """Ten days of hourly rows, with outcomes that are rounded so that a CSV file stores them exactly."""
    log, _ = generate_log(13, 0.1, days=10, period_min=60)
    return log.round({"outcome": 2})


@pytest.fixture(scope="package")
def hourly_log_effect(hourly_log):
    return analyse_experiment(hourly_log).effect
