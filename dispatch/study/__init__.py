"""Commands that simulate many days: comparisons, sweeps and learning, with their workers and run cache."""
