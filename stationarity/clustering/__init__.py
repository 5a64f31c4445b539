"""Clustering of subjects by their current dynamics, with the latest change point of each cluster."""
