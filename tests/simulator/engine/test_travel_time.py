"""The curve of travel time against distance, from which the engine times empty drives."""

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from hexcommon.units import KMH_PER_MPS
from simulator.geo.sphere import compute_distance_m
from simulator.trip_time import DEFAULT_TRIP_TIME, TripTime


@given(st.integers(0, 1000), st.sampled_from([0, 5, 3000]), st.floats(-1, 1.5))
def test_fitted_time_is_non_decreasing_in_distance(seed, trip_count, exponent):
    rng = np.random.default_rng(seed)
    length_m = rng.lognormal(7.5, 1, trip_count)
    duration_s = 600 * (length_m / 2000) ** exponent * rng.lognormal(0, 0.5, trip_count)
    curve = TripTime.from_trips(length_m, duration_s)
    predicted_s = curve(np.arange(0, 10**5, 50))
    assert predicted_s[0] == 0
    assert (np.diff(predicted_s) >= 0).all()
    assert (predicted_s[1:] > 0).all()


def test_fit_recovers_power_law_and_scales_typical_curve_with_few_trips():
    rng = np.random.default_rng(0)
    length_m = rng.lognormal(8, 0.9, 20_000)
    query_m = np.array([700, 2000, 15_000])
    curve = TripTime.from_trips(length_m, 2 * length_m**0.7 * rng.lognormal(0, 0.3, len(length_m)))
    np.testing.assert_allclose(curve(query_m), 2 * query_m**0.7, rtol=0.04)

    expected_s = 2 * DEFAULT_TRIP_TIME(query_m)
    np.testing.assert_allclose(TripTime.from_trips(query_m, expected_s)(query_m), expected_s)


def test_fitted_speed_rises_from_11_to_54_kmh_in_san_francisco(real_data):
    trips = pd.read_parquet(real_data / "fleets" / "sf-2008-05-trips.parquet")
    length_m = compute_distance_m(
        trips["pickup_lat"], trips["pickup_lon"], trips["dropoff_lat"], trips["dropoff_lon"]
    )
    duration_s = (trips["dropoff_time"] - trips["pickup_time"]).dt.total_seconds().to_numpy()
    curve = TripTime.from_trips(length_m, duration_s)
    query_m = np.array([700, 1500, 2800, 19_000])
    np.testing.assert_allclose(KMH_PER_MPS * query_m / curve(query_m), [11, 14, 17, 54], rtol=0.1)
