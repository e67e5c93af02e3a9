"""Each method's mean return, and each difference between two methods over their shared seeds.

python benchmarks/morec_returns.py experiments/morec_evidence.py

The sweep has one task, and its methods are the values of `information`.
"""

import argparse
import itertools

from intervals import with_interval

import gen_sweep.launcher as gs


def scores_by_method(experiment: str) -> dict[str, dict[int, float]]:
    """Return the score of each finished job, by its method and then by its seed."""
    seeds = {job.id: job.params.get("seed") for job in gs.status(experiment)}
    return {
        group.params["information"]: {seeds[job]: score for job, score in group.scores.items()}
        for group in gs.report(experiment).groups
        if group.scores
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiment")
    methods = scores_by_method(parser.parse_args().experiment)
    for method, scores in methods.items():
        print(f"{method}: {with_interval(list(scores.values()), '.1f')}, {len(scores)} seeds")
    for first, second in itertools.combinations(methods, 2):
        seeds = methods[first].keys() & methods[second].keys()
        gains = [methods[second][seed] - methods[first][seed] for seed in seeds]
        print(
            f"{second} minus {first}: {with_interval(gains, '+.1f')}, "
            f"ahead on {sum(gain > 0 for gain in gains)} of {len(gains)} seeds"
        )


if __name__ == "__main__":
    main()
