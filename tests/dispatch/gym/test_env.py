"""The Gymnasium environment."""

import copy
import pickle
from functools import partial
from typing import NamedTuple

import numpy as np
import pytest

import dispatch
from tests.factories import make_random_days

gymnasium = pytest.importorskip("gymnasium")

ENV_ID = "dispatch.gym:hexdispatch/Dispatch-v0"
CITY_SETTINGS = {"city.orders_per_day": 1500, "city.days": 4}


class EpisodeResult(NamedTuple):
    total_reward: float
    total_demand: float
    metrics: dict


@pytest.fixture(params=["values", "reposition"])
def env(request):
    return gymnasium.make(ENV_ID, orders=make_random_days(0, 3), drivers=70, action=request.param)


def run_episode(env, choose_action):
    observation, _ = env.reset(seed=1, options={"day": "2024-03-05"})
    assert observation["supply"].sum() > 50
    rewards = []
    total_demand = 0
    terminated = False
    while not terminated:
        observation, reward, terminated, _, info = env.step(choose_action(observation))
        rewards.append(reward)
        total_demand += observation["demand"].sum()
    return EpisodeResult(sum(rewards), total_demand, info)


def test_env_passes_gymnasium_check_env(env):
    from gymnasium.utils.env_checker import check_env

    assert check_env(env.unwrapped) is None


def test_step_rewards_sum_to_income_and_depend_on_actions(env):
    env.action_space.seed(0)
    zero_action_result = run_episode(env, lambda _: np.zeros(env.action_space.shape, env.action_space.dtype))
    assert zero_action_result.total_reward == pytest.approx(zero_action_result.metrics["income"])
    assert zero_action_result.total_demand == zero_action_result.metrics["orders"] == 150

    random_action_result = run_episode(env, lambda _: env.action_space.sample())
    assert random_action_result.total_reward != zero_action_result.total_reward


def test_env_copy_continues_identically_and_independently(env):
    env = env.unwrapped
    env.reset(seed=1)
    env.action_space.seed(0)
    first_action, second_action, third_action = (env.action_space.sample() for _ in range(3))
    env.step(first_action)
    copied_env = copy.deepcopy(env)
    unpickled_env = pickle.loads(pickle.dumps(env))

    def run_remaining_steps(instance):
        instance.step(second_action)
        observation, reward, *_ = instance.step(third_action)
        return observation, reward

    copied_observation, copied_reward = run_remaining_steps(copied_env)
    _, unpickled_reward = run_remaining_steps(unpickled_env)
    expected_observation, expected_reward = run_remaining_steps(env)
    assert copied_reward == unpickled_reward == expected_reward > 0
    assert (copied_observation["supply"] == expected_observation["supply"]).all()


def test_env_vectorises_across_different_days_and_seeds():
    setting_overrides = ({}, {"seed": 5}, {"days": "2016-11-02..2016-11-04"})
    env_factories = [
        partial(gymnasium.make, ENV_ID, settings=CITY_SETTINGS | overrides, render_mode="rgb_array")
        for overrides in setting_overrides
    ]
    envs = gymnasium.vector.SyncVectorEnv(env_factories)
    envs.reset(seed=0)
    observations, *_ = envs.step(envs.action_space.sample())
    assert observations in envs.observation_space
    assert [image.shape for image in envs.render()] == [(256, 256, 3)] * 3


@pytest.mark.parametrize("action", ["values", "reposition"])
def test_as_policy_earns_episode_income_in_comparison_with_same_seed(action):
    def choose_action(observation):
        if action == "values":
            return np.tanh(observation["demand"] - observation["supply"])
        return observation["supply"].astype(int) % 7

    env = gymnasium.make(ENV_ID, settings=CITY_SETTINGS, action=action).unwrapped
    runs = dispatch.compare(
        settings=CITY_SETTINGS, seeds=2, policies=[env.as_policy(choose_action)], jobs=1
    ).runs
    observation, _ = env.reset(seed=1)
    terminated = False
    while not terminated:
        observation, _, terminated, _, info = env.step(choose_action(observation))
    assert runs.query("policy == 'agent' and seed == 1")["income"].tolist() == [info["income"]]


def test_as_policy_accepts_trained_stable_baselines_model():
    stable_baselines = pytest.importorskip("stable_baselines3")
    from stable_baselines3.common.env_util import make_vec_env

    inputs = {"orders": make_random_days(0, 3), "drivers": 40}
    envs = make_vec_env(ENV_ID, 2, env_kwargs=inputs)
    model = stable_baselines.PPO(
        "MultiInputPolicy", envs, n_steps=8, batch_size=16, n_epochs=1, seed=0, device="cpu"
    )
    policy = envs.envs[0].unwrapped.as_policy(model.learn(16), "ppo")
    assert dispatch.compare(**inputs, policies=[policy], jobs=1).table.loc["ppo", "answer_rate"] > 0.3
