"""Launching and following a `Study`, whose sweeps are independent."""

import json
import re
import shlex
import shutil
from collections import Counter
from pathlib import Path

import pytest
from support import project
from support.lab import wait_until
from support.simulation import Simulation
from support.stages import is_made_from_its_needs, starts
from support.studies import write_study

import gen_sweep.launcher as gs
from gen_sweep.launcher.cli.main import main

WHOLE = {"data": 2, "base": 2, "fine": 1, "other": 2, "plain": 2}


def by_stage(jobs):
    return Counter(job.stage for job in jobs)


def listed(**keywords):
    return by_stage(gs.jobs("exp.py", **keywords))


def keys(jobs):
    return sorted((job.stage, job.id) for job in jobs)


@pytest.fixture
def simulation(here, monkeypatch):
    simulation = Simulation(monkeypatch, lambda _: None, lambda *_: None)
    yield simulation
    simulation.kill_all()


def finish(simulation, most=None):
    """Run the simulated jobs to their end. No more than `most` may ever run at once."""
    simulation.settle()
    while simulation.busy:
        assert most is None or len(simulation.busy) <= most
        simulation.give_turn(simulation.busy[0], "finish")
        simulation.settle()


def sweep(name, xs=(1, 2), **settings):
    common = {"exclusive": {"x": list(xs)}, "monitors": [], "metric": "score"}
    return gs.Sweep(name, "true", **common | settings)


def write(path, text):
    Path(path).write_text(f"from gen_sweep.launcher import Study, Sweep\n{text}\n")


def source(name, xs=(1, 2), **settings):
    settings = {"exclusive": {"x": list(xs)}, "monitors": [], "metric": "score"} | settings
    return f"Sweep({name!r}, 'true', **{settings!r})"


def states(source):
    return Counter((job.stage, job.state) for job in gs.status(source))


def test_it_lists_each_job_once_with_the_id_that_it_has_alone(here):
    write_study(here)
    assert listed() == WHOLE
    alone = (gs.jobs("exp.py", stage=name) for name in ("base", "fine", "other", "plain"))
    assert keys(gs.jobs("exp.py")) == sorted({key for jobs in alone for key in keys(jobs)})
    assert listed(stage="fine") == {"data": 1, "base": 1, "fine": 1}
    write_study(here, "fine, plain, base")  # the order does not matter to a sweep that is needed
    assert listed() == {"data": 2, "base": 2, "fine": 1, "plain": 2}


def test_where_skips_the_sweeps_that_have_no_match(here):
    write_study(here)
    assert listed(where="task=b") == {"data": 1, "base": 1, "other": 1}
    assert listed(where="seed!=1") == {"plain": 1}
    with pytest.raises(gs.SweepError, match=r"no job of exp.py meets"):
        listed(where="task=c")
    with pytest.raises(gs.SweepError, match=r"no job has the parameter 'sed'.*seed"):
        listed(where="sed=1")


def test_set_goes_to_the_sweeps_that_have_the_key_and_to_what_builds_on_them(here):
    write_study(here)
    jobs = gs.jobs("exp.py", set=["plain:lr=7", "lr=5"])
    assert by_stage(jobs) == WHOLE
    rates = {job.stage: job.params.get("lr") for job in jobs}
    assert rates == {"data": None, "base": 5, "fine": None, "other": None, "plain": 7}
    [fine] = (job for job in jobs if job.stage == "fine")
    assert fine.needs["base"][0] in {job.id for job in jobs}
    # The shared stage gains the task for one sweep, and keeps its own for the others.
    assert listed(set="other:task=b,c") == WHOLE | {"data": 3}


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"set": "depth=2"}, "no sweep has that parameter"),
        ({"set": "plane:lr=2"}, "no sweep or stage 'plane'.*plain"),
        ({"set": "base:lr=2", "stage": "plain"}, "--stage plain leaves out 'base'"),
        ({"search": "lr=1,2"}, "for one sweep.*--stage base"),
        ({"trials": 2}, "for one sweep"),
        ({"stage": "nope"}, "no sweep or stage 'nope'"),
        ({"smoke": True}, "exp.py: base: --smoke needs"),
    ],
)
def test_bad_input_names_its_fix(here, keywords, message):
    write_study(here)
    with pytest.raises(gs.SweepError, match=message):
        gs.run("exp.py", **keywords)
    assert not Path("runs").exists()


