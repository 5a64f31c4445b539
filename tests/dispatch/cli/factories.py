"""Panels and panel tables for the tests of the stationarity commands and of `read_panel`."""

import numpy as np
import pandas as pd

from stationarity import designs

# 25 subjects over 100 steps, with a change point at step 50.
PANEL = designs.one_dimensional(1, subjects=25).sample(0)


def make_long_table(panel):
    """Return `panel`, which has one state variable, as a table with one row per subject and time."""
    subject_indices, step_indices = np.indices(panel.states.shape[:2]).reshape(2, -1)
    final_step_padding = ((0, 0), (0, 1))
    columns = {
        "subject": subject_indices,
        "time": step_indices,
        "x": panel.states,
        "action": np.pad(panel.actions.astype(float), final_step_padding, constant_values=np.nan),
        "reward": np.pad(panel.rewards, final_step_padding, constant_values=np.nan),
    }
    return pd.DataFrame({name: values.ravel() for name, values in columns.items()})
