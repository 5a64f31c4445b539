"""Code that all packages share: user errors, atomic writes, settings, units and compilation."""
