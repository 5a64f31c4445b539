"""Geometry: the sphere, a city's tangent plane, its H3 grid, and geodetic datums."""
