"""Synthetic experiments, which are assembled by resampling simulated days with replacement."""

from calendar import SATURDAY
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dispatch.experiments.design_outcomes import TIME_BIN_S, TIME_BINS_PER_DAY, DesignOutcomes
from dispatch.experiments.designs import TIME_BIN_MIN, SwitchbackDesign
from dispatch.experiments.estimators import EffectInterval
from dispatch.experiments.log import ExperimentLog
from dispatch.results.intervals import paired_gain
from hexcommon.units import DAY_S, DAYS_PER_WEEK

COVARIATE_NAME = "requested_fares"
ROW_MIN = 30


class _Stratification(NamedTuple):
    """The stratum of each weekday from Monday, and the days that a stratum needs to show its variation."""

    stratum_by_weekday: np.ndarray
    min_days: int


_STRATIFICATIONS = (
    _Stratification(np.arange(DAYS_PER_WEEK), min_days=6),
    _Stratification(np.arange(DAYS_PER_WEEK) >= SATURDAY, min_days=3),
    _Stratification(np.zeros(DAYS_PER_WEEK), min_days=0),
)


@dataclass(frozen=True)
class ResamplingPool:
    """The simulated days from which experiments are drawn.

    Attributes
    ----------
    days
        The outcomes of each simulated day.
    experiment_dates
        The dates of the experiment.
    day_start_s
        The time after midnight at which each day starts.
    eligible_days
        For each of `experiment_dates`, the indices of the `days` that may be drawn for it.
    """

    days: list[DesignOutcomes]
    experiment_dates: list[date]
    day_start_s: float
    eligible_days: list[np.ndarray]

    @classmethod
    def from_days(
        cls,
        days: list[DesignOutcomes],
        simulated_dates: list[date],
        experiment_dates: list[date],
        day_start_s: float,
    ) -> ResamplingPool:
        """Build a pool of `days`, whose dates are `simulated_dates`.

        The pool is stratified by weekday if there are enough days, or else by weekend and workday, or not at all.
        """
        simulated_weekdays = np.array([day.weekday() for day in simulated_dates])
        experiment_weekdays = np.array([day.weekday() for day in experiment_dates])
        for stratum_by_weekday, min_days in _STRATIFICATIONS:
            simulated_strata = stratum_by_weekday[simulated_weekdays]
            eligible_days = [
                np.flatnonzero(simulated_strata == stratum)
                for stratum in stratum_by_weekday[experiment_weekdays]
            ]
            if min(map(len, eligible_days)) >= min_days:
                break
        return cls(days, experiment_dates, day_start_s, eligible_days)

    @property
    def global_effect(self) -> EffectInterval:
        """The global treatment effect, which the experiments estimate.

        Each day is weighted by how often it is drawn. The interval is the unweighted gain's, moved to this value.
        """
        incomes = np.array([day.global_incomes for day in self.days])
        expected_incomes = [incomes[day_indices].mean(axis=0) for day_indices in self.eligible_days]
        control_total, treatment_total = np.sum(expected_incomes, axis=0)
        effect = float(treatment_total / control_total - 1)
        control_incomes, treatment_incomes = incomes.T
        gain, low, high = paired_gain(treatment_incomes, control_incomes, relative=True)
        return EffectInterval(effect, effect + low - gain, effect + high - gain)

    @cached_property
    def _total_requested_fares(self) -> np.ndarray:
        """The fares requested in each time bin, summed over all `days`."""
        return np.sum([day.requested_fares for day in self.days], axis=0)

    def draw_days(self, rng: np.random.Generator) -> list[DesignOutcomes]:
        """Draw a simulated day for each of `experiment_dates`."""
        return [self.days[day_indices[rng.integers(len(day_indices))]] for day_indices in self.eligible_days]

    def build_log(
        self, design: SwitchbackDesign, days: list[DesignOutcomes], first_arms: np.ndarray
    ) -> ExperimentLog:
        """Return the log of an experiment on `days`, where `first_arms` is the arm of each day's first block.

        A row covers half an hour, or 15 minutes if the blocks require that. Times of day at which no day in the
        pool has orders are omitted.
        """
        bins_per_row = 1 if design.block_min % ROW_MIN else ROW_MIN // TIME_BIN_MIN

        def sum_into_rows(daily_values: list[np.ndarray]) -> np.ndarray:
            return np.reshape(daily_values, (-1, bins_per_row)).sum(axis=1)

        midnights_s = DAY_S * np.array(self.experiment_dates, "M8[D]").astype(float)
        row_offsets_s = np.arange(0, TIME_BINS_PER_DAY, bins_per_row) * TIME_BIN_S
        time_s = np.add.outer(midnights_s + self.day_start_s, row_offsets_s).ravel()
        runs = list(zip(days, first_arms.astype(int), strict=True))
        log = ExperimentLog(
            time_s=time_s,
            clock_s=time_s,
            is_treated=sum_into_rows([day.is_treated[design][run_index] for day, run_index in runs]) > 0,
            outcome=sum_into_rows([day.income[design][run_index] for day, run_index in runs]),
            region=np.zeros(len(time_s), np.intp),
            covariates={COVARIATE_NAME: sum_into_rows([day.requested_fares for day in days])[:, None]},
        )
        pool_fares = sum_into_rows([self._total_requested_fares] * len(days))
        return log.select_rows(np.flatnonzero(pool_fares))
