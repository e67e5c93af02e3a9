"""`run --hosts`, against real sshd servers."""

import json
import os
import shutil
import signal
import sys
from collections import Counter

import numpy as np
import pytest
from support.lab import BIN, wait_until
from support.tuning import tuned, winners
from support.values import AWKWARD

from gen_sweep.launcher.runtime import version


def run(fleet, *flags, hosts=None, **options):
    hosts = hosts or fleet.hosts_file()
    return fleet.lab.gen_sweep("run", "exp.py", "--hosts", hosts, *flags, **options)


def placed(lab):
    return Counter((job["host"], job["state"]) for job in lab.jobs())


def open_gate(host):
    (host.directory / "gate").touch()


def test_shares_follow_slots_and_a_grown_grid_moves_and_repeats_nothing(lab, fleet):
    a, b = fleet.add("a"), fleet.add("b")
    hosts = fleet.hosts_file(a={"slots": 2}, b={"slots": 1})
    lab.experiment(base={"wait_for": "gate"}, exclusive={"seed": range(6)})
    run(fleet, "--sync", hosts=hosts)
    wait_until(lambda: len(a.starts() + b.starts()) == 3)
    before = {job["id"]: job["host"] for job in lab.jobs()}
    assert Counter(before.values()) == {"a": 4, "b": 2}

    lab.experiment(base={"wait_for": "gate"}, exclusive={"seed": range(9)})
    run(fleet, hosts="b,a")
    open_gate(a), open_gate(b)
    run(fleet, "--wait", hosts="a,b")
    after = {job["id"]: job["host"] for job in lab.jobs()}
    assert before.items() <= after.items()
    assert placed(lab) == {("a", "done"): 6, ("b", "done"): 3}
    assert sorted(a.starts() + b.starts()) == sorted(after)
    assert "9 already done" in lab.run().stderr


def test_values_and_paths_arrive_whole_in_the_hosts_own_folder(lab, fleet):
    host = fleet.add("a", project="it's a $HOME `x` [*]; é")
    values = [value for value in AWKWARD if value]
    lab.experiment(
        base={"values": values, "data": str(lab.directory / "data")},
        env={"CACHE": f"/else:{lab.directory}/cache", "OWN": "the sweep's"},
        carry_env=["ASKED"],
    )
    hosts = lab.home / "hosts.json"
    settings = {"directory": str(host.directory), "python": sys.executable, "env": {"OWN": "a b"}}
    hosts.write_text(json.dumps({"a": settings}))
    secrets = {"ASKED": "yes", "WANDB_API_KEY": "hush"}
    run(fleet, "--sync", "--wait", hosts=str(hosts), env=secrets)
    [start] = lab.starts()
    assert start["arguments"] == ["--values", *values, "--data", f"{host.directory}/data"]
    assert start["cwd"] == str(host.directory)
    got = [start["env"].get(name) for name in ("CACHE", "OWN", "ASKED", "WANDB_API_KEY")]
    assert got == [f"/else:{host.directory}/cache", "a b", "yes", None]


def test_one_table_names_each_failure_and_nothing_starts(lab, fleet):
    names = ("good", "down", "stranger", "silent", "bare", "empty", "gpuless")
    hosts = {name: fleet.add(name) for name in names}
    for name in ("good", "bare", "gpuless"):
        shutil.copytree(lab.directory, hosts[name].directory)
    hosts["down"].cut_off()
    hosts["silent"].login("sleep 60")
    hosts["stranger"].is_trusted = False
    fleet.write_config()
    lab.gpus(0)
    special = {"bare": {"python": "/no/python"}, "gpuless": {"gpus": [3]}}
    file = fleet.hosts_file(**{name: special.get(name, {}) for name in names})
    lab.experiment(exclusive={"seed": [1, 2]})
    lab.env["GEN_SWEEP_SSH_TIMEOUT"] = "8"

    said = run(fleet, hosts=file, code=1).stderr
    lines = dict(line.split(": ", 1) for line in said.splitlines() if ": " in line)
    assert "Connection refused" in lines["down"]
    assert "Host key verification failed" in lines["stranger"]
    assert "no answer in 8 s" in lines["silent"]
    assert "no gen-sweep" in lines["bare"]
    assert "--sync" in lines["empty"]
    assert "names 3" in lines["gpuless"]
    assert "0 (A100)" in said
    assert not (lab.directory / "runs").exists()
    assert not (hosts["good"].directory / "runs").exists()

    hosts["silent"].cut_off()
    run(fleet, "--skip-bad-hosts", "--wait", hosts=file)
    assert placed(lab) == {("good", "done"): 2}


