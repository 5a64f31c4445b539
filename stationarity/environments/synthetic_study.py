"""Synthetic panels with the features of real studies: subject effects, seasonality, common shocks and gaps."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hexcommon.units import DAYS_PER_WEEK, HOURS_PER_DAY
from stationarity.panel import Panel
from stationarity.validation import check_choice, check_seed

CHANGE_TYPES = ("none", "effect", "transition", "step", "state step")
ACTION_NAMES = ("none", "text")
SLEEP_CATEGORIES = ("poor", "fair", "good")
SLEEP_THRESHOLDS = (-0.5, 0.5)
STATE_COUNT = 2
# The outcomes are the reward, the next mood and the next sleep. Each has a shock, and so does the action's effect.
OUTCOME_COUNT = 1 + STATE_COUNT
EFFECT_SHOCK_COLUMN = OUTCOME_COUNT
SHOCK_COUNT = OUTCOME_COUNT + 1
BURN_IN_STEPS = 28
FIRST_MONDAY = "2025-01-06"
SATURDAY = 5
MISSING_PROBABILITY = 0.05
# A multiple of the hours in a week, so that every phase of the cycle has equally many subjects.
VALUE_SUBJECT_COUNT = 60 * DAYS_PER_WEEK * HOURS_PER_DAY
VALUE_DISCOUNT_CUTOFF = 1e-3


@dataclass(frozen=True)
class SyntheticStudy:
    """A synthetic mobile-health study, in which a text message helps when mood is low.

    With m for mood, s for sleep, a = 1 for a message, and standard normal noise:

        m' = 0.5 m + 0.1 s + 0.3 a + noise
        s' = 0.4 s + noise
        reward = 0.5 m + 0.2 s + a (0.1 - 0.5 m) + noise

    All magnitudes are in units of the standard deviation of the noise.

    Attributes
    ----------
    subjects, steps : int
        The numbers of subjects and of steps.
    change : {"none", "effect", "transition", "step", "state step"}
        What changes: a message's "effect" on the reward, its effect on the "transition" of mood, the level of the
        reward ("step"), or the level of mood ("state step").
    size : float
        The magnitude of the change.
    at : int
        The first step after the change.
    share : float
        The fraction of the subjects that the change affects.
    levels : float
        The standard deviation of the subject effects.
    weekends : float
        The magnitude of the seasonality.
    shocks : float
        The standard deviation of the common shocks.
    persistence : float
        The correlation of consecutive shocks.
    states_too : float
        The factor with which subject effects, seasonality and shocks also affect the states.
    effect_shocks : float
        The standard deviation of the common shocks to the effect of a message.
    hourly : bool
        Whether steps are hours. There is then a daily cycle, and shocks are both daily and hourly.
    ragged : bool
        Whether subjects join late, drop out, and miss 5% of the times.
    category : bool
        Whether sleep is recorded as poor, fair or good.
    dated : bool
        Whether the times are dates.
    """

    subjects: int = 50
    steps: int = 70
    change: str = "none"
    size: float = 0.5
    at: int = 42
    share: float = 1.0
    levels: float = 0.0
    weekends: float = 0.0
    shocks: float = 0.0
    persistence: float = 0.0
    states_too: float = 0.0
    effect_shocks: float = 0.0
    hourly: bool = False
    ragged: bool = False
    category: bool = False
    dated: bool = True

    def sample(self, seed: int = 0) -> Panel:
        """Simulate the study, with each message sent with probability 0.5.

        Parameters
        ----------
        seed : int, default 0
            The seed of the simulation.

        Returns
        -------
        Panel
            The simulated data.

        Raises
        ------
        InputError
            If `seed` or `change` is invalid.
        """
        check_seed(seed)
        check_choice("change", self.change, CHANGE_TYPES)
        rng = np.random.default_rng(seed)
        states, actions, rewards = self._simulate_history(rng)
        if self.ragged:
            states[self._draw_missing_mask(rng)] = np.nan
        first_time = np.datetime64(f"{FIRST_MONDAY}T00" if self.hourly else FIRST_MONDAY)
        return Panel(
            states,
            np.array(ACTION_NAMES)[actions],
            rewards,
            state_names=["mood", "sleep"],
            categories={"sleep": SLEEP_CATEGORIES} if self.category else (),
            subjects=[f"P{index:03}" for index in range(self.subjects)],
            times=first_time + np.arange(self.steps + 1) if self.dated else None,
            reward_name="activity",
        )

    def value(self, rule: Callable[[dict[str, np.ndarray]], np.ndarray] | None, gamma: float = 0.9) -> float:
        """Return the true reward per step of a rule after the change.

        The simulation uses many subjects, each with independent shocks and its own phase of the cycle.

        Parameters
        ----------
        rule : callable or None
            Maps a dict of the "mood" and "sleep" columns to action names. None is the logged policy.
        gamma : float, default 0.9
            The discount factor per step.

        Returns
        -------
        float
            (1 - gamma) times the discounted return, from the states of the logged policy.
        """
        rng = np.random.default_rng(0)
        subject_count = VALUE_SUBJECT_COUNT

        # Antithetic pairs, and rewards without their own noise, keep the Monte Carlo error small.
        def draw_antithetic(column_count: int) -> np.ndarray:
            first_half = rng.normal(size=(subject_count // 2, column_count))
            return np.concatenate([first_half, -first_half])

        subject_effects = self.levels * draw_antithetic(OUTCOME_COUNT)
        shocks = draw_antithetic(SHOCK_COUNT)
        steps_per_week = DAYS_PER_WEEK * HOURS_PER_DAY if self.hourly else DAYS_PER_WEEK
        phases = np.arange(subject_count) % steps_per_week
        change_sizes = self.size * (rng.permutation(subject_count) < self.share * subject_count)
        horizon = int(np.log(VALUE_DISCOUNT_CUTOFF) / np.log(gamma)) + 1 if gamma else 1
        states = np.zeros((subject_count, STATE_COUNT))
        discounted_return = 0.0
        for step in range(-BURN_IN_STEPS, horizon):
            recorded = self._record_states(states)
            actions = rng.integers(len(ACTION_NAMES), size=subject_count)
            if rule and step >= 0:
                mood, sleep = recorded.T
                if self.category:
                    sleep = np.array(SLEEP_CATEGORIES)[sleep.astype(int)]
                actions = rule({"mood": mood, "sleep": sleep}) == "text"
            shocks = self._advance_shocks(shocks, draw_antithetic(SHOCK_COUNT))
            seasonality = self._compute_seasonality(phases + step)[:, None]
            nuisance = subject_effects + seasonality + self.shocks * shocks[:, :OUTCOME_COUNT]
            means = self._compute_means(
                recorded, actions, change_sizes, nuisance, shocks[:, EFFECT_SHOCK_COLUMN]
            )
            states = means[:, 1:] + draw_antithetic(STATE_COUNT)
            if step >= 0:
                discounted_return += gamma**step * means[:, 0].mean()
        return float(discounted_return * (1 - gamma) / (1 - gamma**horizon))

    def _record_states(self, states: np.ndarray) -> np.ndarray:
        """Return `states` as the study records them: with sleep as a code if `category` is true."""
        if not self.category:
            return states
        mood, sleep = states.T
        return np.column_stack([mood, np.digitize(sleep, SLEEP_THRESHOLDS)])

    def _compute_means(
        self,
        recorded_states: np.ndarray,
        actions: np.ndarray,
        change_sizes: np.ndarray,
        nuisance: np.ndarray,
        effect_shock: np.ndarray,
    ) -> np.ndarray:
        """Return the mean reward, next mood and next sleep of each subject."""
        shifts = {name: change_sizes if name == self.change else 0.0 for name in CHANGE_TYPES}
        mood, sleep = recorded_states.T
        if self.category:
            # Center the codes 0, 1 and 2.
            sleep = sleep - 1
        message_effect = 0.1 + (shifts["effect"] - 0.5) * mood + self.effect_shocks * effect_shock
        reward = 0.5 * mood + 0.2 * sleep + actions * message_effect + shifts["step"]
        next_mood = 0.5 * mood + 0.1 * sleep + actions * (0.3 - shifts["transition"]) + shifts["state step"]
        next_sleep = 0.4 * sleep
        return np.column_stack([reward, next_mood, next_sleep]) + nuisance * [
            1,
            self.states_too,
            self.states_too,
        ]

    def _simulate_history(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the recorded states, the actions and the rewards after the burn-in."""
        steps = np.arange(-BURN_IN_STEPS, self.steps + 1)
        subject_effects = self.levels * rng.normal(size=(self.subjects, OUTCOME_COUNT))
        sizes_after_change = self.size * (np.arange(self.subjects) < self.share * self.subjects)
        states = np.zeros((self.subjects, STATE_COUNT))
        history = []
        for step, seasonality, shocks in zip(
            steps, self._compute_seasonality(steps), self._draw_shocks(steps, rng), strict=True
        ):
            recorded = self._record_states(states)
            actions = rng.integers(len(ACTION_NAMES), size=self.subjects)
            change_sizes = sizes_after_change if step >= self.at else np.zeros(self.subjects)
            nuisance = subject_effects + seasonality + self.shocks * shocks[:OUTCOME_COUNT]
            means = self._compute_means(
                recorded, actions, change_sizes, nuisance, shocks[EFFECT_SHOCK_COLUMN]
            )
            outcomes = means + rng.normal(size=means.shape)
            history.append((recorded, actions, outcomes[:, 0]))
            states = outcomes[:, 1:]
        states, actions, rewards = (
            np.stack(arrays, axis=1)[:, BURN_IN_STEPS:] for arrays in zip(*history, strict=True)
        )
        return states, actions[:, :-1], rewards[:, :-1]

    def _draw_missing_mask(self, rng: np.random.Generator) -> np.ndarray:
        """Draw the times at which each subject has not joined, has dropped out, or is missing at random."""
        steps = np.arange(self.steps + 1)
        late_fractions, dropout_fractions = rng.uniform(-0.2, 0.4, (2, self.subjects, 1))
        is_absent = (steps < late_fractions * self.steps) | (steps > (1 - dropout_fractions) * self.steps)
        return is_absent | (rng.random(is_absent.shape) < MISSING_PROBABILITY)

    def _compute_seasonality(self, steps: np.ndarray) -> np.ndarray:
        """Return the seasonal effect at `steps`. Step 0 is the start of a Monday."""
        if self.hourly:
            is_weekend = steps // HOURS_PER_DAY % DAYS_PER_WEEK >= SATURDAY
            return self.weekends * (is_weekend / 2 + np.sin(2 * np.pi * steps / HOURS_PER_DAY))
        return self.weekends * (steps % DAYS_PER_WEEK >= SATURDAY)

    def _advance_shocks(self, shocks: np.ndarray, innovations: np.ndarray) -> np.ndarray:
        """Advance `shocks` by one step of an AR(1) process with unit variance."""
        return self.persistence * shocks + np.sqrt(1 - self.persistence**2) * innovations

    def _draw_shocks(self, steps: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw the common shocks at `steps`, with unit variance and shape (steps, `SHOCK_COUNT`)."""
        shocks = rng.normal(size=(len(steps), SHOCK_COUNT))
        for index in range(1, len(steps)):
            shocks[index] = self._advance_shocks(shocks[index - 1], shocks[index])
        if not self.hourly:
            return shocks
        days = steps // HOURS_PER_DAY
        return (shocks[days - days[0]] + rng.normal(size=shocks.shape)) / np.sqrt(2)
