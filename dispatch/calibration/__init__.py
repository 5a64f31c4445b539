"""Validation of the simulator against a real fleet's log, and calibration of its settings to that log."""
