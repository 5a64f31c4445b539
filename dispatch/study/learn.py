"""The `learn` command: fit values or a built-in policy to simulated days or to recorded trips."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dispatch.policies.features import collect_features
from dispatch.results.output_directory import register_standalone_output
from dispatch.runs.progress import ProgressCallback
from dispatch.scenario.capabilities import Capability, PolicyFeatures
from dispatch.scenario.description import describe_inputs
from dispatch.scenario.inputs import ScenarioInputs
from dispatch.scenario.schema import ScenarioLike
from dispatch.scenario.unused_settings import reject_unused_settings
from dispatch.study.learn_policy import FittedPolicy, fit_policy, make_savable_policy
from dispatch.study.learn_values import Fit, fit_values
from dispatch.study.replays import open_training_days, requires_simulation
from hexcommon.errors import InputError
from hexcommon.files import check_not_input, check_output_path, write_atomically
from learning import Values
from learning import neural as neural_learning


def learn(
    scenario: ScenarioLike = None,
    *,
    orders: Any = None,
    days: Any = None,
    drivers: int | None = None,
    fleet: Any = None,
    seed: int | None = None,
    policy: str | None = None,
    earlier: str | Path | Values | None = None,
    penalise: bool = False,
    neural: bool = False,
    checkpoint: str | Path | None = None,
    replay: bool = False,
    settings: Mapping[str, Any] | None = None,
    jobs: int | None = None,
    out: str | Path | None = None,
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
) -> Fit | FittedPolicy:
    """Fit a value function, or a built-in policy, to the selected days.

    Orders with a `driver_id` are used as the trips that those drivers made, unless `replay`, a fleet or a what-if
    is set. Other orders are simulated under `closest`.

    Parameters
    ----------
    scenario, orders, drivers, fleet, seed, settings
        As for `simulate`.
    days : str, date or list, optional
        The days to use: `all`, `weekdays`, `weekends`, dates, or ranges `FIRST..LAST`.
    policy : str, optional
        The specification of a built-in policy to fit, for `Dispatcher.load` or `saved:FILE`. It cannot be combined
        with `penalise`, `neural` or `checkpoint`.
    earlier : str, Path or Values, optional
        The values of the source period. Their concordance with the new values is measured; with `policy`, they
        are its source values.
    penalise : bool, default False
        Whether to fit with the transfer penalty towards `earlier`.
    neural : bool, default False
        Whether to fit a neural network instead of a table. It needs the extra `neural`.
    checkpoint : str or Path, optional
        With `neural`, the directory in which training is saved, and from which it resumes.
    replay : bool, default False
        Whether to simulate the days even if the orders have a `driver_id`.
    jobs : int, optional
        The number of worker processes. The default is one per core.
    out : str or Path, optional
        The file to which the values or the policy are written.
    overwrite : bool, default False
        Whether to replace `out` and an earlier `checkpoint`.
    progress : callable, optional
        Called with the number of simulated days and the total number.

    Returns
    -------
    Fit or FittedPolicy
        A `FittedPolicy` if `policy` is set, and otherwise a `Fit`.

    Raises
    ------
    InputError
        If an input, a setting or a combination of arguments is invalid, a setting has no effect, no driver was on
        duty, `earlier` shares no visited state with the days, or `out` cannot be used.
    """
    if out:
        check_output_path(Path(out), overwrite)
    _check_options(policy, earlier, penalise, neural, checkpoint)
    earlier_values = earlier if earlier is None or isinstance(earlier, Values) else Values.load(earlier)
    inputs = ScenarioInputs(scenario, settings, orders, drivers, fleet, days=days, seed=seed)
    is_simulated = requires_simulation(inputs, replay)
    if policy:
        command = "learn a policy"
        features = collect_features([make_savable_policy(policy, inputs.scenario)])
    else:
        command = "learn" if is_simulated else "learn from trips"
        features = _collect_value_features(penalise, neural)
    reject_unused_settings(command, scenario, settings, [inputs.scenario], features)
    if out:
        _check_output_file(Path(out), inputs, earlier, checkpoint)

    if policy:
        fitted_policy = fit_policy(policy, inputs, earlier_values, replay, jobs, progress)
        if out:
            with write_atomically(out, overwrite) as temporary_path, temporary_path.open("xb") as file:
                fitted_policy.saved.write_archive(file)
            register_standalone_output(out, inputs.scenario.orders)
        return fitted_policy

    with open_training_days(inputs, is_simulated, jobs, progress) as (training_days, message):
        fit = fit_values(
            training_days,
            inputs.scenario.learning,
            earlier_values=earlier_values,
            with_transfer=penalise,
            is_neural=neural,
            checkpoint=checkpoint,
            overwrite=overwrite,
            input_messages=[*describe_inputs(inputs), message],
        )
    if out:
        with write_atomically(out, overwrite) as temporary_path:
            fit.values.to_parquet(temporary_path)
        register_standalone_output(out, inputs.scenario.orders)
    return fit


def _check_options(
    policy: str | None,
    earlier: str | Path | Values | None,
    penalise: bool,
    neural: bool,
    checkpoint: str | Path | None,
) -> None:
    if policy and (penalise or neural or checkpoint):
        raise InputError(
            f"--transfer, --neural and --checkpoint apply to values, not to --policy {policy}. "
            "Name a policy that uses that method instead."
        )
    if penalise and earlier is None:
        raise InputError("--transfer needs the source period's values in --earlier.")
    if checkpoint and not neural:
        raise InputError("--checkpoint saves a network's training, so it needs --neural.")
    if checkpoint and Path(checkpoint).is_file():
        raise InputError(f"--checkpoint must be a directory, and {checkpoint} is a file.")
    if neural:
        neural_learning.require_extra()


def _collect_value_features(with_transfer: bool, is_neural: bool) -> PolicyFeatures:
    capabilities = {Capability.VALUE_LEARNING}
    if is_neural:
        capabilities.add(Capability.NEURAL_NETWORK)
    if with_transfer:
        capabilities |= {Capability.TRANSFER_PENALTY, Capability.CONCORDANCE_CONSTRAINT}
    return PolicyFeatures(capabilities)


def _check_output_file(
    output_path: Path,
    inputs: ScenarioInputs,
    earlier: str | Path | Values | None,
    checkpoint: str | Path | None,
) -> None:
    if output_path.is_dir():
        raise InputError(f"--out must be a file, and {output_path} is a directory.")
    input_paths: list[str | Path] = [*inputs.file_paths]
    if checkpoint:
        input_paths += Path(checkpoint).glob("*.npz")
    if isinstance(earlier, str | Path):
        input_paths.append(earlier)
    check_not_input(output_path, input_paths)
