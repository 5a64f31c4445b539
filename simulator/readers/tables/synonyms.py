"""Accepted aliases of the canonical column names, for orders, fleets, zones, roads, panels and experiments."""

import re
import unicodedata
from itertools import product

_LAT_ALIASES = "latitude"
_LNG_ALIASES = "lon long longitude"
_LAT_NAMES = f"lat {_LAT_ALIASES}"
_LNG_NAMES = f"lng {_LNG_ALIASES}"
_POINT_PREFIXES = "centroid centre center start home"
_DESTINATION_PREFIXES = "dest destination"
HEXAGON_CORNERS = range(1, 7)


def _combine_words(prefixes: str, suffixes: str) -> str:
    """Return every `prefix_suffix` combination. The arguments and the result are space-separated lists."""
    return " ".join(f"{prefix}_{suffix}" for prefix, suffix in product(prefixes.split(), suffixes.split()))


# Each canonical name maps to its space-separated aliases, in order of precedence. A table is searched only
# for the columns of its own type, so an alias such as `id` can appear in several entries.
_ALIASES = {
    # Points
    "lat": f"{_LAT_ALIASES} {_combine_words(_POINT_PREFIXES, _LAT_NAMES)} y pos_y",
    "lng": f"{_LNG_ALIASES} {_combine_words(_POINT_PREFIXES, _LNG_NAMES)} x pos_x",
    # Orders
    "origin_lat": _combine_words("origin", _LAT_NAMES),
    "origin_lng": _combine_words("origin", _LNG_NAMES),
    "dest_lat": _combine_words(_DESTINATION_PREFIXES, _LAT_NAMES),
    "dest_lng": _combine_words(_DESTINATION_PREFIXES, _LNG_NAMES),
    "dest_zone": "destination_zone",
    # Fleets
    "driver_id": "driver id vehicle_id taxi_id car_id cab_id vehicle taxi car cab",
    "start": "start_time shift_start begin begin_time starts login login_time log_on sign_on clock_in time_in "
    "online online_time on_duty from",
    "end": "end_time shift_end stop stop_time shift_stop finish finish_time ends logout logout_time log_off "
    "sign_off clock_out time_out offline offline_time off_duty until to",
    # Zones and grids
    "zone_id": "location_id area_numbe area_number geoid geoid10 id zone station_id objectid",
    "geometry": "the_geom wkt",
    "grid_id": "grid hex hex_id hexagon hexagon_id cell cell_id id",
    **{f"lat{corner}": _combine_words(_LAT_ALIASES, str(corner)) for corner in HEXAGON_CORNERS},
    **{f"lng{corner}": _combine_words(_LNG_ALIASES, str(corner)) for corner in HEXAGON_CORNERS},
    # Roads
    "node_id": "id node node_index osmid",
    "from": "from_node from_node_id from_id source source_node start_node u",
    "to": "to_node to_node_id to_id target target_node end_node v",
    "time_s": "time travel_time travel_time_s seconds duration_s cost",
    "length_m": "length distance_m distance",
    "speed_kmh": "speed_kph maxspeed speed_limit",
    "highway": "road_class fclass road_type",
    # Panels
    "subject": "subject_id participant participant_id",
    "time": "date timestamp datetime request_time period_start start_time",
    # Experiments
    "arm": "variant assignment treated treatment group",
    "region": "region_id city city_id market zone zone_id district area",
}


def normalize_name(name: object) -> str:
    """Return `name` in Unicode form NFKC, case-folded, and without whitespace or punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", str(name)).casefold())


def get_aliases(canonical_name: str) -> list[str]:
    """Return the aliases of `canonical_name`, in order of precedence."""
    return _ALIASES.get(canonical_name, "").split()


def get_accepted_names(canonical_name: str) -> list[str]:
    """Return `canonical_name` followed by its aliases."""
    return [canonical_name, *get_aliases(canonical_name)]
