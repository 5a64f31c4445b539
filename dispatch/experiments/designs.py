"""Experimental designs, which assign times, orders or drivers to the control and the treatment."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Literal

import numpy as np
import pandas as pd

from dispatch.experiments.log import ARMS
from hexcommon.errors import InputError
from hexcommon.units import DAY_MIN, HOUR_MIN

DEFAULT_BLOCKS_MIN = (30, 60, 120, 240, 360)
TIME_BIN_MIN = 15  # Every block length is a multiple of this.
TREATMENT_PROBABILITY = 0.5


@dataclass(frozen=True)
class SwitchbackDesign:
    """A design in which the whole city uses one policy in each block of time.

    Attributes
    ----------
    block_min
        The length of a block, which divides a day.
    is_alternating
        If true, the arms alternate within a day, and so does the first arm of successive days. If false, each
        block's arm is an independent Bernoulli draw.
    """

    block_min: int
    is_alternating: bool = False

    @property
    def name(self) -> str:
        """The name in results, such as `random 30 min`. It also seeds the design's random draws."""
        if self.block_min == DAY_MIN:
            return "alternating days"
        assignment = "alternating" if self.is_alternating else "random"
        hours, minutes = divmod(self.block_min, HOUR_MIN)
        length = f"{self.block_min} min" if minutes else f"{hours} h"
        return f"{assignment} {length}"

    def draw_arms(self, rng: np.random.Generator, day_count: int) -> np.ndarray:
        """Return whether each block is treated, as an array of shape (`day_count`, blocks per day)."""
        blocks_per_day = DAY_MIN // self.block_min
        if self.is_alternating:
            first_arm = rng.integers(2)
            return (np.add.outer(np.arange(day_count), np.arange(blocks_per_day)) + first_arm) % 2 == 1
        return rng.random((day_count, blocks_per_day)) < TREATMENT_PROBABILITY

    def draw_schedule(
        self, rng: np.random.Generator, dates: Sequence[date], day_start_s: float
    ) -> pd.DataFrame:
        """Return the `start`, `end` and `arm` of each block on `dates`, in local time.

        Each day's first block starts `day_start_s` after midnight.
        """
        is_treated = self.draw_arms(rng, len(dates))
        day_starts = np.array(dates, "M8[D]") + np.timedelta64(int(day_start_s), "s")
        block_length = np.timedelta64(self.block_min, "m")
        starts = np.add.outer(day_starts, np.arange(is_treated.shape[1]) * block_length).ravel()
        arms = np.take(ARMS, is_treated.ravel())
        return pd.DataFrame({"start": starts, "end": starts + block_length, "arm": arms})


@dataclass(frozen=True)
class SplitDesign:
    """A design in which each policy weighs the pairs of half the orders or drivers, in one shared matching.

    Attributes
    ----------
    unit
        The unit of randomisation.
    is_standardised
        Whether each policy's weights are standardised in each round.
    """

    unit: Literal["order", "driver"]
    is_standardised: bool = False

    @property
    def name(self) -> str:
        """The name in results, such as `order split, scaled`. It also seeds the design's random draws."""
        return f"{self.unit} split, scaled" if self.is_standardised else f"{self.unit} split"


type Design = SwitchbackDesign | SplitDesign

ALTERNATING_HOURS = SwitchbackDesign(HOUR_MIN, is_alternating=True)
ALTERNATING_DAYS = SwitchbackDesign(DAY_MIN, is_alternating=True)


def list_designs(blocks_min: Sequence[int] | str) -> list[Design]:
    """Return the split designs, alternating hours, random blocks of each of `blocks_min`, and alternating days.

    `blocks_min` may be a comma-separated string. Raise InputError if it is empty or has an invalid length.
    """
    items = blocks_min.split(",") if isinstance(blocks_min, str) else blocks_min
    requested = [str(item).strip() for item in items]
    valid = [str(minutes) for minutes in range(TIME_BIN_MIN, DAY_MIN, TIME_BIN_MIN) if DAY_MIN % minutes == 0]
    if not requested or not set(requested) <= set(valid):
        raise InputError(
            f"--blocks must be minutes from among {', '.join(valid)}; got '{','.join(requested)}'."
        )
    return [
        SplitDesign("order"),
        SplitDesign("order", is_standardised=True),
        SplitDesign("driver"),
        SplitDesign("driver", is_standardised=True),
        ALTERNATING_HOURS,
        *(SwitchbackDesign(block_min) for block_min in sorted(set(map(int, requested)))),
        ALTERNATING_DAYS,
    ]