def test_shares_are_balanced_across_the_study_and_say_when_they_move(here, caplog):
    sweeps = [sweep("a", [1]), sweep("b", [1]), sweep("c", range(4))]
    study = gs.Study(sweeps)
    shares = [gs.jobs(study, machine_idx=index, total_machine_num=3) for index in range(3)]
    assert list(map(len, shares)) == [2, 2, 2]
    assert keys(job for share in shares for job in share) == keys(gs.jobs(study))
    for launched, has_moved in ((sweeps[2], False), (study, True), (study, False)):
        caplog.clear()
        gs.plan(launched, machine_idx=0, total_machine_num=3)
        assert ("The study has changed" in caplog.text) == has_moved


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"command": "{python} gone.py"}, "plain: .*gone.py"),
        ({"gpus": [7]}, "7"),
        ({"snapshot": True}, "past the limit"),
        ({"templates": {"name": "{nothing}"}}, "the sweep plain of exp.py"),
    ],
)
def test_a_fault_in_the_last_sweep_starts_none_of_the_others(here, monkeypatch, fault, message):
    monkeypatch.setattr("gen_sweep.launcher.launch.snapshot._MOST_BYTES", 1)
    here.gpus(0)
    write_study(here, plain=fault)
    with pytest.raises(gs.SweepError, match=message):
        gs.plan("exp.py")
    assert not Path("runs").exists()


def test_hosts_refuse_sweeps_with_different_directories(here):
    here.program("ssh", "exit 255")
    Path("sub").mkdir()
    with pytest.raises(gs.SweepError, match=r"same directory, but a has .* and b has .*--stage"):
        gs.run(gs.Study([sweep("a"), sweep("b", directory="sub")]), hosts="a")


@pytest.mark.parametrize("command", [gs.jobs, gs.run, gs.status, gs.clean, gs.doctor])
def test_results_from_elsewhere_are_not_launched(here, command):
    Path("old.csv").write_text("method,task,mean\nsac,a,1\n")
    for outside in ("old.csv", "old/{algo}/seed{seed}"):
        with pytest.raises(gs.SweepError, match=r"is no experiment file.*Only `report`"):
            command(outside)
    with pytest.raises(gs.SweepError, match="has no sweep of its own"):
        command(gs.Study(["old.csv"]))


def test_a_file_that_two_sweeps_name_is_one_stage(here):
    write("data.py", "sweep = Sweep('data', 'true', refine=lambda job: None)")
    write("a.py", f"sweep = {source('a', needs=['data.py'])}")
    Path("study.yaml").write_text("study: [a.py, data.py, {name: b, command: x, needs: [data.py]}]")
    assert by_stage(gs.jobs("study.yaml")) == {"data": 1, "a": 2, "b": 1}


def test_smoke_tries_every_sweep_and_leaves_nothing(here):
    tiny = {"smoke": {"epochs": 1}, "parallel": 1}
    write_study(here, "other, plain", data=tiny, other=tiny, plain=tiny)
    launch = gs.run("exp.py", smoke=True, where="task=a")
    assert (launch.ok, launch.counts) == (True, {"done": 2})
    assert listed(smoke=True) == {"data": 2, "other": 2, "plain": 1}
    assert not list(Path("runs").glob("*/*"))


@pytest.mark.parametrize("keywords", [{}, {"parallel": 3}])
def test_the_sweeps_share_parallel(simulation, monkeypatch, keywords):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: {0, 1})
    most = keywords.get("parallel", 2)
    study = gs.Study([sweep(name, range(3)) for name in "abc"])
    gs.run(study, **keywords)
    simulation.settle()
    assert len(simulation.busy) == most
    assert f"{most} jobs, counting all" in " ".join(next(gs.watch(study)).reasons)
    gs.steer(study, parallel=most + 1)
    simulation.settle()
    assert len(simulation.busy) == most + 1
    finish(simulation, most + 1)
    assert [job.state for job in gs.status(study)] == ["done"] * 9


