"""Ranking parameters by importance, on functions whose answers are known."""

import math
import random
import re

import pytest

import gen_sweep.launcher as gs
from gen_sweep.launcher.tuning.draws import draws
from gen_sweep.launcher.tuning.importance import importances
from gen_sweep.launcher.tuning.regression import chi_squared_tail

KEYS = "abcdef"
UNIT = {"from": 0.0, "to": 1.0}


def uniform(count, seed=0, keys=KEYS):
    generator = random.Random(seed)
    return [{key: generator.random() for key in keys} for _ in range(count)]


def noisy(function, settings, noise=0.05, seed=0):
    generator = random.Random(f"noise {seed}")
    return [generator.gauss(function(row), noise) for row in settings]


def significant(settings, scores, **options):
    return [each.key for each in importances(settings, scores, **options) if each.is_significant]


def climbed(function, count, seed):
    """Return settings and scores from a sampler that keeps close to the best so far."""
    generator = random.Random(f"climb {seed}")
    settings = uniform(count // 4, seed)
    scores = noisy(function, settings, 0.01, seed)
    while len(settings) < count:
        best = sorted(range(len(scores)), key=scores.__getitem__)[-4:]
        parent = settings[generator.choice(best)]
        settings.append({key: generator.gauss(value, 0.1) for key, value in parent.items()})
        scores.append(generator.gauss(function(settings[-1]), 0.01))
    return settings, scores


def test_shares_are_those_of_the_variance():
    settings = uniform(300)
    found = importances(settings, noisy(lambda row: 3 * row["c"] + 2 * row["e"], settings, 0.3))
    variance = 9 / 12 + 4 / 12 + 0.3**2
    assert [(each.key, each.is_significant) for each in found[:2]] == [("c", True), ("e", True)]
    expected = [9 / 12 / variance, 4 / 12 / variance, 0, 0, 0, 0]
    assert [each.share for each in found] == pytest.approx(expected, abs=0.07)


@pytest.mark.parametrize(("count", "width"), [(32, 0.3), (128, 0.08)])
@pytest.mark.parametrize("is_adaptive", [False, True])
def test_a_peak_in_the_middle_of_a_log_range_is_seen(count, width, is_adaptive):
    search = dict.fromkeys(KEYS, UNIT) | {"lr": {"from": 1e-6, "to": 1.0, "log": True}}
    columns = draws(search, count, seed=0)
    settings = [{key: columns[key][row] for key in columns} for row in range(count)]
    scores = noisy(
        lambda row: math.exp(-(((math.log10(row["lr"]) + 3) / 6 / width) ** 2)), settings
    )
    assert significant(settings, scores, is_adaptive=is_adaptive) == ["lr"]


def test_categories_have_no_order():
    settings = uniform(60)
    for row in settings:
        row["a"] = ["elu", "gelu", "relu", [1, 2], None][int(5 * row["a"])]
    assert significant(settings, noisy(lambda row: row["a"] == "gelu", settings)) == ["a"]


@pytest.mark.parametrize(
    ("bonus", "slope", "expected"),
    [(1, 0, {"optimizer"}), (0, 2, {"momentum"}), (1, 2, {"optimizer", "momentum"})],
)
def test_a_conditional_parameter_and_its_parent_each_get_their_own_credit(bonus, slope, expected):
    settings = uniform(100)
    for row in settings[::2]:
        row.update(optimizer="sgd", momentum=row.pop("a"))
    for row in settings[1::2]:
        row.update(optimizer="adam", beta=row.pop("a"))

    def score(row):
        return bonus * (row["optimizer"] == "sgd") + slope * (row.get("momentum", 0.5) - 0.5)

    assert set(significant(settings, noisy(score, settings))) == expected


def test_outliers_neither_hide_an_effect_nor_make_one():
    settings = uniform(64)
    scores = noisy(lambda row: row["a"], settings)
    by_b = sorted(range(64), key=lambda index: settings[index]["b"])
    scores[by_b[0]] = -1e300
    scores[by_b[-1]] = 1e12
    assert significant(settings, scores) == ["a"]


def test_the_parameter_that_makes_candidates_diverge_matters():
    settings = uniform(64)
    scores = noisy(lambda row: -math.inf if row["d"] > 0.7 else 0, settings)
    assert significant(settings, scores) == ["d"]


@pytest.mark.parametrize(
    ("count", "score"),
    [
        (12, lambda generator: generator.random()),
        (32, lambda generator: generator.random()),
        (32, lambda generator: generator.random() < 0.05),
    ],
)
def test_pure_noise_is_seldom_taken_for_an_effect(count, score):
    false_findings = 0
    for seed in range(100):
        generator = random.Random(f"scores {seed}")
        settings = uniform(count, seed, "abcdefghijkl")
        for row in settings:
            row["a"] = row["a"] < 0.05
        scores = [score(generator) for _ in settings]
        false_findings += bool(significant(settings, scores, is_adaptive=False))
    assert false_findings <= 8  # At a rate of 5%, 9 or more have a chance of 6%.


def test_a_parameter_that_only_follows_another_gets_no_credit():
    settings = uniform(100)
    for row in settings:
        row["b"] = row["a"] + 0.2 * row["b"]
    found = importances(settings, noisy(lambda row: -abs(row["a"] - 0.5), settings, 0.02))
    assert [each.key for each in found if each.is_significant] == ["a"]
    assert found[1].share < 0.02


def test_a_sampler_that_gathers_its_candidates_lends_no_importance():
    searches = [
        climbed(lambda row: -abs(row["a"] - row["b"]) - abs(row["a"] - 0.6) / 3, 64, seed)
        for seed in range(30)
    ]

    def false_findings(**options):
        return sum(bool(set(significant(*each, **options)) - {"a", "b"}) for each in searches)

    assert false_findings() <= 3 < false_findings(is_adaptive=False)
    peaks = [climbed(lambda row: -abs(row["a"] - 0.5), 64, seed) for seed in range(5)]
    assert [significant(*each) for each in peaks] == [["a"]] * 5


def test_a_lone_parameter_is_not_doubted_because_a_sampler_closed_in_on_its_peak():
    settings = [{"a": 0.3 + (-0.8) ** number * 0.3} for number in range(27)]
    [found] = importances(settings, [-abs(row["a"] - 0.3) for row in settings], is_adaptive=True)
    assert found.is_significant


def test_too_few_candidates_or_equal_scores_show_nothing():
    assert importances(uniform(9), list(range(9))) == []
    settings = [row | {"fixed": 1} for row in uniform(20)]
    found = importances(settings, [-math.inf] * 20)
    assert [(each.key, each.share, each.p_value) for each in found] == [(k, 0, 1) for k in KEYS]


@pytest.mark.parametrize(("statistic", "freedom"), [(3.841, 1), (5.991, 2), (11.07, 5), (26.3, 16)])
def test_the_tail_agrees_with_the_tables(statistic, freedom):
    assert chi_squared_tail(statistic, freedom) == pytest.approx(0.05, abs=1e-4)


# The loss is x, except that a large x fails. The other parameters do nothing.
TRAINER = """
[ "$2" -lt 80 ] || exit 1
echo "{\\"step\\": 1, \\"loss\\": $2}" > "$GEN_SWEEP_JOB_DIR/metrics.jsonl"
"""


@pytest.mark.parametrize("tune", [None, {"budget": 24, "sampler": "tpe"}])
def test_the_report_ranks_the_parameters_with_failures_as_the_worst(here, tune):
    (here.directory / "train.sh").write_text(TRAINER)
    search = {
        "x": {"from": 0, "to": 99},
        "kind": ["a", "b"],
        "<b>": {**UNIT, "when": {"kind": "b"}},
    }
    metric = {"name": "loss", "goal": "minimize"}
    here.experiment(
        command="sh train.sh", search=search, trials=24, metric=metric, tune=tune, parallel=1
    )
    gs.run("exp.py", tmux=False)
    [ranking] = gs.report("exp.py").importances()
    assert ranking.candidates == 24
    assert [each.key for each in ranking.importances if each.is_significant] == ["x"]

    text = here.gen_sweep("report", "exp.py", "-o", "page.html").stdout
    page = (here.directory / "page.html").read_text()
    for shown in (text, page):
        assert "among 24 candidates" in shown and re.search(r"(clear|likely) \(p", shown)
        assert shown.count("not distinguishable from noise") == 2
    assert "<th>&lt;b&gt;</th>" in page
