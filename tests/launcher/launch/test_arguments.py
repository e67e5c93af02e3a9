"""A launch reads its script, and refuses a False or a list that the script would misread."""

import json
import runpy
import sys
from pathlib import Path

import pytest
import yaml

from gen_sweep import launcher
from gen_sweep.launcher import Sweep, SweepError
from gen_sweep.launcher.store.output import last_error


def argparse_script(*declarations):
    lines = [f"parser.{line}" for line in declarations]
    opening = "import argparse, json\nparser = argparse.ArgumentParser()"
    return "\n".join([opening, *lines, "got = parser.parse_args().x"])


def option(settings):
    return argparse_script(f"add_argument('--x', {settings})")


def tyro_script(field):
    return (
        "import dataclasses, tyro\n@dataclasses.dataclass\nclass Other:\n  x: bool = False\n"
        f"@dataclasses.dataclass\nclass Base:\n  x: {field}\n"
        "@dataclasses.dataclass\nclass Args(Base):\n  pass\ngot = tyro.cli(Args).x"
    )


def absl_script(kind, default):
    return (
        "import sys\nfrom absl import flags\nvalues = flags.FlagValues()\n"
        f"flags.DEFINE_{kind}('x', {default}, '', flag_values=values)\n"
        "values(sys.argv)\ngot = values.x"
    )


def click_script(settings):
    return (
        f"import click\n@click.command()\n@click.option({settings})\ndef main(x):\n  return x\n"
        "got = main(standalone_mode=False)"
    )


def fire_script(default):
    return f"import fire\ndef main(x={default}, y=0):\n  return x\ngot = fire.Fire(main)"


TYPER = (
    "import typer\napp = typer.Typer()\n@app.command()\n"
    "def main(x: bool = typer.Option(True)):\n  return x\ngot = app(standalone_mode=False)"
)
JSONARGPARSE = (
    "from jsonargparse import auto_cli\ndef main(x: list[int] = [1]):\n  return x\n"
    "got = auto_cli(main)"
)
PAIR = argparse_script(
    "add_argument('--x', action='store_true')",
    "add_argument('--no-x', dest='x', action='store_false')",
    "set_defaults(x=True)",
)
DIMS = [64, 32]


def planned(value, style=None, command="{python} train.py", key="x"):
    sweep = Sweep("s", command, style=style, exclusive={key: [value]}, gpus=[])
    return launcher.plan(sweep, dry_run=True).request.jobs[0].arguments


def received(arguments, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["train.py", *arguments])
    got = runpy.run_path("train.py")["got"]
    if isinstance(got, list | tuple):
        return [int(item) for item in got]
    return got


@pytest.mark.parametrize(
    ("script", "value", "wrong", "right"),
    [
        (option("action=argparse.BooleanOptionalAction, default=True"), False, None, "negate"),
        (PAIR, False, "dashes", "negate,dashes"),
        (option("type=lambda text: text == 'True', default=True"), False, None, "explicit"),
        (PAIR, False, "explicit", "negate"),
        (tyro_script("bool = True"), False, None, "negate"),
        (tyro_script("bool | None = None"), False, None, "explicit"),
        (absl_script("bool", True), False, None, "absl"),
        (absl_script("bool", False), False, "explicit", "absl"),
        (fire_script(True), False, None, "fire"),
        (click_script("'--x/--no-x', default=True"), False, None, "negate"),
        (TYPER, False, None, "negate"),
        (absl_script("list", []), DIMS, None, "absl"),
        (absl_script("multi_string", []), DIMS, "absl", "absl,repeat"),
        (fire_script(()), DIMS, None, "fire"),
        (option("action='append'"), DIMS, None, "repeat"),
        (option("type=json.loads"), DIMS, "commas", "json"),
        (option("type=lambda text: text.split(',')"), DIMS, None, "commas"),
        (click_script("'--x', multiple=True"), DIMS, None, "repeat"),
        (JSONARGPARSE, DIMS, None, "json"),
    ],
)
def test_a_refusal_names_a_style_that_delivers_the_value(
    here, monkeypatch, script, value, wrong, right
):
    Path("train.py").write_text(script)
    with pytest.raises(SweepError, match=rf'train.py:\d+\). Use style="{right}"'):
        planned(value, wrong)
    assert received(planned(value, right), monkeypatch) == value


