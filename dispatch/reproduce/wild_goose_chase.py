"""The "wild goose chase" of Castillo, Knoepfle and Weyl (EC 2017), in a square city with uniform demand.

Each request is immediately matched with the nearest idle driver at any distance, or else expires. Of L drivers
per km², I are idle. A ride takes t minutes and a pickup k / sqrt(I), so the fleet starts

    (L - I) / (t + k / sqrt(I))

rides per minute and km².
"""

from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas as pd

from dispatch.policies.loader import PolicyLike
from dispatch.runs.progress import ProgressCallback
from dispatch.runs.simulate import simulate
from hexcommon.units import HOUR_MIN, HOUR_S, KILOMETRE_M, MINUTE_S
from simulator.geo.sphere import M_PER_DEGREE

# These are close to Uber's values in San Francisco.
DRIVERS_PER_KM2 = 30  # L
RIDE_MIN = 15.0  # t
PICKUP_MIN = 7.6  # k

SIDE_KM = 5
AREA_KM2 = SIDE_KM**2
CORNER_DEGREES = 1  # Both the latitude and the longitude of the south-west corner.
DURATION_H = 12
WARM_UP_H = 4
DEMAND_FACTORS = (0.6, 0.8, 0.85, 0.9, 1.0, 1.1, 1.25, 1.5)  # Multiples of PEAK_RIDE_RATE.
POLICIES = ("closest", "closest+surge")
# In a plane with I idle drivers per km², the nearest is 1 / (2 sqrt(I)) km away on average.
PICKUP_SPEED_MPS = KILOMETRE_M / 2 / (MINUTE_S * PICKUP_MIN)
SETTINGS = {
    "rules.radius_m": 2 * KILOMETRE_M * SIDE_KM,
    "rules.patience_s": 0,
    "rules.cancellation": "none",
    "rules.pickup_speed_mps": PICKUP_SPEED_MPS,
    "rules.warmup_s": WARM_UP_H * HOUR_S,
    "fleet.idle": "stay",
}


def compute_model_ride_rate(idle_per_km2: np.ndarray) -> np.ndarray:
    """Return the model's rides per minute and km², with `idle_per_km2` idle drivers."""
    return (DRIVERS_PER_KM2 - idle_per_km2) / (RIDE_MIN + PICKUP_MIN / np.sqrt(idle_per_km2))


PEAK_RIDE_RATE = float(compute_model_ride_rate(np.linspace(0.01, DRIVERS_PER_KM2, 3000)).max())


def run_demand_sweep(
    seeds: Sequence[int] = range(3),
    demand_factors: Sequence[float] = DEMAND_FACTORS,
    policies: Sequence[PolicyLike] = POLICIES,
    progress: ProgressCallback | None = None,
) -> pd.DataFrame:
    """Return a row for each of `policies` and `demand_factors`, with the mean over `seeds`.

    The columns `requests` and `rides` are per minute and km². `progress` is called with the finished and total
    numbers of runs.
    """
    cases = list(product(policies, demand_factors, seeds))
    scored_min_km2 = (DURATION_H - WARM_UP_H) * HOUR_MIN * AREA_KM2
    rows = []
    for policy, demand_factor, seed in cases:
        orders, fleet = _generate_orders_and_fleet(demand_factor * PEAK_RIDE_RATE, seed)
        run = simulate(orders=orders, fleet=fleet, policy=policy, seed=seed, settings=SETTINGS)
        rows.append(
            {
                "policy": run.policy,
                "demand": demand_factor,
                "requests": run.metrics["orders"] / scored_min_km2,
                "rides": run.completed / scored_min_km2,
                "multiplier": run.metrics.get("multiplier", 1.0),
                "wait_s": run.wait_s,
            }
        )
        if progress:
            progress(len(rows), len(cases))
    return pd.DataFrame(rows).groupby(["policy", "demand"], sort=False, as_index=False).mean()


def compute_throughput_losses(table: pd.DataFrame) -> dict[str, float]:
    """Return, by policy, the fraction by which rides at the highest demand are below the first policy's peak.

    `table` is the result of `run_demand_sweep`.
    """
    rides = table.pivot(index="demand", columns="policy", values="rides")[table["policy"].unique()]
    first_policy_peak = rides.iloc[:, 0].max()
    return (1 - rides.iloc[-1] / first_policy_peak).to_dict()


def _generate_orders_and_fleet(requests_per_min_km2: float, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    rng = np.random.default_rng(seed)
    side_degrees = KILOMETRE_M * SIDE_KM / M_PER_DEGREE

    def draw_locations(count: int, column_prefix: str = "") -> dict[str, np.ndarray]:
        lat, lng = CORNER_DEGREES + rng.uniform(0, side_degrees, (2, count))
        return {f"{column_prefix}lat": lat, f"{column_prefix}lng": lng}

    order_count = rng.poisson(requests_per_min_km2 * AREA_KM2 * HOUR_MIN * DURATION_H)
    driver_count = DRIVERS_PER_KM2 * AREA_KM2
    fleet = pd.DataFrame({"driver_id": np.arange(driver_count), **draw_locations(driver_count)})
    request_s = np.sort(rng.uniform(0, DURATION_H * HOUR_S, order_count)).round(3)
    orders = pd.DataFrame(
        {
            "order_id": np.arange(order_count),
            "request_time": pd.Timestamp("2024-03-04") + pd.to_timedelta(request_s, "s"),
            "duration_s": MINUTE_S * RIDE_MIN,
            "fare": 10.0,
            **draw_locations(order_count, "origin_"),
            **draw_locations(order_count, "dest_"),
        }
    )
    return orders, fleet
