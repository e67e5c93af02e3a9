"""How wrong is the candidate that each method picks? The real environment is the judge.

python benchmarks/morec_choices.py runs/final_dynamics runs/final_reward [--samples N]

Run this where experiments/morec_evidence.py ran. All methods choose among the same candidates.
"""

import argparse
import contextlib
import io
import json
from pathlib import Path

import torch
from intervals import with_interval
from morec_job import Job, open_job
from scipy.stats import spearmanr

from gen_sweep.algorithms.common.buffers import Transitions
from gen_sweep.algorithms.morec.collecting.policies import load_actor, stochastic
from gen_sweep.algorithms.morec.config import MorecConfig
from gen_sweep.algorithms.morec.data.recording import Recorder
from gen_sweep.algorithms.morec.oracle import Oracle
from gen_sweep.algorithms.morec.rollouts import Simulator, choose

BATCHES, ROLLOUTS, LENGTH, REAL_STEPS = 10, 30, 20, 500
FIRST_SEED = 1000  # no dataset of the experiment was recorded with this seed or a later one


def choice_figures(job: Job, oracle: Oracle, steps: Transitions) -> dict[str, float]:
    """Measure each way of choosing, on the (s, a) of those steps whose true outcome is known."""
    is_known = oracle.sees_whole_state(steps.observation)
    state_action, dynamics = steps[is_known].state_action, job.models.dynamics
    noise = dynamics.noise(len(state_action), job.config.resample_num_in_transition)
    candidates = dynamics.sample_elites(state_action, noise)[0].flatten(1, 2)[..., :-1]
    means = dynamics.sample_elites(state_action, 0 * noise)[0].flatten(1, 2)[..., :-1]
    mean = means.mean(dim=1, keepdim=True)
    errors = oracle.errors(state_action, candidates)
    rewards = job.models.reward(state_action, candidates)
    from_the_mean = ((candidates - mean) / job.trainer.data.delta.std(dim=0)).norm(dim=2)
    chosen = {
        "the reward, softmax": choose(rewards, "softmax_elite"),
        "the reward, argmax": choose(rewards, "select_elite"),
        "the candidate nearest the mean": from_the_mean.argmin(dim=1),
        "the oracle": errors.argmin(dim=1),
    }
    by_method = {name: errors.gather(1, index.unsqueeze(1)) for name, index in chosen.items()}
    by_method["the elites' mean"] = oracle.errors(state_action, mean)

    at_random = errors.mean().item()
    figures = {"error of a random candidate": at_random}
    for name, error in by_method.items():
        figures[f"% change with {name}"] = 100 * (error.mean().item() / at_random - 1)
    is_ending = rewards.amax(dim=1) < job.config.terminal_dynamics_reward
    return figures | {
        "rank correlation of reward and accuracy": spearmanr(rewards[:, 0], -errors[:, 0])[0],
        "% of steps that would end a rollout": 100 * is_ending.float().mean().item(),
        "% of steps that could be judged": 100 * is_known.float().mean().item(),
    }


def one_batch(job: Job, seed: int) -> dict[str, float]:
    """Measure on fresh real steps of the data's policy, and on MOPO's rollouts of its actor."""
    task, data, models = job.trainer.task, job.trainer.data, job.models
    recorded = json.loads(job.config.dataset.with_name("params.json").read_text())
    actor, oracle = load_actor(Path(recorded["policy"]), task.make_env()), Oracle(task, data)
    torch.manual_seed(seed)
    recorder = Recorder(task, REAL_STEPS, seed)
    recorder.fill(stochastic(actor, recorded["noise"]))
    real = recorder.transitions
    simulator = Simulator(task, models.dynamics, actor.explore, None, job.config)
    modelled = simulator.play(data.sample(ROLLOUTS).observation).transitions

    is_below = (
        models.reward(real.state_action, real.delta[:, None]) < job.config.terminal_dynamics_reward
    )
    figures = {"real steps: % below the threshold": 100 * is_below.float().mean().item()}
    for kind, steps in (("real (s, a)", real), ("rollouts", modelled)):
        for name, value in choice_figures(job, oracle, steps).items():
            figures[f"{kind}: {name}"] = value
    return figures


def settings_of_jobs(run_folder: Path) -> dict[Path, dict[str, str]]:
    return {path.parent: json.loads(path.read_text()) for path in run_folder.glob("*/config.json")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dynamics", type=Path, help="the run folder of the ensembles")
    parser.add_argument("rewards", type=Path, help="the run folder of the dynamics rewards")
    parser.add_argument("--samples", type=int, default=2, help="candidates from each elite")
    parser.add_argument("--no-calibration", action="store_true")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    ensembles = {job["task"]: path for path, job in settings_of_jobs(arguments.dynamics).items()}
    for folder, reward in settings_of_jobs(arguments.rewards).items():
        config = MorecConfig(
            task=reward["task"],
            dataset=Path(reward["dataset"]),
            device="cpu",
            output_dir=folder,
            dynamics_from=ensembles[reward["task"]],
            dynamics_reward_from=folder,
            use_dynamics_reward=True,
            calibrate_dynamics_reward=not arguments.no_calibration,
            resample_num_in_transition=arguments.samples,
            rollout_length=LENGTH,
            max_retain_num=400,
            ensemble_choosing_interval=40,
            d_clip=1.0,
        )
        with contextlib.redirect_stderr(io.StringIO()):
            job = open_job(config)
            batches = [one_batch(job, FIRST_SEED + batch) for batch in range(BATCHES)]
        print(f"\n{config.task}, a reward of {reward['dynamics_reward_iterations']} iterations")
        for name in batches[0]:
            print(f"  {name:54} {with_interval([batch[name] for batch in batches], '.3g')}")


if __name__ == "__main__":
    main()
