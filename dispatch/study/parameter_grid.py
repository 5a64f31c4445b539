"""One comparison for each of several sets of overrides, as in a sweep or a sensitivity analysis."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from dispatch.results.output_directory import check_output_directory, load_manifest
from dispatch.runs.progress import ProgressCallback
from dispatch.scenario.inputs import ScenarioInputs
from dispatch.scenario.loading import load_scenario
from dispatch.study.results import PolicyFailure, Study
from dispatch.study.run_cache import delete_run_cache

# The signature of `PolicyComparison.run_study`: the inputs, the output directory and the progress callback.
type CompareFunction = Callable[[ScenarioInputs, Path | None, ProgressCallback], Study]


class ParameterGrid:
    """Points that each override some settings of `base`. The constructor validates all of them.

    `points` has the overrides of each point, by the name of its subdirectory in `output_directory`.

    Attributes
    ----------
    scenarios : list of Scenario
        The scenario of each point.
    input_paths : list of str
        The files that any point reads.
    """

    def __init__(
        self, base: ScenarioInputs, points: Mapping[str, Mapping[str, Any]], output_directory: Path | None
    ) -> None:
        self._base = base
        self._points = points
        self._output_directory = output_directory
        self.scenarios = [load_scenario(base.scenario, settings) for settings in points.values()]
        self.input_paths = [
            *base.file_paths,
            *(path for scenario in self.scenarios for path in scenario.files),
        ]
        if output_directory:
            for name, scenario in zip(points, self.scenarios, strict=True):
                check_output_directory(output_directory / name, "compare", self.input_paths, scenario)

    def run_points(
        self, run_study: CompareFunction, progress: ProgressCallback | None, completed_count: int = 0
    ) -> Iterator[Study]:
        """Yield the study of each point, including those with `failures`.

        `progress` counts `completed_count` other comparisons as finished before the first point.
        """
        study_count = completed_count + len(self._points)
        for index, (name, settings) in enumerate(self._points.items(), completed_count):
            directory = self._output_directory / name if self._output_directory else None
            inputs = self._base.override_settings(settings)
            try:
                yield run_study(inputs, directory, scale_progress(progress, index, study_count))
            except PolicyFailure as failure:
                yield failure.study


def scale_progress(progress: ProgressCallback | None, index: int, study_count: int) -> ProgressCallback:
    """Return a callback that reports study `index` to `progress`, as one of `study_count` of equal length."""

    def report_progress(completed: int, total: int) -> None:
        if progress and total:
            progress(index * total + completed, study_count * total)

    return report_progress


def delete_point_results(directories: Iterable[Path], input_paths: list[str]) -> None:
    """Delete the caches and results in the `directories` of obsolete points, but none of `input_paths`."""
    for directory in directories:
        if delete_run_cache(directory):
            load_manifest(directory).delete_owned_files(input_paths)
            # The directory remains if it contains a user's files.
            with suppress(OSError):
                directory.rmdir()
