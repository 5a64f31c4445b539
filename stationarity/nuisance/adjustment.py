"""Removal of nuisance effects from observations, and detection of level shifts among the common shocks."""

from dataclasses import replace

import numpy as np

from stationarity.multiple_testing import adjust_sidak
from stationarity.nuisance.fixed_effects import TwoWayFixedEffects
from stationarity.nuisance.level_shift import MIN_BLOCK_COUNT, LevelShift, TimeEffectSeries
from stationarity.nuisance.structure import NuisanceStructure
from stationarity.observations import REWARD_COLUMN, Observations

# The reward's fraction of the significance level of the level-shift test. The state columns share the rest.
REWARD_ALPHA_FRACTION = 0.6
LEVEL_SHIFT_ALPHA = 0.01


class NuisanceAdjustment:
    """Estimates the effects that `nuisance` lists, and subtracts them from `observations`.

    Effects are subtracted only from the reward and the next state. The state in which a subject acted is left
    unchanged, whatever caused it. The adjusted rows are therefore transitions of one Markov decision process:
    that of an average subject on an average day.

    Attributes
    ----------
    model : TwoWayFixedEffects
        The regression fitted to `observations`.
    time_effects : numpy.ndarray
        The model's time effects minus the seasonal component: common shocks, level shifts and sampling noise.
    """

    def __init__(self, observations: Observations, nuisance: NuisanceStructure) -> None:
        self._observations = observations
        self.nuisance = nuisance
        self.model = model = TwoWayFixedEffects(observations, nuisance.has_subject_effects)
        observed_range = slice(model.first_step, model.first_step + model.step_count)
        self._seasonal_component = nuisance.seasonal_component[observed_range] / model.outcome_scale
        self.time_effects = model.time_effects - self._seasonal_component

    def adjust_observations(
        self, retained_trend: np.ndarray | float = 0.0, outcome_mask: np.ndarray | bool = True
    ) -> Observations:
        """Return the observations with nuisance effects subtracted from the outcomes in `outcome_mask`.

        `retained_trend` is the part of `time_effects` that is not subtracted.
        """
        model = self.model
        nuisance = self.nuisance
        if not nuisance.labels:
            return self._observations
        step_effects = self._seasonal_component
        if nuisance.has_common_shocks:
            step_effects = step_effects + (self.time_effects - retained_trend)
        row_effects = step_effects[model.step_index]
        if nuisance.has_subject_effects.any():
            row_effects += model.estimate_row_subject_effects() * nuisance.has_subject_effects
        centered_effects = (row_effects - row_effects.mean(axis=0)) * model.outcome_scale
        return self._observations.subtract_effects(centered_effects * model.is_stochastic * outcome_mask)

    def build_series(self, outcome: int, steps: slice = slice(None)) -> TimeEffectSeries:
        """Return the series of `time_effects` for column `outcome` over `steps`."""
        model = self.model
        nuisance = self.nuisance
        return TimeEffectSeries(
            self.time_effects[steps, outcome],
            model.time_effect_variance[steps, outcome] * model.variance_inflation[outcome],
            nuisance.steps_per_day,
            nuisance.retained_variance_fraction,
            model.observed_mask[:, steps] if nuisance.has_subject_effects[outcome] else None,
        )

    def find_level_shift(self, first_step: int, last_step: int) -> LevelShift | None:
        """Return the most significant shift in any outcome, at a panel step from `first_step` to `last_step`."""
        offset = self.model.first_step
        shift = self._find_shift_within(slice(0, None), first_step - offset, last_step - offset)
        if shift is None:
            return None
        return replace(shift, step=shift.step + offset, split_steps=shift.split_steps + offset)

    def fit_piecewise_trend(self, alpha: float = LEVEL_SHIFT_ALPHA) -> np.ndarray:
        """Fit a piecewise constant to `time_effects` by binary segmentation at level `alpha`.

        The result is 0 if the panel has no common shocks.
        """
        trend = np.zeros_like(self.time_effects)
        if not self.nuisance.has_common_shocks:
            return trend
        pending_segments = [(0, len(trend))]
        while pending_segments:
            start, stop = pending_segments.pop()
            length = stop - start
            margin = max(2, length // 20)
            shift = self._find_shift_within(slice(start, stop), margin, length - margin)
            if shift and shift.p_value <= alpha:
                pending_segments.append((start, start + shift.step))
                pending_segments.append((start + shift.step, stop))
            else:
                trend[start:stop] = self.compute_mean_time_effect(start, stop)
        return trend

    def compute_mean_time_effect(self, start: int, stop: int | None) -> np.ndarray:
        """Return the mean of `time_effects[start:stop]`, weighted by the number of rows at each step."""
        row_counts = self.model.rows_per_step[start:stop]
        return row_counts @ self.time_effects[start:stop] / max(row_counts.sum(), 1)

    def _find_shift_within(self, steps: slice, first_step: int, last_step: int) -> LevelShift | None:
        """Like `find_level_shift`, on the data in `steps`. All step numbers are relative to `steps.start`."""
        outcomes = np.flatnonzero(self.model.is_stochastic)
        if not len(outcomes) or np.count_nonzero(self.model.rows_per_step[steps]) < MIN_BLOCK_COUNT:
            return None
        is_reward = outcomes == REWARD_COLUMN
        state_fraction = (1 - REWARD_ALPHA_FRACTION) / max(1, int(np.count_nonzero(~is_reward)))
        alpha_fractions = np.where(is_reward, REWARD_ALPHA_FRACTION, state_fraction)
        alpha_fractions /= alpha_fractions.sum()
        shifts = []
        for outcome, alpha_fraction in zip(outcomes.tolist(), alpha_fractions, strict=True):
            shift = self.build_series(outcome, steps).find_level_shift(first_step, last_step)
            if shift:
                shifts.append(replace(shift, p_value=adjust_sidak(shift.p_value, alpha_fraction)))
        return min(shifts, key=lambda shift: shift.p_value, default=None)
