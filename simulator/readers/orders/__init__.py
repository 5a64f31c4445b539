"""The import pipeline, which turns parsed rows into cleaned orders in time order."""
