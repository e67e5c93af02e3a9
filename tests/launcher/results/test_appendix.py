"""The appendix says what ran, and counts every hour once."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.lab import require_programs
from support.paper import log_rows
from support.tuning import tuned

import gen_sweep.launcher as gs
from gen_sweep.launcher.backends.registry import open_study
from gen_sweep.launcher.cli.main import main
from gen_sweep.launcher.planning.hosts import Host
from gen_sweep.launcher.records.attempts import Span
from gen_sweep.launcher.records.hosts import KnownHost
from gen_sweep.launcher.results.appendix.costs import Cost, costs_of
from gen_sweep.launcher.state.listings import to_listing
from gen_sweep.launcher.store.folder import RunFolder
from gen_sweep.launcher.store.hosts import HostFiles

HOUR = 3600
# The job with the highest x scores best.
SCORE = """sh -c 'while [ "$1" != --x ]; do shift; done; echo "{\\"score\\": $2}" > \
$GEN_SWEEP_JOB_DIR/log.json' sh"""


def ran(name="one", command="true", **settings):
    sweep = gs.Sweep(name, command, parallel=1, **settings)
    gs.run(sweep, tmux=False)
    return sweep


def tables(text):
    """Return each table's rows by their first cell, under its section's title and its heading."""
    found = {}
    for section in re.sub(r"\\(.)", r"\1", text).split("## ")[1:]:
        title = section.partition("\n")[0]
        for heading, body in re.findall(r"\*\*(.*?)\.\*\*.*\n\n((?:\|.*\n)+)", section):
            rows = [[cell.strip() for cell in row.split("|")[1:-1]] for row in body.splitlines()]
            found[title, heading] = {row[0]: row[1:] for row in rows[2:]}
    return found


def edit(path, drop=(), **values):
    record = json.loads(Path(path).read_text()) | values
    Path(path).write_text(json.dumps({k: v for k, v in record.items() if k not in drop}))


def set_times(job_id, attempt, start, hours, cpu_hours=0, stage="one", **claim):
    """Rewrite an attempt's records, as if it had run for this long from the hour `start`."""
    stem = f"runs/{stage}/attempts/{job_id}.{attempt}"
    edit(f"{stem}.claim", started=start * HOUR, **claim)
    edit(f"{stem}.outcome", ended=(start + hours) * HOUR, cpu_seconds=cpu_hours * HOUR)
    return stem


def ids(name="one", key="seed"):
    return {job.params[key]: job.id for job in gs.status(f"runs/{name}")}


def test_processes_and_gpus_are_shared_out_once():
    spans = [
        Span(1, "done", "pack", ("a",), started=0, seconds=4),  # its result came early
        Span(1, "done", "pack", ("a",), started=0, seconds=10, cpu_seconds=30),
        Span(1, "done", "wide", ("a", "b"), started=6, seconds=8, cpu_seconds=1),
        Span(1, "done"),
        Span(1, "lost", "gone", ("b",), started=20, seconds=None),
    ]
    # The pack has `a` alone for 6 s and halved for 4. The wide job has 2 + 4 of `a`, and 8 of `b`.
    assert costs_of(spans) == [
        Cost(5, 4, 15),
        Cost(5, 4, 15),
        Cost(8, 14, 1),
        Cost(0, 0, 0),
        Cost(None, None, None),
    ]


