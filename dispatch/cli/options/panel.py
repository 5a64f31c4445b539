"""The options that control how a panel is read and tested, and how a policy is learnt from it."""

from pathlib import Path
from typing import Annotated, Any

import typer

ColumnOption = Annotated[str, typer.Option(metavar="COLUMN", help="The name of this column in the file.")]
PanelFileArgument = Annotated[
    Path, typer.Argument(metavar="FILE", help="A CSV or Parquet file with one row per subject and time.")
]
GammaOption = Annotated[float, typer.Option(help="The discount factor per time step.")]
AdjustFlag = Annotated[
    bool, typer.Option(help="Adjust for subject fixed effects, seasonality and common time effects.")
]
PanelSeedOption = Annotated[int, typer.Option(help="The seed of all random draws.")]


def parse_column_options(
    subject: ColumnOption = "subject",
    time: ColumnOption = "time",
    action: ColumnOption = "action",
    reward: ColumnOption = "reward",
    states: Annotated[
        list[str] | None,
        typer.Option(
            "--state", metavar="COLUMN", help="A state column. Repeatable. Default: all other columns."
        ),
    ] = None,
    categories: Annotated[
        list[str] | None,
        typer.Option(
            "--category", metavar="COLUMN", help="A numeric state column to treat as categorical. Repeatable."
        ),
    ] = None,
) -> dict[str, Any]:
    """Return the keyword arguments of `read_panel` that name columns."""
    return {
        "subject": subject,
        "time": time,
        "action": action,
        "reward": reward,
        "states": states or (),
        "categories": categories or (),
    }


def parse_cusum_options(
    basis: Annotated[
        str, typer.Option(help="The basis of the Q-function: auto, fourier or linear.")
    ] = "auto",
    gamma: GammaOption = 0.9,
    epsilon: Annotated[
        float | None,
        typer.Option(
            help="The minimum distance of a candidate change point from either end of a window, as a fraction "
            "of all time steps."
        ),
    ] = None,
    draws: Annotated[int, typer.Option(help="The number of bootstrap draws.")] = 2000,
    group: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="Treat rows with the same value in this column as dependent."),
    ] = None,
    adjust: AdjustFlag = True,
) -> dict[str, Any]:
    """Return keyword arguments of `cusum_test`, and `group`, which names the column that supplies its `groups`."""
    return {
        "basis": basis,
        "gamma": gamma,
        "epsilon": epsilon,
        "draws": draws,
        "group": group,
        "adjust": adjust,
    }


def parse_learning_options(
    holdout: Annotated[
        float, typer.Option(help="The fraction of subjects held out to evaluate the policy.")
    ] = 0.4,
    depth: Annotated[int, typer.Option(help="The maximum depth of the policy's decision tree.")] = 3,
    gamma: GammaOption = 0.9,
    adjust: AdjustFlag = True,
    seed: PanelSeedOption = 0,
) -> dict[str, Any]:
    """Return keyword arguments of `recommend` and `diagnose`."""
    return {"holdout": holdout, "depth": depth, "gamma": gamma, "adjust": adjust, "seed": seed}
