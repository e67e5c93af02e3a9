"""A launch reads its script, and refuses a value that the script would misread."""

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
        (JSONARGPARSE, [], None, "json"),
        (option("default='[8]'") + "\ngot = json.loads(got)", DIMS, None, "json"),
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
        (option("action='store_true'"), True),
        (option("type=int, default=0"), False),
        (option("type=int, default=1"), 0),
        (option("type=bool, default=False"), 1),
        (option("choices=['on', 'off'], default=True"), "off"),
        (tyro_script("float | None = None"), None),
        (option("type=int, nargs='+'"), DIMS),
        (option("action='append'"), [64]),
        (option("nargs='*', default=[]"), []),
        (option("type=str"), "1.10"),
        (fire_script(0), "hopper-v2"),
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


def test_a_word_that_a_script_only_looks_for_is_a_switch_that_is_off(here):
    Path("train.py").write_text("import sys\nx = '--x' in sys.argv\n")
    assert planned(False) == planned(None)
    with open("train.py", "a") as script:
        script.write("x = sys.argv[sys.argv.index('--x') + 1] if x else True\n")
    with pytest.raises(SweepError, match="style"):
        planned(False)


@pytest.mark.parametrize(
    ("script", "value", "style", "reason"),
    [
        (option("type=bool, default=True"), False, "explicit", "type=bool"),
        (option("action='store_false'"), False, None, "turns its setting off"),
        (option("nargs='*', default=[8]"), [], None, r"defaults to \[8\]"),
        (option("action='store_true'"), False, "explicit", "off by default"),
        (option("action='store_true'"), False, "negate", "off by default"),
        (option("action='store_true', default=True"), False, None, "no way to be turned off"),
        (option("nargs='*', default=DIMS"), [], None, "not seen to be empty"),
        (option("default='8,8'"), [], None, "defaults to '8,8'"),
        ("for key in KEYS: parser.add_argument(key, nargs='*')", [], None, "not seen to be empty"),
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


LOOP = (
    "import argparse\nparser = argparse.ArgumentParser()\nfor key, value in {'x': True}.items():\n"
    "  parser.add_argument(f'--{key}', type=type(value), default=value)\n"
    "got = parser.parse_args().x"
)


@pytest.mark.parametrize(
    ("script", "value", "style", "reason", "misread"),
    [
        (option("default=True"), False, "explicit", "as text", "False"),
        (option("type=str, default=False"), False, "equals,explicit", "as text", "False"),
        (LOOP, False, "explicit", "type of its default", True),
        (option("type=bool"), 0, "dashes", "read as True", True),
        (option("type=bool"), "False", "equals", "read as True", True),
        (option("action='store_false'"), True, "dashes", "read as False", False),
        (option("type=int, default=1"), False, "equals", "write 0", 1),
        (option("type=list"), [64], "commas", "characters", [6, 4]),
        (option("action='append', default=[5]"), DIMS, "repeat", "its default", [5, 64, 32]),
        (absl_script("spaceseplist", []) + "\ngot = got[0]", DIMS, "absl", "spaces", "64,32"),
        (tyro_script("float | None = 0.5"), None, "negate", "the text 'None'", 0.5),
    ],
)
def test_a_value_that_no_style_delivers_is_refused_until_it_is_confirmed(
    here, monkeypatch, script, value, style, reason, misread
):
    Path("train.py").write_text(script)
    with pytest.raises(SweepError, match=rf'(?s){reason}.*add "default" to the style'):
        planned(value, style)
    assert received(planned(value, f"{style},default"), monkeypatch) == misread


@pytest.mark.parametrize(
    ("script", "text"),
    [
        (tyro_script("float | None = 0.5"), "None"),
        (JSONARGPARSE.replace("list[int] = [1]", "float | None = 0.5"), "null"),
    ],
)
def test_a_refusal_names_the_text_that_delivers_none(here, monkeypatch, script, text):
    Path("train.py").write_text(script)
    with pytest.raises(SweepError, match=f"write the text '{text}'"):
        planned(None)
    assert received(planned(text), monkeypatch) is None


def test_a_launch_says_which_default_stands_in_for_none(here, caplog):
    Path("train.py").write_text(option("type=float, default=0.01"))
    assert planned(None) == []
    assert "run with the script's default, 0.01 (train.py:3)" in caplog.text


def test_a_launch_says_so_if_the_default_in_place_of_none_cannot_be_seen(here, caplog):
    Path("train.py").write_text("config_flags.DEFINE_config_file('c', 'config.py')")
    assert planned(None, "absl", key="c.kl") == []
    assert "c.kl=None is left out of the command" in caplog.text


@pytest.mark.parametrize("value", ["1.10", "a#b", "a,b", "None", "'a'", float("inf")])
@pytest.mark.parametrize("style", [None, "equals"])
def test_a_value_that_fire_would_change_needs_its_style(here, monkeypatch, value, style):
    Path("train.py").write_text(fire_script(0))
    with pytest.raises(SweepError, match=r'Fire reads as another value.*style="fire"'):
        planned(value, style)
    assert received(planned(value, "fire"), monkeypatch) == value


def test_fire_is_given_placeholders_and_typed_numbers_with_no_style(here):
    Path("train.py").write_text(fire_script(0))
    assert launcher.jobs(Sweep("s", "{python} train.py", base={"x": "{job_dir}"}), set="y=0.10")


def test_two_keys_for_one_flag_are_refused_if_a_job_has_both(here):
    settings = {"base": {"task": "a", "batch_size": 1}, "good_config": {"a": {"batch-size": 4}}}
    with pytest.raises(SweepError, match="batch_size and batch-size are the same flag"):
        launcher.jobs(Sweep("s", "train", style="dashes", **settings))
    assert launcher.jobs(Sweep("s", "train", style="dashes,default", **settings))
    grids = [{"base": {"batch_size": 1}}, {"base": {"batch-size": 4}}]
    assert len(launcher.jobs(Sweep("s", "train", grids=grids))) == 2


def test_none_does_not_take_the_id_of_another_default(here):
    with pytest.raises(SweepError, match=r"x=None passes nothing.*runs with 5"):
        launcher.jobs(Sweep("s", "train", exclusive={"x": [None, 5]}, defaults={"x": 5}))
    assert launcher.jobs(Sweep("s", "train", exclusive={"x": [None, 5]}, defaults={"x": None}))


def test_a_job_may_lack_a_parameter_only_if_defaults_agrees_with_the_script(here):
    def ids(default, flags="", **settings):
        sweep = Sweep("s", f"{{python}} train.py {flags}", defaults={"x": default}, **settings)
        return [job.id for job in launcher.jobs(sweep)]

    Path("train.py").write_text(option("type=float, default=1"))
    with pytest.raises(SweepError, match=r"runs with 5, but it defaults to 1 \(train.py:3\)"):
        ids(5)
    assert ids(5, base={"x": 5}) == ids(1.0)
    assert ids(5, "--x 5")


def test_an_empty_list_is_not_left_out_if_a_config_file_has_items(here):
    Path("train.py").write_text(option("nargs='*'"))
    Path("c.yaml").write_text("x: [8]")
    with pytest.raises(SweepError, match=r"c\.yaml sets it"):
        planned([], command="{python} train.py --config c.yaml")


@pytest.mark.parametrize(
    ("flags", "name", "on", "off"),
    [
        ("--config c.yaml", "c.yaml", "use_x: true", "use_x: false\nenv: {use_x: true}"),
        ("--config=c.json", "c.json", '{"use-x": true}', '{"use_xy": true}'),
        ("--config c.toml", "c.toml", "a = 1\nuse_x = true\n", "# use_x = true"),
        (
            "--config none --flagfile=c.flags",
            "c.flags",
            "--a=1\n--use_x\n",
            "--use_x=false\n--use_xy",
        ),
        ("", "usual.yaml", "use_x: yes", "use_x: no"),
    ],
)
def test_false_is_not_left_out_if_a_config_file_turns_it_on(here, flags, name, on, off):
    Path("usual.yaml").write_text("use_x: true")
    Path("train.py").write_text(
        argparse_script(
            "add_argument('--use_x', action='store_true')",
            "add_argument('--config', default='usual.yaml')",
        )
    )
    command = f"{{python}} train.py {flags}"
    Path(name).write_text(on)
    with pytest.raises(SweepError, match=f"but {name} turns it on"):
        planned(False, command=command, key="use_x")
    Path(name).write_text(off)
    assert planned(False, command=command, key="use_x") == []


def test_none_is_not_left_out_if_a_config_file_sets_a_field_that_takes_it(here):
    Path("train.py").write_text(JSONARGPARSE.replace("list[int] = [1]", "float | None = None"))
    command = "{python} train.py --config c.yaml"
    Path("c.yaml").write_text("x: 0.1")
    with pytest.raises(SweepError, match=r"c\.yaml sets it. To pass None, write the text 'null'"):
        planned(None, command=command)
    Path("c.yaml").write_text("x: null")
    assert planned(None, command=command) == []


def test_only_the_config_files_of_the_jobs_with_false_matter(here):
    Path("train.py").write_text(tyro_script("bool = False"))
    Path("on.yaml").write_text("x: true")
    Path("off.yaml").write_text("x: false")

    def jobs(*values):
        aligned = {"config": ["on.yaml", "off.yaml"], "x": list(values)}
        return launcher.jobs(Sweep("s", "{python} train.py", aligned=aligned))

    assert len(jobs(True, False)) == 2
    with pytest.raises(SweepError, match=r'on\.yaml turns it on. Use style="negate"'):
        jobs(False, True)
    with pytest.raises(SweepError, match="the command itself turns it on"):
        planned(False, command="{python} train.py --x")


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


def test_text_in_a_config_file_is_text_for_omegaconf_too(here):
    from omegaconf import OmegaConf

    base = {"commit": "41237e12", "version": "1.5e3", "lr": 1e-5, "steps": 10, "note": "a"}
    assert launcher.run(Sweep("s", "cp {config.yaml} got", base=base), tmux=False).ok
    assert OmegaConf.load("got") == base


def test_infinity_is_a_number_in_a_config_file(here):
    base = {"clip": float("inf"), "bounds": [{"low": -float("inf")}], "name": "inf"}
    assert launcher.run(Sweep("s", "cp {config.yaml} got", base=base), tmux=False).ok
    assert yaml.safe_load(Path("got").read_text()) == base


@pytest.mark.parametrize(("key", "reason"), [(0, "as text"), ("a.b", "split at its dots")])
@pytest.mark.parametrize("style", [None, "hydra"])
def test_a_key_that_a_config_file_would_change_is_refused(here, key, reason, style):
    with pytest.raises(SweepError, match=reason):
        launcher.jobs(Sweep("s", "train {config.yaml}", style=style, base={"w": {"x": {key: 1}}}))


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
