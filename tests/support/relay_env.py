"""A user's own PettingZoo environment: unequal spaces, masks, an early death, and no state."""

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv


class Relay(ParallelEnv):
    def __init__(self, length=3):
        self.metadata = {}
        self.possible_agents = ["red_scout", "red_tank", "blue"]
        self._length = length

    def observation_space(self, agent):
        if agent == "red_scout":
            return spaces.Discrete(9)
        return spaces.Dict(observation=spaces.Box(0, 9, (1,)), action_mask=spaces.MultiBinary(4))

    def action_space(self, agent):
        return spaces.Discrete(2, start=5) if agent == "red_scout" else spaces.Discrete(4)

    def reset(self, seed=None, options=None):
        self.agents, self._time = list(self.possible_agents), 0
        return self._observe(), {}

    def step(self, actions):
        assert list(actions) == self.agents
        assert actions["red_tank"] in (1, 3)
        assert actions.get("red_scout", 5) in (5, 6)
        self._time += 1
        observations = self._observe()
        dead = {agent: agent == "red_scout" or self._time == self._length for agent in self.agents}
        rewards = {agent: -9 if agent == "blue" else 1 for agent in self.agents}
        self.agents = [agent for agent in self.agents if not dead[agent]]
        return observations, rewards, dead, dict.fromkeys(dead, False), {}

    def _observe(self):
        masked = {"observation": np.float32([self._time]), "action_mask": np.int8([0, 1, 0, 1])}
        return {agent: self._time if agent == "red_scout" else masked for agent in self.agents}
