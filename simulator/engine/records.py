"""The record types of the engine's state, which both compiled code and NumPy read.

Times are in seconds from local midnight. A field that holds an index is NO_INDEX (-1) if it refers to nothing.
"""

from hexcommon.jit.decorators import make_record_dtype

# A point on the Earth's surface, in metres on the axes of the city's `Plane`.
LOCATION = make_record_dtype(
    x="f8",
    y="f8",
    z="f8",
    cell="i4",
    access_node="i4",  # the nearest node at which the road network can be entered, if one is near enough
    access_m="f8",  # the distance to `access_node`
)

ORDER = make_record_dtype(
    origin=LOCATION,
    first_round="i4",  # the first round in which it is active; after a decline, in which it is active again
    last_round="i4",  # the last round before it expires
    status="i4",  # an OrderStatus
    last_offer="i4",
    dest=LOCATION,
    duration_s="f8",
    cancel_draw="f8",  # The passenger cancels if the cancellation probability exceeds this uniform draw.
    key="u8",  # the key of the order's random draws
)

# The fields of an order that are read mainly to publish it. They are separate so that ORDER stays small.
ORDER_ATTRIBUTES = make_record_dtype(
    request_s="f8",
    fare="f8",  # after any pooling discount, and before the price multiplier
    origin_lat="f8",
    origin_lng="f8",
    dest_lat="f8",
    dest_lng="f8",
)

# If the cell of `location` is NO_INDEX, the shift starts wherever the driver is.
SHIFT = make_record_dtype(location=LOCATION, start_s="f8", end_s="f8")

DRIVER = make_record_dtype(
    location=LOCATION,
    activity="i4",  # an Activity
    is_matchable="?",  # is free, is near the end of a ride, or is a shared vehicle that accepts orders
    is_dirty="?",  # must be paired with the orders that are already waiting
    is_rejected="?",  # was in a pair that the policy rejected, and becomes dirty at the next revisit
    is_controlled="?",  # moves only when a repositioner requests it
    activity_start_s="f8",
    activity_start_cell="i4",
    order="i4",  # the order that is logged with the activity
    activity_end_s="f8",  # when the move or ride ends, unless it is interrupted
    next_order="i4",  # the order that is queued behind the current ride
    final_end_s="f8",  # when the queued ride ends, or when the schedule of a shared vehicle ends
    ready_s="f8",  # The driver cannot be matched before this time.
    event_s="f8",  # the time of the next event
    event_round="i8",  # the round in which that event is handled
    idle_since_s="f8",
    shift="i4",  # the current or next shift
    last_shift="i4",
    shift_end_s="f8",
    remaining_work_s="f8",  # the time on duty that remains after this shift
    move_origin=LOCATION,  # the start of a move, or of a leg
    destination=LOCATION,  # the end of a move, or the last stop of a schedule
    key="u8",  # the key of the driver's random draws
)

# One uninterrupted activity of a driver. It ends at (`x`, `y`, `z`), and starts where the previous one ended.
ACTIVITY_INTERVAL = make_record_dtype(
    start_s="f8",
    end_s="f8",
    x="f8",
    y="f8",
    z="f8",
    driver="i4",
    order="i4",
    start_cell="i4",
    end_cell="i4",
    activity="i4",
)

# A match, as it was offered to the driver.
OFFER = make_record_dtype(
    order="i4",
    driver="i4",
    time_s="f8",
    pickup_m="f8",
    pickup_s="f8",  # the time from `time_s` until the ride starts
    status="i4",  # the OrderStatus in which the offer left the order
    previous_offer="i4",  # the preceding offer of the same order
)

# The progress of a run.
ROUND_COUNTERS = make_record_dtype(
    round_index="i8",  # counted from midnight
    is_open="?",  # The round's pairs are listed, and its matches have not been applied.
    is_closed="?",  # The matches have been applied, and the next round has not begun.
    # The orders in [`first_new_order`, `order_count`) were published in this round.
    first_new_order="i8",
    order_count="i8",
    # The orders of the offers in [`retry_start`, `retry_end`), if declined, become active again in this round.
    retry_start="i8",
    retry_end="i8",
    first_unsettled_order="i8",  # Every earlier order has been matched or has expired.
    # The number of valid elements in each of the state's buffers.
    dirty_count="i8",
    rejected_count="i8",
    pair_count="i8",  # It exceeds the length of the pair buffers if they are too short for the round.
    truncation_count="i8",
    offer_count="i8",
    interval_count="i8",
)

# The settings of a run. Compiled code only reads them.
ENGINE_PARAMETERS = make_record_dtype(
    round_s="f8",
    radius_m="f8",  # the maximum pickup distance
    boarding_s="f8",
    queue_s="f8",  # A driver can be matched this long before the end of a ride.
    elasticity="f8",  # the price elasticity of demand
    # Set from the planner. A candidate list has at least this many pairs before it is truncated; 0 disables that.
    min_pairs_per_order="i8",
    min_pairs_per_driver="i8",
    revisit_rounds="i8",  # the period at which rejected pairs are listed again; 0 if the planner rejects none
    # Movement.
    move_step_s="f8",  # the period at which a moving driver's location is updated
    snap_distance_m="f8",  # the maximum distance from a location to its access node
    cell_inradius_m2="f8",  # Within this squared distance of a cell's centre, no other centre is nearer.
    # Cruising.
    mean_dwell_s="f8",
    jitter_m="f8",  # the maximum random offset of a cruising destination, on each axis
    seek_m="f8",
    far_m="f8",
    # Declined offers.
    decline_odds="f8",  # at a pickup time of 0
    decline_log_odds_per_s="f8",
    decline_s="f8",
    # Pooling. All three are 0 unless rides are shared.
    seat_count="i8",
    empty_speed="f8",  # the speed of empty vehicles, relative to that of rides
    stop_s="f8",
)

# The supply and demand in one cell, from which `Conditions` is built.
CELL_COUNTS = make_record_dtype(
    free_drivers="i8",
    en_route_orders="i8",
    waiting_orders="i8",
    quoted_orders="i8",
    priced_out_orders="i8",
)

# The time windows of an order under pooling and, once it has been carried, its actual times.
RIDER = make_record_dtype(
    direct_s="f8",  # the travel time without any detour
    latest_pickup_s="f8",
    latest_dropoff_s="f8",
    pickup_s="f8",
    dropoff_s="f8",
    party_size="i4",
    required_seats="i4",  # all the seats of a vehicle, if the party is unwilling to share
)

# A stop in a schedule: a pickup, a drop-off, or the point where the vehicle diverts toward a new first stop.
STOP = make_record_dtype(
    location=LOCATION,
    departure_s="f8",
    dwell_s="f8",  # the time from arrival to departure
    latest_departure_s="f8",  # the end of the stop's time window
    slack_s="f8",  # the largest delay that this stop and all later ones can absorb
    order="i4",  # NO_INDEX at a diversion point
    seat_change="i4",  # positive at a pickup, negative at a drop-off, and 0 at a diversion point
    seats_taken="i4",  # the number of seats in use at departure
    remaining_dropoffs="i4",  # the number of drop-offs from this stop onward
)

VEHICLE = make_record_dtype(
    stop_count="i4",
    seats_taken="i4",
    is_committed="?",  # The vehicle will reach its first stop before it can divert.
)
