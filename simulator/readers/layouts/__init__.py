"""Mapping of the columns of an order table to canonical names, and parsing of their values."""
