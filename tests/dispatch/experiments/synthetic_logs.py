"""Synthetic switchback logs with a known effect. They share no code with the estimator or the simulator."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from hexcommon.units import DAY_MIN, DAYS_PER_WEEK, HOUR_MIN, HOURS_PER_DAY, MINUTE_S

STEP_MIN = 5
STEPS_PER_DAY = DAY_MIN // STEP_MIN
OUTAGE_STEPS = 3 * HOUR_MIN // STEP_MIN
SERVED_PROBABILITY = 0.8
FIRST_DAY = np.datetime64("2024-03-04")  # It is a Monday.
LOW_NOISE = {"noise": 0.002, "drift": 0.002, "day_shock": 0.02}
# The fraction of the full effect that is present, by the hours since a switch.
STEP_RESPONSES = {
    "at once": lambda hours: np.ones_like(hours),
    "over 2 h": lambda hours: np.minimum(hours / 2, 1),
    "over 6 h": lambda hours: np.minimum(hours / 6, 1),
    "half-life 1 h": lambda hours: 1 - 0.5**hours,
    "after 3 h": lambda hours: np.where(hours > 3, 1.0, 0.0),
    "a loss first": lambda hours: np.minimum(hours - 1, 1),
}


def generate_log(
    seed,
    effect=0.0,
    build_up="over 2 h",
    days=14,
    block_min=60,
    kind="random",
    period_min=30,
    orders_per_day=None,
    noise=0.04,
    drift=0.04,
    drift_h=2.0,
    day_shock=0.08,
    trend=0.0,
    weekly=0.1,
    tails=None,
    peak_only=False,
    open_h=(0, 24),
    missing=0.0,
    regions=1,
    shared_schedule=False,
    covariate=False,
):
    """Return a log as a DataFrame, and the true relative effect on its total outcome.

    Parameters
    ----------
    effect, build_up, peak_only
        The full relative effect, its key in `STEP_RESPONSES`, and whether it is concentrated in the peak hours.
    days, block_min, kind
        The length of the log, the length of a block, and the `schedule_type` of `draw_arms`.
    period_min, orders_per_day
        A row is an order if `orders_per_day` is set, and otherwise a period of `period_min`.
    noise
        The relative standard deviation of a period's independent noise.
    drift, drift_h
        The standard deviation and time constant of AR(1) noise in the log of the outcome.
    day_shock, trend
        The standard deviation of a daily shock to the log of the outcome, and its increase per day.
    weekly
        The size of the difference between weekends and workdays.
    tails
        If set, the degrees of freedom of Student's t noise, and the Pareto shape of the orders' values.
    open_h
        The hours at which the service opens and closes.
    missing
        The probability that a row is lost, and also that of an outage in each three hours.
    regions, shared_schedule
        The number of regions, and whether they have the same arms.
    covariate
        Whether to add an observed shock, with a `forecast` column that contains it.
    """
    rng = np.random.default_rng(seed)
    elapsed_h = np.arange(days * STEPS_PER_DAY) * STEP_MIN / HOUR_MIN
    day = (elapsed_h // HOURS_PER_DAY).astype(int)
    hour = elapsed_h % HOURS_PER_DAY
    profile = compute_seasonal_profile(day, hour, weekly)
    lags_h = (np.arange(STEPS_PER_DAY) + 0.5) * STEP_MIN / HOUR_MIN
    impulse_response = np.diff(STEP_RESPONSES[build_up](lags_h), prepend=0)
    sensitivity = profile**2 / np.mean(profile**2) if peak_only else 1.0
    opening_h, closing_h = open_h
    is_open = (hour >= opening_h) & (hour < closing_h)
    # With a row for each order, the profile is split equally between the arrival rate and the mean outcome.
    outcome_profile = np.sqrt(profile) if orders_per_day else profile
    row_rate = np.where(is_open, np.sqrt(profile) if orders_per_day else 1, 0)

    def draw_noise(size):
        return rng.standard_t(tails, size) / 2 if tails else rng.standard_normal(size)

    def draw_shocks():
        autocorrelation = np.exp(-STEP_MIN / HOUR_MIN / drift_h)
        innovations = rng.standard_normal(len(elapsed_h))
        autoregressive = lfilter([np.sqrt(1 - autocorrelation**2)], [1, -autocorrelation], innovations)
        return day_shock * draw_noise(days)[day] + drift * autoregressive

    def draw_order_rows(mean_outcome):
        order_counts = rng.poisson(row_rate / row_rate.sum() * orders_per_day * days)
        steps = np.repeat(np.arange(len(elapsed_h)), order_counts)
        minutes = (steps + rng.random(len(steps))) * STEP_MIN
        sizes = rng.pareto(tails, len(steps)) if tails else rng.lognormal(0, 0.5, len(steps))
        is_served = rng.random(len(steps)) < SERVED_PROBABILITY
        return steps, minutes, np.where(is_served, 10 * mean_outcome[steps] * sizes, 0.0)

    def draw_period_rows(mean_outcome):
        steps = np.arange(0, len(elapsed_h), period_min // STEP_MIN)
        outcomes = 100 * np.add.reduceat(mean_outcome, steps) * (1 + noise * draw_noise(len(steps)))
        open_steps = steps[is_open[steps]]
        return open_steps, open_steps * STEP_MIN, outcomes[is_open[steps]]

    common_shocks = draw_shocks()
    arms = draw_arms(rng, kind, block_min, days)
    region_tables = []
    total_gain = 0.0
    total_control = 0.0
    for region in range(regions):
        if region > 0 and not shared_schedule:
            arms = draw_arms(rng, kind, block_min, days)
        observed_shocks = draw_shocks() if covariate else 0
        regional_shocks = draw_shocks() / 2 if regions > 1 else 0
        log_level = common_shocks + regional_shocks + observed_shocks + trend * elapsed_h / HOURS_PER_DAY
        control_mean = np.exp(np.clip(log_level, -2, 2)) * outcome_profile * (1 + region)
        mean_outcome = control_mean * (1 + effect * sensitivity * lfilter(impulse_response, 1, arms))
        total_gain += np.sum(row_rate * control_mean * effect * sensitivity)
        total_control += np.sum(row_rate * control_mean)

        draw_rows = draw_order_rows if orders_per_day else draw_period_rows
        steps, minutes, outcomes = draw_rows(mean_outcome)
        table = pd.DataFrame(
            {
                "time": FIRST_DAY + (minutes * MINUTE_S).astype("m8[s]"),
                "arm": np.array(["control", "treatment"])[arms[steps]],
                "outcome": outcomes,
            }
        )
        if regions > 1:
            table["region"] = f"r{region}"
        if covariate:
            table["forecast"] = (profile * np.exp(observed_shocks))[steps]
        has_outage = rng.random(len(elapsed_h) // OUTAGE_STEPS) < missing
        is_lost = rng.random(len(steps)) < missing
        region_tables.append(table[~has_outage[steps // OUTAGE_STEPS] & ~is_lost])
    log = pd.concat(region_tables).sort_values("time", kind="stable", ignore_index=True)
    return log, total_gain / total_control


def compute_seasonal_profile(day, hour, weekend_amplitude):
    """Return a demand profile with morning and evening peaks, and a different shape at weekends."""
    morning_peak = np.exp(-(((hour - 8.5) / 2) ** 2))
    evening_peak = 1.2 * np.exp(-(((hour - 18) / 3.5) ** 2))
    is_weekend = day % DAYS_PER_WEEK >= 5
    weekend_factor = 1 + weekend_amplitude * (1 + 2 * np.cos(hour * np.pi / 12))
    return (0.25 + morning_peak + evening_peak) * np.where(is_weekend, weekend_factor, 1)


def draw_arms(rng, schedule_type, block_min, day_count):
    """Return the arm, 0 or 1, of each step.

    `schedule_type` is `random`, `a quarter treated`, `irregular`, `alternating` or `flipped daily`.
    """
    step = np.arange(day_count * STEPS_PER_DAY)
    block = step * STEP_MIN // block_min
    if schedule_type == "alternating":
        return (block + rng.integers(2)) % 2
    if schedule_type == "flipped daily":
        day, step_in_day = np.divmod(step, STEPS_PER_DAY)
        return (step_in_day * STEP_MIN // block_min + day + rng.integers(2)) % 2
    if schedule_type == "irregular":
        block_lengths_min = rng.integers(1, 7, len(step)) * block_min // 2
        block = np.searchsorted(np.cumsum(block_lengths_min), step * STEP_MIN, "right")
    treatment_probability = 0.25 if schedule_type == "a quarter treated" else 0.5
    return (rng.random(block.max() + 1) < treatment_probability).astype(int)[block]
