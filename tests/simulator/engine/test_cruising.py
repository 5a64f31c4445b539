"""The cruising of free drivers: seeking demand, and drifting between cells."""

import h3
import numpy as np
import pandas as pd
import pytest

import dispatch
from simulator.geo.sphere import compute_distance_m
from tests.factories import DEFAULT_CENTRE, make_random_days, make_random_orders

CENTRE_LAT, CENTRE_LNG = DEFAULT_CENTRE
REMOTE_LAT = 49.0


def simulate_cruising(start_lat, settings):
    """Return the activity of 200 drivers who start at `start_lat`, with a pickup radius too small for a match."""
    fleet = pd.DataFrame({"driver_id": range(200), "lat": start_lat, "lng": CENTRE_LNG})
    orders = make_random_days(0, 2, order_count=300, length_s=7200)
    run = dispatch.simulate(
        orders=orders, fleet=fleet, day="2024-03-05", settings=settings | {"rules.radius_m": 1}
    )
    return run.activity


def compute_returned_fraction(activity):
    """Return the fraction of drivers who end the run within 4.5 km of the centre."""
    last_intervals = activity.groupby("driver_id").last()
    return np.mean(
        compute_distance_m(last_intervals["end_lat"], last_intervals["end_lng"], *DEFAULT_CENTRE) < 4500
    )


def compute_median_seek_m(activity):
    moves = activity.query("activity == 'seek'")
    return np.median(
        compute_distance_m(*moves[["start_lat", "start_lng", "end_lat", "end_lng"]].to_numpy().T)
    )


def test_seeking_returns_remote_drivers_to_dispersed_destinations():
    seeking = simulate_cruising(REMOTE_LAT, {})
    assert compute_returned_fraction(seeking) > 0.95
    first_moves = seeking.query("activity == 'seek'").groupby("driver_id").first()
    assert first_moves[["end_lat", "end_lng"]].round(2).value_counts().max() < 30
    drifting = simulate_cruising(REMOTE_LAT, {"fleet.idle": "drift", "fleet.dwell_s": 3000})
    assert compute_returned_fraction(drifting) < 0.95


def test_seeking_follows_seek_m_and_dwell_s_where_demand_is_dense():
    short_range = simulate_cruising(CENTRE_LAT, {"fleet.seek_m": 200, "fleet.dwell_s": 90})
    long_range = simulate_cruising(CENTRE_LAT, {"fleet.seek_m": 20_000, "fleet.dwell_s": 90})
    assert compute_median_seek_m(short_range) < 0.4 * compute_median_seek_m(long_range)
    stops = short_range.query("activity == 'idle'")
    assert (stops["end_time"] - stops["start_time"]).dt.total_seconds().mean() == pytest.approx(90, rel=0.1)


def test_seeking_is_independent_of_grid_resolution_under_closest():
    inputs = {"orders": make_random_days(0, 2, order_count=600), "day": "2024-03-05", "drivers": 80}
    coarse = dispatch.simulate(**inputs, settings={"rules.resolution": 6})
    fine = dispatch.simulate(**inputs, settings={"rules.resolution": 9})
    pd.testing.assert_frame_equal(coarse.orders, fine.orders)


def test_drifting_moves_to_neighbouring_cells_unless_drivers_stay():
    orders = make_random_orders(1, length_s=20_000)
    drifting = dispatch.simulate(orders=orders, drivers=40, settings={"fleet.idle": "drift"})
    cell_distances = []
    for move in drifting.activity.query("activity == 'drift'").itertuples():
        start_cell = h3.latlng_to_cell(move.start_lat, move.start_lng, 8)
        end_cell = h3.latlng_to_cell(move.end_lat, move.end_lng, 8)
        cell_distances.append(h3.grid_distance(start_cell, end_cell))
    assert len(cell_distances) > 200
    assert np.mean(np.array(cell_distances) == 1) > 0.85
    assert np.mean(np.array(cell_distances) > 1) < 0.01

    staying = dispatch.simulate(orders=make_random_orders(1), drivers=40, settings={"fleet.idle": "stay"})
    assert "drift" not in set(staying.activity["activity"])
