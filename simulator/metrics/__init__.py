"""The results of a run: its log, its metrics, and the upper bound on its income."""
