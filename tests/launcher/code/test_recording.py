"""Which files count as a job's code, and that watching a job does not disturb it."""

import json
import os
import platform
import shutil
import stat
import sys
from pathlib import Path

import pytest
from support.project import edit, files_used, outdated, run, write, write_project, write_sweep

import gen_sweep.launcher as gs

WAYS_TO_USE = {
    "import": ("import lib.used", "lib/used.py"),
    "import_module": ("__import__('importlib').import_module('li' + 'b.used')", "lib/used.py"),
    "run_path": ("__import__('runpy').run_path('lib/used.py')", "lib/used.py"),
    "exec": ("exec(open('lib/used.py').read())", "lib/used.py"),
    "child": ("subprocess.run([sys.executable, '-c', 'import lib.used'])", "lib/used.py"),
    "bare child": ("subprocess.run([sys.executable, 'lib/used.py'], env={})", "lib/used.py"),
    "shell child": ("subprocess.run('sh used.sh', shell=True)", "used.sh"),
    "after chdir": ("os.chdir('conf'); open('used.yaml').read()", "conf/used.yaml"),
    "pathlib": ("__import__('pathlib').Path('conf/data/a.json').read_text()", "conf/data/a.json"),
    "then killed": ("import lib.used; os._exit(0)", "lib/used.py"),
}


def write_script(body, **settings):
    write("train.py", f"import os, shutil, subprocess, sys\n{body}\n")
    write_sweep(**settings)


@pytest.mark.parametrize(("body", "path"), WAYS_TO_USE.values(), ids=WAYS_TO_USE)
def test_a_file_counts_however_it_is_used_and_no_other_does(here, body, path):
    for name in {name for _, name in WAYS_TO_USE.values()} | {"lib/unused.py"}:
        write(name, "x=1\n" if name.endswith(("py", "sh")) else "1")
    write_script(f"{body}\nif False: import lib.unused")
    run()
    assert files_used() == sorted([path, "train.py"])
    write("lib/unused.py", "x = 2")
    assert outdated() == [False]
    edit(path, "1", "2")
    assert outdated() == [True]


def test_data_outputs_secrets_and_copied_files_are_not_code(here):
    inputs = ["data/a.json", "a.csv", "secrets.yaml", "api_key.json", ".hidden/a.yaml"]
    for name in [*inputs, "results.json", "saved/a.py", "saved/a.yaml"]:
        write(name, '"hunter2"')
    write("totals.json", "1")
    write("credentials.py", "KEY = 'hunter2'")
    write("big.json", json.dumps(["hunter2"] * 200_000))
    body = f"""import credentials
for name in {[*inputs, "big.json", "totals.json", "saved/a.py"]}: open(name).read()
open("totals.json", "w").write("2")
shutil.copytree("saved", os.environ["GEN_SWEEP_JOB_DIR"] + "/saved")"""
    write_script(body, base={"data": "a.csv", "output_file": "results.json"})
    run()
    assert files_used() == ["train.py"]
    copies = Path("runs/study/code").rglob("*")
    assert not any(b"hunter2" in path.read_bytes() for path in copies if path.is_file())


def test_only_the_owner_can_read_the_copies_and_each_is_kept_once(here):
    write_project(exclusive={"seed": [1, 2, 3]})
    run()
    copies = Path("runs/study/code/files")
    assert sorted(path.read_text() for path in copies.iterdir()) == sorted(
        Path(name).read_text() for name in ("train.py", "model.py")
    )
    assert not any(
        stat.S_IMODE(path.stat().st_mode) & 0o077 for path in [copies, *copies.iterdir()]
    )
    assert not list(Path("runs/study/attempts").glob("*.used"))


def test_the_contents_are_those_at_the_moment_of_use(here):
    write("model.py", "x = 1")
    write_script(
        "import model\nsubprocess.run('echo x = 2 > model.p?', shell=True, executable='bash')"
    )
    run()
    assert "-x = 1\n+x = 2\n" in gs.changes("exp.py")[0].diff


