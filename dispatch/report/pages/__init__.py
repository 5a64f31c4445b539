"""The content of each type of page, and the functions that render and write it."""