@pytest.mark.parametrize(
    ("script", "value"),
    [
        (option("action='store_true'"), False),
        (option("type=int, nargs='+'"), DIMS),
        (option("action='append'"), [64]),
        (tyro_script("bool = False"), False),
        (tyro_script("tuple[int, ...] = ()"), DIMS),
        (absl_script("bool", False), False),
        (fire_script(False), False),
        (click_script("'--x', is_flag=True"), False),
    ],
)
def test_what_arrives_with_no_style_is_not_refused(here, monkeypatch, script, value):
    Path("train.py").write_text(script)
    assert received(planned(value), monkeypatch) == value


@pytest.mark.parametrize(
    ("script", "value", "style", "reason"),
    [
        (option("type=bool, default=True"), False, "explicit", "type=bool"),
        (option("action='store_false'"), False, None, "turns its setting off"),
        (option("nargs='*', default=[8]"), [], None, r"defaults to \[8\]"),
        (option("action='store_true'"), False, "explicit", "off by default"),
        (option("action='store_true'"), False, "negate", "off by default"),
        (option("action='store_true', default=True"), False, None, "no way to be turned off"),
        ("import sys", False, None, "not seen"),
        ("def (", False, None, "could be read"),
        ("import hydra", False, "assign", 'style="hydra"'),
    ],
)
def test_a_value_that_is_not_seen_to_arrive_needs_the_default_style(
    here, script, value, style, reason
):
    Path("train.py").write_text(script)
    with pytest.raises(SweepError, match=reason):
        planned(value, style)
    assert planned(value, {"x": "default"}) == []


def test_the_parser_is_found_through_imports_and_is_never_run(here):
    Path("pkg").mkdir()
    Path("pkg/__init__.py").write_text("open('ran', 'w')")
    Path("pkg/train.py").write_text("from .options import got")
    Path("pkg/options.py").write_text(PAIR)
    with pytest.raises(SweepError, match=r"pkg/options.py:3"):
        planned(False, command="{python} -m pkg.train")
    assert not Path("ran").exists()


def test_a_bundled_trainer_is_read_too(here):
    command = "{python} -m gen_sweep.algorithms.morec"
    assert planned(False, command=command, key="auto_alpha") == []
    with pytest.raises(SweepError, match='style="negate"'):
        planned(False, command=command, key="lr_scheduler")


def test_a_wandb_file_keeps_its_own_meanings(here):
    Path("train.py").write_text(PAIR)
    Path("w.yaml").write_text(
        "program: train.py\nmethod: grid\ncommand: [python, train.py, '${args_no_boolean_flags}']\n"
        "parameters: {x: {value: false}, steps: {values: [1e6]}, lr: {value: 1e-3}}"
    )
    assert launcher.jobs("w.yaml")[0].argv[2:] == ["--steps=1000000", "--lr=0.001"]


@pytest.mark.parametrize(("ending", "load"), [("json", json.loads), ("yaml", yaml.safe_load)])
def test_a_script_gets_a_config_file_a_port_and_no_arguments(here, ending, load):
    Path("train.sh").write_text('[ $# = 1 ] && cp "$1" got && echo $MASTER_PORT > port')
    Path("e.yaml").write_text(
        f"name: s\ncommand: sh train.sh {{config.{ending}}}\nablate: {{b: {{'on': true}}}}\n"
        "base: {optim: {lr: 1e-5, eps: 0.10}, 'on': false, name: '1.0'}"
    )
    assert launcher.run("e.yaml", where="variant=full", tmux=False).ok
    expected = {"optim": {"lr": 1e-5, "eps": 0.1}, "on": False, "name": "1.0"}
    assert load(Path("got").read_text()) == expected
    assert int(Path("port").read_text()) > 1023


