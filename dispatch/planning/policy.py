"""The base classes of policies, repositioners and pricers, both built-in and user-defined."""

import math
from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np

from dispatch.planning.policy_history import History
from dispatch.scenario.capabilities import Capability
lazy from simulator.metrics.run_log import RunLog
lazy from simulator.observation.briefing import Briefing
lazy from simulator.observation.conditions import Conditions
lazy from simulator.observation.free_drivers import FreeDrivers, Moves
lazy from simulator.observation.pairs import Pairs

BOUND_HOOKS = ("bound_for_order", "bound_for_driver")

# The result of `Repositioner.move` for a driver who is not sent anywhere.
NO_MOVE = -1

# A ride gains this fraction of the service bonus of its destination cell, to which it brings a driver, and loses
# this fraction of the bonus of the driver's cell.
RELOCATION_BONUS_FACTOR = 0.5

type NamedArrays = dict[str, np.ndarray]


class PolicyComponent:
    """The optional hooks and declarations that policies, repositioners, pricers and service terms share.

    A component's parameters are its public attributes that hold a number, a boolean or a string.

    Attributes
    ----------
    remembers : bool, default True
        Whether the component keeps state from one day to the next, other than what `learn` receives. If it is
        False, a study can resume at any day. Subclasses do not inherit False.
    needs_history : bool, default False
        Whether `learn` must be called before the component can simulate a day.
    needs_replays : bool, default False
        Whether `learn` reads `history.replays`, for which every day is simulated once more.
    needs_run_specs : bool, default False
        Whether `learn` reads `history.run_specs`.
    """

    remembers: bool = True
    needs_history: bool = False
    needs_replays: bool = False
    needs_run_specs: bool = False

    # The capabilities that always apply, and those that apply only if the component fits its own values.
    _capabilities: ClassVar[frozenset[Capability]] = frozenset()
    _learning_capabilities: ClassVar[frozenset[Capability]] = frozenset()

    # The parameters that take effect only with shared rides, and only without them.
    _pooling_only_parameters: ClassVar[tuple[str, ...]] = ()
    _solo_only_parameters: ClassVar[tuple[str, ...]] = ()

    # If this is True, `learn` is not called: the component was loaded from a file, or has nothing to learn.
    _learning_disabled: bool = False

    def __init_subclass__(cls) -> None:
        # `remembers = False` is not inherited, because a subclass may add state to a stateless class.
        cls.remembers = vars(cls).get("remembers", True)

    def start(self, briefing: Briefing) -> None:
        """Prepare for a day. This is called before each day, after `learn`.

        Parameters
        ----------
        briefing : Briefing
            The day's date, seed, grid, rules and driver ids.
        """

    def observe(self, log: RunLog) -> None:
        """Receive the log of a past day. This is called once for each past day, in date order.

        Parameters
        ----------
        log : RunLog
            The day's `orders`, `offers` and `activity`, as DataFrames.
        """

    def learn(self, history: History) -> None:
        """Fit the component to past days. This is called before each day, ahead of `start`.

        Parameters
        ----------
        history : History
            The transitions of the source and target days so far.
        """

    def finish(self) -> dict[str, float]:
        """Report additional metrics. This is called after each day.

        Returns
        -------
        dict of str to float
            Metrics to add to those of the run. Their names must differ from the run's own.
        """
        return {}

    def _export_arrays(self) -> NamedArrays:
        """Return the fitted state to store in a saved policy. The keys are part of the file format."""
        return {}

    def _restore_arrays(self, arrays: NamedArrays) -> None:
        """Set the fitted state from the result of `_export_arrays`."""