def test_all_work_is_itemised_and_a_stage_that_two_sweeps_need_counts_once(here):
    data = gs.Sweep("data", "true", base={"seed": 0})
    Path("job.sh").write_text('[ "$4" != 3 ]')

    def sweep(name, seeds):
        settings = {"needs": [data], "base": {"model": "{needs.data}/m.pt"}, "parallel": 1}
        return gs.Sweep(name, "sh job.sh", exclusive={"seed": seeds}, **settings)

    gs.run(sweep("one", [1, 2, 3, 4, 5]), tmux=False)
    gs.rerun("runs/one", where="seed=1", stage="one", tmux=False)
    gs.run(sweep("two", [1]), tmux=False)
    one = {job.params["seed"]: job.id for job in gs.status("runs/one", stage="one")}
    set_times(one[1], 1, start=0, hours=8, cpu_hours=1, gpu="0")
    set_times(one[1], 2, start=10, hours=2, cpu_hours=4, gpu="0,1")
    set_times(one[2], 1, start=20, hours=6, cpu_hours=2, gpu="0")
    set_times(one[3], 1, start=30, hours=1, gpu="0")
    set_times(one[4], 1, start=40, hours=16, gpu="0")
    lost = set_times(one[5], 1, start=60, hours=0, gpu="0", started_on_disk=61 * HOUR, boot="old")
    os.unlink(f"{lost}.outcome")
    os.utime(f"{lost}.child", (0, 61 * HOUR))
    os.utime(f"{lost}.claim", (0, 61.5 * HOUR))
    [two] = gs.status("runs/two", stage="two")
    set_times(two.id, 1, start=24, hours=2, stage="two", gpu="0")  # beside seed 2 of the other
    set_times(ids("data")[0], 1, start=-100, hours=100, cpu_hours=200, stage="data")

    study = gs.Study([sweep("one", [1, 2, 3, 5]), sweep("two", [1])], {"two": "Two"}, order=["Two"])
    text = gs.appendix(study)
    found = tables(text)
    assert found["one", "All compute"] == {
        "Finished runs (2 attempts)": ["8.00", "9.00", "6.00"],
        "Failed (1 attempt)": ["1.00", "1.00", "0"],
        "Lost (1 attempt)": ["0.500", "0.500", "unknown"],
        "Run again from the start (1 attempt)": ["8.00", "8.00", "1.00"],
        "No longer in the grid (1 attempt)": ["16.0", "16.0", "0"],
        "Total": ["33.5", "34.5", "at least 7.00"],
    }
    assert found["one", "Compute for each run"]["GPU-hours"] == ["4.50", "4.00", "5.00"]
    assert list(found["Compute in total", "By method and stage"].items()) == [
        ("Two", ["2.00", "1.00", "0"]),
        ("one", ["33.5", "34.5", "at least 7.00"]),
        ("data (an earlier stage)", ["100", "0", "200"]),
        ("Total", ["136", "35.5", "at least 207"]),
    ]
    assert found["one", "Shared hyperparameters"] == {"model": ["<output of data>/m.pt"]}
    assert "**Seeds.** 1, 2." in text and "processor time of 1 attempt was not recorded" in text
    assert gs.appendix(study) == text

    for ending in ("claim", "child"):  # as `cp -r` leaves them
        os.utime(f"{lost}.{ending}")
    assert tables(gs.appendix(study))["one", "All compute"]["Lost (1 attempt)"] == ["unknown"] * 3


def test_pruned_work_counts_also_once_its_output_is_cleaned_away(here):
    tuned(here, budget=2, exclusive={"x": [0.3, 0.8, 0.9], "seed": [1]}, env={"SECONDS_EACH": "0"})
    gs.run("exp.py", tmux=False)
    pruned = [job for job in gs.status("exp.py") if job.state == "pruned"]
    before = tables(gs.appendix("exp.py"))["study", "All compute"]
    assert pruned and any(kind.startswith("Pruned") for kind in before)
    gs.clean("exp.py", remove=True)
    assert not os.path.exists(pruned[0].dir)
    assert tables(gs.appendix("exp.py"))["study", "All compute"] == before


def test_jobs_that_a_pack_hands_back_cost_nothing_there(here):
    ran(exclusive={"seed": [1, 2, 3]}, pack=3)  # `true` never opens its pack
    assert len(list(Path("runs/one/attempts").glob("*.claim"))) == 5
    work = tables(gs.appendix("runs/one"))["one", "All compute"]
    assert list(work) == ["Finished runs (3 attempts)", "Total"]


def test_a_schedulers_gpus_are_not_shared_though_each_is_number_0(here):
    ran(exclusive={"seed": [1, 2]})
    for number, job_id in enumerate(ids().values()):
        set_times(job_id, 1, start=0, hours=3, gpu="0", allocation=number)
    assert tables(gs.appendix("runs/one"))["one", "All compute"]["Total"][1] == "6.00"


