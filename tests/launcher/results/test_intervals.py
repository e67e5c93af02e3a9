"""The default intervals cover the truth, also with three seeds."""

import math
import random
from statistics import NormalDist, fmean

import pytest
from scipy import stats

from gen_sweep.launcher.results.intervals import estimate, improvement, profile
from gen_sweep.launcher.results.significance import significance_among
from gen_sweep.launcher.results.stats import sample_of, welch_p_value
from gen_sweep.launcher.tuning.student import student_quantile


@pytest.mark.parametrize("freedom", [1, 1.5, 2, 4.3, 30, 2000])
def test_students_quantile_is_scipys(freedom):
    assert student_quantile(0.05, freedom) == pytest.approx(stats.t.ppf(0.975, freedom), rel=2e-3)


def test_a_profiles_band_on_one_task_is_wilsons():
    [point] = profile([[1, 2, 3, 4, 5]], [1])
    assert point[2:] == pytest.approx(stats.binomtest(4, 5).proportion_ci(method="wilson"))


@pytest.mark.parametrize(("tasks", "seeds"), [(1, 3), (1, 8), (4, 3)])
def test_intervals_cover_the_truth(tasks, seeds):
    rng = random.Random(0)

    def draw(mean):
        return [[rng.gauss(mean, 1) for _ in range(seeds)] for _ in range(tasks)]

    iqms = [estimate(draw(0)) for _ in range(400)]
    assert fmean(low <= 0 <= high for _, low, high in iqms) > 0.92
    truth = NormalDist().cdf(1 / math.sqrt(2))
    chances = [improvement(list(zip(draw(1), draw(0), strict=True))) for _ in range(400)]
    assert 0.92 < fmean(low <= truth <= high for _, low, high in chances) < 0.995


def test_the_luckiest_of_many_equal_columns_seldom_takes_anothers_mark():
    rng = random.Random(0)
    marked = []
    for _ in range(400):
        columns = [[rng.gauss(0, 1) for _ in range(5)] for _ in range(20)]
        first, best = sample_of(columns[0]), sample_of(max(columns, key=sum))
        marked.append(welch_p_value(first, best) >= significance_among(20))
    assert fmean(marked) > 0.93


def test_a_task_with_fewer_seeds_weighs_no_less():
    assert estimate([[0, 0], [10] * 10]).iqm == pytest.approx(5)


def test_a_diverged_run_leaves_the_worse_end_open():
    iqm, low, high = estimate([[-math.inf, 1, 2, 3, 4]])
    assert (iqm, low) == (2, -math.inf) and 3 < high < 10
