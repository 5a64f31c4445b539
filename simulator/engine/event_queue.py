"""A calendar queue (Brown 1988) that holds the next event of each driver.

Each bucket is a doubly linked list of the drivers with an event in one round. Rounds wrap around after
BUCKET_COUNT, so a bucket may also hold events of later rounds.
"""

import numpy as np

from hexcommon.jit.array_struct import ArrayStruct
from hexcommon.jit.decorators import jit_inline, make_record_dtype
from simulator.observation.buffer import NO_INDEX

BUCKET_COUNT = 4096
NOT_QUEUED = ~BUCKET_COUNT
# The round index of an event that never happens.
NEVER = 2**62
# The tolerance, in rounds, when a time is converted to a round index. It keeps a time that falls exactly on a
# round in that round, despite floating-point error.
ROUND_TOLERANCE = 1e-9

_LINK = make_record_dtype(
    next="i4",  # NO_INDEX for the last driver in a bucket
    previous="i4",  # ~bucket for the first driver in a bucket, and NOT_QUEUED for a driver in no bucket
)


class CalendarQueue(ArrayStruct):
    """The drivers that have a pending event, grouped by round."""

    first_driver: np.ndarray  # by bucket; NO_INDEX if the bucket is empty
    links: np.ndarray  # _LINK, by driver


def make_calendar_queue(driver_count: int) -> CalendarQueue:
    """Return an empty queue for `driver_count` drivers."""
    links = np.empty(driver_count, _LINK)
    links["next"] = NO_INDEX
    links["previous"] = NOT_QUEUED
    return CalendarQueue(first_driver=np.full(BUCKET_COUNT, NO_INDEX, np.int32), links=links)


@jit_inline
def remove_event(queue: CalendarQueue, driver_index: int) -> None:
    """Remove the event of `driver_index` from `queue`, if it has one."""
    link = queue.links[driver_index]
    if link.previous == NOT_QUEUED:
        return
    if link.previous < 0:
        queue.first_driver[~link.previous] = link.next
    else:
        queue.links[link.previous].next = link.next
    if link.next >= 0:
        queue.links[link.next].previous = link.previous
    link.previous = NOT_QUEUED


@jit_inline
def insert_event(queue: CalendarQueue, driver_index: int, event_round: int) -> None:
    """Queue an event of `driver_index` in `event_round`, replacing any that the driver already has."""
    remove_event(queue, driver_index)
    bucket = event_round % BUCKET_COUNT
    link = queue.links[driver_index]
    link.next = queue.first_driver[bucket]
    link.previous = ~bucket
    if link.next >= 0:
        queue.links[link.next].previous = driver_index
    queue.first_driver[bucket] = driver_index
