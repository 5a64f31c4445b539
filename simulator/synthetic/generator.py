"""Synthetic cities: seeded generators of any number of days of orders.

A location is a complex number: kilometres east of the centre, plus i times kilometres north.
"""

import calendar
import tomllib
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pydantic import Field

from hexcommon.errors import InputError, format_suggestion
from hexcommon.settings import Settings
from hexcommon.units import HOUR_S, HOURS_PER_DAY, KILOMETRE_M, MINUTE_S
from simulator.day import MAX_ORDERS_PER_DAY
from simulator.geo.sphere import EARTH_RADIUS_M, wrap_longitude

KM_PER_DEGREE = EARTH_RADIUS_M * np.pi / (180 * KILOMETRE_M)
# Each entry of a city's `ride.slowness` covers this many hours.
SLOWNESS_PERIOD_H = 3
MIN_RIDE_MIN = 1
MAX_RIDE_MIN = 170
# An order id is the date as YYYYMMDD, followed by this many digits.
ORDER_ID_DIGITS = 8
COORDINATE_DECIMALS = 6
_SHOCK_STREAM = 1


class DistributionShift(Settings):
    """How the later period of a synthetic city differs from the earlier period."""

    day: int | None = Field(
        default=None, ge=0, description="The number of days before the change. Unset: half of `city.days`."
    )
    demand: float = Field(
        default=1.0, gt=0, le=10, description="A multiplier on the number of orders per day."
    )
    fares: float = Field(default=1.0, gt=0, le=1000, description="A multiplier on the fares.")
    fleet: float = Field(
        default=1.0, gt=0, le=10, description="A multiplier on the size of an automatic fleet."
    )
    hot_spots: int = Field(
        default=0, ge=0, description="The number of hot spots that move, starting with the busiest."
    )
    hot_spot_km: float = Field(
        default=6.0, ge=0, le=50, description="The distance that each of those hot spots moves."
    )

    @property
    def has_effect(self) -> bool:
        """Whether the later period differs from the earlier period."""
        return self.demand != 1 or self.fares != 1 or self.fleet != 1 or self.hot_spots != 0


class SyntheticCityConfig(Settings):
    """The synthetic city, which is simulated when there are no order files."""

    name: str = Field(default="chengdu", description="The name of a built-in city.")
    days: int = Field(default=30, ge=1, le=3660, description="The number of days.")
    start: date = Field(
        default=date(2016, 11, 1),
        ge=date(1970, 2, 1),
        le=date(2200, 1, 1),
        description="The date of the first day.",
    )
    orders_per_day: int | None = Field(
        default=None,
        ge=1,
        le=MAX_ORDERS_PER_DAY,
        description="The mean number of orders per day. Unset: that of the built-in city.",
    )
    layout: int = Field(
        default=0,
        ge=0,
        description="The seed of the hot spots' locations. At 0 they have the built-in locations.",
    )
    day_shocks: float = Field(
        default=0.0,
        ge=0,
        le=0.5,
        description="The standard deviation of the logarithm of a daily shock to demand. The shocks to ride "
        "durations and to an automatic fleet have half of it.",
    )
    shift: DistributionShift = DistributionShift()


class _DailyShocks(NamedTuple):
    """Independent multipliers with a mean of 1."""

    demand: float
    fleet: float
    duration: float


