"""What is particular to stages under Slurm, and on several hosts."""

import shutil
from pathlib import Path

from support.lab import wait_until
from support.stages import starts, study
from support.studies import write_study
from support.tuning import XS

import gen_sweep.launcher as gs


def on_hosts(fleet, hosts, *flags, **options):
    flags = "--hosts", hosts, "--sync", "--wait", *flags
    return fleet.lab.gen_sweep("run", "exp.py", *flags, **options).stderr


def test_each_stage_asks_for_its_own_resources_and_waits_with_none(lab, slurm):
    study(lab, tasks=["a"], seeds=[1], model={"slurm": {"gpus": 1}})
    assert lab.gen_sweep("run", "exp.py", "--slurm", "--dry-run").stdout.count("--array") == 3
    lab.touch("hold-data-a")
    lab.gen_sweep("run", "exp.py", "--slurm")
    wait_until(lab.starts)
    queue = slurm.call("squeue", "--noheader", "--sort=i", "--format=%T %b").splitlines()
    assert [(line.split()[0], "gpu" in line) for line in queue] == [
        *[("RUNNING", False), ("PENDING", True), ("PENDING", False)]
    ]
    (lab.directory / "hold-data-a").unlink()
    wait_until(lambda: not slurm.queue())  # with no command of ours to help it along
    assert lab.states() == ["done"] * 3


def test_tasks_that_can_never_start_leave_the_queue(lab, slurm):
    study(lab, tasks=["a"])
    lab.touch("fail-data-a")
    lab.gen_sweep("run", "exp.py", "--slurm")
    wait_until(lambda: not slurm.queue())
    assert [job["held_back"] for job in lab.jobs()] == [False, True, True, True]


def test_jobs_that_need_each_other_land_on_one_host_and_stay_there(lab, fleet):
    a, b = fleet.add("a"), fleet.add("b", project="other place")
    study(lab, tasks=["x", "y", "z"], seeds=[1])
    assert "3 groups of up to 3, so a has 6, b has 3" in on_hosts(fleet, fleet.hosts_file())
    study(lab, tasks=["x", "y", "z"], seeds=[1, 2])
    on_hosts(fleet, "b,a")
    assert len({(job["params"]["task"], job["host"]) for job in lab.jobs()}) == 3
    assert starts(a.directory) + starts(b.directory) == {"data": 3, "model": 3, "policy": 6}

    study(lab, tasks=["x", "y", "z"], seeds=[1, 2, 3])
    assert "a repeats 2 jobs" in on_hosts(fleet, "a")
    assert starts(a.directory) == {"data": 3, "model": 3, "policy": 7}

    study(lab, tasks=["x"], seeds=[4])
    assert "model: 1 job of another disk must also run here" in lab.run().stderr
    assert len(list(lab.directory.glob("runs/policy/*/made"))) == 10


def test_what_is_wrong_with_a_host_is_said_once_for_all_stages(lab, fleet):
    fleet.add("a"), fleet.add("b").cut_off()
    study(lab, tasks=["x"], seeds=[1])
    said = on_hosts(fleet, fleet.hosts_file(), "--skip-bad-hosts", "--dry-run")
    assert said.count("warning: b: ") == 1


def test_a_host_gives_its_own_winner_to_the_next_stage(lab, fleet):
    host = fleet.add("a")
    for name in ("learner.py", "maker.py"):
        shutil.copy(Path(__file__).parents[2] / "support" / name, lab.directory)
    tune = {"exclusive": {"x": XS[1::2]}, "metric": "score", "tune": {"budget": 4, "steps": 100}}
    base = {"best": "{needs.tuned.x}", "log": "{needs.tuned}/log.jsonl"}
    for seeds in ([1], [1, 2]):
        own = {"base": base, "exclusive": {"seed": seeds}}
        lab.write(
            f"tuned = Sweep('tuned', '{{python}} -S learner.py', **{tune!r})\n"
            f"sweep = Sweep('use', '{{python}} maker.py', **{own}, needs=[tuned])"
        )
        on_hosts(fleet, fleet.hosts_file())
    jobs = lab.jobs("--stage", "use")
    assert [job["params"]["best"] for job in jobs] == [0.3, 0.3]
    assert all(Path(job["params"]["log"]).is_relative_to(host.directory) for job in jobs)
    assert all(Path(job["params"]["log"]).exists() for job in jobs)


def test_a_study_is_spread_over_a_shared_disk_and_an_own_one(fleet, here):
    fleet.add("a"), fleet.add("b")
    hosts = fleet.hosts_file(a={"directory": str(here.directory)}, b={})
    study = gs.Study([gs.Sweep(name, "echo", base={"name": name}, monitors=[]) for name in "xy"])
    assert gs.run(study, hosts=hosts, sync=True, parallel=1, wait=True).ok
    assert sorted(job.host for job in gs.status(study)) == ["a", "b"]
    grown = gs.Study([*study.sources, gs.Sweep("z", "echo")])
    assert gs.pull(grown) == {"a": 0, "b": 1} and not Path("runs/z").exists()


def test_a_sweep_that_slurm_refuses_keeps_the_whole_study_out_of_the_queue(lab, slurm):
    write_study(lab, "other, plain", plain={"slurm": {"partition": "nowhere"}})
    assert "partition" in lab.gen_sweep("run", "exp.py", "--slurm", code=1).stderr
    assert not list(lab.directory.glob("runs/*/plans/*"))
    write_study(lab, "other, plain")
    said = lab.gen_sweep("run", "exp.py", "--slurm", "--parallel", "2").stderr
    assert "3 arrays run up to 6 jobs" in " ".join(said.split())
