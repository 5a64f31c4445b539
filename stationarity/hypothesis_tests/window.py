"""Preparation of the last steps of a panel for a test: validation, scaling, bootstrap units and splits."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hexcommon.errors import InputError
from stationarity.errors import UntestableWindow
from stationarity.nuisance.adjustment import NuisanceAdjustment
from stationarity.nuisance.structure import NuisanceStructure
from stationarity.numerics import standardize_columns
from stationarity.observations import Observations, drop_constant_states
from stationarity.panel import Panel
from stationarity.validation import check_fraction, check_integer

# Fewer random signs have too few combinations for any p-value to be below 0.05.
MIN_GROUP_COUNT = 6
TARGET_UNIT_COUNT = 100
MAX_UNIT_COUNT = 256
MIN_SUBJECT_UNIT_COUNT = 12
MIN_TIME_BLOCK_COUNT = 12
DEFAULT_EPSILON = 0.1
# The default margin is capped at this fraction of the window, but the cap is at least `MIN_MARGIN_CAP` steps.
MAX_MARGIN_FRACTION = 0.2
MIN_MARGIN_CAP = 10
# Each side of a split needs this many rows of each action, in total and per linear coefficient.
MIN_ACTION_ROWS = 15
MIN_ROWS_PER_COEFFICIENT = 4


@dataclass(frozen=True)
class PreparedWindow:
    """The last `length` steps of a panel, ready for a test.

    Attributes
    ----------
    observations : Observations
        The transitions, with standardized states and rewards, and with time counted from the window's start.
    length, action_count : int
        The number of steps in the window, and of actions in the panel.
    reward_scale : float
        The standard deviation by which the rewards were divided.
    splits : numpy.ndarray
        The first step of the right side of each split. The splits divide the window into intervals.
    unit_index : numpy.ndarray
        The bootstrap unit of each row. The rows of one unit share a multiplier.
    is_grouped : bool
        Whether the rows of different subjects may be dependent.
    min_action_rows : int
        The smallest number of rows of any action on either side of any split.
    notes : list of str
        Warnings about the state columns and splits that were dropped.
    adjustment : NuisanceAdjustment or None
        The adjustment that was applied to `observations`.
    """

    observations: Observations
    length: int
    action_count: int
    reward_scale: float
    splits: np.ndarray
    unit_index: np.ndarray
    is_grouped: bool
    min_action_rows: int
    notes: list[str]
    adjustment: NuisanceAdjustment | None

    @property
    def split_rows(self) -> np.ndarray:
        """The first row after each split."""
        return np.searchsorted(self.observations.time, self.splits)

    @property
    def interval_index(self) -> np.ndarray:
        """The interval of each row, which is the number of splits at or before it."""
        return np.searchsorted(self.splits, self.observations.time, side="right")

    @property
    def interval_count(self) -> int:
        """The number of intervals into which the splits divide the window."""
        return len(self.splits) + 1

    @property
    def cusum_weights(self) -> np.ndarray:
        """The weight sqrt(u (length - u) / length) of each split u.

        u is measured by the fraction of rows, which equals the fraction of steps unless subjects join or leave.
        """
        left_fractions = self.split_rows / len(self.observations)
        return np.sqrt(self.length * left_fractions * (1 - left_fractions))


class _UsableSplits(NamedTuple):
    splits: np.ndarray
    min_action_rows: int
    notes: list[str]


def prepare_window(
    panel: Panel,
    length: int,
    margin: float,
    split_count: int,
    groups: ArrayLike | None = None,
    nuisance: NuisanceStructure | None = None,
) -> PreparedWindow:
    """Prepare the last `length` steps of `panel`, with up to `split_count` splits `margin` steps from the ends.

    The effects in `nuisance` are subtracted. Raises `UntestableWindow` if the window has too little data.
    """
    if length < max(2 * margin, 2):
        raise UntestableWindow(
            f"A window of {length} steps is too short: splits stay {max(margin, 1):g} steps from each end. "
            "Use a longer window or a smaller epsilon."
        )
    start = panel.n_steps - length
    scope = f"the last {length} steps"
    unadjusted = panel.get_observations(np.arange(panel.n_steps) >= start, standardize=True)
    if not len(unadjusted):
        raise UntestableWindow(f"No transition is observed in {scope}. Use a longer window.")
    adjustment = NuisanceAdjustment(unadjusted, nuisance) if nuisance else None
    observations = adjustment.adjust_observations() if adjustment else unadjusted
    observations, state_notes = drop_constant_states(observations, panel.state_names, scope)
    if np.ptp(unadjusted.reward) == 0:
        raise UntestableWindow(f"The reward is constant in {scope}: there is nothing to test.")
    centered_reward = observations.reward - observations.reward.mean()
    _, reward_scales = standardize_columns(centered_reward[:, None])
    reward_scale = float(reward_scales[0])
    observations = replace(
        observations, time=observations.time - start, reward=centered_reward / reward_scale
    )

    row_groups = None
    if groups is not None:
        row_groups = _broadcast_groups(groups, panel)[unadjusted.subject, unadjusted.time]
    elif nuisance and nuisance.dependence_steps:
        block_length = max(1, min(nuisance.dependence_steps, length // MIN_TIME_BLOCK_COUNT))
        row_groups = observations.time // block_length

    candidates = _generate_splits(length, margin, split_count)
    if row_groups is None:
        has_subject_effects = bool(nuisance and nuisance.has_subject_effects.any())
        unit_index = _assign_subject_units(observations, length, has_subject_effects)
    else:
        unit_index = _encode_groups(row_groups, length)
        candidates = _snap_to_group_boundaries(candidates, observations.time, unit_index)
    usable = _filter_splits(np.unique(candidates), observations, length, panel)
    return PreparedWindow(
        observations=observations,
        length=length,
        action_count=panel.n_actions,
        reward_scale=reward_scale,
        splits=usable.splits,
        # Merging independent units keeps the test valid, and keeps the bootstrap's cost from growing with N.
        unit_index=unit_index % MAX_UNIT_COUNT,
        is_grouped=row_groups is not None,
        min_action_rows=usable.min_action_rows,
        notes=state_notes + usable.notes,
        adjustment=adjustment,
    )


def compute_split_margin(step_count: int, length: int, epsilon: float | None) -> float:
    """Return the margin `epsilon * step_count`. The default margin is capped for a short window `length`."""
    check_integer("window", length, 1, step_count)
    if epsilon is None:
        return min(DEFAULT_EPSILON * step_count, max(MIN_MARGIN_CAP, MAX_MARGIN_FRACTION * length))
    check_fraction("epsilon", epsilon)
    return epsilon * step_count


def _generate_splits(length: int, margin: float, split_count: int) -> np.ndarray:
    """Return `split_count` evenly spaced steps. A single split is at the middle of the window."""
    positions = (
        np.linspace(margin, length - margin, split_count) if split_count > 1 else np.array([length / 2])
    )
    return np.floor(positions + 1e-9).astype(int).clip(1, length - 1)


def _assign_subject_units(observations: Observations, length: int, has_subject_effects: bool) -> np.ndarray:
    """Return each row's bootstrap unit: its subject, or the longest block of a subject that gives enough units.

    A misspecified basis leaves a subject's residuals autocorrelated, and blocks preserve that correlation. If
    `has_subject_effects`, subtracting them makes all rows of a subject dependent.
    """
    subjects, subject_ranks = np.unique(observations.subject, return_inverse=True)
    if has_subject_effects and len(subjects) >= MIN_SUBJECT_UNIT_COUNT:
        return subject_ranks
    block_length = max(1, min(length, len(observations) // TARGET_UNIT_COUNT))
    blocks_per_subject = length // block_length
    block_ids = observations.subject * blocks_per_subject + observations.time * blocks_per_subject // length
    return np.unique_inverse(block_ids).inverse_indices


def _broadcast_groups(groups: ArrayLike, panel: Panel) -> np.ndarray:
    """Broadcast `groups` to the shape (N, T) of `panel`."""
    labels = np.asarray(groups)
    shape = panel.actions.shape
    if labels.shape == (panel.n_subjects,):
        if panel.n_subjects == panel.n_steps:
            raise InputError(
                f"groups has shape {labels.shape}, which is ambiguous because N = T. Use shape (N, 1) or (1, T)."
            )
        labels = labels[:, None]
    try:
        return np.broadcast_to(labels, shape)
    except ValueError:
        raise InputError(
            f"groups must have shape (N,), (T,) or (N, T) = {shape}; got {labels.shape}."
        ) from None


def _encode_groups(row_groups: np.ndarray, length: int) -> np.ndarray:
    """Return `row_groups` as codes from 0, after checking that there are enough groups."""
    missing_count = np.count_nonzero(row_groups != row_groups)
    if missing_count:
        raise InputError(
            f"groups is missing for {missing_count:,} observed transitions. Give each one a group."
        )
    labels, codes = np.unique(row_groups, return_inverse=True)
    if len(labels) < MIN_GROUP_COUNT:
        raise UntestableWindow(
            f"The last {length} steps hold {len(labels)} groups, and the bootstrap needs {MIN_GROUP_COUNT}. "
            "Use a longer window or smaller groups."
        )
    return codes


def _snap_to_group_boundaries(splits: np.ndarray, time: np.ndarray, group_index: np.ndarray) -> np.ndarray:
    """If the groups are periods, such as days, move each of `splits` to the nearest boundary between two."""
    boundary_rows = np.flatnonzero(np.diff(group_index)) + 1
    boundary_steps = time[boundary_rows]
    if len(boundary_rows) != group_index.max() or (boundary_steps == time[boundary_rows - 1]).any():
        return splits
    return boundary_steps[np.abs(boundary_steps - splits[:, None]).argmin(axis=1)]


def _filter_splits(
    splits: np.ndarray, observations: Observations, length: int, panel: Panel
) -> _UsableSplits:
    """Keep the `splits` that leave enough rows of every action on both sides."""
    action_count = panel.n_actions
    counts = np.bincount(
        observations.time * action_count + observations.action, minlength=length * action_count
    )
    cumulative_counts = counts.reshape(length, action_count).cumsum(axis=0)
    total_counts = cumulative_counts[-1]
    if not total_counts.all():
        raise UntestableWindow(
            f"Action {panel.action_names[total_counts.argmin()]} is never taken in the last {length} steps, "
            "so its value cannot be estimated. Use a longer window, or merge it with another action."
        )
    left_counts = cumulative_counts[splits - 1]
    smaller_side_counts = np.minimum(left_counts, total_counts - left_counts)
    rarest_action = panel.action_names[smaller_side_counts.max(axis=0).argmin()]
    required_rows = max(MIN_ACTION_ROWS, MIN_ROWS_PER_COEFFICIENT * (observations.state_dimension + 1))
    min_counts = smaller_side_counts.min(axis=1)
    is_usable = min_counts >= required_rows
    if not is_usable.any():
        raise UntestableWindow(
            f"A window of {length} steps is too short: no split has action {rarest_action} taken {required_rows} "
            "times on each side. Use a longer window, more subjects or fewer actions."
        )
    notes = []
    if not is_usable.all():
        notes.append(
            f"{(~is_usable).sum()} of {len(splits)} splits of the last {length} steps were left out: "
            f"an action, such as {rarest_action}, is taken under {required_rows} times on one side."
        )
    return _UsableSplits(splits[is_usable], int(min_counts[is_usable].min()), notes)