@dataclass(frozen=True)
class SyntheticCity:
    """An `OrderSource` for one realisation of a city. A day depends on `seed` and its date, and on no other day."""

    config: SyntheticCityConfig
    seed: int = 0

    @property
    def dates(self) -> list[date]:
        return [self.config.start + timedelta(days=offset) for offset in range(self.config.days)]

    @property
    def timezone(self) -> str:
        return str(self._model["timezone"])

    def compute_distribution_shift(self, date: date) -> DistributionShift:
        """Return the shift in effect on `date`, including that day's shocks to demand and to the fleet."""
        config = self.config
        change_day = config.days // 2 if config.shift.day is None else config.shift.day
        shift = config.shift if (date - config.start).days >= change_day else DistributionShift()
        shocks = self._draw_shocks(date)
        return shift.model_copy(
            update={"demand": shift.demand * shocks.demand, "fleet": shift.fleet * shocks.fleet}
        )

    def day(self, date: date) -> pd.DataFrame:
        """Generate the order table of `date`."""
        shift = self.compute_distribution_shift(date)
        rng = np.random.default_rng([self.seed, date.toordinal()])
        request_s = self._draw_request_times(rng, date, shift)
        hour = request_s // HOUR_S
        origins, destinations = self._draw_trips(rng, np.bincount(hour, minlength=HOURS_PER_DAY), date, shift)
        trip_km = np.abs(destinations - origins)
        order_count = len(trip_km)

        ride = self._model["ride"]
        duration_min = ride["minutes"] * trip_km ** ride["power"] * self._draw_shocks(date).duration
        slowness = np.take(ride["slowness"], hour // SLOWNESS_PERIOD_H)
        duration_min *= slowness * rng.lognormal(0, ride["noise"], order_count)

        tariff = self._model["fare"]
        metered_fare = tariff["base"] + tariff["per_km"] * trip_km + tariff["per_minute"] * duration_min
        fare = (
            np.maximum(metered_fare * rng.lognormal(0, tariff["noise"], order_count), tariff["floor"])
            * shift.fares
        )
        return pd.DataFrame(
            {
                "order_id": int(f"{date:%Y%m%d}") * 10**ORDER_ID_DIGITS + np.arange(order_count),
                "request_time": np.datetime64(date, "us") + request_s.astype("timedelta64[s]"),
                **self._to_coordinate_columns("origin", origins),
                **self._to_coordinate_columns("dest", destinations),
                "duration_s": np.round(np.clip(duration_min, MIN_RIDE_MIN, MAX_RIDE_MIN) * MINUTE_S),
                "fare": np.round(fare, 2),
            }
        )

    @property
    def _model(self) -> dict[str, Any]:
        return _read_model(self.config.name)

    def _draw_shocks(self, date: date) -> _DailyShocks:
        """Draw the shocks of `date` from a random stream that the orders do not use."""
        rng = np.random.default_rng([self.seed, date.toordinal(), _SHOCK_STREAM])
        log_sd = self.config.day_shocks
        return _DailyShocks(
            demand=_draw_noise(rng, log_sd),
            fleet=_draw_noise(rng, 0.5 * log_sd),
            duration=_draw_noise(rng, 0.5 * log_sd),
        )

    def _draw_request_times(
        self, rng: np.random.Generator, date: date, shift: DistributionShift
    ) -> np.ndarray:
        """Return the sorted request times in seconds. There is at least one."""
        demand = self._model["demand"]
        expected_count = (self.config.orders_per_day or demand["orders_per_day"]) * shift.demand
        weekday_factor = demand["by_weekday"][date.weekday()] / demand["orders_per_day"]
        expected_count *= weekday_factor * _draw_noise(rng, demand["day_noise"])
        profile = np.array(demand["weekend_hours" if _is_weekend(date) else "weekday_hours"])
        hourly_noise = _draw_noise(rng, demand["hour_noise"], HOURS_PER_DAY)
        counts = rng.poisson(expected_count * profile / profile.sum() * hourly_noise)
        if counts.sum() == 0:
            counts[profile.argmax()] = 1
        return np.sort(
            np.repeat(np.arange(HOURS_PER_DAY) * HOUR_S, counts) + rng.integers(0, HOUR_S, counts.sum())
        )

    def _draw_trips(
        self, rng: np.random.Generator, hourly_counts: np.ndarray, date: date, shift: DistributionShift
    ) -> tuple[np.ndarray, np.ndarray]:
        """Draw origins and destinations from a Gaussian mixture, whose components are districts and hot spots."""
        trips = self._model["trips"]
        components = pd.DataFrame(self._model["districts"] + self._model["hot_spots"])
        centres = self._compute_centres(components, shift)
        sd_km = components["sd_km"].to_numpy()
        daily_weights = components["share"].to_numpy() * _draw_noise(
            rng, trips["spot_noise"], len(components)
        )
        # A positive commute strength moves origins away from workplaces, and destinations toward them.
        commute_strength = np.array(trips["tide"]) * (trips["weekend_tide"] if _is_weekend(date) else 1)

        def draw_locations(workplace_bias: float, count: int) -> np.ndarray:
            weights = daily_weights * np.exp(workplace_bias * components["work"].to_numpy())
            component = rng.choice(len(components), count, p=weights / weights.sum())
            return centres[component] + sd_km[component] * rng.standard_normal(2 * count).view(complex)

        origins_by_hour = []
        destinations_by_hour = []
        for hour, count in enumerate(hourly_counts):
            origins = draw_locations(-commute_strength[hour], count)
            # Among several candidate destinations, choose the one whose distance is nearest to a drawn trip length.
            candidates = draw_locations(commute_strength[hour], count * trips["choices"]).reshape(
                count, trips["choices"]
            )
            target_km = rng.lognormal(trips["log_km"], trips["log_km_sd"], (count, 1))
            offsets = candidates - origins[:, None]
            squared_ratio = (offsets.real**2 + offsets.imag**2) / target_km**2
            best_candidate = np.maximum(squared_ratio, 1 / squared_ratio).argmin(axis=1)
            origins_by_hour.append(origins)
            destinations_by_hour.append(candidates[np.arange(count), best_candidate])
        return np.concatenate(origins_by_hour), np.concatenate(destinations_by_hour)

    def _compute_centres(self, components: pd.DataFrame, shift: DistributionShift) -> np.ndarray:
        """Return the centres of `components`, with the hot spots moved by `config.layout` and by `shift`."""
        centres = (components["east_km"] + 1j * components["north_km"]).to_numpy(copy=True)
        hot_spots = np.arange(len(self._model["districts"]), len(components))
        # The layout is a property of the city, so it does not depend on `seed`.
        layout_rng = np.random.default_rng(self.config.layout)
        rotations, headings = np.exp(2j * np.pi * layout_rng.random((2, len(hot_spots))))
        if self.config.layout:
            centres[hot_spots] *= rotations
        moved = np.argsort(-components["share"].to_numpy()[hot_spots], kind="stable")[: shift.hot_spots]
        centres[hot_spots[moved]] += shift.hot_spot_km * headings[moved]
        return centres

    def _to_coordinate_columns(self, prefix: str, locations: np.ndarray) -> dict[str, np.ndarray]:
        centre_lat, centre_lng = self._model["centre"]
        east_degrees = locations.real / (KM_PER_DEGREE * np.cos(np.radians(centre_lat)))
        return {
            f"{prefix}_lat": np.round(centre_lat + locations.imag / KM_PER_DEGREE, COORDINATE_DECIMALS),
            f"{prefix}_lng": np.round(wrap_longitude(centre_lng + east_degrees), COORDINATE_DECIMALS),
        }


def _is_weekend(day: date) -> bool:
    return day.weekday() >= calendar.SATURDAY


def _draw_noise(rng: np.random.Generator, log_sd: float, size: int | None = None) -> Any:
    """Draw log-normal multipliers with a mean of 1."""
    return rng.lognormal(-(log_sd**2) / 2, log_sd, size)


@cache
def _read_model(name: str) -> dict[str, Any]:
    city_files = {
        file.name.removesuffix(".toml"): file
        for file in files("simulator.data").iterdir()
        if file.name.endswith(".toml")
    }
    if name not in city_files:
        raise InputError(
            f"city.name: there is no built-in city '{name}'. {format_suggestion(name, city_files)}"
        )
    return tomllib.loads(city_files[name].read_text(encoding="utf-8"))