def test_the_users_own_sitecustomize_still_runs_and_the_path_is_as_it_was(here):
    write("site/sitecustomize.py", "import builtins; builtins.MARK = 7")
    body = "import sitecustomize; print(MARK, sitecustomize.__file__, sys.path)"
    write_script(body, env={"PYTHONPATH": str(here.directory / "site")})
    run()
    plain = here.call(sys.executable, "train.py", env={"PYTHONPATH": str(here.directory / "site")})
    assert Path(gs.status("exp.py")[0].log).read_text() == plain.stdout
    assert files_used() == ["site/sitecustomize.py", "train.py"]


def test_a_script_runs_the_same_when_nothing_can_be_recorded(here):
    write("model.py", "")
    write_script(
        "shutil.rmtree('runs/study/code'); open('runs/study/code', 'w').close()\n"
        "import model; os.remove('runs/study/code'); print('sitecustomize' in sys.modules)"
    )
    run()
    assert Path(gs.status("exp.py")[0].log).read_text() == "False\n"


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("{python} -E train.py", ["model.py", "train.py"]),
        ("{python} -m train", ["model.py", "train.py"]),
        ("sh replaces_path.sh", ["model.py", "replaces_path.sh", "train.py"]),
        ("./program", ["program"]),
        ("awk -f program.awk a.csv --", ["program.awk"]),
    ],
)
def test_a_program_that_cannot_be_watched_has_the_files_that_it_names(here, command, expected):
    write_project(command=command)
    write("replaces_path.sh", f'PYTHONPATH=. {sys.executable} train.py "$@" > out.json')
    write("program", "#!/bin/sh\n")
    write("program.awk", "BEGIN { exit }")
    write("a.csv", "")
    write("out.json", "")
    os.chmod("program", 0o755)
    run()
    assert files_used() == expected


def test_a_library_outside_the_project_counts_and_an_installed_one_does_not(here):
    write(here.home / "src/agents/__init__.py", "")
    write(here.home / "src/agents/sac.py", "x = 1")
    write_script("import agents.sac, yaml", env={"PYTHONPATH": str(here.home / "src")})
    run()
    assert files_used() == [".../agents/__init__.py", ".../agents/sac.py", "train.py"]
    edit(here.home / "src/agents/sac.py", "1", "2")
    assert outdated() == [True]


def test_a_bundled_trainer_counts_and_each_job_of_a_pack_has_the_record(here):
    base = {"total_steps": 200, "num_envs": 2, "rollout_steps": 100, "eval_episodes": 1}
    command = "{python} -m gen_sweep.algorithms.ppo --evaluations 1"
    write_sweep(
        command=command, base=base, exclusive={"seed": [1, 2]}, pack=2, metric="eval/return"
    )
    run()
    [version] = gs.changes("exp.py")
    assert len(version.jobs) == 2 and not version.outdated
    assert ".../gen_sweep/algorithms/ppo/train.py" in version.files
    assert not any("dqn" in name or "torch/" in name for name in version.files)


@pytest.mark.parametrize(
    ("conf", "flag", "more"),
    [("conf", "", []), ("../conf", "", []), ("conf", "-E", ["agent.py", "conf/data/b.yaml"])],
)
def test_hydra_counts_the_configs_that_it_composed(here, conf, flag, more):
    write(f"{conf}/config.yaml", "defaults: [{data: secret_room}, _self_]\nseed: 0")
    write(f"{conf}/data/secret_room.yaml", "size: 1")
    write(f"{conf}/data/b.yaml", "_target_: agent.Agent")
    write("agent.py", "")
    body = f"import hydra\nhydra.main({conf!r}, 'config', version_base=None)(lambda _: None)()"
    write_script(body, style="hydra", command=f"{{python}} {flag} train.py")
    run()
    used = [f"{conf}/config.yaml", f"{conf}/data/secret_room.yaml", "train.py"]
    assert files_used() == sorted(used + more)
    edit(f"{conf}/data/secret_room.yaml", "1", "2")
    assert outdated() == [True]


