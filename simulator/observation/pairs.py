"""The input of a policy: the candidate pairs of one round."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from hexcommon.errors import InputError
from simulator.day import to_timestamps
from simulator.observation.buffer import ObservationBuffer, select_supply

type _GatherFunction = Callable[[ObservationBuffer, Any], np.ndarray]


class _LazyColumn:
    """A column of `Pairs` that `gather` computes on first access, because most policies read few columns."""

    def __init__(self, gather: _GatherFunction) -> None:
        self._gather = gather

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, pairs: Pairs, owner: Any = None) -> np.ndarray:
        if pairs is None:
            return self
        column = self._gather(pairs._get_current_buffer(self._name), pairs)
        # The instance attribute takes precedence over this descriptor from now on.
        pairs.__dict__[self._name] = column
        return column


def _make_request_column(field: str) -> _LazyColumn:
    """Return a column with `field` of each pair's REQUEST record."""
    return _LazyColumn(lambda buffer, pairs: buffer.requests[field][pairs._order])


def _make_insertion_column(field: str, without_pooling: _GatherFunction) -> _LazyColumn:
    """Return a column with `field` of each pair's INSERTION record, or else the result of `without_pooling`."""

    def gather_column(buffer: ObservationBuffer, pairs: Pairs) -> np.ndarray:
        if len(buffer.insertions):
            return pairs.insertions()[field].copy()
        return without_pooling(buffer, pairs)

    return _LazyColumn(gather_column)


def _gather_driver_latitudes(buffer: ObservationBuffer, pairs: Pairs) -> np.ndarray:
    lat, _ = buffer.briefing.plane.to_lat_lng(buffer.positions[pairs._driver])
    return lat


def _gather_driver_longitudes(buffer: ObservationBuffer, pairs: Pairs) -> np.ndarray:
    _, lng = buffer.briefing.plane.to_lat_lng(buffer.positions[pairs._driver])
    return lng


