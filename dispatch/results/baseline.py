"""The baseline policy, against which gains are measured."""

lazy import pandas as pd

BASELINE_POLICY = "closest"


def list_candidate_policies(runs: pd.DataFrame) -> list[str]:
    """Return the policies in `runs` other than the baseline, in order of first appearance."""
    return [policy for policy in runs["policy"].unique() if policy != BASELINE_POLICY]
