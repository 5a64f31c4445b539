"""The event-driven simulation engine. Start reading at engine.py; the compiled round is in rounds.py."""
