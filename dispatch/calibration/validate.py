"""The `validate` command: replay a fleet's log, and compare its real metrics with the simulated ones."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dispatch.calibration.log_replay import (
    Centre,
    load_trip_log,
    measure_replay,
    open_fleet_log,
    resolve_centre,
)
from dispatch.results.metric_formatting import format_metric, get_metric_label
from dispatch.results.output_directory import check_output_directory, open_output_directory, write_table
from dispatch.results.record import write_record
from dispatch.runs.progress import ProgressCallback, ProgressCounter
from dispatch.scenario.description import describe_inputs
from dispatch.scenario.inputs import ScenarioInputs
from dispatch.scenario.schema import Scenario, ScenarioLike
from hexcommon.files import check_output_path
from hexcommon.text import format_count
from hexcommon.units import HOURS_PER_DAY
from simulator.metrics.fleet_metrics import BAND_NAMES, FleetMetrics
lazy from dispatch.report import write_report

# The largest acceptable relative error of an overall metric, and of a metric in one hour or distance band.
OVERALL_TOLERANCE = 0.1
SEGMENT_TOLERANCE = 0.25
# The largest acceptable absolute error of an overall fraction of orders. It is scaled up for a segment.
RATE_TOLERANCE = 0.03
MIN_TIME_TOLERANCE_S = 2.0
MIN_SEGMENT_SAMPLE_SIZE = 200
_MAX_LISTED_SEGMENTS = 3
_RATE_METRICS = ("answered", "cancelled")
# The metrics that are checked in each segment, and the column that holds the sample size of each.
_SAMPLE_SIZE_COLUMNS = {
    "answered": "orders",
    "pickup_s": "orders",
    "gap_s": "dropoffs",
    "next_pickup_m": "dropoffs",
    "linked": "dropoffs",
    "occupancy": "orders",
}
_SERVED_ONLY_WARNING = (
    "The log holds no unserved order, so agreement with it shows that the simulation is not too pessimistic, "
    "and cannot show that it is not too optimistic."
)


@dataclass(frozen=True)
class Validation:
    """The result of `validate`.

    Attributes
    ----------
    scenario : Scenario
        The settings of the replay.
    dates : list of date
        The replayed days.
    centre : tuple of float
        The latitude and longitude from which distances are measured.
    real, simulated : object
        The measurements of the log and of its replay, which the properties summarize.
    notes : list of str
        Messages about the inputs and the replay.
    input_paths : list of str
        The files that were read. `write` never replaces them.
    """

    scenario: Scenario
    dates: list[date]
    centre: Centre
    real: FleetMetrics
    simulated: FleetMetrics
    notes: list[str]
    input_paths: list[str]

    @property
    def table(self) -> pd.DataFrame:
        """One row per metric of the log: `real`, `simulated`, the relative `error`, and `off` if that is too large.

        The tolerance is 10%, or 3 percentage points for a fraction of orders.
        """
        table = pd.DataFrame({"real": self.real.overall, "simulated": self.simulated.overall}, dtype=float)
        table = table.dropna(subset="real").rename_axis("figure")
        # A log without any cancellation is assumed to omit cancelled orders.
        if not self.real.overall["cancelled"] > 0:
            table = table.drop("cancelled", errors="ignore")
        table["error"] = table["simulated"] / table["real"].where(table["real"] > 0) - 1
        table["off"] = [
            _is_beyond_tolerance(row.Index, row.real, row.simulated, OVERALL_TOLERANCE)
            for row in table.itertuples()
        ]
        return table

    @property
    def by_hour(self) -> pd.DataFrame:
        """The metrics, with one row per `source` (real or simulated) and hour of the day."""
        return self._tabulate_segments("hour")

    @property
    def by_distance(self) -> pd.DataFrame:
        """The metrics, with one row per `source` (real or simulated) and band of `distance` from the centre."""
        table = self._tabulate_segments("band")
        return table.assign(band=np.take(BAND_NAMES, table["band"])).rename(columns={"band": "distance"})

    @property
    def findings(self) -> list[str]:
        """One sentence for each metric whose error exceeds its tolerance, overall, by distance or by hour."""
        table = self.table
        sentences = [
            f"{get_metric_label(row.Index).capitalize()} is off: {format_metric(row.Index, row.simulated)} simulated, "
            f"{format_metric(row.Index, row.real)} real."
            for row in table[table["off"]].itertuples()
        ]
        hour_names = [f"{hour:02}:00" for hour in range(HOURS_PER_DAY)]
        sentences += self._describe_segment_errors(
            "band", "distance from the centre", BAND_NAMES, table.index
        )
        sentences += self._describe_segment_errors("hour", "hour", hour_names, table.index)
        return sentences

    @property
    def verdict(self) -> str:
        """A one-line summary of `table`, without a final full stop."""
        table = self.table
        if table["off"].any():
            return f"The simulator is off on {table['off'].sum()} of the log's {len(table)} metrics"
        return (
            f"The simulator is within {OVERALL_TOLERANCE:.0%} of the log on all {len(table)} overall metrics"
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the object that `--json` prints."""
        return {
            "verdict": self.verdict,
            "days": list(map(str, self.dates)),
            "orders": len(self.real.orders),
            "centre": self.centre,
            "figures": self.table.to_dict("index"),
            "by_hour": self.by_hour.to_dict("records"),
            "by_distance": self.by_distance.to_dict("records"),
            "findings": self.findings,
            "notes": self.notes,
        }

    def write(self, folder: str | Path, overwrite: bool = False) -> None:
        """Write the tables, the scenario and the report.

        Parameters
        ----------
        folder : str or Path
            The output directory.
        overwrite : bool, default False
            Whether to replace earlier results in `folder`.

        Raises
        ------
        InputError
            If `folder` is not empty and `overwrite` is false, or a result would replace an input or a user's file.
        """
        lat, lng = self.centre
        options = [f"--centre={lat:.5f},{lng:.5f}"]
        with open_output_directory(folder, overwrite, self.input_paths) as temporary_directory:
            write_table(self.table.reset_index(), temporary_directory, "figures")
            write_table(self.by_hour, temporary_directory, "hours")
            write_table(self.by_distance, temporary_directory, "distances")
            write_record(temporary_directory, folder, "validate", options, self.scenario, self.to_dict())
            write_report(temporary_directory)

    def _tabulate_segments(self, dimension: str) -> pd.DataFrame:
        tables = {
            "real": self.real.aggregate_by(dimension),
            "simulated": self.simulated.aggregate_by(dimension),
        }
        return pd.concat(tables, names=["source"]).reset_index()

    def _describe_segment_errors(
        self, dimension: str, dimension_name: str, segment_names: Sequence[str], available_metrics: pd.Index
    ) -> list[str]:
        """Return a sentence for each metric that exceeds SEGMENT_TOLERANCE in a segment of `dimension`."""
        real_table = self.real.aggregate_by(dimension)
        simulated_table = self.simulated.aggregate_by(dimension)
        sentences = []
        for metric, sample_size_column in _SAMPLE_SIZE_COLUMNS.items():
            if metric not in real_table or metric not in available_metrics:
                continue
            real_values = real_table[metric][
                real_table[sample_size_column] >= MIN_SEGMENT_SAMPLE_SIZE
            ].dropna()
            simulated_values = simulated_table[metric].reindex(real_values.index)
            errors = [
                f"{segment_names[segment]} ({format_metric(metric, simulated)}, not {format_metric(metric, real)})"
                for segment, real, simulated in zip(
                    real_values.index, real_values, simulated_values, strict=True
                )
                if _is_beyond_tolerance(metric, real, simulated, SEGMENT_TOLERANCE)
            ]
            if errors:
                error_list = ", ".join(errors[:_MAX_LISTED_SEGMENTS])
                if len(errors) > _MAX_LISTED_SEGMENTS:
                    error_list += f" and {len(errors) - _MAX_LISTED_SEGMENTS} more"
                sentences.append(f"By {dimension_name}, {get_metric_label(metric)} is off at {error_list}.")
        return sentences

    def __repr__(self) -> str:
        return "\n".join([self.table.to_string(), f"{self.verdict}.", *self.findings])


