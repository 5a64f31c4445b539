"""Tune the parameters of `surge` by grid search, on seeds and days other than the reported ones.

    python -m benchmarks.tune_surge

Each line has the rides in the wild goose chase scenario at three levels of demand, and the changes in rides and
welfare on one day of the default scenario.
"""

from itertools import product

import dispatch
from dispatch.reproduce import wild_goose_chase

ALPHA_VALUES = (0.5, 0.6, 0.75)
SMOOTH_S_VALUES = (120, 200, 300, 600)
CITY_SETTINGS = {"city.orders_per_day": 50_000, "city.start": "2017-03-07"}
CITY_SEED = 101
SWEEP_SEEDS = (101, 102)
DEMAND_LEVELS = (0.8, 1.1, 1.5)


def main() -> None:
    baseline = dispatch.simulate(policy="closest+flat", seed=CITY_SEED, settings=CITY_SETTINGS)
    for alpha, smooth_s in product(ALPHA_VALUES, SMOOTH_S_VALUES):
        policy = f"closest+surge(alpha={alpha},smooth_s={smooth_s})"
        sweep_rides = wild_goose_chase.run_demand_sweep(SWEEP_SEEDS, DEMAND_LEVELS, [policy])["rides"]
        run = dispatch.simulate(policy=policy, seed=CITY_SEED, settings=CITY_SETTINGS)
        ride_gain = run.completed / baseline.completed - 1
        welfare_gain = run.welfare / baseline.welfare - 1
        print(
            f"{policy} {sweep_rides.round(3).tolist()} rides {ride_gain:+.1%}, welfare {welfare_gain:+.1%}",
            flush=True,
        )


if __name__ == "__main__":
    main()
