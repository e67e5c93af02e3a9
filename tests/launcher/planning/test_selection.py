from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

import gen_sweep.launcher as gs
from gen_sweep.launcher.parameters.conditions import Condition
from gen_sweep.launcher.planning.shares import Share


@pytest.mark.parametrize(
    ("jobs", "sizes"), [(21, [3, 3, 3, 3, 3, 2, 2, 2]), (9, [2, 1, 1, 1, 1, 1, 1, 1])]
)
def test_no_machine_is_left_without_work(jobs, sizes):
    assert [len(Share(index, 8).cut(range(jobs))) for index in range(8)] == sizes


@given(st.integers(0, 200), st.integers(1, 30))
def test_shares_cover_every_job_once_in_order(jobs, machines):
    shares = [Share(index, machines).cut(range(jobs)) for index in range(machines)]
    sizes = [len(share) for share in shares]
    assert [job for share in shares for job in share] == list(range(jobs))
    assert sizes == sorted(sizes, reverse=True)
    assert sizes[0] - sizes[-1] <= 1


@pytest.mark.parametrize(
    ("condition", "value", "holds"),
    [
        ("k=hopper-*", "hopper-medium-v2", True),
        ("k=hopper", "hopper-medium-v2", False),
        ("k=1,2", 2, True),
        ("k=1", 10, False),
        ("k=1", True, False),
        ("k=true", True, True),
        ("k=1e-4", 0.0001, True),
        ("k=[64,64]", [64, 64], True),
    ],
)
def test_where(condition, value, holds):
    assert Condition.parse(condition).holds({"k": value}) is holds


@pytest.mark.parametrize(
    ("condition", "kept"),
    [
        ("x=0.1", ["0.10", 0.1]),
        ("x=1e-1,3", ["0.10", 0.1, 3]),
        ("x='0.10'", ["0.10"]),
        ("x<1e-3", [1e-4]),
        ("x >= 0.1", ["0.10", 0.1, 3]),
        ("x!=0.1", [1e-4, 3, True, "a<b", None]),
        ("x=a<b", ["a<b"]),
    ],
)
def test_where_compares_numbers_as_numbers(condition, kept):
    values = ["0.10", 0.1, 1e-4, 3, True, "a<b", None]
    assert [x for x in values if Condition.parse(condition).holds({"x": x})] == kept


@pytest.mark.parametrize("width", [range(6), range(1000)], ids=["small", "too large to list"])
def test_a_sample_can_keep_every_seed_of_its_settings(width, caplog):
    def drawn(**settings):
        sweep = gs.Sweep(
            "s",
            "true",
            exclusive={"a": range(3), "b": width, "c": width, "seed": [1, 2, 3]},
            **settings,
        )
        return Counter(
            (job.params["a"], job.params["b"], job.params["c"]) for job in gs.jobs(sweep)
        )

    few, more = (drawn(sample=size, sample_groups=True) for size in (4, 6))
    assert list(few.values()) == [3] * 4 and few < more and not caplog.text
    assert drawn(sample=10).total() == 10 and "lose some of their seeds" in caplog.text


def test_a_commit_that_looks_like_a_number_reaches_the_job_as_typed():
    jobs = gs.jobs(gs.Sweep("s", "true", shuffle_seed=None), set="commit=41237e12,1234567e1,250e3")
    assert [job.argv[-1] for job in jobs] == ["41237e12", "1234567e1", "250000.0"]