def validate(
    scenario: ScenarioLike = None,
    *,
    orders: Any = None,
    days: Any = None,
    drivers: int | None = None,
    fleet: Any = None,
    centre: Sequence[float] | str | None = None,
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
    out: str | Path | None = None,
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
) -> Validation:
    """Replay a fleet's log under `closest`, and measure the real and the simulated fleet in the same way.

    Each day is simulated in a city that is built from other days.

    Parameters
    ----------
    scenario : Scenario, str or Path, optional
        A TOML file, the name of a built-in scenario, or a loaded scenario.
    orders : str, Path, DataFrame, OrderSet or list, optional
        The log: orders with a `driver_id`. It is required unless `scenario` names it.
    days : str, date or list, optional
        The days to use: `all`, `weekdays`, `weekends`, dates, or ranges `FIRST..LAST`.
    drivers : int, optional
        The number of simulated drivers, who are on duty throughout.
    fleet : str, Path or DataFrame, optional
        A fleet table. Without `drivers` or `fleet`, shifts are inferred from the log's trips.
    centre : sequence of float or str, optional
        The latitude and longitude from which distances are measured. The default is the median location of the
        first day's requests.
    seed : int, optional
        The random seed. It overrides the scenario's `seed`.
    settings : mapping, optional
        Scenario overrides by dotted key, such as `{"rules.radius_m": 3000}`.
    out : str or Path, optional
        The directory to which the tables and the report are written.
    overwrite : bool, default False
        Whether to replace earlier results in `out`.
    progress : callable, optional
        Called with the number of replayed days and the total number.

    Returns
    -------
    Validation
        The real and simulated metrics, overall, by hour and by distance from `centre`.

    Raises
    ------
    InputError
        If a day has no `driver_id`, an input or a setting is invalid, a setting has no effect or changes the
        orders, or `out` cannot be used.
    """
    if out:
        check_output_path(Path(out), overwrite)
    inputs = open_fleet_log(scenario, settings, orders, drivers, fleet, days, seed)
    if out:
        check_output_directory(Path(out), "validate", inputs.file_paths, inputs.scenario)
    validation = validate_days(inputs, inputs.days.dates, resolve_centre(inputs, centre), progress)
    if out:
        validation.write(out, overwrite)
    return validation


