"""The Gymnasium environment, which simulates a day one step at a time."""

import copy
import math
from typing import Any, Literal

import numpy as np

from dispatch.gym.agent import MOVE_ACTION_COUNT, AgentAdapter, ModelPredictor, Observation, SpaceSpec
from dispatch.planning.planner import Planner
from dispatch.planning.policy import Policy
from dispatch.planning.policy_snapshot import restore_policy_state
from dispatch.planning.resolved_policy import ResolvedPolicy
from dispatch.policies.features import collect_features
from dispatch.policies.loader import PolicyLike, make_policy
from dispatch.runs.preparation import prepare_run
from dispatch.scenario.inputs import ScenarioInputs
from dispatch.scenario.schema import ScenarioLike
from dispatch.scenario.unused_settings import reject_unused_settings
from dispatch.study.evaluation_split import MIN_DAY_COUNT, EvaluationSplit
from hexcommon.errors import InputError
from simulator.city import City
from simulator.day import to_timestamps
from simulator.engine.activities import OrderStatus
from simulator.engine.engine import Engine
from simulator.geo.grid import Grid
from simulator.metrics.run_log import RunLog
from simulator.metrics.run_metrics import Metrics
from simulator.observation.free_drivers import Moves
lazy from dispatch.gym.rendering import render_map

try:
    import gymnasium
    from gymnasium import spaces
except ImportError as error:
    raise InputError('The environment needs the extra `gym`: pip install ".[gym]"') from error

MAX_COUNT_PER_CELL = 1e7
_RUN_SEED_LIMIT = 2**31


