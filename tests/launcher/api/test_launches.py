"""Listing, launching and steering from Python."""

import dataclasses
import gc
import json
import logging
import os
import re
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.lab import PROBE, is_running
from support.values import AWKWARD

import gen_sweep.launcher as gs
from gen_sweep.launcher import Sweep, SweepError
from gen_sweep.launcher.cli.main import main
from gen_sweep.launcher.parameters.overrides import as_assignments, parse_overrides


def sweep(**settings):
    return Sweep("study", PROBE, **{"parallel": 2, "shuffle_seed": None, **settings})


def values(key, *arguments, **keywords):
    return [job.params[key] for job in gs.jobs(*arguments, **keywords)]


def printed(capfd, *words):
    assert main([*words, "--json"]) == 0
    return [json.loads(line) for line in capfd.readouterr().out.splitlines()]


def test_a_file_a_sweep_and_a_run_folder_have_the_same_jobs(here):
    here.experiment(exclusive={"lr": [0.1, 0.2], "seed": [1, 2]}, shuffle_seed=None)
    listed = gs.jobs("exp.py")
    assert listed == gs.jobs(sweep(exclusive={"lr": [0.1, 0.2], "seed": [1, 2]}))
    assert here.files() == ["exp.py", "probe.py"]
    launch = gs.plan(here.directory / "exp.py")
    assert (launch.ok, launch.granted, launch.starts[0].output) == (True, 4, "run_all.json")
    assert gs.jobs("runs/study") == listed
    assert gs.jobs("runs/study", where={"lr": 0.2}) == listed[2:]


def test_objects_are_frozen_and_their_fields_are_the_json_keys(here, capfd):
    here.experiment(exclusive={"exit": [0, 3]})
    gs.run("exp.py", tmux=False)
    for found, words in ((gs.jobs, ["exp.py", "--dry-run"]), (gs.status, ["status", "exp.py"])):
        assert list(map(dataclasses.asdict, found("exp.py"))) == printed(capfd, *words)
        with pytest.raises(dataclasses.FrozenInstanceError):
            found("exp.py")[0].id = "other"


def test_set_where_and_shares_take_python_values_or_text(here):
    grid = sweep(base={"dims": [8, 8]}, exclusive={"task": ["a,b", "a", "bb"], "lr": [0.1, 1e-4]})
    assert values("task", grid, where={"lr": 1e-4, "task": "a,b"}) == ["a,b"]
    assert values("task", grid, where={"task": ["a", "b*"], "lr": np.float32(0.1)}) == ["a", "bb"]
    assert values("task", grid, where=["task=a,bb", "lr=1e-4"]) == ["a", "bb"]
    assert len(gs.jobs(grid, where={"dims": [8, 8]}, machine_idx=1, total_machine_num=3)) == 2
    one = {"task": "x", "lr": 1}
    assert values("dims", grid, set={**one, "dims": [[1], [2, 3]]}) == [[1], [2, 3]]
    assert values("seed", grid, set={**one, "seed": {"from": 1, "to": 3}}) == [1, 2, 3]
    assert gs.jobs(grid, set={"seed": range(2)}) == gs.jobs(grid, set="seed=0,1")
    assert values("note", grid, set={**one, "note": AWKWARD}) == AWKWARD


scalars = st.none() | st.booleans() | st.integers() | st.floats(-1e99, 1e99) | st.text()


@given(st.lists(scalars | st.lists(scalars), min_size=1))
def test_a_set_is_stored_as_text_that_gives_the_same_values_back(axis):
    def spelt(value):  # 1e-100 comes back as its digits, which reach a job as the number's do
        return (
            list(map(spelt, value)) if isinstance(value, list) else (str(value), type(value) is str)
        )

    assert spelt(parse_overrides(as_assignments({"k": axis}))["k"]) == spelt(axis)