def test_earlier_attempts_on_a_hosts_own_disk_count(here):
    sweep = ran(command="test -e mended", base={"seed": None})
    [job] = gs.status(sweep)
    set_times(job.id, 1, start=0, hours=5, gpu="0")
    gs.run(sweep, tmux=False)
    stem = set_times(job.id, 2, start=6, hours=2, gpu="0")

    def compute_seen_from_hub():
        statuses = open_study().look().at(RunFolder("runs/one")).statuses
        hub = RunFolder("hub/runs/one")
        hub.create()
        host = HostFiles(hub, "gpu1")
        host.remember(KnownHost(Host("gpu1"), "gpu1", shared=False, hub="hub"))
        host.write_listing(to_listing(statuses))
        return tables(gs.appendix(hub.path, ssh=False))["one", "All compute"]["Total"][1]

    assert compute_seen_from_hub() == "7.00"
    edit(f"{stem}.claim", drop=["earlier"])
    assert compute_seen_from_hub() == "at least 2.00"


def test_a_winner_its_search_and_its_variants_are_given_and_a_copy_costs_nothing(here):
    def study(budget):
        search = gs.Sweep(
            "tuned",
            SCORE,
            exclusive={"x": [9, 2, 1, 0], "seed": [1]},
            tune={"budget": budget},
            metric="score",
            parallel=1,
        )
        return gs.Sweep(
            "final",
            "true",
            needs=[search],
            base={"x": "{needs.tuned.x}", "api_key": "hush", "data": os.path.abspath("sets")},
            exclusive={"task": ["hop", "run"], "seed": [7]},
            good_config={"hop": {"gamma": 0.9}},
            defaults={"bonus": 1},
            ablate={"plain": {"bonus": 0}},
            parallel=1,
        )

    gs.run(study(4), tmux=False)
    for job in gs.status("runs/final", stage="final"):
        set_times(job.id, 1, start=0, hours=1, stage="final")
    gs.run(study(5), tmux=False)
    assert len(gs.status("runs/final", stage="final")) == 8
    found = tables(gs.appendix(study(5)))
    shared = {"x": ["9"], "api_key": ["<secret1>"], "data": ["./sets"], "bonus": ["1"]}
    assert found["final", "Shared hyperparameters"] == shared
    assert found["final", "Hyperparameters for each task"] == {"hop": ["0.9"], "run": ["not set"]}
    assert found["final", "Variants"] == {"plain": ["bonus = 0"]}
    assert found["final", "All compute"].keys() == {"Finished runs (4 attempts)", "Total"}
    assert found["final", "All compute"]["Total"][0] == "4.00"
    stage = "tuned (an earlier stage)"
    assert found[stage, "Search budget"] == {"all": ["5", "4.0", "4"]}
    assert "Other candidates (3 attempts)" in found[stage, "All compute"]


def test_the_search_space_has_what_was_never_tried(here):
    search = {"lr": {"from": 1e-4, "to": 0.1, "log": True}, "m": {"values": [0, 1], "when": "x>1"}}
    sweep = ran(command=SCORE, base={"x": 2}, search=search, trials=2)
    assert tables(gs.appendix(sweep))["one", "Search space"] == {
        "lr": ["log-uniform from 0.0001 to 0.1"],
        "m": ["0, 1, if x>1"],
    }
    sweep = ran("two", SCORE, exclusive={"x": [1, 2, 3]}, tune={"budget": 1}, metric="score")
    for source in (sweep, "runs/two"):
        found = tables(gs.appendix(source))
        assert found["two", "Search space"] == {"x": ["1, 2, 3"]}
        assert found["two", "Search budget"] == {"all": ["1", "1.0", "1"]}


