"""The inputs and outputs of a planner, as plain data. Nothing in this package refers to the engine."""
