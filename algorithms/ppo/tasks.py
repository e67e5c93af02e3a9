"""Tasks that exist to set PPO beside a published figure."""

import gymnasium as gym

BREAKOUT_NO_STICKY = "MinAtar/BreakoutNoSticky-v1"


def register_tasks() -> None:
    """Register Breakout with gymnax's rules: no sticky actions, and at most 1,000 steps a game."""
    if BREAKOUT_NO_STICKY not in gym.registry:
        gym.register(
            BREAKOUT_NO_STICKY,
            entry_point="minatar.gym:BaseEnv",
            max_episode_steps=1000,
            kwargs={"game": "breakout", "use_minimal_action_set": True, "sticky_action_prob": 0.0},
        )
