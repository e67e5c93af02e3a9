import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from gen_sweep.launcher.metrics.curves import Curve, band, mean_and_std
from gen_sweep.launcher.results.bootstrap import estimate, improvement, profile
from gen_sweep.launcher.results.stats import interquartile_mean, sample_of, welch_p_value

samples = st.lists(st.integers(-1000, 1000).map(lambda n: n / 7), min_size=2, max_size=30)


@given(samples)
def test_summaries_are_scipys(values):
    assert interquartile_mean(values) == pytest.approx(stats.trim_mean(values, 0.25), abs=1e-9)
    expected = np.mean(values), np.std(values, ddof=1)
    assert mean_and_std(values) == pytest.approx(expected, abs=1e-9)


@given(samples.filter(lambda values: len(set(values)) == len(values)), st.integers(0, 99))
def test_welchs_test_is_scipys(first, seed):
    second = np.random.default_rng(seed).normal(20, 30, 2 + seed % 5).tolist()
    expected = stats.ttest_ind(first, second, equal_var=False).pvalue
    assert welch_p_value(sample_of(first), sample_of(second)) == pytest.approx(expected, abs=1e-3)


def test_the_interval_is_scipys_stratified_bootstrap():
    rng = random.Random(1)
    # The tasks are far apart, so that a bootstrap which ignored them would be much wider.
    strata = [[rng.gauss(10 * task, 1) for _ in range(6 + task)] for task in range(5)]

    def pooled(*tasks, axis):
        return stats.trim_mean(np.concatenate(tasks, axis=axis), 0.25, axis=axis)

    low, high = stats.bootstrap(strata, pooled, method="percentile", rng=0).confidence_interval
    found = estimate(strata)
    assert (found.ci_low, found.ci_high) == pytest.approx((low, high), abs=0.05 * (high - low))
    assert estimate([stratum[::-1] for stratum in reversed(strata)]) == found


def test_one_seed_claims_no_spread():
    assert mean_and_std([3.0]) == (3.0, None)
    assert estimate([[1.0], [3.0]]) == (2.0, None, None)
    assert welch_p_value(sample_of([100.0]), sample_of([1.0, 1.1])) == 1


def test_a_band_interpolates_and_never_extends_a_short_curve():
    points = band([Curve([0, 10], [0, 10]), Curve([0, 5, 20], [2, 7, 22])], 100)
    assert [(p.step, p.mean, p.curves) for p in points] == [
        (0, 1, 2),
        (5, 6, 2),
        (10, 11, 2),
        (20, 22, 1),
    ]


@pytest.mark.slow
def test_improvement_and_profiles_are_rliables(monkeypatch):
    # Its bootstrap's package calls this as pandas 2 had it.
    monkeypatch.setattr("pandas.util._decorators.deprecate_kwarg", lambda *_, **__: lambda f: f)
    from rliable import library, metrics

    rng = np.random.default_rng(0)
    x, y = rng.normal(0.3, 1, (6, 4)).round(1), rng.normal(0, 1, (5, 4)).round(1)
    np.random.seed(0)
    point, interval = library.get_interval_estimates(
        {"x,y": (x, y)}, metrics.probability_of_improvement, reps=600
    )
    ours = improvement(list(zip(x.T.tolist(), y.T.tolist(), strict=True)))
    assert ours[0] == pytest.approx(point["x,y"])
    assert ours[1:] == pytest.approx(interval["x,y"].ravel(), abs=0.03)

    scores = sorted(set(x.ravel().tolist()))
    fractions, bands = library.create_performance_profile({"x": x}, scores, reps=2000)
    _, own, *ends = zip(*profile(x.T.tolist(), scores), strict=True)
    assert own == pytest.approx(fractions["x"])
    assert np.array(ends) == pytest.approx(bands["x"], abs=1.01 / x.size)