def test_a_host_with_another_version_is_refused(lab, fleet):
    host = fleet.add("a")
    (host.home / "gen_sweep-9.9.dist-info").mkdir()
    (host.home / "gen_sweep-9.9.dist-info/METADATA").write_text("Name: gen-sweep\nVersion: 9.9\n")
    lab.experiment()
    file = fleet.hosts_file(a={"env": {"PYTHONPATH": str(host.home)}})
    assert "its gen-sweep is 9.9" in run(fleet, "--sync", hosts=file, code=1).stderr


def test_a_host_with_an_earlier_protocol_is_refused_with_both_versions(lab, fleet):
    host = fleet.add("a")
    (host.home / "sitecustomize.py").write_text(
        "import importlib.metadata\n"
        "from gen_sweep.launcher.backends.ssh import connection\n"
        "connection.PROTOCOL, importlib.metadata.version = 1, lambda _: '0.1.0'\n"
    )
    tuned(lab, budget=3)
    file = fleet.hosts_file(a={"env": {"PYTHONPATH": str(host.home)}})
    said = run(fleet, "--sync", hosts=file, code=1).stderr
    assert "its gen-sweep is 0.1.0" in said and f"This machine has gen-sweep {version()}" in said
    assert not (host.directory / "runs").exists()


def test_a_jump_host_just_works(lab, fleet):
    fleet.add("gateway")
    fleet.add("inner").client_line = "ProxyJump gateway"
    fleet.write_config()
    lab.experiment()
    run(fleet, "--sync", "--wait", hosts=fleet.hosts_file(inner={}))
    assert placed(lab) == {("inner", "done"): 1}


@pytest.mark.parametrize("in_repository", [True, False])
def test_sync_honours_gitignore_and_loses_nothing_of_the_users(lab, fleet, in_repository):
    host = fleet.add("a")
    ours = {".gitignore": "*.big\n!keep.big\n", "x.big": "", "keep.big": "", "#odd.py": ""}
    for name, text in {**ours, "lib/config.py": "ours", "env/pyvenv.cfg": ""}.items():
        (lab.directory / name).parent.mkdir(exist_ok=True)
        (lab.directory / name).write_text(text)
    if in_repository:
        lab.call("git", "init", "-q")
    (host.directory / "lib").mkdir(parents=True)
    (host.directory / "notes.txt").write_text("theirs")
    (host.directory / "lib/config.py").write_text("edited there")
    lab.experiment()
    run(fleet, "--sync", "--wait")
    there = {path.name for path in host.directory.iterdir()}
    assert there == {*ours, "lib", "notes.txt", "runs", "exp.py", "probe.py"} - {"x.big"}
    assert (host.directory / "lib/config.py").read_text() == "ours"
    [kept] = host.directory.glob("runs/.replaced/*/lib/config.py")
    assert kept.read_text() == "edited there"


def test_a_cut_off_host_keeps_its_last_state_until_its_jobs_are_handed_over(lab, fleet):
    a, b = fleet.add("a"), fleet.add("b")
    lab.experiment(base={"wait_for": "gate"}, exclusive={"seed": range(4)}, parallel=1)
    run(fleet, "--sync")
    wait_until(lambda: placed(lab)["b", "running"])
    b.cut_off()
    open_gate(a)
    status = lab.gen_sweep("status", "exp.py", "--host", "b")
    assert "b: unreachable" in status.stderr
    assert "1 pending, 1 running" in status.stdout
    assert {(job["host"], job["reachable"]) for job in lab.jobs()} == {("a", True), ("b", False)}
    assert "b keeps 1 running job" in run(fleet, "--skip-bad-hosts").stderr

    run(fleet, "--hand-over", "b", "--wait")
    assert placed(lab) == {("a", "done"): 4}
    assert sorted(job["attempts"] for job in lab.jobs()) == [1, 1, 1, 2]
    b.reconnect()
    assert placed(lab) == {("a", "done"): 4}
    wait_until(lambda: "2 stopped" in b.call(BIN / "gen-sweep", "status", "exp.py").stdout)
    assert len(b.starts()) == 1


