"""Draw what each method's choice of transitions does to rollouts of the toy water tank.

python benchmarks/morec_tank_plot.py runs/morec_tank tank.png

Every method rolls out the same good controller, from the same levels, in each seed's models. The
controller holds the level at 2, with pump settings that the data hardly shows.
"""

import argparse
import dataclasses
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from intervals import with_interval
from matplotlib import pyplot
from morec_job import Job, config_of, open_job
from torch import Tensor

from gen_sweep.algorithms.common.environments import Array
from gen_sweep.algorithms.morec.data.tank import WANTED_LEVEL, WaterTank
from gen_sweep.algorithms.morec.oracle import Oracle
from gen_sweep.algorithms.morec.rollouts import Simulator

STEPS, ROLLOUTS, ROLLOUTS_DRAWN = 20, 50, 3
FIRST_LEVEL = 1.0


def controller(level: Tensor) -> Tensor:
    """Set the pump to what holds the wanted level, plus a correction towards it."""
    return (WANTED_LEVEL**0.5 - 1 + 0.3 * (WANTED_LEVEL - level)).clamp(-1, 1)


def real_levels() -> Array:
    levels = [np.array([FIRST_LEVEL])]
    for _ in range(STEPS):
        action = controller(torch.from_numpy(levels[-1])).numpy()
        levels.append(WaterTank().next_observations(levels[-1], action))
    return np.concatenate(levels)


def roll_out(job: Job) -> tuple[Array, float]:
    """Return the levels [step, rollout] in this job's models, and their mean one-step error."""
    # No rollout ends early here, so that the picture shows the choice of candidates alone.
    config = dataclasses.replace(job.config, rollout_length=STEPS, terminal_dynamics_reward=0)
    trainer, models = job.trainer, job.models
    simulator = Simulator(
        trainer.task, models.dynamics, controller, models.reward, config, oracle=trainer.oracle
    )
    torch.manual_seed(config.seed)
    starts = torch.full((ROLLOUTS, 1), FIRST_LEVEL)
    steps = simulator.play(starts).transitions
    errors = Oracle(trainer.task, trainer.data).errors(steps.state_action, steps.delta[:, None])
    levels = torch.cat([starts, steps.next_observation]).view(STEPS + 1, ROLLOUTS)
    return levels.numpy(), errors.mean().item()


def draw(levels: dict[str, list[Array]], path: Path) -> None:
    figure, (panels,) = pyplot.subplots(
        1, len(levels), figsize=(9, 3), sharey=True, layout="constrained", squeeze=False
    )
    for number, (axes, (method, seeds)) in enumerate(zip(panels, levels.items(), strict=True)):
        drawn = np.concatenate([seed[:, :ROLLOUTS_DRAWN] for seed in seeds], axis=1)
        lines = axes.plot(drawn, color=f"C{number}", alpha=0.45, linewidth=0.8)
        (truth,) = axes.plot(real_levels(), color="black", linestyle="--")
        axes.set(title=method, xlabel="rollout step", xticks=range(0, STEPS + 1, 5))
        axes.legend([lines[0], truth], ["model rollouts", "the real tank"], loc="lower right")
    panels[0].set_ylabel("water level")
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run_folder", type=Path)
    parser.add_argument("picture", type=Path)
    arguments = parser.parse_args()
    folders = [path.parent for path in arguments.run_folder.glob("*/checkpoint.pt")]
    if not folders:
        parser.error(f"{arguments.run_folder} has no trained job. Run experiments/morec_tank.py.")
    configs = [config_of(folder, device="cpu") for folder in folders]
    # MOREC without early ends chooses as MOREC does, so it gets no panel of its own.
    configs = [config for config in configs if config.terminal_dynamics_reward > 0]
    levels, errors, misses = defaultdict(list), defaultdict(list), defaultdict(list)
    for config in sorted(configs, key=lambda config: (config.information, config.seed)):
        reached, error = roll_out(open_job(config))
        levels[config.information].append(reached)
        errors[config.information].append(error)
        misses[config.information].append(np.abs(reached[-1] - real_levels()[-1]).mean())
    for method in levels:
        print(
            f"{method}: one-step error {with_interval(errors[method], '.2f')}, "
            f"level off by {with_interval(misses[method], '.2f')} after {STEPS} steps"
        )
    draw(levels, arguments.picture)


if __name__ == "__main__":
    main()