def test_hardware_versions_and_processor_time_are_recorded_and_never_invented(here):
    here.gpus(0)
    Path("job.py").write_text(
        "import time\nwhile time.process_time() < 0.2:\n    pass\nimport yaml"
    )
    ran(command="{python} job.py", exclusive={"seed": [1, 2]})
    found = tables(gs.appendix("runs/one"))
    [(cpu, (memory, gpus, jobs))] = found["one", "Hardware"].items()
    assert f"{os.cpu_count()} thread" in cpu and memory.endswith(" GiB")
    assert (gpus, jobs) == ("1 x A100 (39 GiB)", "2")
    assert found["one", "Versions"]["Python"] == [sys.version.split()[0]]
    assert "numpy" in found["one", "Versions"] and "pytest" not in found["one", "Versions"]
    assert 0.199 < float(found["one", "Compute for each run"]["CPU-hours"][1]) * HOUR < 5

    [setup] = Path("runs/one/code/setups").iterdir()
    old = shutil.copy(setup, setup.with_stem("old"))
    new_fields = ["cpu", "cpu_threads", "memory_mb", "gpu_memory_mb"]
    edit(old, drop=new_fields, packages={"numpy": "1.0+g12ab34cd"})
    edit(f"runs/one/attempts/{ids()[1]}.1.outcome", drop=["cpu_seconds"], setup="old")
    text = gs.appendix("runs/one")
    found = tables(text)
    assert found["one", "Hardware"]["not recorded"] == ["not recorded", "1 x A100", "1"]
    assert found["one", "Versions"]["numpy"][0].startswith("1.0 (1 run), ")
    assert "not the same for all runs" in text
    assert "CPU-hours (known for 1)" in found["one", "Compute for each run"]


def test_the_command_and_a_studys_output_write_the_same_and_refuse_other_forms(here, capfd):
    Path("sac.csv").write_text("method,task,mean\nSAC,hop,3\n")
    Path("study.yaml").write_text("{study: [sac.csv], outputs: {a.tex: appendix}}")
    gs.report("study.yaml")
    assert main(["appendix", "study.yaml", "--format", "latex"]) == 0
    assert capfd.readouterr().out == Path("a.tex").read_text()
    assert "results of SAC come from a table" in gs.appendix("study.yaml", output="a.md")
    with pytest.raises(gs.SweepError, match=r"ends in \.tex\."):
        gs.appendix("study.yaml", format="latex", output="a.md")
    with pytest.raises(gs.SweepError, match=r"a\.pdf: name a file that ends in \.md, \.tex"):
        gs.report(gs.Study(["sac.csv"], outputs={"a.pdf": "appendix"}))
    with pytest.raises(gs.SweepError, match="nothing has been launched"):
        gs.appendix(gs.Sweep("new", "true"))


def test_latex_fits_one_or_two_columns_and_runs_over_pages(here):
    require_programs("pdflatex", "pdftotext")
    awkward = {
        "W" * 60: "M" * 300,
        "layers": list(range(1500)),
        "signs": r"50% & #1 {a} \b ~^ $x$ -- <é> [1] 中文中文中文",
        "a_rather_long.dotted.name/with-all_sorts": "https://example.org/" + "part/" * 30,
    }
    own = {
        f"task_{n}": {f"parameter_number_{k}": n * k + 0.123456789 for k in range(7)}
        for n in (1, 2)
    }
    sweep = ran(base=awkward, exclusive={"task": list(own), "seed": [1]}, good_config=own)
    tasks = [f"antmaze-giant-navigate-singletask-{number}-v0" for number in range(70)]
    for number, task in enumerate(tasks):
        log_rows(f"old/{task}/seed{number}", [{"score": 1}])
    labels = {"one": "A method_with a name that is " + "exceedingly" * 6 + " long"}
    gs.appendix(gs.Study([sweep, "old/{task}/seed{seed}"], labels), output="appendix.tex")
    body = r"\begin{document}\input{appendix}\onecolumn\input{appendix}\end{document}"
    preamble = r"\documentclass[11pt,twocolumn]{article}\usepackage{booktabs}"
    Path("paper.tex").write_text(preamble + body)
    subprocess.run(["pdflatex", "-halt-on-error", "paper"], check=True, capture_output=True)
    assert not re.findall("Overfull.*", Path("paper.log").read_text("latin-1"))
    printed = subprocess.check_output(["pdftotext", "-raw", "paper.pdf", "-"], text=True)
    assert printed.count("\f") > 4
    for text in ("50% & #1", "1499]", "12.123456789", tasks[-1].replace("-", "")):
        assert text.replace(" ", "") in re.sub(r"[\s-]", "", printed)
