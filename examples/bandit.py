"""An agent that learns which of ten slot machines pays best. It knows nothing of gen-sweep."""

import argparse
import json
import random
from pathlib import Path

ARMS = 10
REWARD_NOISE = {"quiet": 0.2, "noisy": 1.0}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--task", choices=["quiet", "noisy"], default="quiet")
parser.add_argument("--epsilon", type=float, default=0.1, help="the chance of a random arm")
parser.add_argument("--initial_value", type=float, default=0.0, help="each arm's first estimate")
parser.add_argument("--steps", type=int, default=2000)
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--output_dir", type=Path, default=Path())
flags = parser.parse_args()

random.seed(flags.seed)
true_means = [arm / (ARMS - 1) for arm in range(ARMS)]
estimates = [flags.initial_value] * ARMS
pulls = [1] * ARMS  # The first estimate counts as one pull.
total = 0.0

with open(flags.output_dir / "metrics.jsonl", "w") as metrics:
    for step in range(1, flags.steps + 1):
        if random.random() < flags.epsilon:
            arm = random.randrange(ARMS)
        else:
            arm = estimates.index(max(estimates))
        reward = random.gauss(true_means[arm], REWARD_NOISE[flags.task])
        pulls[arm] += 1
        estimates[arm] += (reward - estimates[arm]) / pulls[arm]
        total += reward
        if step % 100 == 0:
            print(json.dumps({"step": step, "reward": total / step}), file=metrics)
