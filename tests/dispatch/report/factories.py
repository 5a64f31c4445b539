"""Small inputs for the report tests: policies, orders and map projections."""

import h3
import numpy as np
import pandas as pd

import dispatch
from dispatch.report.charts.projection import MapProjection
from hexcommon.units import DAY_S, HOUR_S

# Text that HTML or Plotly would interpret if a page did not escape it.
MARKUP = "<img src=x onerror=alert(1)></script><b>%{x}$1$&amp;"
LONG_POLICY_NAME = "mdp(wait_price=0.0125,district_floor=0.85,horizon_s=1800,reposition=true,cap=12)"
# Latitudes and longitudes in both hemispheres, on the antimeridian and in the Arctic.
CITY_CENTERS = [(52.5, 13.4), (-16.8, 180), (-34.6, -58.4), (69.6, 19)]

LATITUDE_DEGREE_KM = 111.2


class NamedFarePolicy(dispatch.Policy):
    """A policy called `name` that prefers high fares or, if `fare_weight` is negative, low fares."""

    def __init__(self, name, fare_weight=1):
        self.name = name
        self.fare_weight = fare_weight

    def weigh(self, pairs):
        return self.fare_weight * pairs.fare


class FailingPolicy(dispatch.Policy):
    """A policy that raises an error whose message is MARKUP."""

    def weigh(self, pairs):
        raise RuntimeError(MARKUP)


def make_orders(orders_per_day=300, day_count=1, lat=52.5, lng=13.4):
    """Return orders from 07:00 to 10:00 on each day from 2024-03-04, normally distributed around `lat` and `lng`."""
    rng = np.random.default_rng(0)
    order_count = orders_per_day * day_count
    spread_km = 1.5
    north_offsets, east_offsets = rng.normal(0, spread_km / LATITUDE_DEGREE_KM, (2, 2, order_count))
    origin_lats, dest_lats = lat + north_offsets
    origin_lngs, dest_lngs = (lng + east_offsets / np.cos(np.radians(lat)) + 180) % 360 - 180
    day_starts_s = np.repeat(np.arange(day_count), orders_per_day) * DAY_S
    request_times_s = day_starts_s + rng.integers(7 * HOUR_S, 10 * HOUR_S, order_count)
    return pd.DataFrame(
        {
            "order_id": [f"o{order_index}" for order_index in range(order_count)],
            "request_time": pd.Timestamp("2024-03-04") + pd.to_timedelta(np.sort(request_times_s), "s"),
            "origin_lat": origin_lats,
            "origin_lng": origin_lngs,
            "dest_lat": dest_lats,
            "dest_lng": dest_lngs,
            "duration_s": rng.uniform(600, 900, order_count),
            "fare": rng.uniform(5, 30, order_count).round(2),
        }
    )


def list_cells_around(lat, lng):
    """Return the H3 cells of resolution 8 within 8 rings of `lat` and `lng`."""
    return h3.grid_disk(h3.latlng_to_cell(lat, lng, 8), 8)


def make_projection(lat, lng):
    """Return the projection of a city with uniform demand around `lat` and `lng`."""
    return MapProjection(pd.Series(1.0, list_cells_around(lat, lng)))
