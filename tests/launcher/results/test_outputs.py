"""Users' text stays text, as each format's real reader sees it."""

import base64
import csv
import html
import re
import shutil
import xml.etree.ElementTree as ElementTree

import pytest
import yaml
from markdown_it import MarkdownIt
from support.lab import Lab, require_programs
from support.results import report, scored_sweep

TASKS = [
    *("[bold]x[/bold]", "*a* _b_ `c`", "a|b", "<script>alert(1)</script>", "=1+1", "-x", "@me"),
    *("50% & $x_1$ #{}~^\\input{y}", "é λ中", "(a)--b", '"q", it\'s', "&amp; http://a.b"),
]


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("outputs"))
    grid = {"task": TASKS, "note": ["_a\nb\x1b[2J", "\udcff"], "seed": [1, 2]}
    scored_sweep(lab, name="<i>$study", exclusive=grid, good_config={"a|b": {"score": 1e12}})
    yield lab
    lab.close()


def written(lab, name):
    report(lab, "-o", name)
    return lab.directory / name


def test_the_terminal(lab):
    text = report(lab).stdout
    assert all(task in text for task in TASKS)
    assert "\x1b" not in text


def test_markdown(lab):
    page = MarkdownIt().enable("table").render(written(lab, "t.md").read_text())
    assert list(map(html.unescape, re.findall("<tr>\n<td.*?>([^<]*)</td>", page)))[:-1] == TASKS


def test_csv(lab):
    with written(lab, "t.csv").open(newline="", errors="surrogateescape") as file:
        rows = list(csv.DictReader(file))
    expected = [f"'{task}" if task[0] in "=-@" else task for task in TASKS]
    assert [row["task"] for row in rows[::2]] == expected
    assert (rows[0]["note"], float(rows[0]["mean"])) == ("_a\nb\x1b[2J", pytest.approx(1.15))


def test_latex_compiles(lab):
    require_programs("pdflatex", "pdftotext")
    written(lab, "t.tex")
    document = r"\documentclass{article}\usepackage{booktabs}"
    body = r"\pdfpagewidth=40cm\begin{document}\input{t}\end{document}"
    (lab.directory / "paper.tex").write_text(document + body)
    lab.call(shutil.which("pdflatex"), "-halt-on-error", "-no-shell-escape", "paper.tex")
    text = lab.call("pdftotext", "-layout", "paper.pdf", "-").stdout
    for task in ("[bold]x[/bold]", "a|b", "<script>alert(1)</script>", "50% & $x", "(a)--b"):
        assert task in text
    assert "\\input{y}" in text
    assert "[U+4E2D]" in text


def test_the_page_and_its_plot(lab):
    page = written(lab, "t.html").read_text()
    tags = set(re.findall(r"<([a-z]+)", page))
    assert not tags & {"script", "i", "link", "a"}
    assert list(map(html.unescape, re.findall("<tr><th>([^<]*)</th><td", page)))[:-1] == TASKS
    assert page.count("scorer.py --task") == 4 * len(TASKS)
    plot = ElementTree.fromstring(base64.b64decode(re.search('base64,([^"]+)', page)[1]))
    assert {text.strip() for text in plot.itertext()} >= {*TASKS, r"note=_a\nb\x1b[2J"}


def test_images(lab):
    report(lab, "--where", "task=50*,é*", "-o", "plots/t.PNG", "-o", "t.pdf")
    assert (lab.directory / "plots/t.PNG").read_bytes().startswith(b"\x89PNG")
    assert b"/Type3" not in (lab.directory / "t.pdf").read_bytes()


def test_best_as_python_and_as_yaml(lab):
    loaded = {}
    exec(report(lab, "-o", "best.yaml", command="best").stdout, loaded)
    assert list(loaded["good_config"]) == TASKS
    assert loaded["good_config"]["a|b"] == {"score": 1e12, "note": "_a\nb\x1b[2J"}
    stored = yaml.safe_load((lab.directory / "best.yaml").read_text())
    assert stored["good_config"] == loaded["good_config"]
