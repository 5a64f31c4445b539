import pandas as pd
import pytest

import dispatch
from hexcommon.units import HOUR_S
from tests.factories import make_random_days


@pytest.fixture(scope="package")
def true_settings():
    """The settings that generate `fleet_log`."""
    return {"rules.empty_speed": 1.6, "rules.cancel_scale": 2.5, "rules.boarding_s": 40, "fleet.queue_s": 60}


@pytest.fixture(scope="package")
def fleet_log(true_settings):
    """The orders of three mornings, as served by a simulated fleet of 130 drivers."""
    orders = make_random_days(0, 3, order_count=1500, length_s=4 * HOUR_S)
    dates = sorted(set(orders["request_time"].dt.date))
    return pd.concat(
        dispatch.simulate(orders=orders, day=day, drivers=130, seed=5, settings=true_settings).orders
        for day in dates
    )
