"""Empty cells, which stand for NaN in some files and for no evaluation in others."""

import json
import math
from pathlib import Path

import pytest
from support.results import reading

import gen_sweep.launcher as gs


def write(folder, rows):
    (folder / "a.csv").write_text(rows.replace(" ", "\n") + "\n")
    return folder


@pytest.mark.parametrize(
    "rows",
    [
        "step,r 10,1 20,2 30,",
        "step,loss,r 10,1, 20,1,1 30,1,2 40,,NA",
        "step,r 13,1 20,2 41,2 50,",
        "loss,r 1,1 1,2 1,",
        "step,r,test 10,1, 20,2, 30,, 30,,7",
        "step,r 1, 2,1 3, 4,1 5, 6,2 7, 8, 9, 10,",
        "step,key,value 1,r,1 1,x,0 2,r,2 2,x,0 3,r, 3,x,0",
    ],
    ids=["dense", "NA", "uneven", "no steps", "then a test", "sparse", "long form"],
)
def test_empty_cells_where_values_were_due_end_the_curve_badly(tmp_path, rows):
    found = reading(write(tmp_path, rows))
    assert (found.ends_unreadable, found.curve.values[-1]) == (True, 2)


@pytest.mark.parametrize(
    "rows",
    [
        "step,r 1, 2,1 3, 4,1 5, 6,2 7, 8,",
        "step,r 1,1 2,1 3, 4,2 5, 6, 7, 8, 9,",
        "step,r 10,1 20,2 23,",
        "step,r,test 10,1, 20,2, 30,,7",
        "step,r 10,2 20, 30,",
        "step,r 10,1 20,1 30, 40,2",
        "step,key,value 1,r,1 2,r,2 3,x,0",
    ],
    ids=["sparse", "episodes", "a last row", "a test", "once", "recovered", "long form"],
)
def test_other_empty_cells_are_only_rows_without_the_metric(tmp_path, rows):
    found = reading(write(tmp_path, rows))
    assert (found.ends_unreadable, found.curve.values[-1]) == (False, 2)


@pytest.mark.parametrize(("last", "ends_badly"), [({"r": None}, True), ({}, False)])
@pytest.mark.parametrize("attempts", [1, 2])
def test_null_is_an_empty_cell_and_a_missing_key_is_not(tmp_path, last, ends_badly, attempts):
    rows = [{"step": 1, "r": 1}, {"step": 2, "r": 2}, {"step": 3, **last}]
    (tmp_path / "a.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    assert reading(tmp_path, attempts=attempts).ends_unreadable == ends_badly


def test_a_seed_whose_nans_pandas_wrote_is_left_out_with_the_reason(here):
    import pandas as pd

    sweep = gs.Sweep("s", "true", metric="r", exclusive={"seed": [1, 2, 3]})
    gs.run(sweep, tmux=False, parallel=1)
    for job in gs.status(sweep):
        table = pd.DataFrame({"step": range(10, 101, 10)})
        table["r"] = table.step + float(job.params["seed"])
        if job.params["seed"] == 2:
            table.loc[table.step > 80, "r"] = math.nan
        table.to_csv(Path(job.dir, "p.csv"), index=False)
    report = gs.report(sweep)
    [group] = report.groups
    assert (group.mean, group.not_counted) == (102, {"with a last value that is no number": 1})
    assert "may stand for NaN" in report.explain()[-1].dropped[0]
    assert gs.report(sweep, at=80).groups[0].n == 3
