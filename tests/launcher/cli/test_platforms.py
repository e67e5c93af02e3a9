import sys

import pytest
from support.results import report, scored_sweep

import gen_sweep.launcher as gs


def test_a_report_is_the_same_in_an_ascii_locale(lab):
    scored_sweep(lab, exclusive={"seed": [1, 2]})
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    for flags in ([], ["--format", "markdown"]):
        table = report(lab, *flags).stdout
        assert "±" in table and report(lab, *flags, env=ascii_only).stdout == table
    report(lab, "-o", "table.md", "-o", "table.html", env=ascii_only)
    assert all("±" in (lab.directory / name).read_text() for name in ("table.md", "table.html"))
    assert "±" in report(lab, command="best", env=ascii_only).stdout
    report(lab, "-o", "tuned.py", command="best", env=ascii_only)
    assert "±" in (lab.directory / "tuned.py").read_text()


def test_a_launch_off_linux_is_refused_and_a_dry_run_is_not(here, monkeypatch):
    here.experiment()
    monkeypatch.setattr(sys, "platform", "darwin")
    for launch in (gs.plan, gs.run):
        with pytest.raises(gs.SweepError, match="needs Linux"):
            launch("exp.py")
    assert gs.run("exp.py", dry_run=True).ok and "runs" not in here.files()
