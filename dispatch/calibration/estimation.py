"""Estimation of scenario settings from a fleet's log: directly where possible, and otherwise by moment matching."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import count

import numpy as np
import pandas as pd

from dispatch.calibration.log_replay import Centre, load_trip_log, measure_replay
from dispatch.calibration.moment_matching import MAX_REPLAY_COUNT, MomentMatcher
from dispatch.calibration.moments import BASE_MOMENTS, MIN_SAMPLE_SIZE, Moment
from dispatch.runs.progress import ProgressCallback
from dispatch.scenario.loading import load_scenario
from dispatch.scenario.run_spec import RunSpec
from dispatch.scenario.schema import Scenario, get_nested_value
from dispatch.study.workers import open_workers
from hexcommon.units import HOUR_S
from simulator.config import FROM_ORDERS
from simulator.fleet.fleet_sources import CachedShifts
from simulator.metrics.fleet_metrics import FleetMetrics
from simulator.trip_log import TripLog

# The lower and upper bound of each setting that moment matching can fit.
SEARCH_BOUNDS = {
    "fleet.seek_m": (100, 50_000),
    "fleet.far_m": (500, 100_000),
    "fleet.dwell_s": (10, 7200),
    "fleet.queue_s": (0, 600),
    "rules.empty_speed": (0.25, 4),
    "rules.cancel_scale": (0.01, 20),
    "rules.mean_patience_s": (10, 3600),
}
# The settings that no log identifies, with the reason.
UNIDENTIFIABLE_SETTINGS = {
    "fleet.decline_chance": "a log of orders does not hold declined offers",
    "fleet.work_h": "the shifts inferred from the log already end when its drivers stopped",
}
_UNUSED_KEYS_BY_IDLE_MODE = {
    "seek": (),
    "drift": ("fleet.seek_m", "fleet.far_m"),
    "stay": ("fleet.seek_m", "fleet.far_m", "fleet.dwell_s"),
}
# `fleet.queue_s` is this quantile of the times by which matches precede the previous drop-off, or 0 if fewer than
# _MIN_QUEUED_FRACTION of the matches do.
_QUEUE_QUANTILE = 0.95
_MIN_QUEUED_FRACTION = 0.01
# A log with at most this many orders is replayed without worker processes.
_MAX_SERIAL_ORDER_COUNT = 20_000
_ZERO_THRESHOLD = 1e-6


@dataclass(frozen=True)
class ParameterEstimate:
    """The outcome of calibration for one setting.

    Attributes
    ----------
    value : float or None
        The estimate, or the scenario's value if the setting was not fitted.
    fitted : bool
        Whether the setting was estimated from the log.
    reason : str
        What the setting was fitted to, or why it was not fitted.
    """

    value: float | None
    fitted: bool
    reason: str


def get_fitted_values(estimates: dict[str, ParameterEstimate]) -> dict[str, float | None]:
    """Return the value of each fitted setting in `estimates`."""
    return {key: estimate.value for key, estimate in estimates.items() if estimate.fitted}


class SettingEstimator:
    """Estimates the settings of `scenario` from the recorded trips of the days `specs`.

    Attributes
    ----------
    real : object
        The fleet metrics of those trips, with distances from `centre`.
    """

    def __init__(self, scenario: Scenario, specs: list[RunSpec], centre: Centre) -> None:
        self._scenario = scenario
        self._centre = centre
        self._logs = [load_trip_log(spec) for spec in specs]
        self._specs = [_cache_shifts(spec) for spec in specs]
        self.real = FleetMetrics.from_days(FleetMetrics.from_trip_log(log, centre) for log in self._logs)
        self._initial_settings = scenario.model_dump()
        self._estimates: dict[str, ParameterEstimate] = {}
        self._moments = list(BASE_MOMENTS)

    def estimate_settings(
        self, jobs: int | None, progress: ProgressCallback | None
    ) -> dict[str, ParameterEstimate]:
        """Return an estimate for every calibrated setting, starting with those in SEARCH_BOUNDS. Call it once."""
        self._estimate_boarding_time()
        self._estimate_queue_time()
        self._select_passenger_moments()
        self._exclude_fleet_settings()
        free_keys = [key for key in SEARCH_BOUNDS if key not in self._estimates]
        if free_keys:
            self._match_moments(free_keys, jobs, progress)
        keys = [*SEARCH_BOUNDS, *(key for key in self._estimates if key not in SEARCH_BOUNDS)]
        return {key: self._estimates[key] for key in keys}

    def _estimate_boarding_time(self) -> None:
        boarding_s = self.real.get_observations("boarding_s")
        if len(boarding_s) < MIN_SAMPLE_SIZE:
            self._keep_initial_value("rules.boarding_s", "the log has no arrival_time and pickup_time")
            return
        mean_s = round(float(boarding_s.clip(0, HOUR_S).mean()))
        self._record_fit("rules.boarding_s", mean_s, "the mean time from arrival to pickup")

    def _estimate_queue_time(self) -> None:
        """Estimate `fleet.queue_s` from the match times. With too few of them, it is left to moment matching."""
        lead_times_s = pd.concat(_compute_match_lead_times(log) for log in self._logs).dropna()
        if len(lead_times_s) < MIN_SAMPLE_SIZE:
            return
        queued_s = lead_times_s[lead_times_s > 0]
        queue_s = 0
        if len(queued_s) >= _MIN_QUEUED_FRACTION * len(lead_times_s):
            queue_s = round(min(queued_s.quantile(_QUEUE_QUANTILE), HOUR_S))
        self._record_fit("fleet.queue_s", queue_s, "how long before a drop-off the next matches came")

    def _select_passenger_moments(self) -> None:
        """Add the moments that identify the pickup speed, cancellations and the timeout, if the log has them."""
        rules = self._scenario.rules
        if np.count_nonzero(self.real.get_observations("pickup_s")) >= MIN_SAMPLE_SIZE:
            self._moments.append(Moment("pickup_s", 0.02))
        else:
            self._keep_initial_value("rules.empty_speed", "the log has no time from the match to the pickup")

        if rules.cancellation == "none":
            self._keep_initial_value("rules.cancel_scale", "rules.cancellation is none")
        elif np.count_nonzero(self.real.get_observations("cancelled")) >= MIN_SAMPLE_SIZE:
            self._moments.append(Moment("cancelled", 0.02))
        else:
            self._keep_initial_value("rules.cancel_scale", "the log has too few cancelled orders")

        if rules.patience_s is not None:
            self._keep_initial_value("rules.mean_patience_s", "rules.patience_s is set")
        elif (self.real.get_observations("answered") == 0).sum() >= MIN_SAMPLE_SIZE:
            # The answer rate has a large model error, because it depends more on the fleet than on the timeout.
            self._moments += [Moment("answered", 0.5), Moment("late_answer_s", 0.03)]
        else:
            self._keep_initial_value("rules.mean_patience_s", "the log has too few unanswered orders")

    def _exclude_fleet_settings(self) -> None:
        fleet_config = self._scenario.fleet
        if str(fleet_config.file) == FROM_ORDERS:
            # A fit would compensate for the missing hours on duty with drivers who travel too far.
            self._keep_initial_value(
                "fleet.seek_m",
                "shifts inferred from a log lack the waits at their ends: give the true shifts in --fleet",
            )
        for key in _UNUSED_KEYS_BY_IDLE_MODE[fleet_config.idle]:
            self._keep_initial_value(key, f"fleet.idle is {fleet_config.idle}")
        for key, reason in UNIDENTIFIABLE_SETTINGS.items():
            self._keep_initial_value(key, reason)

    def _match_moments(self, keys: list[str], jobs: int | None, progress: ProgressCallback | None) -> None:
        """Fit `keys` by the simulated method of moments, with the direct estimates held fixed."""
        # `mean_dwell_s` is `dwell_s`, or its default for the idle mode if it is unset.
        self._initial_settings["fleet"]["dwell_s"] = self._scenario.fleet.mean_dwell_s
        lower_bounds, upper_bounds = np.array([SEARCH_BOUNDS[key] for key in keys], float).T
        initial_values = np.clip(
            [get_nested_value(self._initial_settings, key) for key in keys], lower_bounds, upper_bounds
        )
        direct_estimates = get_fitted_values(self._estimates)
        replay_indices = count()
        is_parallel = len(self._specs) > 1 and len(self.real.orders) > _MAX_SERIAL_ORDER_COUNT
        with open_workers(jobs if is_parallel else 1) as workers:

            def replay_settings(values: np.ndarray) -> FleetMetrics:
                settings = dict(zip(keys, np.clip(values, lower_bounds, upper_bounds).tolist(), strict=True))
                scenario = load_scenario(self._scenario, direct_estimates | settings)
                specs = [
                    replace(spec, city=spec.city.replace_config(scenario.rules, scenario.fleet))
                    for spec in self._specs
                ]
                if progress:
                    progress(next(replay_indices), MAX_REPLAY_COUNT)
                return FleetMetrics.from_days(
                    workers.map_tasks(partial(measure_replay, centre=self._centre), specs)
                )

            matcher = MomentMatcher(
                replay_settings, self.real, self._moments, initial_values, lower_bounds, upper_bounds
            )
            estimates = matcher.fit_settings()
        if progress:
            progress(MAX_REPLAY_COUNT, MAX_REPLAY_COUNT)

        for key, value, lower_limit, upper_limit in zip(keys, *estimates, strict=True):
            if np.isfinite(lower_limit):
                limits = f"from {_round_estimate(lower_limit):g} to {_round_estimate(upper_limit):g}"
                self._record_fit(key, _round_estimate(value), f"fitted; probably {limits}")
            else:
                self._keep_initial_value(
                    key, "the log's metrics hardly depend on it, or have too few observations"
                )

    def _record_fit(self, key: str, value: float, reason: str) -> None:
        self._estimates[key] = ParameterEstimate(value, fitted=True, reason=reason)

    def _keep_initial_value(self, key: str, reason: str) -> None:
        value = get_nested_value(self._initial_settings, key)
        self._estimates[key] = ParameterEstimate(value, fitted=False, reason=reason)


def _cache_shifts(spec: RunSpec) -> RunSpec:
    """Return `spec` with precomputed shifts, which every replay then reuses."""
    fleet = spec.city.fleet
    cached_fleet = CachedShifts(
        fleet.build_shifts(spec.load_day(), spec.seed), fleet.description, fleet.has_fixed_hours
    )
    return replace(spec, city=replace(spec.city, fleet=cached_fleet))


def _compute_match_lead_times(log: TripLog) -> pd.Series:
    """Return the seconds by which each trip's match precedes the previous drop-off in the same shift."""
    return log.trips.groupby("shift_index")["dropoff_s"].shift() - log.trips["match_s"]


def _round_estimate(value: float) -> float:
    """Round `value` to three significant digits, or to 0 if it is negligible."""
    return float(f"{value:.3g}") if value > _ZERO_THRESHOLD else 0.0
