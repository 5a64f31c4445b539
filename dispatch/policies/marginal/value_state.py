"""The marginal value function during a day: its fitted tables, combined with the latest counts of supply and demand.

The value function has its own cells, called value cells here, which may be coarser than the cells of the day's grid.
"""

import math
from typing import Any

import numpy as np

from hexcommon.jit.array_struct import ArrayStruct
from hexcommon.jit.decorators import (
    cache_signature,
    jit_entry_point,
    jit_inline,
    jit_internal,
    make_record_dtype,
)
from hexcommon.units import HOUR_S, KILOMETRE_M
from learning.bellman import interpolate_value
from learning.marginal.neighbourhoods import CsrMatrix
from learning.marginal.samples import DRIVER_STATUSES, FEATURE_COUNT, STEP_S
from learning.marginal.value_function import MarginalValueFunction
from simulator import cancellation
from simulator.observation.briefing import Briefing

# A driver whose ride ends within this time counts as partly free.
SOON_FREE_HORIZON_S = 300.0

# These damp the departures from the city's baseline counts where the counts are small.
CITY_DRIVER_PSEUDOCOUNT = 5.0
CITY_ORDER_PSEUDOCOUNT = 50.0
# These keep the features of a value cell finite.
CELL_DRIVER_PSEUDOCOUNT = 0.5
CELL_ORDER_PSEUDOCOUNT = 0.1

DRIVER_STATUS_COUNT = len(DRIVER_STATUSES)

# An index that refers to no element, such as the end of a linked list.
NO_INDEX = -1
# The value of `timeout_s` if each order draws its own timeout.
RANDOM_TIMEOUT = -1

# The columns of `MarginalValueState.free_driver_totals`.
_FREE_DRIVER_SUM = 0
_SUPPLY_UPDATE_COUNT = 1

MARGINAL_PARAMETERS = make_record_dtype(
    mean_fare="f8",
    radius_m="f8",
    round_s="f8",
    timeout_s="f8",  # how long every order waits for a match, or RANDOM_TIMEOUT
    mean_timeout_s="f8",
    cost_per_m="f8",
    wait_cost_per_s="f8",
    extra_pickup_cost_per_s="f8",  # for the pickup time beyond that of the order's nearest driver
    max_hold_s="f8",  # `Marginal.hold_s`
    hold_discount="f8",  # `Marginal.hold_share`
    supply_sensitivity="f8",  # `Marginal.slack`
)
RUNNING_STATISTICS = make_record_dtype(
    round_count="i8",
    supply_update_count="i8",
    # These six are set by `update_supply`.
    last_update_s="f8",
    time_step="i8",
    order_count="i8",
    value_scale="f8",  # the money that one unit of value currently represents
    recent_orders="f8",  # a sum that decays with a time constant of one hour
    expected_recent_orders="f8",  # the same sum at the baseline demand
    # Decaying sums of each round's mean pickup. Their ratio converts a distance to a time.
    recent_pickup_s="f8",
    recent_pickup_m="f8",
)
VALUE_CELL = make_record_dtype(
    free_count="f4",
    soon_free_count="f4",  # the drivers whose ride ends here, weighted by how soon it does
    inbound_count="f4",  # all drivers whose ride ends here
    first_arriving_driver="i4",  # the head of a linked list of ARRIVING_DRIVER records
    # `features` and `feature_effects` are computed on first use after each supply update.
    computed_at_update="i8",
    feature_effects=("f8", DRIVER_STATUS_COUNT),
    features=("f4", FEATURE_COUNT),
)
CACHED_VALUE = make_record_dtype(computed_in_round="i8", value="f8")
# A driver whose ride ends within `max_hold_s`, at the drop-off location.
ARRIVING_DRIVER = make_record_dtype(free_s="f8", x="f8", y="f8", cell="i4", value_cell="i4", next_index="i4")


class MarginalValueState(ArrayStruct):
    """The arrays from which compiled code evaluates marginal values during one day."""

    parameters: np.ndarray  # one MARGINAL_PARAMETERS record
    statistics: np.ndarray  # one RUNNING_STATISTICS record
    base_values: np.ndarray  # by time step and value cell, in mean fares
    feature_coefficients: np.ndarray  # by driver status and feature
    adjacent_demand: np.ndarray  # by time step and value cell: the expected orders over `adjacent_cells`
    reachable_demand: np.ndarray  # the same over `reachable_cells`
    baseline_free_drivers: np.ndarray  # in the whole city, by time step; negative where unknown
    baseline_orders: np.ndarray  # in the whole city, by time step
    # By time step: the free drivers summed over supply updates, and the number of updates.
    free_driver_totals: np.ndarray
    value_cell_by_cell: np.ndarray  # by grid cell
    service_bonus: np.ndarray  # by grid cell, in money
    free_driver_values: np.ndarray  # one CACHED_VALUE record per grid cell
    value_cells: np.ndarray  # VALUE_CELL records
    arriving_drivers: np.ndarray  # ARRIVING_DRIVER records
    adjacent_cells: CsrMatrix  # weights over each value cell and those that touch it
    reachable_cells: CsrMatrix  # weights over the value cells within the pickup radius of each
    cancellation_curve: np.ndarray


