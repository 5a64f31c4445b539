"""Exact matching of a round: compiled code reduces the input, and OR-Tools solves every conflict."""
