"""The engine's enumerations: driver activities, order statuses, sides of a pair and round statuses.

To add an activity, append it to `Activity`, give it a label, and add it to the sets that describe it. Compiled
code tests for those sets with the predicates below. `events.py` handles the end of each activity.
"""

from enum import IntEnum

from hexcommon.jit.decorators import jit_inline


class Activity(IntEnum):
    """What a driver is doing. The values are the category codes of the activity table."""

    OFF_DUTY = 0
    IDLE = 1  # standing still
    DRIFT = 2  # cruising to a cell chosen by a random walk
    SEEK = 3  # cruising toward past demand
    REPOSITION = 4  # driving to a destination that a repositioner chose
    SERVE = 5  # an unshared ride, including the drive to its pickup
    DECLINE = 6  # unavailable after declining an offer
    EN_ROUTE = 7  # a leg of a shared vehicle's schedule with no rider aboard
    OCCUPIED = 8  # a leg of a shared vehicle's schedule with a rider aboard


class OrderStatus(IntEnum):
    """The status of an order. An order that expires keeps the status WAITING."""

    WAITING = 0
    CANCELLED = 1
    COMPLETED = 2  # set as soon as the offer is accepted
    PRICED_OUT = 3
    PARTY_TOO_LARGE = 4


class Side(IntEnum):
    """The side of a pair to which a candidate list belongs."""

    ORDER = 0
    DRIVER = 1


class RoundStatus(IntEnum):
    """The result of advancing the simulation. No value is positive, so none can be taken for a pair count."""

    FINISHED = 0  # Every order is settled.
    PAUSED = -1  # The round at which the caller asked to pause is closed.
    BUFFER_FULL = -2  # The caller must grow the buffers, and then repeat the call.
    CONTINUE = -3  # A round is open, and its pairs are listed.


MOVING_ACTIVITIES = frozenset({Activity.DRIFT, Activity.SEEK, Activity.REPOSITION})
FREE_ACTIVITIES = MOVING_ACTIVITIES | {Activity.IDLE}
POOLING_ACTIVITIES = frozenset({Activity.EN_ROUTE, Activity.OCCUPIED})

_LABEL_BY_ACTIVITY = {
    Activity.OFF_DUTY: "off",
    Activity.IDLE: "idle",
    Activity.DRIFT: "drift",
    Activity.SEEK: "seek",
    Activity.REPOSITION: "reposition",
    Activity.SERVE: "serve",
    Activity.DECLINE: "decline",
    Activity.EN_ROUTE: "fetch",
    Activity.OCCUPIED: "carry",
}
_LABEL_BY_ORDER_STATUS = {
    OrderStatus.WAITING: "expired",
    OrderStatus.CANCELLED: "cancelled",
    OrderStatus.COMPLETED: "completed",
    OrderStatus.PRICED_OUT: "priced out",
    OrderStatus.PARTY_TOO_LARGE: "party too large",
}
# An offer is labelled by the status in which it left its order.
_ANSWER_BY_ORDER_STATUS = {
    OrderStatus.WAITING: "declined",
    OrderStatus.CANCELLED: "cancelled",
    OrderStatus.COMPLETED: "accepted",
}

# The strings that result tables store, indexed by `Activity` or `OrderStatus`.
ACTIVITY_LABELS = tuple(_LABEL_BY_ACTIVITY[activity] for activity in Activity)
ORDER_STATUS_LABELS = tuple(_LABEL_BY_ORDER_STATUS[status] for status in OrderStatus)
OFFER_ANSWER_LABELS = tuple(_ANSWER_BY_ORDER_STATUS.values())


def list_activities(is_pooling: bool) -> list[Activity]:
    """Return the activities that a run reports, in order of value. Those of pooling require `is_pooling`."""
    return [activity for activity in Activity if is_pooling or activity not in POOLING_ACTIVITIES]


def _make_bit_mask(activities: frozenset[Activity]) -> int:
    """Return an integer with one bit set for each of `activities`. Compiled code cannot read a global set."""
    return sum(1 << activity for activity in activities)


_MOVING_MASK = _make_bit_mask(MOVING_ACTIVITIES)
_FREE_MASK = _make_bit_mask(FREE_ACTIVITIES)
_POOLING_MASK = _make_bit_mask(POOLING_ACTIVITIES)


@jit_inline
def is_free(activity: int) -> bool:
    """Return whether a driver with `activity` is idle, cruising or repositioning."""
    return (_FREE_MASK >> activity) & 1 != 0


@jit_inline
def is_moving(activity: int) -> bool:
    """Return whether a driver with `activity` is free and driving to a destination."""
    return (_MOVING_MASK >> activity) & 1 != 0


@jit_inline
def is_pooling_leg(activity: int) -> bool:
    """Return whether `activity` is a leg of a shared vehicle's schedule."""
    return (_POOLING_MASK >> activity) & 1 != 0
