"""The Jinja templates, the style sheet and the scripts that are inlined into every page."""