class Policy(PolicyComponent, ABC):
    """A dispatch policy, which assigns a weight to each candidate pair of an order and a driver.

    A subclass must implement `weigh`; everything else is optional. In each round, the matcher maximises the number
    of matches, then their total weight, and breaks ties by pickup distance. Public attributes that hold a number,
    a boolean or a string are parameters, which `NAME(key=value)` and the `policy.*` settings can set.

    Attributes
    ----------
    name : str, default ""
        The policy's name in results. If it is empty, the class name is used.
    refuse_negative : bool, default False
        Whether to leave pairs with a negative weight unmatched, and to maximise the total weight ahead of the
        number of matches.
    revisit_s : float, default 0
        With `refuse_negative`, a refused pair is offered again only at this interval, or when its driver moves.
        Its order may expire first. With 0, it is offered in every round.
    repositioner : Repositioner or None, default None
        The component that moves free drivers.
    pricer : Pricer or None, default None
        The component that sets fare multipliers.
    service_terms : ServiceTerms or None, default None
        A minimum answer rate for each district, and a cost of waiting.
    remembers : bool, default True
        Whether the policy keeps state from one day to the next. If it is False, a study can resume at any day.
    """

    name: str = ""
    refuse_negative: bool = False
    revisit_s: float = 0.0
    repositioner: Repositioner | None = None
    pricer: Pricer | None = None
    service_terms: WeightAdjuster | None = None

    # For a policy that was loaded from a file, the H3 cells of the city in which it was fitted.
    _training_cells: np.ndarray | None = None
    # An upper limit on `revisit_s` for the current day, which `start` may set.
    _max_revisit_s: float = math.inf

    @abstractmethod
    def weigh(self, pairs: Pairs) -> np.ndarray:
        """Return the weight of each candidate pair. The matcher prefers higher weights.

        Parameters
        ----------
        pairs : Pairs
            The round's candidate pairs, with one array element per pair.

        Returns
        -------
        numpy.ndarray
            One finite number per pair.
        """

    def bound_for_order(self, pairs: Pairs) -> np.ndarray:
        """Return an upper bound on each order's weight with any driver at `pickup_m` and `pickup_s` or beyond.

        If a policy overrides this, distant pairs are listed only if they could change the matching. `weigh` may
        then be called several times in a round, and must weigh each pair independently of the others.

        Parameters
        ----------
        pairs : Pairs
            For each order, the nearest pair that may be unlisted. The driver columns cannot be read.

        Returns
        -------
        numpy.ndarray
            One bound per element of `pairs`. The default is infinity.
        """
        return np.full(len(pairs), np.inf)

    def bound_for_driver(self, pairs: Pairs) -> np.ndarray:
        """Return an upper bound on each driver's weight with any order at `pickup_m` and `pickup_s` or beyond.

        Overriding this has the same consequences for `weigh` as overriding `bound_for_order`.

        Parameters
        ----------
        pairs : Pairs
            For each driver, the nearest pair that may be unlisted. The order columns cannot be read.

        Returns
        -------
        numpy.ndarray
            One bound per element of `pairs`. The default is infinity.
        """
        return np.full(len(pairs), np.inf)

    def matched(self, pairs: Pairs, chosen: np.ndarray) -> None:
        """Receive the result of a round. This is called after each round that has candidate pairs.

        Parameters
        ----------
        pairs : Pairs
            The round's candidate pairs.
        chosen : numpy.ndarray
            The indices in `pairs` of the pairs that were matched.
        """


class ServiceBonuses(NamedTuple):
    """The value of answering an order in addition to its fare, in bonus units."""

    by_cell: np.ndarray  # for each cell of the grid
    mean: float  # over districts, weighted by their orders


class WeightAdjuster(PolicyComponent, ABC):
    """A component that adjusts a policy's weights before the matcher receives them."""

    # The weight to subtract for each minute from the request to the pickup.
    wait_price: float = 0.0

    # A policy sets this if its weights already include `get_bonuses`, so that the bonuses are not added twice.
    bonus_applied = False

    @abstractmethod
    def get_bonuses(self) -> ServiceBonuses | None:
        """Return the current bonuses, or None if this adjuster gives none."""

    @abstractmethod
    def adjust_weights(self, pairs: Pairs, weights: np.ndarray) -> np.ndarray:
        """Return the adjusted weights of `pairs`, without modifying `weights`."""

    def matched(self, pairs: Pairs, chosen: np.ndarray) -> None:
        """Receive the result of a round, as `Policy.matched` does."""


class Repositioner(PolicyComponent):
    """A component that moves free drivers. They drive at road speed, and can be matched on the way.

    Attach it to a policy as `policy.repositioner`, or by name as in `closest+mine.py:Name`.

    Attributes
    ----------
    interval_s : float, default 60
        The time between calls of `move`.
    steered : numpy.ndarray, default empty
        The indices of the drivers who do not cruise, and move only when `move` sends them. It is read after
        `start`.
    """

    interval_s: float = 60.0
    steered: np.ndarray = np.empty(0, np.intp)

    def move(self, drivers: FreeDrivers) -> np.ndarray | Moves:
        """Return a destination for each free driver.

        Parameters
        ----------
        drivers : FreeDrivers
            Every free driver on duty, with one array element per driver.

        Returns
        -------
        numpy.ndarray or Moves
            For each driver, an index into `briefing.grid.cells`, or -1 to send the driver nowhere. Alternatively,
            `Moves` that send some of the drivers to any coordinates. The default sends no driver.
        """
        return np.full(len(drivers), NO_MOVE)


class Pricer(PolicyComponent, ABC):
    """A component that sets a multiplier on the fares of the orders from each cell.

    A subclass must implement `price`. Attach it to a policy as `policy.pricer`, or by name as in
    `mdp+mine.py:Name`. A pricer that is passed in place of a policy is combined with `closest`.

    Attributes
    ----------
    interval_s : float, default 30
        The time between calls of `price`. The first call is at the start of the day.
    """

    interval_s: float = 30.0

    _capabilities = frozenset({Capability.PRICING})

    @abstractmethod
    def price(self, conditions: Conditions) -> np.ndarray | float:
        """Return the fare multipliers that apply until the next call.

        Parameters
        ----------
        conditions : Conditions
            The current supply, demand and multiplier of each cell.

        Returns
        -------
        numpy.ndarray or float
            A multiplier from 0 to 1,000 for each of `briefing.grid.cells`, or one multiplier for all cells.
        """
