"""The canonical column names of an order table, and the units and ranges of their values."""

from hexcommon.units import KILOMETRE_M, MILE_KM, MINUTE_S
from simulator.config import CANCEL_COLUMNS

MAX_LAT = 90
MAX_LNG = 180

ORIGIN_COLUMNS = ("origin_lat", "origin_lng")
DESTINATION_COLUMNS = ("dest_lat", "dest_lng")
COORDINATE_COLUMNS = (*ORIGIN_COLUMNS, *DESTINATION_COLUMNS)
ZONE_COLUMNS = ("origin_zone", "dest_zone")
ID_COLUMNS = ("order_id", "driver_id")
EVENT_TIME_COLUMNS = ("match_time", "arrival_time", "pickup_time")

# Every imported table has ORDER_COLUMNS, followed by those of OPTIONAL_COLUMNS that its sources have.
ORDER_COLUMNS = ("order_id", "request_time", *COORDINATE_COLUMNS, "duration_s", "fare")
OPTIONAL_COLUMNS = ("driver_id", "status", *EVENT_TIME_COLUMNS, "party_size", *CANCEL_COLUMNS)

# These map each alternative duration or distance column to the size of its unit.
SECONDS_PER_UNIT = {"duration_s": 1.0, "duration_min": float(MINUTE_S)}
METRES_PER_UNIT = {"distance_m": 1.0, "distance_km": float(KILOMETRE_M), "distance_mi": MILE_KM * KILOMETRE_M}

# A ride's duration can be derived from any one of these columns.
DURATION_COLUMNS = (*SECONDS_PER_UNIT, "dropoff_time", "track")

# A preset or `--column` can map a source column to any of these names.
MAPPABLE_COLUMNS = tuple(
    dict.fromkeys([*ORDER_COLUMNS, *ZONE_COLUMNS, *DURATION_COLUMNS, *METRES_PER_UNIT, *OPTIONAL_COLUMNS])
)