def test_it_is_silent_and_speaks_through_the_log_and_the_callback(here, capfd, caplog):
    caplog.set_level(logging.INFO, "gen_sweep")
    events = []
    noisy = sweep(base={"say": "hi"}, exclusive={"exit": [0, 1, 1]})
    launch = gs.run(noisy, tmux=False, progress=events.append)
    assert (launch.ok, launch.counts) == (False, {"done": 1, "failed": 1})
    assert (events[0], events[-1]) == (launch.starts[0], gs.Waiting(launch.counts))
    assert "1 duplicate job" in caplog.text
    assert "exit code 1" in caplog.text
    assert [chunk.data for chunk in gs.logs(noisy, state="done")] == [b"hi\n"]
    assert capfd.readouterr() == ("", "")
    assert gc.isenabled()


def test_with_no_logging_set_up_even_a_warning_prints_nothing(here):
    here.experiment(exclusive={"seed": [1, 1]})
    script = "import gen_sweep.launcher as gs; assert gs.run('exp.py', tmux=False).ok"
    result = here.call(sys.executable, "-c", script)
    assert result.stdout + result.stderr == ""


def test_threads_launch_side_by_side_and_one_stops_another(here):
    here.experiment(name="other", exclusive={"seed": [1, 2]})
    waiting = sweep(base={"wait_for": "never"})
    with ThreadPoolExecutor() as pool:
        launches = [pool.submit(gs.run, source, tmux=False) for source in (waiting, "exp.py")]
        assert launches[1].result().ok
        here.wait_for_starts(3)
        assert [job.state for job in next(gs.watch(waiting))] == ["running"]
        assert gs.stop(waiting).running == [gs.jobs(waiting)[0].id]
        assert launches[0].result().counts == {"stopped": 1}
    assert [found.folder.name for found in gs.sweeps()] == ["other", "study"]


def test_an_interrupt_lets_jobs_save_and_then_reaches_the_caller(here):
    def interrupt(event):
        if isinstance(event, gs.Waiting) and here.starts() and not sent:
            sent.append(os.kill(os.getpid(), signal.SIGTERM))

    sent, before = [], signal.getsignal(signal.SIGTERM)
    saving = sweep(base={"wait_for": "never", "exit_on_sigterm": 0})
    with pytest.raises(KeyboardInterrupt):
        gs.run(saving, tmux=False, progress=interrupt)
    [job] = gs.status(saving)
    assert (job.state, os.path.exists(f"{job.dir}/saved")) == ("stopped", True)
    assert signal.getsignal(signal.SIGTERM) == before


def test_a_callback_that_raises_leaves_no_worker_behind(here):
    with pytest.raises(ZeroDivisionError):
        gs.run(
            sweep(base={"wait_for": "never"}),
            tmux=False,
            progress=lambda _: here.starts() and 1 / 0,
        )
    assert not any(is_running(here.starts()[0][key]) for key in ("worker", "pid"))


def test_jobs_whose_plan_has_vanished_are_not_taken_for_done(here):
    def remove_plans(event):
        if isinstance(event, gs.Started):
            shutil.rmtree("runs/study/plans")

    launch = gs.run(sweep(), tmux=False, progress=remove_plans)
    assert (launch.ok, launch.counts) == (False, {"pending": 1})


def test_rerun_chooses_by_id_and_an_empty_list_chooses_nothing(here):
    grid = sweep(exclusive={"seed": [1, 2]})
    gs.run(grid, tmux=False)
    for choice in ({"ids": []}, {"state": []}):
        assert gs.status(grid, **choice) == []
        with pytest.raises(SweepError, match="no job of study is selected"):
            gs.rerun(grid, tmux=False, **choice)
    assert gs.rerun("runs/study", gs.jobs(grid)[1].id[:6], tmux=False).ok
    assert [job.attempts for job in gs.status(grid)] == [1, 2]


def test_an_edited_sweep_withdraws_its_pending_jobs_but_not_those_of_another_set(here):
    gs.plan(sweep(exclusive={"seed": [1, 2]}))
    gs.plan(sweep(exclusive={"seed": [1, 2]}), set={"seed": 7})
    assert "Withdrew 1 pending job" in gs.plan(sweep(exclusive={"seed": [1]})).starts[0].notes[0]
    assert [job.params["seed"] for job in gs.status("runs/study")] == [1, 7]


