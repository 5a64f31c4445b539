"""Builders of charts, which are Plotly figures as plain dictionaries."""
