"""Output directories, confidence intervals, and the tables and text that are derived from results."""
