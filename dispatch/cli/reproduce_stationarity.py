"""The `dispatch reproduce cusum-*` and `dirl-*` commands, for the studies of the stationarity papers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import typer
lazy import pandas as pd

from dispatch.cli.console import print_json, print_message, print_table
from dispatch.cli.options.groups import add_option_group
from dispatch.cli.options.output import JsonFlag
from dispatch.cli.options.panel import AdjustFlag
from hexcommon.errors import InputError
from hexcommon.text import format_count
lazy from dispatch.reproduce import cusum_policies, cusum_tests, dirl
lazy from dispatch.reproduce.replications import Replications
lazy from dispatch.study.workers import open_workers

PUBLISHED_GAMMA = 0.9

ReplicationCountOption = Annotated[
    int,
    typer.Option("--replications", min=1, max=100_000, help="The number of replications per configuration."),
]
StudyGammaOption = Annotated[
    float, typer.Option(help=f"The discount factor. The published results are for {PUBLISHED_GAMMA}.")
]
SubjectCountOption = Annotated[
    int,
    typer.Option(
        "--subjects", min=10, max=10_000, help="The number of subjects in the four one-dimensional settings."
    ),
]

app = typer.Typer(no_args_is_help=True)


@dataclass(frozen=True)
class ReplicationRunner:
    """Runs a replicated study under the options that all of these commands share, and prints its table."""

    first_seed: int
    worker_count: int
    as_json: bool

    def run_study(
        self, study: Callable[..., pd.DataFrame], title: str, replication_count: int, **study_arguments: Any
    ) -> None:
        """Call `study` with `study_arguments`, and print the table that it returns under `title`."""
        with open_workers(self.worker_count) as workers:
            replications = Replications(replication_count, self.first_seed, workers, print_message)
            table = study(replications, **study_arguments)
        if self.as_json:
            print_json({"title": title, "replications": replication_count, "rows": table.to_dict("records")})
        else:
            rows = [[_format_value(value) for value in row] for row in table.itertuples(index=False)]
            print_table(
                f"{title} ({format_count(replication_count, 'replication')})", list(table.columns), rows
            )


def parse_replication_options(
    seed: Annotated[int, typer.Option(min=0, help="The seed of the first replication.")] = 0,
    jobs: Annotated[int, typer.Option(min=1, max=256, help="The number of worker processes.")] = 1,
    as_json: JsonFlag = False,
) -> ReplicationRunner:
    """Return a runner with these options."""
    return ReplicationRunner(first_seed=seed, worker_count=jobs, as_json=as_json)


@app.command("cusum-size")
@add_option_group(parse_replication_options)
def reproduce_cusum_size(
    runner: ReplicationRunner,
    replication_count: ReplicationCountOption = 100,
    gamma: StudyGammaOption = PUBLISHED_GAMMA,
    literal: Annotated[bool, typer.Option("--literal", help="Run the paper's single-basis test.")] = False,
    adjust: AdjustFlag = True,
) -> None:
    """Estimate the type I error rate of the stationarity test."""
    if literal and not adjust:
        raise InputError("--no-adjust would do nothing with --literal, which makes no adjustments.")
    title = "Share of stationary windows rejected at level 0.05"
    runner.run_study(
        cusum_tests.run_size_study, title, replication_count, gamma=gamma, literal=literal, adjust=adjust
    )


@app.command("cusum-power")
@add_option_group(parse_replication_options)
def reproduce_cusum_power(
    runner: ReplicationRunner,
    replication_count: ReplicationCountOption = 20,
    gamma: StudyGammaOption = PUBLISHED_GAMMA,
    adjust: AdjustFlag = True,
) -> None:
    """Estimate the test's power and change-point detection rate."""
    title = "Power, and change points found"
    runner.run_study(cusum_tests.run_power_study, title, replication_count, gamma=gamma, adjust=adjust)


@app.command("cusum-ihs")
@add_option_group(parse_replication_options)
def reproduce_cusum_ihs(
    runner: ReplicationRunner,
    replication_count: ReplicationCountOption = 100,
    gamma: StudyGammaOption = PUBLISHED_GAMMA,
    adjust: AdjustFlag = True,
) -> None:
    """Run the test on a synthetic mobile-health study."""
    title = "IHS-like study (synthetic), change at 25"
    runner.run_study(cusum_tests.run_ihs_study, title, replication_count, gamma=gamma, adjust=adjust)


@app.command("cusum-offline")
@add_option_group(parse_replication_options)
def reproduce_cusum_offline(
    runner: ReplicationRunner,
    replication_count: ReplicationCountOption = 20,
    subject_count: SubjectCountOption = 25,
    gamma: StudyGammaOption = PUBLISHED_GAMMA,
    adjust: AdjustFlag = True,
) -> None:
    """Evaluate the policy learnt on the selected segment."""
    runner.run_study(
        cusum_policies.run_offline_study,
        "Discounted return",
        replication_count,
        subjects=subject_count,
        gamma=gamma,
        adjust=adjust,
    )


@app.command("cusum-online")
@add_option_group(parse_replication_options)
def reproduce_cusum_online(
    runner: ReplicationRunner,
    replication_count: ReplicationCountOption = 10,
    subject_count: SubjectCountOption = 25,
    effect: Annotated[float, typer.Option(min=0, max=1, help="The multiplier of the action's effect.")] = 1.0,
    adjust: AdjustFlag = True,
) -> None:
    """Select a segment, learn a policy and act on it, in batches."""
    runner.run_study(
        cusum_policies.run_online_study,
        "Mean online reward",
        replication_count,
        subjects=subject_count,
        effect=effect,
        adjust=adjust,
    )


@app.command("cusum-evaluation")
@add_option_group(parse_replication_options)
def reproduce_cusum_evaluation(
    runner: ReplicationRunner, replication_count: ReplicationCountOption = 10
) -> None:
    """Run fitted-Q evaluation on held-out synthetic subjects."""
    runner.run_study(cusum_policies.run_evaluation_study, "Estimated reward per step", replication_count)


@app.command("dirl-clustering")
@add_option_group(parse_replication_options)
def reproduce_dirl_clustering(
    runner: ReplicationRunner, replication_count: ReplicationCountOption = 20
) -> None:
    """Estimate the clusters and change points of two groups."""
    runner.run_study(
        dirl.run_clustering_study, "Change-point error and adjusted Rand index", replication_count
    )


@app.command("dirl-blocks")
@add_option_group(parse_replication_options)
def reproduce_dirl_blocks(runner: ReplicationRunner, replication_count: ReplicationCountOption = 20) -> None:
    """Cluster the building-block and semi-synthetic designs."""
    title = "Change-point error and adjusted Rand index"
    runner.run_study(dirl.run_building_block_study, title, replication_count)


@app.command("dirl-online")
@add_option_group(parse_replication_options)
def reproduce_dirl_online(
    runner: ReplicationRunner, replication_count: ReplicationCountOption = 10, adjust: AdjustFlag = True
) -> None:
    """Run online learning with one policy per cluster."""
    runner.run_study(dirl.run_online_study, "Mean online reward", replication_count, adjust=adjust)


def _format_value(value: object) -> str:
    """Format a float to three decimal places, NaN as an empty string, and anything else with `str`."""
    if not isinstance(value, float):
        return str(value)
    return "" if pd.isna(value) else f"{value:.3f}"
