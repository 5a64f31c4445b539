"""The arrays in which the engine publishes what a platform would know. They never hold future events."""

from typing import NamedTuple

import numpy as np

from hexcommon.jit.decorators import jit_allocating, make_record_dtype
from simulator.observation.briefing import Briefing

# The value of an index field (of an order, a driver, a cell and so on) that refers to nothing.
NO_INDEX = -1
# The `free_s` of a driver who is free now.
FREE_NOW = -np.inf

# An order that has been requested. `x` and `y` are its origin on the axes of the city's `Plane`.
REQUEST = make_record_dtype(
    request_s="f8",
    fare="f8",
    duration_s="f8",
    x="f8",
    y="f8",
    origin_cell="i4",
    dest_cell="i4",
    origin_lat="f8",
    origin_lng="f8",
    dest_lat="f8",
    dest_lng="f8",
)

# The position of a free driver, or the position at which a busy driver will become free.
POSITION = make_record_dtype(
    x="f8",
    y="f8",
    z="f8",
    free_s="f8",  # FREE_NOW, or the end of the ride; infinite if the driver will be off duty by then
    idle_since_s="f8",
    cell="i4",
    destination_cell="i4",  # NO_INDEX unless the driver is repositioning
)

# The best insertion of an order's pickup and drop-off into the schedule of a shared vehicle. Both indices refer
# to the schedule before the insertion.
INSERTION = make_record_dtype(
    busy_s="f8",  # the time until the schedule would end without the order
    added_s="f8",  # the delay of the stops from `dropoff_index` onward, and so of the schedule's end
    added_delay_s="f8",  # the order's own delay, plus the increase in the other riders' delays
    pickup_detour_s="f8",  # the delay of the stops in [`pickup_index`, `dropoff_index`)
    dropoff_s="f8",
    pickup_index="i4",
    dropoff_index="i4",
    end_cell="i4",  # the cell of the last stop after the insertion
    seats_taken="i4",  # the number of seats in use now
)

# A truncated candidate list: the pairs of one order or one driver, listed only up to `radius_m`.
TRUNCATION = make_record_dtype(
    order="i8",  # NO_INDEX if the list is a driver's
    driver="i8",  # NO_INDEX if the list is an order's
    radius_m="f8",  # infinite once the list is complete
    min_pickup_s="f8",  # a lower bound on the pickup time of every pair beyond `radius_m`
)

# A driver who is free now or will be soon.
SUPPLY = make_record_dtype(free_s="f8", x="f8", y="f8", cell="i4", driver="i4")


class ObservationBuffer(NamedTuple):
    """Read-only views of the published arrays, which may be longer than their valid part."""

    briefing: Briefing
    now_s: np.ndarray  # one element: the time of the current round
    requests: np.ndarray  # REQUEST, by order
    order_ids: np.ndarray  # by order
    positions: np.ndarray  # POSITION, by driver
    pair_order: np.ndarray
    pair_driver: np.ndarray
    pair_pickup_m: np.ndarray
    pair_pickup_s: np.ndarray
    insertions: np.ndarray  # INSERTION, by pair; empty unless rides are shared
    truncations: np.ndarray  # TRUNCATION


def make_read_only_view(array: np.ndarray) -> np.ndarray:
    """Return a read-only view of `array`. Unless it holds objects, the view cannot be made writable again."""
    if array.dtype.hasobject:
        view = array.view()
        view.flags.writeable = False
        return view
    return np.frombuffer(memoryview(array.view(np.uint8)).toreadonly(), array.dtype)


@jit_allocating
def select_supply(positions: np.ndarray, now_s: float, deadline_s: float) -> np.ndarray:
    """Return a SUPPLY record for each driver in `positions` who is free by `deadline_s`."""
    supply = np.empty(len(positions), SUPPLY)
    supply_count = 0
    for driver_index in range(len(positions)):
        position = positions[driver_index]
        if position.free_s <= deadline_s and position.free_s < np.inf:
            record = supply[supply_count]
            record.free_s = max(position.free_s, now_s)
            record.x = position.x
            record.y = position.y
            record.cell = position.cell
            record.driver = driver_index
            supply_count += 1
    return supply[:supply_count]
