"""Models of the travel time of an empty vehicle."""