@pytest.mark.parametrize(
    ("settings", "on_each_card"),
    [
        ([{}, {}, {}], [1, 1]),
        ([{"jobs_per_gpu": 1, "parallel": 4}] * 3, [1, 1]),
        ([{"jobs_per_gpu": 1, "gpus": [0]}, {"jobs_per_gpu": 3}], [1, 3]),
        ([{"gpus": [0]}, {"gpus": [1]}], [1, 1]),
        ([{"gpus_per_job": 2}, {}], [1, 1]),
        ([{"gpus": [], "parallel": 4}, {}], [1, 1]),
    ],
)
def test_the_sweeps_share_the_cards(here, simulation, settings, on_each_card):
    here.gpus(0, 0)
    gs.run(gs.Study([sweep(f"s{n}", range(4), **own) for n, own in enumerate(settings)]))
    simulation.settle()
    cards = ",".join(worker.command.env["CUDA_VISIBLE_DEVICES"] for worker in simulation.busy)
    assert [cards.count("0"), cards.count("1")] == on_each_card


def test_gpus_leaves_a_sweep_on_the_cpu_unless_it_is_launched_alone(here):
    here.gpus(0)
    study = gs.Study([sweep("a"), sweep("b", gpus=[])])
    for stage, expected in ((None, [["0"], []]), ("b", [["0"]])):
        starts = gs.plan(study, gpus="0", stage=stage).starts
        assert [start.draft.plan.resources.gpu_names for start in starts] == expected


@pytest.mark.parametrize("entry", ["'a.py'", source("a", parallel=1)], ids=["named", "inline"])
def test_moving_a_sweep_into_a_study_reruns_and_withdraws_nothing(simulation, entry):
    write("a.py", f"sweep = {source('a', parallel=1)}")
    gs.run("a.py")
    finish(simulation)
    gs.plan("a.py", set="x=3")
    write("study.py", f"study = Study([{entry}, {source('b')}])")
    assert states("study.py") >= Counter({("a", "done"): 2, ("b", "not launched"): 2})
    assert gs.run("study.py").granted == 2
    assert states("a.py") == {("a", "done"): 2, ("a", "pending"): 1}


def test_a_deleted_job_of_a_sweep_that_another_needs_runs_again(simulation):
    base = sweep("base")
    study = gs.Study([base, sweep("fine", [1], needs=[base])])
    gs.run(study)
    finish(simulation)
    for job in gs.status(study, stage="base"):
        shutil.rmtree(job.dir)
    assert gs.run(study, stage="fine").granted == 0
    assert [start.granted for start in gs.run(study).starts] == [2, 1]  # `fine` has become stale


def test_status_and_report_agree_with_a_launch_on_set(simulation):
    base = sweep("base", base={"lr": 1})
    study = gs.Study([base, sweep("fine", needs=[base]), sweep("other")])
    for overrides, changed in (("lr=2", {"base", "fine"}), ("other:x=5", {"other"})):
        launched = gs.run(study, set=overrides).ids
        finish(simulation)
        expected = {job.id for job in gs.jobs(study, set=overrides) if job.stage in changed}
        assert {job.id for job in gs.status(study, set=overrides)} == expected
        groups = gs.report(study, set=overrides).groups
        assert sorted(key for group in groups for key in group.scores) == sorted(launched)
    assert gs.rerun(study, set="other:x=5").granted == 1


def test_a_shared_stage_runs_what_set_adds_for_one_sweep_beside_its_own(simulation):
    data = sweep("data")
    study = gs.Study([sweep("a", needs=[data]), sweep("b", needs=[data])])
    assert gs.run(study, set="b:x=2,3").granted == 7
    finish(simulation)
    assert states(study) == {("data", "done"): 3, ("a", "done"): 2, ("b", "done"): 2}
    assert {job.attempts for job in gs.status(study)} == {1}


def test_status_shows_what_has_not_been_launched(simulation, capsys):
    tune = {"budget": 2, "steps": 4}
    write("study.py", f"study = Study([{source('a')}, {source('b')}, {source('c', tune=tune)}])")
    gs.run("study.py", stage="a", where="x=1")
    assert main(["status", "study.py"]) == 0
    shown = capsys.readouterr().out
    assert "b: 2 jobs. 2 not launched" in shown and "c: not launched" in shown
    assert "The grid of a has 1 more job" in shown


