"""Compilation of the hot loops with Numba."""