def build_value_state(
    value_function: MarginalValueFunction,
    briefing: Briefing,
    *,
    wait_cost_per_s: float,
    extra_pickup_cost_per_s: float,
    max_hold_s: float,
    hold_discount: float,
    supply_sensitivity: float,
) -> MarginalValueState:
    """Return the state at the start of the day of `briefing`. The keywords are fields of MARGINAL_PARAMETERS."""
    rules = briefing.rules
    parameters = np.zeros(1, MARGINAL_PARAMETERS)
    parameters["mean_fare"] = value_function.mean_fare
    parameters["radius_m"] = rules.radius_m
    parameters["round_s"] = rules.round_s
    parameters["timeout_s"] = RANDOM_TIMEOUT if rules.patience_s is None else rules.patience_s
    parameters["mean_timeout_s"] = rules.mean_patience_s
    parameters["cost_per_m"] = rules.cost_per_km / KILOMETRE_M
    parameters["wait_cost_per_s"] = wait_cost_per_s
    parameters["extra_pickup_cost_per_s"] = extra_pickup_cost_per_s
    parameters["max_hold_s"] = max_hold_s
    parameters["hold_discount"] = hold_discount
    parameters["supply_sensitivity"] = supply_sensitivity
    grid_cells = briefing.grid.cells
    return MarginalValueState(
        parameters=parameters,
        statistics=np.zeros(1, RUNNING_STATISTICS),
        base_values=np.ascontiguousarray(value_function.table),
        feature_coefficients=np.array(value_function.feature_weights, order="C"),
        adjacent_demand=np.ascontiguousarray(value_function.demand @ value_function.neighbour_kernel),
        reachable_demand=np.ascontiguousarray(value_function.demand @ value_function.pickup_kernel),
        baseline_free_drivers=np.array(value_function.free_driver_counts, float),
        baseline_orders=value_function.demand.sum(axis=1),
        free_driver_totals=np.zeros((len(value_function.free_driver_counts), 2)),
        value_cell_by_cell=value_function.neighbourhoods.find_nearest(grid_cells),
        service_bonus=np.zeros(len(grid_cells)),
        free_driver_values=np.zeros(len(grid_cells), CACHED_VALUE),
        value_cells=np.zeros(len(value_function.cells), VALUE_CELL),
        arriving_drivers=np.zeros(0, ARRIVING_DRIVER),
        adjacent_cells=CsrMatrix.from_scipy(value_function.neighbour_kernel),
        reachable_cells=CsrMatrix.from_scipy(value_function.pickup_kernel),
        cancellation_curve=cancellation.build_mean_curve(rules),
    )


@cache_signature
@jit_entry_point
def update_supply(state: MarginalValueState, now_s: float, order_count: int, supply: np.ndarray) -> None:
    """Recount the drivers in `supply`, and update how far supply and demand are from their baselines.

    `order_count` is the number of orders so far. `state.arriving_drivers` must be at least as long as `supply`.
    """
    parameters = state.parameters[0]
    statistics = state.statistics[0]
    free_count = _count_drivers(state, now_s, supply)
    time_step = min(int(now_s / STEP_S), len(state.baseline_orders) - 1)

    if statistics.supply_update_count > 0:
        elapsed_s = now_s - statistics.last_update_s
        decay = math.exp(-elapsed_s / HOUR_S)
        expected_orders = state.baseline_orders[time_step] * min(elapsed_s, HOUR_S) / STEP_S
        statistics.recent_orders = decay * statistics.recent_orders + order_count - statistics.order_count
        statistics.expected_recent_orders = decay * statistics.expected_recent_orders + expected_orders

    baseline_count = state.baseline_free_drivers[time_step]
    log_scale = 0.0
    if baseline_count >= 0:
        driver_shortage = baseline_count - free_count
        log_scale = (
            parameters.supply_sensitivity * driver_shortage / (baseline_count + CITY_DRIVER_PSEUDOCOUNT)
        )
    statistics.value_scale = parameters.mean_fare * math.exp(log_scale)

    statistics.supply_update_count += 1
    statistics.time_step = time_step
    statistics.order_count = order_count
    statistics.last_update_s = now_s
    state.free_driver_totals[time_step, _FREE_DRIVER_SUM] += free_count
    state.free_driver_totals[time_step, _SUPPLY_UPDATE_COUNT] += 1