def test_a_launch_whose_reply_is_lost_still_counts_as_that_hosts(lab, fleet):
    a, b = fleet.add("a"), fleet.add("b")
    hosts = fleet.hosts_file()
    # From the second call of the agent on, the line drops before the reply.
    b.login('[ "$SSH_ORIGINAL_COMMAND" = sh ] && ! mkdir ~/asked && sh >/dev/null && exit 255')
    lab.experiment(exclusive={"seed": range(4)})
    assert "may have started" in run(fleet, "--sync", hosts=hosts, code=1).stderr
    run(fleet, "--skip-bad-hosts", hosts=hosts)
    b.login("true")
    run(fleet, "--wait", hosts=hosts)
    assert (len(a.starts()), len(b.starts())) == (2, 2)


def test_logs_attach_stop_and_rerun_reach_the_hosts(lab, fleet):
    a, b = fleet.add("a"), fleet.add("b")
    base = {"say": "hello", "wait_for": "gate", "exit_on_sigterm": 143}
    lab.experiment(base=base, exclusive={"seed": [1, 2]})
    run(fleet, "--sync")
    wait_until(lambda: lab.gen_sweep("logs", "exp.py").stdout.count("hello") == 2)

    lab.tmux("new-session", "-d", "-c", lab.directory, "gen-sweep attach exp.py --host b")
    wait_until(lambda: "hello" in lab.screen())
    assert b.call("tmux", "list-clients").stdout
    assert not a.call("tmux", "list-clients").stdout

    b.cut_off()
    assert "when it next answers" in lab.gen_sweep("stop", "exp.py", code=1).stderr
    assert list(a.directory.glob("runs/study/*/saved"))
    b.reconnect()
    wait_until(lambda: lab.states() == ["stopped"] * 2)

    lab.gen_sweep("run", "runs/study")
    wait_until(lambda: len(a.starts()) == 2)
    follower = lab.start("logs", "exp.py", "-f")
    open_gate(a), open_gate(b)
    assert follower.wait(60) == 0
    lab.gen_sweep("rerun", "exp.py", "--host", "a", "--wait")
    assert {job["host"]: job["attempts"] for job in lab.jobs()} == {"a": 3, "b": 2}
    [job] = lab.jobs("--host", "a")
    assert [name for name in os.listdir(job["dir"]) if "attempt" in name] == ["attempt-3.log"]
    assert list(lab.directory.glob(f"runs/study/earlier/{job['id']}.*/attempt-1.log"))


def test_hand_typed_shares_merge_and_checkpoints_come_on_request(lab, fleet):
    (lab.directory / "train.sh").write_text(
        'cd "$GEN_SWEEP_JOB_DIR"; touch model.pt\n'
        'echo "{\\"step\\": 1, \\"r\\": $2}" >metrics.jsonl'
    )
    lab.experiment(command="sh train.sh", exclusive={"seed": [1, 2, 3, 6]})
    for name, share in (("a", ["-idx", "0", "-tn", "2"]), ("b", ["-idx", "1", "-tn", "2"])):
        host = fleet.add(name)
        shutil.copytree(lab.directory, host.directory)
        host.call(BIN / "gen-sweep", "run", "exp.py", "--no-tmux", *share)
    host.call(BIN / "gen-sweep", "run", "exp.py", "--no-tmux")  # now two are done on both

    lab.gen_sweep("pull", "exp.py", "--hosts", fleet.hosts_file())
    assert placed(lab) == {("a", "done"): 2, ("b", "done"): 2}
    assert not list(lab.directory.glob("runs/study/*/model.pt"))
    lab.gen_sweep("pull", "runs/study", "--checkpoints", "--where", "seed=1")
    assert len(list(lab.directory.glob("runs/study/*/model.pt"))) == 1

    lab.gen_sweep("rerun", "exp.py", "--host", "a", "--wait")
    assert Counter((j["host"], j["attempts"]) for j in lab.jobs()) == {("a", 2): 2, ("b", 1): 2}
    shutil.rmtree(host.directory)
    fleet.hosts["a"].cut_off()
    row = json.loads(lab.gen_sweep("report", "exp.py", "--metric", "r", "--json").stdout)
    assert (row["n"], row["mean"]) == (4, 3)


