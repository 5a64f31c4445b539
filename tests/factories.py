"""Factories of small synthetic inputs, and settings that several test modules share."""

from datetime import date

import numpy as np
import pandas as pd

from dispatch.planning.planner import Planner
from dispatch.planning.resolved_policy import ResolvedPolicy
from hexcommon.units import HOUR_S
from simulator.city import City
from simulator.config import FleetConfig
from simulator.engine.engine import Engine
from simulator.geo.sphere import EARTH_RADIUS_M
from simulator.metrics.run_log import RunLog
from simulator.reference_days import ReferenceDays

DATE = date(2024, 3, 4)
DEFAULT_CENTRE = (48.85, 2.35)
M_PER_DEGREE = EARTH_RADIUS_M * np.pi / 180
# Collinear orders and drivers lie on the meridian through this point, at a given distance north of it.
BASE_LAT = 48
BASE_LNG = 2.0

# The settings that restore the behaviour of release 0.1, as the changelog lists them.
V0_1_SETTINGS = {
    "fleet.idle": "drift",
    "rules.speed_by": "hour",
    "fleet.sizing": "rides",
    "fleet.duty": "throughout",
    "fleet.warm_start": False,
    "day_starts_h": 0,
    "irregular_days": "keep",
    "reading.speed_kmh": 20,
}
# Free drivers stand still and nothing is random, so that a result can be calculated by hand.
STATIC_FLEET_SETTINGS = {
    "fleet.idle": "stay",
    "rules.cancellation": "none",
    "rules.pickup_speed_mps": 10,
    "rules.patience_s": 60,
}


def make_random_orders(
    seed, order_count=150, centre=DEFAULT_CENTRE, span_m=6000, start_s=8 * HOUR_S, length_s=2400, day=DATE
):
    """Return orders that are uniform in a square of side `span_m`, and in the `length_s` after `start_s`."""
    rng = np.random.default_rng(seed)
    orders = pd.DataFrame({"order_id": np.arange(order_count)})
    request_s = np.sort(start_s + rng.uniform(0, length_s, order_count)).round(3)
    orders["request_time"] = (pd.Timestamp(day) + pd.to_timedelta(request_s, "s")).as_unit("us")
    orders["origin_lat"], orders["origin_lng"] = sample_coordinates(rng, order_count, centre, span_m)
    orders["dest_lat"], orders["dest_lng"] = sample_coordinates(rng, order_count, centre, span_m)
    return orders.assign(duration_s=rng.uniform(240, 900, order_count), fare=rng.uniform(5, 30, order_count))


def make_random_days(seed, day_count=5, **options):
    """Return the orders of `day_count` consecutive days from DATE. `options` go to `make_random_orders`."""
    dates = pd.date_range(DATE, periods=day_count)
    daily_orders = [
        make_random_orders([seed, day_index], day=day, **options) for day_index, day in enumerate(dates)
    ]
    orders = pd.concat(daily_orders)
    return orders.assign(order_id=np.arange(len(orders))).reset_index(drop=True)


def sample_coordinates(rng, point_count, centre=DEFAULT_CENTRE, span_m=6000):
    """Return the latitudes and longitudes of uniform points in a square of side `span_m` around `centre`."""
    centre_lat, centre_lng = centre
    north_degrees, east_degrees = rng.uniform(-span_m / 2, span_m / 2, (2, point_count)) / M_PER_DEGREE
    lng = centre_lng + east_degrees / np.cos(np.radians(centre_lat))
    return centre_lat + north_degrees, (lng + 180) % 360 - 180


def make_collinear_orders(*rows):
    """Return orders on a meridian from rows of (time, origin_m, dest_m, duration_s, fare), in metres north."""
    times, origin_m, dest_m, duration_s, fare = map(np.array, zip(*rows, strict=True))
    return pd.DataFrame(
        {
            "order_id": np.arange(len(rows)),
            "request_time": pd.to_datetime([f"{DATE} {time}" for time in times]),
            "origin_lat": BASE_LAT + origin_m / M_PER_DEGREE,
            "origin_lng": BASE_LNG,
            "dest_lat": BASE_LAT + dest_m / M_PER_DEGREE,
            "dest_lng": BASE_LNG,
            "duration_s": duration_s,
            "fare": fare,
        }
    )


def make_drivers(*north_m, **columns):
    """Return a fleet table of the drivers a, b, c and so on, at `north_m` on the meridian of collinear orders."""
    lat = BASE_LAT + np.array(north_m) / M_PER_DEGREE
    return pd.DataFrame({"driver_id": list("abcdefgh"[: len(lat)]), "lat": lat, "lng": BASE_LNG} | columns)


def make_engine(day, shifts, rules, seed=0, **fleet_settings):
    """Return an engine for `day`, in a city that is built from that same day."""
    city = City.from_reference_days(ReferenceDays.from_days([day]), rules, FleetConfig(**fleet_settings))
    return Engine(city, day, shifts, seed)


def run_policy(policy, engine):
    """Run `engine` to the end of its day under `policy`, and return the log."""
    engine.run_rounds(Planner(ResolvedPolicy.from_policy(policy), engine.make_briefing()))
    return RunLog.from_engine(engine)
