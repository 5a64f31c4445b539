"""Simulated environments with a known ground truth."""
