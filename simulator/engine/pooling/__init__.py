"""Shared rides (ride-pooling). Each vehicle follows a schedule of stops, into which new orders are inserted."""
