"""Helpers that the engine's property tests share."""

import h3
import numpy as np
from hypothesis import strategies as st

from simulator.engine.initialization import draw_passengers
from simulator.random_streams import compute_keys, draw_uniform
from simulator.travel.times import DISTANCE_STEP_M
from tests.factories import DEFAULT_CENTRE

# An ordinary city, the antimeridian, an H3 pentagon, and the intersection of equator and prime meridian.
CITY_CENTRES = [DEFAULT_CENTRE, (-16.8, 180.0), h3.cell_to_latlng(h3.get_pentagons(8)[0]), (0.01, 0.01)]


def draw_settings(draw, **choices):
    """Return a dictionary with one of the listed values for each keyword of `choices`."""
    return {name: draw(st.sampled_from(values)) for name, values in choices.items()}


def draw_day_passengers(day, rules, seed):
    """Return the passenger draws that the engine makes for `day`."""
    return draw_passengers(compute_keys(day.orders["order_id"], seed, day.date), rules)


def compute_decline_draws(engine):
    """Return the uniform draw that decides each decline in `engine`, indexed [order, driver]."""
    return draw_uniform(engine.state.orders["key"][:, None], engine.state.drivers["key"])


def compute_empty_drive_s(city, length_m, hour):
    """Return the time of an empty drive in `city`, without the engine's compiled code."""
    table_m = city.times.equivalent_distance_m
    return (
        np.interp(length_m, DISTANCE_STEP_M * np.arange(len(table_m)), table_m) / city.times.speed_mps[hour]
    )
