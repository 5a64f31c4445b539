from datetime import date

import numpy as np
import pandas as pd
import pytest

from dispatch.experiments.designs import SwitchbackDesign
from hexcommon.units import HOUR_S


def test_draw_schedule_starts_at_day_start_and_flips_alternating_hours_daily():
    dates = [date(2025, 1, 6), date(2025, 1, 7)]
    design = SwitchbackDesign(60, is_alternating=True)
    schedule = design.draw_schedule(np.random.default_rng(0), dates, day_start_s=4 * HOUR_S)
    assert schedule["start"][0] == pd.Timestamp("2025-01-06 04:00")
    assert (schedule.groupby(schedule["start"].dt.hour)["arm"].nunique() == 2).all()


def test_draw_arms_is_balanced_and_independent_for_random_blocks():
    arms = SwitchbackDesign(30).draw_arms(np.random.default_rng(0), day_count=200).ravel()
    assert arms.mean() == pytest.approx(0.5, abs=0.02)
    assert np.mean(arms[1:] == arms[:-1]) == pytest.approx(0.5, abs=0.02)
