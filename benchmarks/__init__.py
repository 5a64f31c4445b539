"""Scripts that measure the speed and the results that the docs report, and that tune the defaults."""
