"""The metrics of shared rides."""

import numpy as np

from hexcommon.units import HOUR_S, KILOMETRE_M
from simulator.engine.activities import Activity, OrderStatus
from simulator.metrics.run_metrics import Metrics, compute_ratio


def compute_pooling_metrics(metrics: Metrics) -> dict[str, float]:
    """Return the pooling metrics. Means are over completed orders, and distances are great-circle between stops."""
    log = metrics.log
    assert log.riders is not None
    scored = metrics.scored_orders
    riders = log.riders[scored]
    is_completed = ~np.isnan(log.pickup_s[scored])

    def compute_mean(values: np.ndarray) -> float:
        return float(compute_ratio(values[is_completed].sum(), is_completed.sum()))

    # A ride that began during the warm-up counts only for its part after the warm-up.
    scored_pickup_s = np.maximum(log.riders["pickup_s"], metrics.warmup_end_s)
    scored_ride_s = np.maximum(log.riders["dropoff_s"], metrics.warmup_end_s) - scored_pickup_s
    scored_fraction = compute_ratio(scored_ride_s, log.riders["dropoff_s"] - log.riders["pickup_s"])
    direct_km = float(np.nansum(log.day.trip_m * scored_fraction) / KILOMETRE_M)
    passenger_hours = np.nansum(scored_ride_s * log.riders["party_size"]) / HOUR_S
    return {
        "load": float(compute_ratio(passenger_hours, np.array(metrics.overall["driver_hours"]))),
        "shared_rate": compute_mean(log.shared[scored]),
        "detour_s": compute_mean(riders["dropoff_s"] - riders["pickup_s"] - riders["direct_s"]),
        "delay_s": compute_mean(riders["dropoff_s"] - log.day.request_s[scored] - riders["direct_s"]),
        "vehicle_km": float(metrics.km_by_activity.sum()),
        "saved_km": direct_km - _compute_occupied_km(metrics),
        "party_too_large": int((log.order_records["status"][scored] == OrderStatus.PARTY_TOO_LARGE).sum()),
    }


def _compute_occupied_km(metrics: Metrics) -> float:
    """Return the kilometres driven with passengers on board. A leg counts for its part after the warm-up."""
    records = metrics.log.activity_records
    records = records[np.argsort(records["driver"], kind="stable")]
    length_m = np.sqrt(sum(np.diff(records[axis], prepend=0) ** 2 for axis in "xyz"))
    scored_s = records["end_s"] - np.maximum(records["start_s"], metrics.warmup_end_s)
    scored_fraction = compute_ratio(scored_s, records["end_s"] - records["start_s"]).clip(0)
    return float(
        np.nansum((length_m * scored_fraction)[records["activity"] == Activity.OCCUPIED]) / KILOMETRE_M
    )