def test_curves_in_arrays_and_what_a_logger_emptied_come_with_a_plain_pull(lab, fleet):
    np.savez(lab.directory / "1.npz", timesteps=[1, 2], results=[[80, 100], [4, 6]])
    np.savez(lab.directory / "2.npz", timesteps=[3], results=[[30, 32]])
    np.savez(lab.directory / "net.npz", kernel=np.ones((3, 3)), bias=np.ones(3))
    (lab.directory / "train.sh").write_text(
        'out=$GEN_SWEEP_JOB_DIR/evaluations.npz; cp net.npz "$GEN_SWEEP_JOB_DIR"\n'
        'if [ -e "$out" ]; then cp 2.npz "$out"; else cp 1.npz "$out"; exit 1; fi'
    )
    lab.experiment(command="sh train.sh", exclusive={"seed": [1]}, retries=1, retry_backoff=0)
    host = fleet.add("a")
    shutil.copytree(lab.directory, host.directory)
    host.call(BIN / "gen-sweep", "run", "exp.py", "--no-tmux")

    lab.gen_sweep("pull", "exp.py", "--hosts", fleet.hosts_file())
    flags = "--metric", "results", "--last", "3", "--json"
    assert json.loads(lab.gen_sweep("report", "exp.py", *flags).stdout)["mean"] == 42
    assert not list(lab.directory.glob("runs/study/*/net.npz"))
    assert len(list(lab.directory.glob("runs/study/by-name/*/evaluations.npz"))) == 1


def test_with_a_shared_home_a_dead_worker_shows_at_once_and_a_dead_host_hands_over(lab, fleet):
    fleet.add("a"), fleet.add("b")
    lab.experiment(base={"wait_for": "gate"}, exclusive={"seed": range(4)}, parallel=1, grace=0)
    assert run(fleet, hosts="a,b").stderr.count("  shared  ") == 2
    [start] = [s for s in lab.wait_for_starts(2) if s["env"]["GEN_SWEEP_HOST"] == "b.lab"]
    for pid in (start["worker"], start["pid"]):
        os.kill(pid, signal.SIGKILL)
    wait_until(lambda: placed(lab)["b", "lost"])
    fleet.hosts["b"].cut_off()
    lab.touch("gate")
    run(fleet, "--hand-over", "b", "--wait", hosts="a")
    assert placed(lab) == {("a", "done"): 4}
    assert len(lab.starts()) == 5


def test_hosts_that_share_a_disk_with_each_other_only(lab, fleet):
    a, _ = fleet.add("a"), fleet.add("b")
    lab.experiment(exclusive={"seed": range(4)})
    file = fleet.hosts_file(a={}, b={"directory": str(a.directory)})
    run(fleet, "--sync", "--wait", hosts=file)
    assert placed(lab) == {("a", "done"): 2, ("b", "done"): 2}
    assert len(a.starts()) == len(lab.starts()) == 4


def test_such_a_host_hands_over_its_running_job_and_takes_nothing_back(lab, fleet):
    a, _ = fleet.add("a"), fleet.add("b")
    lab.experiment(base={"wait_for": "gate"}, exclusive={"seed": range(2)}, grace=0)
    file = fleet.hosts_file(a={}, b={"directory": str(a.directory)})
    run(fleet, "--sync", hosts=file)
    wait_until(lambda: len(a.starts()) == 2)
    a.cut_off()
    run(fleet, "--hand-over", "a", hosts=file)
    wait_until(lambda: placed(lab) == {("b", "running"): 2})
    a.reconnect()
    lab.jobs()
    open_gate(a)
    assert [job["state"] for job in lab.finish()] == ["done"] * 2


