"""PPO and DQN beside Stable-Baselines3, with the same settings, from start to final return.

python benchmarks/online_speed.py [ppo] [dqn]
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from gen_sweep.algorithms.dqn.config import parse_flags as dqn_flags
from gen_sweep.algorithms.ppo.config import parse_flags as ppo_flags

GEN_SWEEP = str(Path(sys.executable).parent / "gen-sweep")
PEER = f"{{python}} {Path(__file__).resolve()} --peer"
CORES = 2

# The defaults for Pendulum and CartPole, with one evaluation at the end.
SETTINGS: dict[str, dict[str, Any]] = {
    "ppo": {"task": "pendulum", "evaluations": 1, "device": "cpu"},
    "dqn": {"task": "CartPole-v1", "evaluations": 1, "device": "cpu"},
}


def peer(trainer: str, flags: list[str]) -> None:
    """Reads the same flags into the same config, and trains SB3 with it."""
    import stable_baselines3 as sb3
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.evaluation import evaluate_policy
    from stable_baselines3.common.vec_env import VecNormalize

    config: Any = (ppo_flags if trainer == "ppo" else dqn_flags)(flags)
    env = make_vec_env(config.env_id, config.num_envs, 1000 * config.seed)
    tests = make_vec_env(config.env_id, config.eval_episodes, 1000 * config.seed + 500)
    common = {
        "learning_rate": lambda left: config.lr * (left if config.lr_schedule == "linear" else 1),
        **{name: getattr(config, name) for name in ("gamma", "max_grad_norm", "seed", "device")},
    }
    if trainer == "ppo":
        env = VecNormalize(env, gamma=config.gamma)
        tests = VecNormalize(tests, training=False, norm_reward=False)
        tests.obs_rms = env.obs_rms
        model = sb3.PPO(
            "MlpPolicy",
            env,
            n_steps=config.rollout_steps,
            batch_size=config.minibatch_size,
            n_epochs=config.epochs,
            gae_lambda=config.gae_lambda,
            clip_range=config.clip,
            **common,
        )
    else:
        model = sb3.DQN(
            "MlpPolicy",
            env,
            buffer_size=config.buffer_size,
            learning_starts=config.learning_starts,
            batch_size=config.batch_size,
            train_freq=config.train_steps,
            gradient_steps=config.updates,
            target_update_interval=config.target_steps,
            exploration_fraction=config.exploration_steps / config.total_steps,
            exploration_final_eps=config.epsilon_end,
            policy_kwargs={"net_arch": list(config.hidden_dims)},
            **common,
        )
    model.learn(config.total_steps)
    score, _ = evaluate_policy(model, tests, config.eval_episodes)
    line = json.dumps({"step": config.total_steps, "eval/return": float(score)})
    Path(os.environ["GEN_SWEEP_JOB_DIR"], "metrics.jsonl").write_text(f"{line}\n")


def sweep(label: str, command: str, base: dict[str, Any], seeds: int, pack: int = 1) -> float:
    """Seconds for the whole sweep, with a worker and one thread on each core."""
    experiment = {
        "name": "bench",
        "command": command,
        "base": base,
        "pack": pack,
        "parallel": CORES,
        "exclusive": {"seed": list(range(1, seeds + 1))},
        "env": {"OMP_NUM_THREADS": 1},
    }
    with tempfile.TemporaryDirectory() as folder:

        def call(*words: str) -> bytes:
            return subprocess.check_output([GEN_SWEEP, *words], cwd=folder, stderr=subprocess.PIPE)

        Path(folder, "exp.json").write_text(json.dumps(experiment))
        began = time.perf_counter()
        call("run", "exp.json", "--no-tmux")
        seconds = time.perf_counter() - began
        jobs = [json.loads(line) for line in call("status", "exp.json", "--json").splitlines()]
        row = json.loads(call("report", "exp.json", "--metric", "eval/return", "--json"))
    each = statistics.fmean(job["ended"] - job["started"] for job in jobs)
    returns = f"return {row['mean']:.0f} ± {row['std']:.0f}"
    print(f"{label:42} {seconds:6.1f} s in all, {each:5.1f} s a run, {returns}", flush=True)
    return seconds


def compare(trainer: str, seeds: int, packs: list[int]) -> None:
    ours, base = f"{{python}} -m gen_sweep.algorithms.{trainer}", SETTINGS[trainer]
    theirs = sweep(f"{trainer}, {seeds} seeds: Stable-Baselines3", f"{PEER} {trainer}", base, seeds)
    for pack in packs:
        # DQN has one environment a seed, and so few are always stepped by Gymnasium.
        for stepping in ("arrays", "gymnasium") if trainer == "ppo" else ("gymnasium",):
            label = f"{trainer}, pack={pack}, --stepping {stepping}"
            seconds = sweep(label, ours, {**base, "stepping": stepping}, seeds, pack)
            print(f"{'':42} {theirs / seconds:6.1f} times as fast")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--peer"]:
        peer(sys.argv[2], sys.argv[3:])
    else:
        for name in sys.argv[1:] or SETTINGS:
            compare(name, *{"ppo": (8, [1, 4]), "dqn": (4, [1, 2])}[name])