def test_smoke_runs_in_a_scratch_folder(here):
    launch = gs.run(sweep(exclusive={"task": ["a", "b"]}, smoke={"steps": 1}), smoke=True)
    assert (launch.counts, os.path.exists(launch.folder)) == ({"done": 2}, False)


def test_a_file_sees_its_neighbours_as_they_are_now_and_leaves_this_process_alone(here):
    (here.directory / "sub").mkdir()
    source = "import os, tuned; os.chdir('sub')\nsweep = Sweep('s', 'true', base={'lr': tuned.lr})"
    here.write(source)
    before = list(sys.path), list(sys.argv), os.getcwd()
    for lr in (1, 2):
        (here.directory / "tuned.py").write_text(f"lr = {lr}")
        assert values("lr", "exp.py") == [lr]
    assert (sys.path, sys.argv, os.getcwd()) == before


@pytest.mark.parametrize(
    ("function", "keywords", "expected"),
    [
        (gs.run, {"paralel": 2}, "run() has no keyword 'paralel'. Did you mean 'parallel'?"),
        (gs.run, {"no_tmux": True}, "Write tmux=False."),
        (gs.run, {"wait": "no"}, "wait must be True or False, not 'no'"),
        (gs.run, {"parallel": True}, "parallel must be a whole number"),
        (gs.run, {"parallel": 0}, "from 1 to"),
        (gs.run, {"gpus": 1}, "gpus must be text, or a list"),
        (gs.run, {"progress": "yes"}, "progress must be a function"),
        (gs.run, {"hosts": ["a"], "slurm": True}, "Choose one place"),
        (gs.run, {"hosts": []}, "names no host"),
        (gs.run, {"slurm": True, "tmux": False}, "does not go with --slurm"),
        (gs.plan, {"output": "a.txt"}, "ends in .json"),
        (gs.jobs, {"where": {"sed": 1}}, "Did you mean 'seed'?"),
        (gs.jobs, {"where": {1: 1}}, "a dict with text for keys"),
        (gs.jobs, {"where": {"seed": object}}, "where['seed'] holds"),
        (gs.jobs, {"set": {"seed": []}}, "set['seed'] is empty"),
        (gs.jobs, {"set": {"a=b": 1}}, "no '='"),
        (gs.jobs, {"set": {"optim": {"lr": 1}}}, "dotted key"),
        (gs.status, {"state": ["faild"]}, "Did you mean 'failed'?"),
        (gs.status, {"state": ""}, "there is no state ''"),
        (gs.stop, {}, "nothing has been launched"),
        (gs.report, {"metric": 3}, "metric must be text"),
        (gs.report, {"metric": "a", "last": 2, "best": True}, "Choose one"),
        (gs.best, {"metric": "a", "output": "probe.py"}, "was not written by `best`"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_raises_and_writes_nothing(here, function, keywords, expected):
    with pytest.raises(SweepError, match=re.escape(expected)):
        function(sweep(exclusive={"seed": [1]}), **keywords)
    assert here.files() == ["probe.py"]


@pytest.mark.parametrize("arguments", [(), (None,), (3,), ({"name": "a"},), ("a.py", {"lr": 1})])
@pytest.mark.parametrize("function", [gs.jobs, gs.report])
def test_so_does_a_wrong_source(here, function, arguments):
    with pytest.raises(SweepError, match=r"\(\): |name an experiment"):
        function(*arguments)


def test_importing_the_package_loads_no_more_than_a_sweep_needs():
    script = "import sys, gen_sweep.launcher; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    layers = {name.split(".")[2] for name in loaded if name.startswith("gen_sweep.launcher.")}
    assert layers <= {"errors", "text", "parameters", "tuning", "planning"}
    assert not {"rich", "yaml", "psutil", "pandas", "libtmux"} & set(loaded)


def test_every_export_resolves_and_every_function_is_documented():
    functions = [value for name in gs.__all__ if not isinstance(value := getattr(gs, name), type)]
    assert all(function.__doc__ and "return" in function.__annotations__ for function in functions)
    assert sorted(gs.__all__) == dir(gs)