class DispatchEnv(gymnasium.Env[Any, Any]):
    """An environment in which an episode is one day, and the reward is the fares of the rides matched in a step.

    An observation has `time`, the elapsed fraction of the day, and two counts for each of `cells`: `supply`, the
    free drivers, and `demand`, the requests during the last step.

    Parameters
    ----------
    scenario : Scenario, str or pathlib.Path, optional
        The scenario, as for `simulate`.
    action : {"values", "reposition"}, default "values"
        With "values", an action has a value in [-1, 1] for each cell, by which orders are dispatched. With
        "reposition", it has an integer for each cell: 0 to leave the cell's free drivers alone, or 1 to 6 to send
        them to the cell in that column of `neighbours`, counted from 1.
    interval_s : float, default 600
        The length of a step. Steps end on multiples of it from midnight.
    policy : str or Policy, default "closest"
        The policy that dispatches if `action` is "reposition". It must have no repositioner.
    render_mode : {"ansi", "rgb_array"}, optional
        The output of `render`.
    **inputs
        `orders`, `drivers`, `fleet` and `settings`, as for `simulate`.

    Attributes
    ----------
    cells : numpy.ndarray
        The H3 id of each cell of the observations and actions.
    neighbours : numpy.ndarray
        For each cell, the indices of its six neighbours, with -1 for one that is outside `cells`.

    Raises
    ------
    InputError
        If an argument is invalid, or would have no effect.
    """

    metadata = {"render_modes": ["ansi", "rgb_array"], "render_fps": 4}  # noqa: RUF012

    def __init__(
        self,
        scenario: ScenarioLike = None,
        *,
        action: Literal["values", "reposition"] = "values",
        interval_s: float = 600.0,
        policy: PolicyLike = "closest",
        render_mode: str | None = None,
        **inputs: Any,
    ) -> None:
        if action not in ("values", "reposition"):
            raise InputError(f"action must be 'values' or 'reposition', got {action!r}.")
        if not interval_s > 0:
            raise InputError(f"interval_s must be > 0, got {interval_s}.")
        if render_mode not in (None, *self.metadata["render_modes"]):
            raise InputError(f"render_mode must be 'ansi', 'rgb_array' or None, got {render_mode!r}.")
        self.render_mode = render_mode
        self._inputs = ScenarioInputs(scenario, **inputs)
        self._policy_spec = policy
        has_value_actions = action == "values"
        self._validate_policy(has_value_actions, scenario, inputs.get("settings"))

        self._space_spec = _build_space_spec(self._inputs, has_value_actions, interval_s)
        self.cells = self._space_spec.grid.cells
        self.neighbours = self._space_spec.grid.neighbours
        self.observation_space = spaces.Dict(
            {
                "time": spaces.Box(0, 1, (1,)),
                "supply": spaces.Box(0, MAX_COUNT_PER_CELL, self.cells.shape),
                "demand": spaces.Box(0, MAX_COUNT_PER_CELL, self.cells.shape),
            }
        )
        if has_value_actions:
            self.action_space = spaces.Box(-1, 1, self.cells.shape)
        else:
            self.action_space = spaces.MultiDiscrete(np.full(len(self.cells), MOVE_ACTION_COUNT))

        self._city: City | None = None
        self._city_seed: int | None = None
        self._observation: Observation | None = None
        self._needs_reset = True

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """Start an episode.

        Parameters
        ----------
        seed : int, optional
            Start the first day that `compare` scores for this seed, with the same passengers and city. By default,
            both the day and its seed are drawn at random.
        options : dict, optional
            `options["day"]` selects another day.

        Returns
        -------
        observation : dict of numpy.ndarray
            The state at the first multiple of `interval_s`.
        info : dict
            The date of the episode, as `day`.
        """
        super().reset(seed=seed)
        inputs = self._inputs
        inputs.days.exclude_irregular_days()
        split = EvaluationSplit(inputs) if len(inputs.days.dates) >= MIN_DAY_COUNT else None
        if seed is None:
            run_seed = int(self.np_random.integers(_RUN_SEED_LIMIT))
            default_day = self.np_random.choice(np.array(inputs.days.dates))
        else:
            run_seed = seed
            default_day = split.scored_dates[0] if split else inputs.days.dates[0]
        day = inputs.days.resolve_date((options or {}).get("day") or default_day)

        self._adapter = AgentAdapter(self._space_spec)
        policy = ResolvedPolicy.from_policy(self._build_policy(self._adapter))
        policy = restore_policy_state(policy, day).policy
        run_spec = inputs.runs.build_spec(day, run_seed, self._get_city(split, seed)) if split else None
        prepared_run = prepare_run(inputs, policy, day, run_seed, spec=run_spec)
        self._engine: Engine = prepared_run.spec.build_engine()
        self._planner = Planner(prepared_run.policy, self._engine.make_briefing())
        # The engine must not call the repositioner, because the actions arrive through `step`.
        self._planner.move_interval_s = math.inf
        self._income = 0.0
        self._needs_reset = False
        self._simulate_interval()
        return self._copy_observation(), {"day": str(day)}

    def step(self, action: np.ndarray) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        """Apply `action`, and simulate up to the next multiple of `interval_s`.

        Parameters
        ----------
        action : numpy.ndarray
            An element of `action_space`.

        Returns
        -------
        observation : dict of numpy.ndarray
            The state after the step.
        reward : float
            The fares of the rides matched in the step, without those that are cancelled.
        terminated : bool
            Whether the day has ended.
        truncated : bool
            Always False.
        info : dict
            The day's metrics after the last step, and otherwise empty.

        Raises
        ------
        InputError
            If `action` has the wrong shape or an invalid element.
        gymnasium.error.ResetNeeded
            If no episode is in progress.
        """
        if self._needs_reset:
            raise gymnasium.error.ResetNeeded("No episode is in progress. Call reset.")
        engine = self._engine
        drivers = engine.observe_free_drivers()
        destinations = self._adapter.apply_action(action, drivers)
        if not engine.is_finished:
            engine.apply_moves(Moves.from_cells(engine.city.grid, drivers.driver, destinations))
            self._simulate_interval()
        income = float(engine.fares[engine.state.orders["status"] == OrderStatus.COMPLETED].sum())
        reward = income - self._income
        self._income = income
        self._needs_reset = engine.is_finished
        info: dict[str, Any] = Metrics(RunLog.from_engine(engine)).overall if engine.is_finished else {}
        return self._copy_observation(), reward, engine.is_finished, False, info

    def render(self) -> Any:
        """Render the last observation.

        Returns
        -------
        str, numpy.ndarray or None
            According to `render_mode`: a line of text, an RGB map with requests in red and free drivers in blue,
            or None.

        Raises
        ------
        gymnasium.error.ResetNeeded
            If there is no observation yet.
        """
        if self.render_mode is None:
            return None
        if self._observation is None:
            raise gymnasium.error.ResetNeeded("There is no observation to render yet. Call reset.")
        demand = self._observation["demand"]
        supply = self._observation["supply"]
        if self.render_mode == "ansi":
            time = to_timestamps(self._engine.day.date, np.array([self._engine.time_s]))[0].astype(
                "datetime64[s]"
            )
            return f"{time}: {demand.sum():.0f} requests, {supply.sum():.0f} free, income {self._income:,.2f}"
        return render_map(self._space_spec.grid, demand, supply)

    def as_policy(self, agent: Any, name: str = "agent") -> Policy:
        """Wrap a trained agent as a policy for `compare` or `simulate`.

        Parameters
        ----------
        agent : callable or Stable-Baselines3 model
            A function from an observation to an action, or an object with a `predict` method.
        name : str, default "agent"
            The policy's name in results.

        Returns
        -------
        Policy
            A policy that asks `agent` for an action every `interval_s`.

        Raises
        ------
        InputError
            If `agent` is not callable and has no `predict` method.
        """
        choose_action = ModelPredictor(agent) if hasattr(agent, "predict") else agent
        if not callable(choose_action):
            raise InputError(
                "agent must be a function from an observation to an action, or have a `predict` method; "
                f"got {type(agent).__name__}."
            )
        policy = self._build_policy(AgentAdapter(self._space_spec, choose_action))
        policy.name = name
        return policy

    def _validate_policy(self, has_value_actions: bool, scenario: ScenarioLike, settings: Any) -> None:
        """Raise InputError if the policy conflicts with the agent's role, or if a setting would have no effect."""
        policies = [] if has_value_actions else [make_policy(self._policy_spec, self._inputs.scenario)]
        reject_unused_settings("gym", scenario, settings, [self._inputs.scenario], collect_features(policies))
        if has_value_actions and self._policy_spec != "closest":
            raise InputError(
                f"policy={self._policy_spec!r} would do nothing: with action='values', the agent dispatches."
            )
        if any(policy.instance.repositioner for policy in policies):
            raise InputError(
                f"policy must have no repositioner, got {self._policy_spec!r}: with action='reposition', the agent "
                "moves the drivers."
            )

    def _build_policy(self, adapter: AgentAdapter) -> Policy:
        """Return the policy that dispatches, with `adapter` as its repositioner."""
        policy: Policy = adapter
        if not self._space_spec.has_value_actions:
            policy = make_policy(copy.deepcopy(self._policy_spec), self._inputs.scenario).instance
        policy.repositioner = adapter
        return policy

    def _get_city(self, split: EvaluationSplit, seed: int | None) -> City:
        """Return the city for `seed`. Building one takes as long as many episodes, so None reuses the last city."""
        if seed is None:
            seed = split.seeds[0] if self._city_seed is None else self._city_seed
        city_seed = split.get_city_seed(seed)
        if self._city is None or self._city_seed != city_seed:
            self._city = self._inputs.cities.build_city(city_seed, split.source_dates, "the source days")
            self._city_seed = city_seed
        return self._city

    def _simulate_interval(self) -> None:
        """Simulate up to the next multiple of `interval_s`, when a repositioner would be called, and observe."""
        interval_s = self._space_spec.interval_s
        end_s = (self._engine.time_s // interval_s + 1) * interval_s
        self._engine.run_rounds(self._planner, end_s)
        self._observation = self._adapter.build_observation(self._engine.observe_free_drivers())

    def _copy_observation(self) -> Observation:
        """Return a copy of the last observation, which the caller may modify."""
        assert self._observation is not None
        return copy.deepcopy(self._observation)


def _build_space_spec(inputs: ScenarioInputs, has_value_actions: bool, interval_s: float) -> SpaceSpec:
    """Derive the spaces from the reference day of `inputs`, so that they are the same for any days and seed."""
    reference_day = inputs.days.load_grid_reference_day()
    fares = reference_day["fare"]
    return SpaceSpec(
        grid=Grid.from_visited_cells(reference_day.cells.ravel()),
        has_value_actions=has_value_actions,
        interval_s=interval_s,
        day_start_s=reference_day.opens_s,
        mean_fare=fares.mean(),
        mean_fare_per_s=fares.sum() / reference_day["duration_s"].sum(),
    )


gymnasium.register("hexdispatch/Dispatch-v0", entry_point="dispatch.gym:DispatchEnv")
