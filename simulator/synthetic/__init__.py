"""The generator of synthetic cities."""
