import numpy as np
import pandas as pd
import pytest

from stationarity import SyntheticStudy
from stationarity.nuisance.fixed_effects import TwoWayFixedEffects


@pytest.mark.parametrize(
    "subject_count", [14, 40], ids=["fewer subjects than steps", "more subjects than steps"]
)
def test_fixed_effects_residuals_equal_least_squares_with_dummies(subject_count):
    study = SyntheticStudy(
        subject_count, 35, levels=1, weekends=0.8, shocks=0.4, states_too=1, persistence=0.5, ragged=True
    )
    observations = study.sample(0).get_observations()
    quadratic = np.column_stack([np.ones(len(observations)), observations.state, observations.state**2])
    action_blocks = [quadratic * (observations.action == action)[:, None] for action in (0, 1)]
    dummies = [pd.get_dummies(index).to_numpy(float) for index in (observations.subject, observations.time)]
    design = np.hstack([*action_blocks, *dummies])
    expected = observations.outcomes - design @ np.linalg.lstsq(design, observations.outcomes)[0]
    model = TwoWayFixedEffects(observations, has_subject_effects=True)
    assert model.residuals * model.outcome_scale == pytest.approx(expected, abs=0.01)
