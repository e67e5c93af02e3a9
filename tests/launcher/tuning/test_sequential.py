"""The test behind `settle`, and how it takes seeds."""

import itertools
import random

import numpy as np
import pytest
from scipy import stats

from gen_sweep.launcher.tuning.comparisons import Blocker, Seed, Trace, judge
from gen_sweep.launcher.tuning.sequential import Evidence, level, looks


def normal(draw):
    return draw.gauss(0, 1)


def wide(draw):
    return draw.gauss(0, 10)


def first_verdict(pairs, margin=None):
    found = (evidence.verdict(margin) for evidence in looks(pairs))
    return next((verdict for verdict in found if verdict != "open"), "open")


def seeds(scores):
    return [Seed(score) for score in scores]


def running_mean_and_variance(scores, sizes):
    means = scores.cumsum(1) / sizes
    return means, ((scores**2).cumsum(1) - sizes * means**2) / np.maximum(sizes - 1, 1)


@pytest.mark.parametrize(
    ("kind", "spread"), [("normal", 1), ("normal", 4), ("skewed", 1), ("bimodal", 1)]
)
def test_equal_means_are_seldom_told_apart_however_long_the_axis_grows(kind, spread):
    """It takes this many repeats to tell 4.7% from 5%, so NumPy does each look at our levels."""
    draw = np.random.default_rng(0)
    sizes = np.arange(1, 101)
    shape = 20_000, len(sizes)
    sample = {
        "normal": lambda: draw.normal(size=shape),
        "skewed": lambda: draw.exponential(size=shape),
        "bimodal": lambda: (draw.random(shape) < 0.3) + draw.normal(0, 0.05, shape),
    }[kind]
    ours, theirs = sample(), spread * sample()
    mean_1, variance_1 = running_mean_and_variance(ours, sizes)
    mean_2, variance_2 = running_mean_and_variance(theirs, sizes)
    total = variance_1 + variance_2
    levels = np.array([level(int(size)) for size in sizes])
    # No level is so loose that a t below 2 could pass.
    rows, places = np.nonzero((levels > 0) & ((mean_1 - mean_2) ** 2 * sizes > 4 * total))
    at = rows, places
    t = abs(mean_1[at] - mean_2[at]) / np.sqrt(total[at] / sizes[places])
    freedom = places * total[at] ** 2 / (variance_1[at] ** 2 + variance_2[at] ** 2)
    told_apart = set(rows[2 * stats.t.sf(t, freedom) < levels[places]])
    assert 0.01 < len(told_apart) / shape[0] < 0.05

    for row in range(150):
        verdict = first_verdict(zip(ours[row].tolist(), theirs[row].tolist(), strict=True))
        assert (verdict != "open") == (row in told_apart)


def test_a_difference_as_large_as_the_margin_is_seldom_called_the_same():
    draw = random.Random(0)
    found = [
        first_verdict(((2 + normal(draw), normal(draw)) for _ in range(60)), margin=2)
        for _ in range(1500)
    ]
    assert 0 < found.count("same") / len(found) < 0.05


def test_all_looks_past_a_thousand_seeds_together_add_little():
    assert sum(map(level, range(1000, 200_000))) < 0.002


def test_each_look_is_welchs_test():
    draw = random.Random(1)
    for size in (5, 9, 40):
        ours, theirs = [wide(draw) + 9 for _ in range(size)], [normal(draw) for _ in range(size)]
        *_, evidence = looks(zip(ours, theirs, strict=True))
        p_value = stats.ttest_ind(ours, theirs, equal_var=False).pvalue
        assert evidence.is_beyond_noise(abs(evidence.difference), 1.01 * p_value)
        assert not evidence.is_beyond_noise(abs(evidence.difference), 0.99 * p_value)


def test_a_verdict_stands_whatever_lengths_the_axis_has_had():
    draw = random.Random(2)
    decided_at = set()
    for _ in range(60):
        ours, theirs = (seeds(normal(draw) + shift for _ in range(60)) for shift in (1, 0))
        whole = judge(ours, theirs, 0.8, allows_short=False)
        decided_at.add(whole.evidence.seeds)
        for length in (3, 7, 12, 20):
            part = judge(ours[:length], theirs[:length], 0.8, allows_short=False)
            if length >= whole.evidence.seeds:
                assert part == whole
            else:
                assert (part.verdict, part.evidence.seeds) == ("open", length)
    assert any(seeds % 5 for seeds in decided_at), "there are looks between batches"


@pytest.mark.parametrize(
    ("ours", "theirs", "margin", "verdict"),
    [
        (500, 500, None, "open"),
        (500, 500, 1, "same"),
        (500, 400, None, "better"),
        (400, 500, 100, "worse"),
        (501, 500, 25, "same"),
        (0.1 + 0.2, 0.3, None, "open"),
        (1e308, -1e308, 1, "better"),
    ],
)
def test_scores_with_no_variance(ours, theirs, margin, verdict):
    assert first_verdict(itertools.repeat((ours, theirs), 4), margin) == "open"
    assert first_verdict(itertools.repeat((ours, theirs), 5), margin) == verdict


def test_the_estimate_is_the_first_batch_at_which_the_same_figures_would_settle():
    evidence = Evidence(10, difference=0.6, variances=(1, 1))

    def would_settle(size):
        p_value = stats.ttest_ind_from_stats(0.6, 1, size, 0, 1, size, equal_var=False).pvalue
        return p_value < level(size)

    first = next(size for size in (15, *range(20, 500, 10)) if would_settle(size))
    assert evidence.seeds_needed(None) == first - 10
    assert evidence.seeds_needed(margin=2) == 5
    assert evidence._replace(difference=0).seeds_needed(None) is None


def test_no_seed_is_skipped():
    ours, theirs = seeds(range(100, 120)), seeds(range(20))
    for gap, blocker in ((Seed(), None), (Seed(problem="failed"), Blocker(True, 3, "failed"))):
        verdict, evidence, found = judge(ours, [*theirs[:3], gap, *theirs[4:]], None, False)
        assert (verdict, evidence.seeds, found) == ("open", 3, blocker)
        assert judge(ours, [*theirs[:5], gap, *theirs[6:]], None, False).verdict == "better"


@pytest.mark.parametrize(
    ("ends", "short"),
    [
        ([100, 100, 30, 100, 100], 2),
        ([9950, 9980, 9900, 10_000, 3000], 4),
        ([100, 100, 80, 100, 100], None),
        ([100, 40, 70, 55, 85], None),
    ],
)
def test_a_seed_is_short_if_most_others_reach_one_step_far_past_it(ends, short):
    ours = [Seed(100 + n, Trace(end, 10, 10, str(n))) for n, end in enumerate(ends)]
    blocker = judge(ours, seeds(range(5)), None, allows_short=False).blocker
    assert blocker == (short and Blocker(False, short, "short"))
    assert judge(ours, seeds(range(5)), None, allows_short=True).verdict == "better"
