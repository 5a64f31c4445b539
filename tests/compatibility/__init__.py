"""Backward compatibility with the files, public API and documentation examples of earlier releases."""