def validate_days(
    inputs: ScenarioInputs, dates: list[date], centre: Centre, progress: ProgressCallback | None = None
) -> Validation:
    """Replay `dates` with the settings of `inputs`, and measure distances from `centre`."""
    messages = describe_inputs(inputs)
    counter = ProgressCounter(progress, len(dates))
    real_days = []
    simulated_days = []
    for day in dates:
        spec, city_messages = inputs.runs.build_standalone_spec(day, inputs.scenario.seed)
        real_days.append(FleetMetrics.from_trip_log(load_trip_log(spec), centre))
        simulated_days.append(measure_replay(spec, centre))
        if day == dates[0]:
            messages += city_messages
        counter.add_steps()

    real = FleetMetrics.from_days(real_days)
    simulated = FleetMetrics.from_days(simulated_days)
    lat, lng = centre
    messages.append(
        f"Replayed {format_count(len(real.orders), 'order')} of {format_count(len(dates), 'day')}, "
        f"{dates[0]} to {dates[-1]}, under closest. Distances are from {lat:.3f}, {lng:.3f} (--centre)."
    )
    if real.orders["answered"].all():
        messages.append(_SERVED_ONLY_WARNING)
    return Validation(inputs.scenario, dates, centre, real, simulated, messages, inputs.file_paths)


def _is_beyond_tolerance(metric: str, real: float, simulated: float, relative_tolerance: float) -> bool:
    """Return whether `simulated` is too far from `real`. A NaN is too far."""
    if metric in _RATE_METRICS:
        max_error = RATE_TOLERANCE * relative_tolerance / OVERALL_TOLERANCE
    else:
        min_tolerance = MIN_TIME_TOLERANCE_S if metric.endswith("_s") else 0.0
        max_error = max(relative_tolerance * real, min_tolerance)
    return not abs(simulated - real) <= max_error
