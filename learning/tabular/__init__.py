"""Tabular values: policy evaluation by a backward pass, and transfer from an earlier period."""
