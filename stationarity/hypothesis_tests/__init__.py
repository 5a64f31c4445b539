"""Hypothesis tests for a change point, and selection of the latest stationary segment."""