@jit_inline
def _count_drivers(state: MarginalValueState, now_s: float, supply: np.ndarray) -> int:
    """Count `supply` by value cell, list each value cell's arriving drivers, and return the number of free drivers."""
    parameters = state.parameters[0]
    for value_cell in state.value_cells:
        value_cell.free_count = 0
        value_cell.soon_free_count = 0
        value_cell.inbound_count = 0
        value_cell.first_arriving_driver = NO_INDEX

    free_count = 0
    for row in range(len(supply)):
        driver = supply[row]
        value_cell_index = state.value_cell_by_cell[driver.cell]
        value_cell = state.value_cells[value_cell_index]
        remaining_s = driver.free_s - now_s
        if remaining_s <= 0:
            value_cell.free_count += 1
            free_count += 1
            continue
        value_cell.soon_free_count += max(1 - remaining_s / SOON_FREE_HORIZON_S, 0)
        value_cell.inbound_count += 1
        if remaining_s < parameters.max_hold_s:
            arriving = state.arriving_drivers[row]
            # The driver can first be matched in the round that follows the drop-off.
            arriving.free_s = math.ceil(driver.free_s / parameters.round_s) * parameters.round_s
            arriving.x = driver.x
            arriving.y = driver.y
            arriving.cell = driver.cell
            arriving.value_cell = value_cell_index
            arriving.next_index = value_cell.first_arriving_driver
            value_cell.first_arriving_driver = row
    return free_count


@jit_inline
def compute_marginal_value(
    state: MarginalValueState, time_s: float, value_cell_index: int, driver_status: int
) -> float:
    """Return the marginal value, in money, of a driver with `driver_status` in a value cell at `time_s`."""
    base_value = interpolate_base_value(state, time_s, value_cell_index)
    feature_effect = get_value_cell(state, value_cell_index).feature_effects[driver_status]
    return state.statistics[0].value_scale * (base_value + feature_effect)


@jit_inline
def interpolate_base_value(state: MarginalValueState, time_s: float, value_cell_index: int) -> float:
    """Return the part of the marginal value that does not depend on the features, in mean fares."""
    # Each row of the table holds the values at the middle of its time step.
    return interpolate_value(state.base_values, time_s * (1 / STEP_S) - 0.5, value_cell_index)


@jit_inline
def get_value_cell(state: MarginalValueState, value_cell_index: int) -> Any:
    """Return a VALUE_CELL record, after computing its features if they predate the last supply update."""
    if state.value_cells[value_cell_index].computed_at_update != state.statistics[0].supply_update_count:
        _compute_features(state, value_cell_index)
    return state.value_cells[value_cell_index]


@jit_internal
def _compute_features(state: MarginalValueState, value_cell_index: int) -> None:
    """Set the supply and demand features of a value cell, and their effect on the value for each driver status."""
    statistics = state.statistics[0]

    # "Available" drivers are those who are free or soon free.
    adjacent_free = 0.0
    adjacent_available = 0.0
    links = state.adjacent_cells
    for link in range(links.starts[value_cell_index], links.starts[value_cell_index + 1]):
        neighbour = state.value_cells[links.cells[link]]
        weight = links.weights[link]
        adjacent_free += weight * neighbour.free_count
        adjacent_available += weight * (neighbour.free_count + neighbour.soon_free_count)

    reachable_free = 0.0
    reachable_available = 0.0
    reachable_total = 0.0
    links = state.reachable_cells
    for link in range(links.starts[value_cell_index], links.starts[value_cell_index + 1]):
        neighbour = state.value_cells[links.cells[link]]
        weight = links.weights[link]
        reachable_free += weight * neighbour.free_count
        reachable_available += weight * (neighbour.free_count + neighbour.soon_free_count)
        reachable_total += weight * (
            neighbour.free_count + neighbour.soon_free_count + neighbour.inbound_count
        )

    relative_demand = (statistics.recent_orders + CITY_ORDER_PSEUDOCOUNT) / (
        statistics.expected_recent_orders + CITY_ORDER_PSEUDOCOUNT
    )
    adjacent_orders = relative_demand * state.adjacent_demand[statistics.time_step, value_cell_index]
    reachable_orders = relative_demand * state.reachable_demand[statistics.time_step, value_cell_index]

    # Saved policies store one coefficient per feature, in this order.
    features = (
        1.0,
        math.log(CELL_DRIVER_PSEUDOCOUNT + adjacent_free),
        math.log(CELL_DRIVER_PSEUDOCOUNT + adjacent_available),
        math.log(CELL_DRIVER_PSEUDOCOUNT + reachable_free),
        math.log(CELL_DRIVER_PSEUDOCOUNT + reachable_available),
        math.log(CELL_DRIVER_PSEUDOCOUNT + reachable_total),
        math.log(CELL_ORDER_PSEUDOCOUNT + reachable_orders),
        reachable_orders / (reachable_orders + 1) / (1 + reachable_free),
        reachable_orders / (reachable_orders + reachable_available + CELL_DRIVER_PSEUDOCOUNT),
        adjacent_orders / (adjacent_orders + adjacent_available + CELL_DRIVER_PSEUDOCOUNT),
    )
    value_cell = state.value_cells[value_cell_index]
    for feature in range(FEATURE_COUNT):
        value_cell.features[feature] = features[feature]
    for status in range(DRIVER_STATUS_COUNT):
        effect = 0.0
        for feature in range(FEATURE_COUNT):
            effect += state.feature_coefficients[status, feature] * value_cell.features[feature]
        value_cell.feature_effects[status] = effect
    value_cell.computed_at_update = statistics.supply_update_count
