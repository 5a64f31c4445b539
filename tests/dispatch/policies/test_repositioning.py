"""The built-in repositioners."""

import pandas as pd
import pytest

import dispatch
from simulator.geo.sphere import compute_distance_m
from tests.factories import make_random_days


def test_demand_repositioner_disperses_drivers_at_road_speed_and_keeps_them_matchable():
    fleet = pd.DataFrame({"driver_id": range(60), "lat": 48.85, "lng": 2.35})
    settings = {"rules.pickup_speed_mps": 5, "fleet.idle": "stay", "rules.cost_per_km": 0.5}
    run = dispatch.simulate(
        orders=make_random_days(0, 3),
        day="2024-03-06",
        fleet=fleet,
        policy="closest+demand",
        settings=settings,
    )
    activity = run.activity.assign(next_activity=run.activity["activity"].shift(-1))
    moves = activity.query("activity == 'reposition'")
    move_m = compute_distance_m(moves["start_lat"], moves["start_lng"], moves["end_lat"], moves["end_lng"])
    move_s = (moves["end_time"] - moves["start_time"]).dt.total_seconds()
    assert (move_m <= 5.0001 * move_s).all()
    assert (moves["next_activity"] == "serve").any()
    assert run.reposition_km == pytest.approx(move_m.sum() / 1000)
    # From one location, the widest dispersal in one move is to the six corners of the area in range.
    assert moves.groupby(["end_lat", "end_lng", "start_time"]).size().max() <= len(fleet) / 6
    assert run.net_income == pytest.approx(run.income - 0.5 * run.empty_km)
