"""Unit conversion constants. `HOUR_S` is one hour in seconds, `MILE_KM` one mile in kilometres, and so on."""

MINUTE_S = 60
HOUR_S = 3_600
DAY_S = 86_400
HOUR_MIN = 60
DAY_MIN = 1_440
SECOND_US = 1_000_000
HOURS_PER_DAY = 24
DAYS_PER_WEEK = 7
KILOMETRE_M = 1_000
MILE_KM = 1.609344
KMH_PER_MPS = 3.6
EARTH_RADIUS_M = 6_371_008.8  # The mean radius.
