"""Tables fit the line that they are put on, as pdfLaTeX sets them."""

import random
import re
import subprocess
from pathlib import Path

import pytest
from support.lab import require_programs

import gen_sweep.launcher as gs

METHODS = ["Ours", "DrQ-v2", "SAC (from pixels)", "TD-MPC2", "Dreamer V3", "no target network"]
TASKS = ["cheetah_run", "Walker Walk", "antmaze-large-navigate", "Hopper-v4", "cup catch", "pong"]


def write_table(name, methods, tasks, scale=1000, **keywords):
    rng = random.Random(name)
    rows = ["method,task,seed,score,mean,std,n"]
    for number in range(methods):
        method = METHODS[number % 6] + "+" * (number // 6)
        for task in TASKS[:tasks]:
            scores = [rng.uniform(-scale, scale) for _ in range(3)]
            if number == 2:
                rows.append(f"{method},{task},,,{scores[0]},{abs(scores[1])},10")
            else:
                rows += [f"{method},{task},{s},{score},,," for s, score in enumerate(scores)]
    rows.append("Ours,cheetah_run,9,nan,,,")
    Path(f"{name}.csv").write_text("\n".join(rows))
    return gs.report(f"{name}.csv", output=f"{name}.tex", **keywords)


@pytest.mark.parametrize(
    ("options", "packages", "environment"),
    [
        ("twocolumn", "booktabs", "table"),
        ("twocolumn", "booktabs,amsmath,array,graphicx", "table*"),
        ("11pt", "booktabs", "table"),
    ],
)
def test_tables_fit_one_or_two_columns(tmp_path, monkeypatch, options, packages, environment):
    require_programs("pdflatex", "pdftotext")
    monkeypatch.chdir(tmp_path)
    reports = {
        "one": write_table("one", 1, 1),
        "four": write_table("four", 4, 6, baseline="Ours", digits=1),
        "tiny": write_table("tiny", 4, 2, scale=1e-6, shared_scale=True),
        "nine": write_table("nine", 9, 3, digits=1),
        "turned": write_table("turned", 4, 6, transpose=True, digits=1),
        "gaps": write_table("gaps", 5, 3, baseline="Ours", difference=True),
    }
    tables = "".join(
        rf"\begin{{{environment}}}\centering\input{{{name}}}\end{{{environment}}}\clearpage"
        for name in reports
    )
    preamble = rf"\documentclass[{options}]{{article}}\usepackage{{{packages}}}"
    Path("paper.tex").write_text(rf"{preamble}\begin{{document}}{tables}\end{{document}}")
    subprocess.run(["pdflatex", "-halt-on-error", "paper"], check=True, capture_output=True)
    assert not re.findall("Overfull.*|Float too large.*", Path("paper.log").read_text("latin-1"))

    printed = subprocess.check_output(["pdftotext", "-layout", "paper.pdf", "-"], text=True)
    for name, page in zip(reports, printed.split("\f"), strict=False):
        if name in ("four", "nine", "turned"):
            for group in reports[name].groups:
                assert f"{abs(group.mean):.1f}" in page
            assert "published" in page
    four_columns = printed.split("\f")[1]
    assert four_columns.count("task") == 1, "four methods need no second block"
