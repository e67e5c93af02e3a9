"""Measures the ranking of parameters on recorded tables of settings and returns.

    python benchmarks/importance.py FOLDER [--repeats 25] [--sizes 32 64 128]

Each .npz in FOLDER is one task, with `returns` (settings, seeds, evaluations), `settings`
(settings, columns) and the columns' `names`. A search sees some of the settings, on one seed, with
a dummy parameter added. Its top parameter is compared with that of all settings on all seeds.

Settings are taken at random, or by a sampler that stays near the best so far in every parameter,
including the dummy. Also times the ranking of 300 candidates with 12 parameters.
"""

import argparse
import math
import random
import time
from collections import Counter
from pathlib import Path

import numpy as np
from scipy.stats import rankdata, spearmanr

from gen_sweep.launcher.tuning.importance import importances

DUMMY = "dummy"


def read_table(path):
    """Return a table's settings, without those that do not apply, and its final returns."""
    data = np.load(path)
    names = data["names"].tolist()
    settings = [
        {name: value for name, value in zip(names, row, strict=True) if not math.isnan(value)}
        for row in data["settings"].tolist()
    ]
    points = rankdata(data["settings"], axis=0, nan_policy="omit") / len(settings)
    points = np.nan_to_num(points / np.nanmax(points, axis=0), nan=0.5)
    return settings, points, np.nan_to_num(data["returns"][:, :, -1], nan=-np.inf)


def clustered_search(points, scores, size, generator):
    """Return the rows that a sampler tries, and the dummy's value in each.

    After the first quarter, it takes the untried row that is nearest to one of the best so far, and
    gives it nearly the same dummy.
    """
    rows = generator.sample(range(len(scores)), size // 4)
    dummies = [generator.random() for _ in rows]
    while len(rows) < size:
        best = sorted(range(len(rows)), key=lambda tried: -scores[rows[tried]])
        parent = generator.choice(best[: max(3, len(rows) // 8)])
        distances = np.linalg.norm(points - points[rows[parent]], axis=1)
        distances[rows] = np.inf
        rows.append(int(distances.argmin()))
        dummies.append(generator.gauss(dummies[parent], 0.1))
    return rows, dummies


def random_search(points, scores, size, generator):
    """Return random rows, and the dummy's value in each."""
    return generator.sample(range(len(scores)), size), [generator.random() for _ in range(size)]


def top_by_spearman(settings, scores):
    """Return the top parameter by rank correlation, and whether that calls the dummy important."""
    p_values = {}
    for key in {key: None for row in settings for key in row}:
        pairs = [(row[key], y) for row, y in zip(settings, scores, strict=True) if key in row]
        if len(pairs) > 2 and all(len(set(side)) > 1 for side in zip(*pairs, strict=True)):
            p_values[key] = spearmanr(pairs).pvalue
    top = min(p_values, key=p_values.get, default=None)
    return top, p_values.get(DUMMY, 1) * len(p_values) < 0.05


def measure(tables, search, size, repeats):
    """Return how often each outcome occurs, over all tables and repeats."""
    counts = Counter()
    for name, (settings, points, returns, truth) in tables.items():
        for repeat in range(repeats):
            generator = random.Random(f"{name} {size} {repeat}")
            all_scores = returns[:, repeat % returns.shape[1]].tolist()
            rows, dummies = search(points, all_scores, size, generator)
            tried = [settings[row] | {DUMMY: x} for row, x in zip(rows, dummies, strict=True)]
            scores = [all_scores[row] for row in rows]
            ranking = importances(tried, scores, is_adaptive=search is clustered_search)
            top = ranking[0]
            counts["searches"] += 1
            counts["agrees"] += top.key == truth
            counts["sure"] += top.is_significant
            counts["sure and agrees"] += top.is_significant and top.key == truth
            counts["dummy"] += any(each.key == DUMMY and each.is_significant for each in ranking)
            peer_top, peer_dummy = top_by_spearman(tried, scores)
            counts["peer agrees"] += peer_top == truth
            counts["peer dummy"] += peer_dummy
    return counts


def seconds_to_rank(relevant):
    """Return the processor time for 300 candidates, of whose 12 parameters this many matter."""
    generator = random.Random(0)
    rows = [[generator.random() for _ in range(12)] for _ in range(300)]
    scores = [generator.gauss(-sum((x - 0.4) ** 2 for x in row[:relevant]), 0.05) for row in rows]
    settings = [{f"x{number}": x for number, x in enumerate(row)} for row in rows]
    start = time.process_time()
    importances(settings, scores)
    return time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--repeats", type=int, default=25)
    parser.add_argument("--sizes", type=int, nargs="+", default=[32, 64, 128])
    arguments = parser.parse_args()

    for relevant in (3, 12):
        print(f"300 candidates, {relevant} of 12 matter: {seconds_to_rank(relevant):.2f} s")
    tables = {}
    for path in sorted(arguments.folder.glob("*.npz")):
        settings, points, returns = read_table(path)
        whole = importances(settings, returns.mean(axis=1).tolist(), is_adaptive=False)
        tables[path.stem] = settings, points, returns, whole[0].key
        print(f"{path.stem}: " + ", ".join(f"{each.key} {each.share:.0%}" for each in whole[:3]))

    for search in (random_search, clustered_search):
        for size in arguments.sizes:
            counts = measure(tables, search, size, arguments.repeats)
            shares = {name: number / counts["searches"] for name, number in counts.items()}
            print(
                f"{search.__name__}, {size}: top agrees {shares['agrees']:.0%}, "
                f"is significant {shares['sure']:.0%}, "
                f"and then agrees {counts['sure and agrees'] / max(1, counts['sure']):.0%}; "
                f"dummy significant {shares['dummy']:.1%}. By Spearman with Bonferroni, "
                f"top agrees {shares['peer agrees']:.0%}, dummy {shares['peer dummy']:.1%}",
                flush=True,
            )


if __name__ == "__main__":
    main()
