"""Scenarios: the settings schema, the inputs that the settings name, and the runs that are built from them."""
