"""One-at-a-time sensitivity analysis: a comparison that is repeated in scenario variants."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dispatch.results.baseline import BASELINE_POLICY
from dispatch.results.metric_formatting import get_gain_columns
from dispatch.results.output_directory import check_output_directory, load_manifest
from dispatch.results.robustness import OVER_WINNER_COLUMNS, REFERENCE_VARIANT, VARIANT_COLUMNS
from dispatch.runs.progress import ProgressCallback
from dispatch.scenario.capabilities import PolicyFeatures
from dispatch.scenario.inputs import ScenarioInputs
from dispatch.scenario.unused_settings import reject_unused_settings
from dispatch.study.parameter_grid import CompareFunction, ParameterGrid, scale_progress
from dispatch.study.results import PolicyFailure, Study
from dispatch.study.scenario_variants import (
    ScenarioVariant,
    build_custom_variants,
    build_default_variants,
    format_setting_value,
)
from hexcommon.errors import InputError


def run_sensitivity_analysis(
    inputs: ScenarioInputs,
    run_study: CompareFunction,
    features: PolicyFeatures,
    values_by_key: Mapping[str, Sequence[Any]] | None,
    output_directory: Path | None,
    progress: ProgressCallback | None,
) -> Study:
    """Return the study of `inputs`, with the results of the scenario variants in its `worlds` table.

    The variants are those of `values_by_key`, or the default ones if it is None. Each is written to its own
    subdirectory of `output_directory`.
    """
    if set(inputs.scenario.policies) == {BASELINE_POLICY}:
        raise InputError(
            "--robust tests whether a gain over closest holds. Add another policy to --policies."
        )
    if values_by_key is None:
        variants = build_default_variants(inputs.scenario)
    else:
        variants = build_custom_variants(inputs.scenario, values_by_key)
    points = {variant.directory_name: variant.settings for variant in variants}
    grid = ParameterGrid(inputs, points, output_directory)
    if values_by_key:
        for variant, scenario in zip(variants, grid.scenarios, strict=True):
            reject_unused_settings("compare", None, variant.settings, [scenario, inputs.scenario], features)
    if output_directory:
        check_output_directory(output_directory, "compare", grid.input_paths, inputs.scenario)
        load_manifest(output_directory).check_replaceable(["worlds.parquet", "worlds.csv"], grid.input_paths)

    base_study = run_study(inputs, output_directory, scale_progress(progress, 0, len(variants) + 1))
    winner = base_study.table[base_study.merit].idxmax()
    tables = [_summarize_variant(base_study, ScenarioVariant(REFERENCE_VARIANT, "", {}), winner)]
    reused_run_count = base_study.reused_run_count
    failures = {}
    variant_studies = grid.run_points(run_study, progress, completed_count=1)
    for variant, variant_study in zip(variants, variant_studies, strict=True):
        tables.append(_summarize_variant(variant_study, variant, winner))
        reused_run_count += variant_study.reused_run_count
        for policy, message in variant_study.failures.items():
            failures[f"{policy} with {variant.name}"] = message

    study = replace(
        base_study,
        worlds=pd.concat(tables, ignore_index=True),
        command_options=_format_command_options(values_by_key or {}),
        failures=failures,
        input_paths=grid.input_paths,
        reused_run_count=reused_run_count,
    )
    if output_directory:
        study.write(output_directory, overwrite=True)
    if failures:
        raise PolicyFailure("\n".join(f"{name}: {message}" for name, message in failures.items()), study)
    return study


def _format_command_options(values_by_key: Mapping[str, Sequence[Any]]) -> tuple[str, ...]:
    options = ["--robust"]
    for key, values in values_by_key.items():
        options += ["--vary", f"{key}={','.join(map(format_setting_value, values))}"]
    return tuple(options)


def _summarize_variant(study: Study, variant: ScenarioVariant, winner: str) -> pd.DataFrame:
    """Return the rows of `variant` in the `worlds` table, with each policy's gain over the base study's `winner`."""
    table = study.table.assign(world=variant.name, assumption=variant.assumption)
    if winner in table.index:
        table[OVER_WINNER_COLUMNS] = [study.gain(policy, winner, study.merit) for policy in table.index]
    else:
        table[OVER_WINNER_COLUMNS] = np.nan
    extra_columns = ["completion_rate", "wait_s", study.merit, *get_gain_columns(study.merit)]
    columns = [*VARIANT_COLUMNS, *(column for column in extra_columns if column not in VARIANT_COLUMNS)]
    return table.reset_index()[columns].assign(settings=" ".join(variant.assignments))
