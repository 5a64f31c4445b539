"""The metrics of pricing: rider surplus, the division of income, and welfare."""

import numpy as np

from simulator.config import PricingConfig
from simulator.engine.activities import OrderStatus
from simulator.engine.orders import draw_price_threshold
from simulator.metrics.run_metrics import Metrics, compute_ratio


def compute_welfare_metrics(
    metrics: Metrics, config: PricingConfig, base_fares: np.ndarray
) -> dict[str, float]:
    """Return the pricing metrics, where `base_fares` are the orders' fares before any price multiplier.

    Welfare is rider surplus plus net income, so a price affects it only through which orders ride, and their cost.
    Payments above `config.surplus_cap` add no welfare; otherwise an extreme price would always score best.
    """
    log = metrics.log
    scored = metrics.scored_orders
    orders = log.order_records[scored]
    is_completed = orders["status"] == OrderStatus.COMPLETED
    completed_base_fares = base_fares[scored][is_completed]
    paid_fares = log.fares[scored][is_completed]
    with np.errstate(divide="ignore", over="ignore"):
        max_multiplier = draw_price_threshold(orders["key"][is_completed]) ** (
            -1 / np.float64(config.elasticity)
        )
    surplus = completed_base_fares * np.minimum(max_multiplier, config.surplus_cap) - paid_fares
    income = metrics.overall["income"]
    return {
        "multiplier": float(compute_ratio(paid_fares.sum(), completed_base_fares.sum())),
        "priced_out": int((orders["status"] == OrderStatus.PRICED_OUT).sum()),
        "rider_surplus": float(surplus.clip(0).sum()),
        "driver_income": income * (1 - config.commission),
        "platform_income": income * config.commission,
        "welfare": float(surplus.sum()) + metrics.overall["net_income"],
    }
