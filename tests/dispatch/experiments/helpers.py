import numpy as np

from dispatch.experiments.log import ExperimentLog


def to_experiment_log(table):
    """Convert a `table` from `generate_log` to a log with one region, without the reader's validation."""
    time_s = table["time"].to_numpy("M8[s]").astype(float)
    return ExperimentLog(
        time_s=time_s,
        clock_s=time_s,
        is_treated=(table["arm"] == "treatment").to_numpy(),
        outcome=table["outcome"].to_numpy(),
        region=np.zeros(len(table), np.intp),
    )


def contains_value(interval, value):
    """Return whether `value` is within `interval`, whose last two elements are its limits."""
    *_, low, high = interval
    return low <= value <= high
