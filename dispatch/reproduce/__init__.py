"""Reproductions of published experiments, with the published results where there are any."""