class Pairs:
    """The candidate pairs of one round, which are passed to `Policy.weigh`.

    A candidate is a waiting order and a driver within `rules.radius_m` who can take it. Each array has one
    element per pair, and `len` gives their number. A policy may keep or modify the arrays, but must read them
    during the round: an array that is first read in a later round raises `InputError`.

    Attributes
    ----------
    time_s : float
        The time of the round, in seconds from local midnight.
    order, driver : numpy.ndarray
        The index of the order and of the driver in the day, from 0.
    order_id, driver_id : numpy.ndarray
        The id in the order table, and the id in the fleet.
    fare : numpy.ndarray
        The amount that the order pays if it is completed.
    duration_s : numpy.ndarray
        The duration of the ride, excluding the pickup.
    wait_s : numpy.ndarray
        The time since the order was requested.
    origin_lat, origin_lng, dest_lat, dest_lng : numpy.ndarray
        The order's origin and destination, in degrees.
    driver_lat, driver_lng : numpy.ndarray
        The position of a free driver, or the position at which a busy driver will become free, in degrees.
    origin_cell, dest_cell, driver_cell : numpy.ndarray
        The cells of those three positions, as indices into `briefing.grid.cells`.
    pickup_m : numpy.ndarray
        The great-circle distance from the driver to the order's origin.
    pickup_s : numpy.ndarray
        The time from now until the ride would start.
    cancel_chance : numpy.ndarray
        The city's mean probability that a passenger cancels at `pickup_m`.
    busy_s : numpy.ndarray
        The time until the driver would be free without this order.
    added_s : numpy.ndarray
        The driving and stopping time that the order adds.
    added_delay_s : numpy.ndarray
        The order's own delay, plus the delay that it adds for other riders.
    end_cell : numpy.ndarray
        The cell in which the driver would become free with this order.
    seats_taken : numpy.ndarray
        The number of seats now in use in a shared vehicle; 0 if rides are not shared.
    order_count : int
        The number of orders requested so far in the day.
    truncation_count : int
        The number of records that `cuts` returns.
    previous_pair_count : int
        The number of leading pairs that an earlier call in the same round already contained. It is above 0 only
        after a truncated candidate list has been expanded.
    """

    def __init__(
        self,
        buffer: ObservationBuffer,
        pair_count: int,
        order_count: int,
        truncation_count: int = 0,
        previous_pair_count: int = 0,
    ) -> None:
        self.time_s: float = buffer.now_s.item(0)
        self.order_count = order_count
        self.truncation_count = truncation_count
        self.previous_pair_count = previous_pair_count
        self._buffer = buffer
        self._order = buffer.pair_order[:pair_count]
        self._driver = buffer.pair_driver[:pair_count]
        self._pickup_m = buffer.pair_pickup_m[:pair_count]

    def __len__(self) -> int:
        return len(self._order)

    @property
    def time(self) -> np.datetime64:
        """The time of the round on the local clock."""
        return to_timestamps(self._buffer.briefing.date, np.array([self.time_s]))[0]

    order = _LazyColumn(lambda buffer, pairs: pairs._order.copy())
    order_id = _LazyColumn(lambda buffer, pairs: buffer.order_ids[pairs._order])
    fare = _make_request_column("fare")
    duration_s = _make_request_column("duration_s")
    wait_s = _LazyColumn(lambda buffer, pairs: pairs.time_s - buffer.requests["request_s"][pairs._order])
    origin_lat = _make_request_column("origin_lat")
    origin_lng = _make_request_column("origin_lng")
    origin_cell = _make_request_column("origin_cell")
    dest_lat = _make_request_column("dest_lat")
    dest_lng = _make_request_column("dest_lng")
    dest_cell = _make_request_column("dest_cell")

    driver = _LazyColumn(lambda buffer, pairs: pairs._driver.copy())
    driver_id = _LazyColumn(lambda buffer, pairs: buffer.briefing.driver_ids[pairs._driver])
    driver_lat = _LazyColumn(_gather_driver_latitudes)
    driver_lng = _LazyColumn(_gather_driver_longitudes)
    driver_cell = _LazyColumn(lambda buffer, pairs: buffer.positions["cell"][pairs._driver])

    pickup_m = _LazyColumn(lambda buffer, pairs: pairs._pickup_m.copy())
    pickup_s = _LazyColumn(lambda buffer, pairs: buffer.pair_pickup_s[: len(pairs)].copy())
    cancel_chance = _LazyColumn(lambda buffer, pairs: buffer.briefing.cancel_chance(pairs._pickup_m))

    busy_s = _make_insertion_column(
        "busy_s",
        lambda buffer, pairs: np.maximum(buffer.positions["free_s"][pairs._driver] - pairs.time_s, 0),
    )
    added_s = _make_insertion_column(
        "added_s", lambda buffer, pairs: pairs.pickup_s + pairs.duration_s - pairs.busy_s
    )
    added_delay_s = _make_insertion_column(
        "added_delay_s", lambda buffer, pairs: pairs.wait_s + pairs.pickup_s
    )
    end_cell = _make_insertion_column("end_cell", lambda buffer, pairs: pairs.dest_cell.copy())
    seats_taken = _make_insertion_column("seats_taken", lambda buffer, pairs: np.zeros(len(pairs), np.int32))

    def requests(self) -> np.ndarray:
        """Return a record of each order requested so far.

        Returns
        -------
        numpy.ndarray
            Read-only records, indexed by `order`, with the fields `request_s`, `fare`, `duration_s`, `x` and `y`
            (the origin, in metres east and north), `origin_cell`, `dest_cell`, `origin_lat`, `origin_lng`,
            `dest_lat` and `dest_lng`.
        """
        return self._buffer.requests[: self.order_count]

    def supply(self, within_s: float) -> np.ndarray:
        """Return a record of each driver in the city who is free, or whose ride ends within `within_s`.

        Parameters
        ----------
        within_s : float
            The look-ahead time, in seconds from the round.

        Returns
        -------
        numpy.ndarray
            Records with the fields `driver`, `free_s` (`time_s` for a free driver), `x`, `y` and `cell`.

        Raises
        ------
        InputError
            If the round is over.
        """
        positions = self._get_current_buffer("supply").positions
        return select_supply(positions, self.time_s, self.time_s + within_s)

    def positions(self) -> np.ndarray:
        """Return a record of each driver: the position now, or at the end of the ride.

        Returns
        -------
        numpy.ndarray
            Read-only records, indexed by `driver` and valid for this round only. The fields include `x`, `y`,
            `cell` and `free_s`, the time at which the ride ends. `free_s` is minus infinity for a free driver,
            and infinity for one who is unavailable or will be off duty by then.

        Raises
        ------
        InputError
            If the round is over.
        """
        return self._get_current_buffer("positions").positions

    def edges(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return `order`, `driver` and `pickup_m` without copying them.

        Returns
        -------
        order, driver, pickup_m : numpy.ndarray
            Read-only views that are valid for this round only.
        """
        return self._order, self._driver, self._pickup_m

    def insertions(self) -> np.ndarray:
        """Return a record of each pair's insertion into the vehicle's schedule.

        Returns
        -------
        numpy.ndarray
            Read-only records that are valid for this round only; empty unless rides are shared. The fields
            include `busy_s`, `added_s`, `added_delay_s`, `end_cell` and `seats_taken`.
        """
        return self._buffer.insertions[: len(self._order)]

    def cuts(self) -> np.ndarray:
        """Return a record of each order or driver whose candidate list is truncated.

        Returns
        -------
        numpy.ndarray
            Read-only records with the fields `order` and `driver` (one of which is -1), `radius_m` and
            `min_pickup_s`. Each omitted pair is farther than `radius_m`, and has a `pickup_s` of at least
            `min_pickup_s`. `radius_m` is infinite once the list has been expanded to all its pairs.
        """
        return self._buffer.truncations[: self.truncation_count]

    def beyond(self, cuts: np.ndarray) -> Pairs:
        """Return the nearest pair that each of `cuts` could omit.

        Parameters
        ----------
        cuts : numpy.ndarray
            One or more records from `cuts()`, which belong either all to orders or all to drivers.

        Returns
        -------
        Pairs
            One pair per record, at the truncation radius. Reading a column of the unknown side raises
            `InputError`.
        """
        buffer = self._buffer._replace(
            pair_order=cuts["order"],
            pair_driver=cuts["driver"],
            pair_pickup_m=cuts["radius_m"],
            pair_pickup_s=cuts["min_pickup_s"],
        )
        return _BoundaryPairs(buffer, len(cuts), self.order_count)

    def _get_current_buffer(self, attribute_name: str) -> ObservationBuffer:
        """Return the buffer, or raise an error that names `attribute_name` if a later round has overwritten it."""
        if self._buffer.now_s.item(0) != self.time_s:
            raise InputError(
                f"pairs.{attribute_name} was read after its round, at time_s={self.time_s:g}, had ended. "
                "Read the arrays during the round, and store them instead of `pairs`."
            )
        return self._buffer


class _BoundaryPairs(Pairs):
    """Hypothetical pairs at the truncation radius, of which only the order or only the driver is known."""

    def __init__(self, buffer: ObservationBuffer, pair_count: int, order_count: int) -> None:
        super().__init__(buffer, pair_count, order_count)
        self._pair_count = pair_count
        self._unknown_side = "driver" if self._driver[0] < 0 else "order"
        # Every column of that side reads this attribute, and so reaches `__getattr__`.
        delattr(self, f"_{self._unknown_side}")

    def __len__(self) -> int:
        return self._pair_count

    def __getattr__(self, name: str) -> Any:
        if name in ("_order", "_driver"):
            side = self._unknown_side
            raise InputError(f"This bound must hold for any {side}, so it cannot read the {side}'s columns.")
        raise AttributeError(name)


class ExpansionRequest(NamedTuple):
    """A planner's answer when it needs more pairs from some truncated candidate lists."""

    truncation_indices: np.ndarray  # indices into `Pairs.cuts()`, as a contiguous intp array
