"""Simple, uncompiled implementations of the simulation rules, with which the tests compare the engine."""
