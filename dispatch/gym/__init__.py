"""The simulator as a Gymnasium environment, for training reinforcement learning agents."""

from dispatch.gym.env import DispatchEnv

__all__ = ["DispatchEnv"]