def test_a_port_that_the_user_set_is_kept(here):
    command = "sh -c 'echo $MASTER_PORT $PET_MASTER_PORT > port'"
    assert launcher.run(Sweep("s", command, env={"MASTER_PORT": 1234}), tmux=False).ok
    assert Path("port").read_text() == "1234\n"


def test_a_smoke_test_fails_if_its_metric_is_not_found(here, caplog):
    Path("train.sh").write_text(
        """echo '{"loss": 1}' > "$GEN_SWEEP_JOB_DIR/log.jsonl"; echo '{"score": 1}' > out.jsonl"""
    )

    def smoke(metric):
        return launcher.run(Sweep("s", "sh train.sh", metric=metric, smoke={"n": 1}), smoke=True)

    assert smoke("loss").ok
    assert not smoke("score").ok
    assert all(word in caplog.text for word in ("'score'", "loss", "log.jsonl", "out.jsonl"))


HYDRA_APP = (
    "import hydra\n@hydra.main(config_path='conf', config_name='config', version_base=None)\n"
    "def main(config):\n  print(config.lr, config.width, config.steps)\nmain()"
)


@pytest.fixture
def hydra_app(here):
    Path("app.py").write_text(HYDRA_APP)
    Path("conf/search").mkdir(parents=True)
    Path("conf/config.yaml").write_text("lr: 1\nwidth: 1\nsteps: 1")
    return here


def test_hydras_own_error_is_shown_and_not_its_hint(hydra_app):
    result = hydra_app.call(sys.executable, "app.py", "rate=1", code=1)
    Path("log").write_text(result.stderr)
    assert last_error("log") == "Could not override 'rate'."


def test_a_sweepers_config_in_a_group_gives_jobs_that_hydra_runs(hydra_app):
    Path("conf/search/grid.yaml").write_text(
        "# @package _global_\nsteps: 7\nhydra:\n  mode: MULTIRUN\n  sweeper:\n    params:\n"
        "      lr: 0.1,0.2\n      width: range(2,6,2)"
    )
    jobs = {(j.params["lr"], j.params["width"]): j for j in launcher.jobs("conf/search/grid.yaml")}
    assert sorted(jobs) == [(0.1, 2), (0.1, 4), (0.2, 2), (0.2, 4)]
    assert hydra_app.call(*jobs[0.2, 4].argv).stdout == "0.2 4 7\n"


def test_an_optuna_sweepers_config_gives_its_trials(hydra_app):
    Path("search.yaml").write_text(
        "defaults:\n  - override /hydra/sweeper: optuna\nhydra:\n  sweeper:\n    n_trials: 6\n"
        "    params:\n      lr: tag(log, interval(1e-6, 1))\n      width: int(interval(2, 9))"
    )
    jobs = launcher.jobs("search.yaml")
    assert len(jobs) == 6
    assert 1e-6 <= min(job.params["lr"] for job in jobs) < 1e-3
    assert all(job.params["width"] in range(2, 10) for job in jobs)


def test_a_failed_ranks_error_is_shown_and_not_torchruns_summary(tmp_path):
    lines = [
        "[rank1]: ValueError: the batch does not divide",
        "[rank0]: RuntimeError: Connection closed by peer",
        "E1229 api.py:1002] failed (exitcode: 1) local_rank: 1 (pid: 7) of binary: python",
        "torch.distributed.elastic.multiprocessing.errors.ChildFailedError:",
        *["  error_file: <N/A>", "=" * 60] * 6,
    ]
    (tmp_path / "log").write_text("\n".join(lines))
    assert last_error(str(tmp_path / "log")) == lines[0]
