"""The built-in pricers."""