def test_moving_the_project_outdates_nothing(here, monkeypatch):
    write_project()
    Path("exp.py").write_text(
        Path("exp.py")
        .read_text()
        .replace("Sweep(**", "Sweep(env={'A': __import__('os').getcwd()}, **")
    )
    run()
    shutil.move(here.directory, here.home / "moved")
    monkeypatch.chdir(here.home / "moved")
    assert outdated() == outdated("runs/study") == [False]
    edit("model.py", "100", "200")
    assert outdated() == outdated("runs/study") == [True]


@pytest.mark.parametrize("style", [None, "equals"])
def test_a_snapshot_freezes_a_config_that_an_argument_names(here, style):
    write("configs/agent.json", "10")
    body = """path = " ".join(sys.argv).replace("=", " ").split()[2]
results = open(os.environ["GEN_SWEEP_JOB_DIR"] + "/results.json", "w")
results.write('{"score": %s}' % open(path).read())
os.system("echo 50 > configs/agent.json")"""
    settings = {"base": {"config": "configs/agent.json"}, "exclusive": {"seed": [1, 2]}}
    write_script(body, snapshot=True, style=style, **settings)
    run()
    [group] = gs.report("exp.py").groups
    assert (group.mean, group.n, group.outdated) == (10, 2, True)
    assert files_used() == ["configs/agent.json", "train.py"]


def test_a_package_on_the_path_goes_before_the_installed_one(here):
    (here.directory / "libs/pytest-0.1.dist-info").mkdir(parents=True)
    Path("train.py").write_text("")
    sweep = gs.Sweep("s", "{python} train.py", env={"PYTHONPATH": here.directory / "libs"})
    gs.run(sweep, tmux=False)
    assert json.loads(Path(gs.status(sweep)[0].setup).read_text())["packages"]["pytest"] == "0.1"


def test_the_python_its_packages_and_the_gpu_are_recorded(here):
    here.gpus(0)
    write_project(gpus=[0])
    run()
    setup = json.loads(Path(gs.status("exp.py")[0].setup).read_text())
    assert (setup["python"], setup["gpus"]) == (platform.python_version(), ["A100"])
    assert setup["packages"]["pytest"] == pytest.__version__


def test_a_config_that_is_read_again_after_an_edit_counts_twice(here):
    write("conf.yaml", "a: 1")
    write_script(
        "open('conf.yaml').read()\n"
        "subprocess.run('echo a: 2 > conf.y*; touch -d tomorrow conf.y*', shell=True, "
        "executable='bash')\n"
        "open('conf.yaml').read()"
    )
    run()
    write("conf.yaml", "a: 1")
    assert outdated() == [True]


@pytest.mark.parametrize(
    "line",
    [
        "export PYTHONPATH=lib; PYTHON -m pkg.train",
        "PYTHONPATH=$PWD/lib:other PYTHON train.py",
        'PYTHONPATH="$(dirname "$0")/../lib" PYTHON train.py',
    ],
)
def test_a_wrapper_that_replaces_the_path_is_followed_into_its_folders(here, line):
    write("lib/pkg/agent.py", "x = 1")
    for script in ("train.py", "lib/pkg/train.py"):
        write(script, "import os; from pkg import agent")
    write("scripts/run.sh", line.replace("PYTHON ", f"{sys.executable} -B "))
    write_sweep(command="bash scripts/run.sh")
    run()
    edit("lib/pkg/agent.py", "1", "2")
    assert outdated() == [True]


@pytest.mark.parametrize(
    "line",
    [
        'source "$(dirname "$0")/env.sh"',
        'source "$(cd "$(dirname "$0")" && pwd)"/env.sh',
        'ROOT=$PWD; . "${ROOT}/scripts/env.sh"',
        "cd `dirname $0`; . ./env.sh",
    ],
)
def test_a_script_that_another_sources_counts_however_its_folder_is_found(here, line):
    write("scripts/env.sh", "export BONUS=1")
    write("out.json", "")
    write("scripts/run.sh", f'{line} || exit 1\ndate > "$(pwd)/out.json"')
    write_sweep(command="bash scripts/run.sh")
    run()
    assert files_used() == ["scripts/env.sh", "scripts/run.sh"]
