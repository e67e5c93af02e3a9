"""Stands in for `smac.env.StarCraft2Env`, with those of its habits that can trip an adapter.

Two agents face two shielded enemies, and never lose. Actions: no-op, stop, four moves, two attacks.
"""

import sys
import types

import numpy as np


class StarCraft2Env:
    crash_at = frozenset()  # counted over the steps of all instances
    steps_taken = 0
    processes = 0
    launch_error = None
    reward_only_positive = reward_scale = True
    reward_sparse = False
    reward_death_value, reward_scale_rate, episode_limit = 10, 20, 8

    def __init__(self, map_name, seed=None, continuing_episode=False, difficulty="7"):
        self.map_name, self.continuing_episode = map_name, continuing_episode
        self.max_reward = 2 * self.reward_death_value + 200
        self.enemies = {}
        self._episode_count = 0
        self._running = False

    def get_env_info(self):
        sizes = {"n_agents": 2, "obs_shape": 3, "state_shape": 3, "n_actions": 8}
        return {**sizes, "episode_limit": self.episode_limit}

    def reset(self):
        if self.launch_error:
            raise self.launch_error
        if self._episode_count == 0:  # however often that happens
            StarCraft2Env.processes += 1
            self._running = True
            self.max_reward += 2 * 30
        self._steps = 0
        self.enemies = {
            i: types.SimpleNamespace(health=20, shield=10, unit_type=73 + i) for i in range(2)
        }

    def step(self, actions):
        available = self.get_avail_actions()
        assert all(available[agent][action] for agent, action in enumerate(actions))
        StarCraft2Env.steps_taken += 1
        if StarCraft2Env.steps_taken in self.crash_at:
            return 0, True, {}
        self._steps += 1
        reward = 0
        for index, unit in self.enemies.items():
            if unit.health:
                before, damage = unit.health + unit.shield, 12 * actions.count(6 + index)
                unit.health = max(0, unit.health - max(0, damage - unit.shield))
                unit.shield = max(0, unit.shield - damage) if damage else min(10, unit.shield + 1)
                reward += before - unit.health - unit.shield if unit.health else before + 10
        won = not any(unit.health for unit in self.enemies.values())
        timed_out = not won and self._steps >= self.episode_limit
        info = {"battle_won": won}
        if timed_out and self.continuing_episode:
            info["episode_limit"] = True
        self._episode_count += won or timed_out
        return (abs(reward) + 200 * won) * 20 / self.max_reward, won or timed_out, info

    def get_state(self):
        healths = [unit.health / 20 for unit in self.enemies.values()]
        return np.array([*healths, self._steps / 8], dtype=np.float32)

    def get_obs(self):
        return [self.get_state()] * 2

    def get_avail_actions(self):
        return [[0, 1, 1, 1, 1, 1, *(int(unit.health > 0) for unit in self.enemies.values())]] * 2

    def save_replay(self):
        open(f"{self.replay_dir}/{self.replay_prefix}_now.SC2Replay", "w").close()

    def close(self):
        StarCraft2Env.processes -= self._running
        self._running = False


def install(monkeypatch):
    registry = types.SimpleNamespace(get_smac_map_registry=lambda: {"3m": {}, "2s3z": {}})
    members = {"smac.env": {"StarCraft2Env": StarCraft2Env}}
    members["smac.env.starcraft2.maps"] = {"smac_maps": registry}
    for name in ("smac", "smac.env", "smac.env.starcraft2", "smac.env.starcraft2.maps"):
        monkeypatch.setitem(sys.modules, name, types.SimpleNamespace(**members.get(name, {})))
    monkeypatch.setattr(StarCraft2Env, "steps_taken", 0)
    monkeypatch.setattr(StarCraft2Env, "processes", 0)