def test_a_stop_that_arrives_late_spares_a_later_launch(lab, fleet):
    a = fleet.add("a")
    lab.experiment(base={"wait_for": "gate"})
    run(fleet, hosts="a")
    lab.wait_for_starts(1)
    a.cut_off()
    lab.gen_sweep("stop", "exp.py")
    lab.gen_sweep("run", "exp.py")
    lab.wait_for_starts(2)
    a.reconnect()
    run(fleet, hosts="a")
    lab.touch("gate")
    assert [(job["state"], job["attempts"]) for job in lab.finish()] == [("done", 2)]


def test_pull_says_when_a_host_has_lost_its_output(lab, fleet):
    host = fleet.add("a")
    lab.experiment()
    run(fleet, "--sync")
    lab.finish()
    shutil.rmtree(host.directory / "runs")
    assert "no longer has the output of 1 done job" in lab.gen_sweep("pull", "exp.py").stderr


def test_an_edit_withdraws_pending_jobs_on_the_hosts(lab, fleet):
    host = fleet.add("a")
    settings = {"base": {"wait_for": "gate"}, "parallel": 1, "shuffle_seed": None}
    lab.experiment(exclusive={"seed": [1, 2, 3]}, **settings)
    run(fleet, "--sync")
    wait_until(host.starts)
    lab.experiment(exclusive={"seed": [1, 3]}, **settings)
    assert "Withdrew 1 pending job" in run(fleet).stderr
    open_gate(host)
    assert [job["params"]["seed"] for job in lab.finish()] == [1, 3]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--hosts=-oProxyCommand=x"], "not a host's name"),
        (["--hosts", "a;b"], "not a host's name"),
        (["--hosts", "a:22"], "~/.ssh/config"),
        (["--hosts", "a,a"], "twice"),
        (["--hosts", ""], "names no host"),
        (["--hosts", "hosts.yaml"], "cannot be read"),
        (["--hosts", "a", "--hand-over", "b"], "b has no jobs"),
        (["--hosts", "a", "--no-tmux"], "does not go with --hosts"),
        (["--sync"], "goes with --hosts"),
    ],
)
def test_bad_flags_are_refused_before_ssh_runs(lab, flags, message):
    lab.program("ssh", "touch ssh-ran")
    lab.experiment()
    assert message in lab.gen_sweep("run", "exp.py", *flags, code=2).stderr
    assert lab.files() == ["exp.py", "probe.py"]


def test_a_host_with_an_old_tmux_is_refused(lab, fleet):
    fleet.add("a")
    lab.program("tmux", "echo tmux 3.0a")  # the host gets our PATH
    lab.experiment()
    assert "a: tmux 3.0a is too old" in run(fleet, "--sync", code=1).stderr


def test_whole_tasks_are_tuned_on_each_host(lab, fleet):
    hosts = [fleet.add(name) for name in "ab"]
    tuned(lab, exclusive={"task": ["near", "far"], "x": [0.1, 0.3, 0.8], "seed": [1, 2]})
    lab.gen_sweep("run", "exp.py", "--hosts", fleet.hosts_file(), "--sync", "--wait")
    assert {task: one["params"] for task, one in winners(lab).items()} == {
        "near": {"x": 0.3},
        "far": {"x": 0.8},
    }
    assert len({(job["host"], job["params"]["task"]) for job in lab.jobs()}) == 2
    assert all((host.directory / "ran").exists() for host in hosts)


def test_rsync_is_found_where_the_check_found_it_and_a_banner_hides_no_error(lab, fleet):
    host = fleet.add("a")
    only_ssh = host.home / "bin"
    only_ssh.mkdir()
    for name in ("sh", "mkdir"):
        (only_ssh / name).symlink_to(shutil.which(name))
    host.login(f"echo 'Note: this host reboots on Friday' >&2; PATH={only_ssh}")
    lab.experiment()
    flags = "exp.py", "--hosts", fleet.hosts_file(), "--sync", "--wait"
    lab.gen_sweep("run", *flags)
    assert "ok       host a: " in lab.gen_sweep("doctor", "exp.py").stdout
    (only_ssh / "mkdir").unlink()
    assert "mkdir: not found" in lab.gen_sweep("run", *flags, code=1).stderr
    host.cut_off()
    assert "problem  host a: unreachable" in lab.gen_sweep("doctor", "exp.py", code=1).stdout
