import pytest

import dispatch
from tests.factories import make_random_days


@pytest.fixture(scope="package")
def orders():
    return make_random_days(0, 6)


@pytest.fixture(scope="package")
def study(orders):
    """A comparison of `greedy` with `closest`, with three scored days and two seeds."""
    settings = {"districts.resolution": 7}
    return dispatch.compare(
        orders=orders, drivers=15, policies="greedy", source_days=2, seeds=2, settings=settings, jobs=1
    )