def test_stop_rerun_and_clean_cover_every_sweep_and_no_run_folder(simulation):
    gs.run(sweep("old"))
    finish(simulation)
    Path("runs/.debug/old").mkdir(parents=True)
    Path("runs/.debug/a").mkdir()
    data = sweep("data")
    study = gs.Study([sweep("a", needs=[data]), "runs/old", sweep("b")])
    gs.plan(study)
    assert len(gs.stop(study).pending) == 6
    gs.run(study)
    finish(simulation)
    gs.rerun(study)
    finish(simulation)
    assert {job.stage: job.attempts for job in gs.status(study)} == {"data": 1, "a": 2, "b": 2}
    assert {job.attempts for job in gs.status("runs/old")} == {1}
    assert [Path(each.name).name for each in gs.clean(study)] == ["a"]


def test_edits_outdate_the_jobs_that_used_them_and_the_advice_works(here, caplog):
    project.write_project(name="a")
    Path("sub").mkdir()
    for name in ("train.py", "model.py"):
        shutil.copy(name, "sub")
    members = f"['exp.py', {project.sweep(name='b', directory='sub')}]"
    write("study.py", f"study = Study({members})")
    assert gs.run("study.py", tmux=False).counts == {"done": 2}
    write("study.py", f"study = Study({members}, labels={{'a': 'Ours'}}, outputs=['main.md'])")
    assert project.outdated("study.py") == [False, False]

    project.edit("model.py", "100", "200")
    assert {each.stage: each.outdated for each in gs.changes("study.py")} == {"a": True, "b": False}
    gs.plan("study.py", dry_run=True)
    command = re.search("`gen-sweep (rerun study.py --outdated)`", caplog.text)[1]
    assert main([*shlex.split(command), "--no-tmux"]) == 0
    assert {job.stage: job.attempts for job in gs.status("study.py")} == {"a": 2, "b": 1}

    project.edit("model.py", "200", "300")
    project.edit("sub/model.py", "100", "300")
    assert len(gs.accept("study.py").jobs) == 2
    assert project.outdated("study.py") == [False, False]


def test_debug_and_doctor_reach_every_sweep(here):
    write_study(here, "plain, other", other={"command": "{python} gone.py"})
    assert gs.debug("exp.py", where="seed=2") == 0
    with pytest.raises(gs.SweepError, match=r"4 jobs.*--stage"):
        gs.debug("exp.py")
    write_study(here, "other, plain", other={"command": "{python} gone.py"})
    assert ["gone.py" in each.text for each in gs.doctor("exp.py") if each.fix] == [True]


def test_logs_tell_apart_two_sweeps_jobs_with_one_id(here):
    twins = [gs.Sweep(name, "printenv WORD", env={"WORD": name}) for name in ("a", "b")]
    launch = gs.run(gs.Study(twins), tmux=False)
    assert launch.ids[0] == launch.ids[1]
    chunks = gs.logs(gs.Study(twins))
    assert [(chunk.label, chunk.data) for chunk in chunks] == [("a", b"a\n"), ("b", b"b\n")]


def test_one_tmuxp_file_runs_the_study_in_one_session(lab):
    write_study(lab, **{name: {"parallel": 1} for name in ("data", "base", "other", "plain")})
    listing = lab.gen_sweep("exp.py", "--dry-run", "--json").stdout.splitlines()
    assert Counter(json.loads(line)["stage"] for line in listing) == WHOLE
    lab.plan_and_load()
    windows = lab.tmux("list-windows", "-a", "-F", "#{session_name} #{window_name}").splitlines()
    assert windows == [f"{lab.workspace()['session_name']} {name}" for name in WHOLE]
    wait_until(lambda: len(list(lab.directory.glob("runs/*/*/made"))) == 9)
    jobs = [gs.Status(**job) for job in lab.finish()]
    assert starts(lab.directory) == WHOLE and is_made_from_its_needs(jobs)
