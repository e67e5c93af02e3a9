"""SMAX, from JaxMARL: battles like SMAC's that need no game."""

import contextlib
import copy
import functools
import json
import os
import sys
from typing import Any

import numpy as np

from ...common.environments import Array
from ..config import QMIXConfig
from .interface import Result, Spec, Team, View, construct, env_options, require_known

# The simulator is small, and on a GPU JAX would take most of the memory from torch.
os.environ.setdefault("JAX_PLATFORMS", "cpu")

import jax
import jax.numpy as jnp

# jaxmarl prints the environments that it lacks, and its Brax ones would undo a redirection.
sys.modules.setdefault("jaxmarl.environments.mabrax", None)  # type: ignore[arg-type]
with contextlib.redirect_stdout(None):
    from jaxmarl.environments.smax import HeuristicEnemySMAX
    from jaxmarl.environments.smax.smax_env import MAP_NAME_TO_SCENARIO


class Smax(Team):
    """Copies of a SMAX battle, stepped together by one compiled JAX function."""

    def __init__(self, env: Any, copies: int) -> None:
        self._env = env
        self.copies = copies
        self._reset_all = jax.jit(jax.vmap(self._reset_one))
        self._step_all = jax.jit(jax.vmap(self._step_one))
        self._actions = np.zeros((copies, env.num_allies), dtype=np.int32)
        types = tuple(np.asarray(env.scenario)[env.num_allies :].tolist())
        self.spec = Spec(
            *(env.num_allies, env.obs_size, env.state_size, env.num_ally_actions),
            limit=env.max_steps,
            targets=env.num_enemies,
            target_types=None if env.smacv2_unit_type_generation else types,
            can_win=True,
        )

    def reset(self, seed: int) -> View:
        seeds = np.random.SeedSequence(seed).generate_state(self.copies)
        self._keys, self._states, view = self._reset_all(seeds)
        return View(*map(np.asarray, view))

    def step(self, actions: Array, live: Array) -> tuple[View, Result]:
        """Step every copy, and return the rows of those that are `live`.

        Copies that have ended are stepped too, because the batch's size is compiled in.
        """
        self._actions[live] = actions
        stepped = self._step_all(self._keys, self._states, self._actions)
        self._keys, self._states, view, result = stepped
        return (
            View(*(np.asarray(field)[live] for field in view)),
            Result(*(np.asarray(field)[live] for field in result)),
        )

    def _reset_one(self, seed: Any) -> tuple[Any, Any, View]:
        key, reset_key = jax.random.split(jax.random.PRNGKey(seed))
        observations, state = self._env.reset(reset_key)
        # A first state has weak types where later ones have not, and the step would compile twice.
        state = jax.tree.map(lambda field: jnp.array(field, dtype=field.dtype), state)
        return key, state, self._view(observations, state)

    def _step_one(self, key: Any, state: Any, actions: Any) -> tuple[Any, Any, View, Result]:
        env = self._env
        allies = self._env.num_allies
        key, step_key = jax.random.split(key)
        # Not `step`, which starts a new episode and loses the observation to bootstrap from.
        joint = dict(zip(env.agents, actions, strict=True))
        observations, reached, rewards, _, _ = env.step_env(step_key, state, joint)
        before = state.state
        after = reached.state
        damage = (before.unit_health - after.unit_health) / env.unit_type_health[after.unit_types]
        we_live = after.unit_alive[:allies].any()
        they_live = after.unit_alive[allies:].any()
        terminated = ~(we_live & they_live)
        credit = damage[allies:] / env.num_enemies
        result = Result(rewards["ally_0"], credit, terminated, terminated, we_live & ~they_live)
        reached = jax.tree.map(lambda new, old: jnp.array(new, dtype=old.dtype), reached, state)
        return key, reached, self._view(observations, reached), result

    def _view(self, observations: Any, state: Any) -> View:
        available = self._env.get_avail_actions(state)
        stacked: Any = [
            jnp.stack([each[agent] for agent in self._env.agents])
            for each in (observations, available)
        ]
        return View(stacked[0], self._scaled(observations["world_state"]), stacked[1])

    def _scaled(self, world: Any) -> Any:
        """Return the world state with its features scaled to about 1.

        SMAX's state has positions up to 32 and cooldowns that fall without end. A mixer's weights
        grow with its input, so it would start out with values far above any return.
        """
        env = self._env
        count = len(env.all_agents)
        units, teams, types = jnp.split(world, [len(world) - 2 * count, len(world) - count])
        units = units.reshape(count, -1)
        units = units.at[:, 1:3].divide(jnp.array([env.map_width, env.map_height]))
        units = units.at[:, 3].max(0)
        return jnp.concatenate([units.ravel(), teams, types / env.unit_type_bits])

    def frame(self) -> Array | None:
        from matplotlib.backends.backend_agg import FigureCanvasAgg
        from matplotlib.figure import Figure

        state = jax.tree.map(lambda field: field[0], self._states.state)
        shots = dict(zip(self._env.all_agents, state.prev_attack_actions, strict=True))
        figure = Figure(figsize=(5, 5))
        FigureCanvasAgg(figure)
        image = self._env.init_render(figure.subplots(), (None, state, shots), 4, int(state.step))
        return np.asarray(image.get_array())[..., :3]


def make_team(config: QMIXConfig, copies: int) -> Team:
    """Make copies of the SMAX map that --task names."""
    require_known(config.task, (f"smax/{name}" for name in MAP_NAME_TO_SCENARIO))
    options = json.dumps(env_options(config, scenario="--task"))
    # A pack's seeds play in turn, so they can share the simulator's compiled code.
    return copy.copy(_simulator(config.task.partition("/")[2], options, copies))


@functools.lru_cache(maxsize=1)
def _simulator(map_name: str, options: str, copies: int) -> Smax:
    scenario = MAP_NAME_TO_SCENARIO[map_name]
    return Smax(construct(HeuristicEnemySMAX, scenario=scenario, **json.loads(options)), copies)
