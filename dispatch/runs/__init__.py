"""Single runs: the simulation of one day under one policy."""
