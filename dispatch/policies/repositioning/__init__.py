"""The built-in repositioners."""
