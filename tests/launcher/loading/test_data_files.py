"""YAML, JSON and W&B files."""

import json

import pytest

from gen_sweep.launcher import SweepError
from gen_sweep.launcher.loading.sources import load_source
from gen_sweep.launcher.planning.sweep import program_words

SETTINGS = {
    "name": "étude",
    "command": "{python} train.py",
    "base": {"lr": 1e-4, "on": True, "note": '中 🎲 \u2028\t"x" \\', "dims": [8, 8], "off": None},
    "exclusive": {"seed": [1, 2], "task": ["a", "b"]},
    "good_config": {"a": {"lr": 0.5}, "b": {"lr": 0.5, "on": False}},
}
YAML = r"""x-tuned: &tuned {lr: 0.5, on: true}
name: étude
command: "{python} train.py"
base:
  lr: 1e-4  # 学习率
  on: true
  note: "中 🎲 \L\t\"x\" \\"
  dims: [8, 8]
  off:
exclusive:
  seed: {from: 1, to: 2}
  task:
    - a
    - b
aligned:
good_config:
  a: *tuned
  b: {on: false, <<: *tuned}
"""
FORMS = {
    ".py": f"from gen_sweep.launcher import Sweep\nsweep = Sweep(**{SETTINGS!r})\n",
    ".yaml": YAML,
    ".yml": f"---\n{YAML}...\n",
    ".json": json.dumps(SETTINGS, indent="\t"),
    ".Json": json.dumps(SETTINGS, separators=(",", ":"), ensure_ascii=False),
}


def load(tmp_path, text, name="exp.yaml"):
    (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_source(tmp_path / name)


def jobs(experiment):
    return [(job.id, job.params) for job in experiment.grid({}).jobs]


@pytest.mark.parametrize("ending", FORMS)
def test_every_form_gives_the_same_jobs_however_it_is_saved(tmp_path, ending):
    expected = jobs(load(tmp_path, FORMS[".py"], "clean.py"))
    saved = "\ufeff" + FORMS[ending].replace("\n", "\r\n")
    assert jobs(load(tmp_path, FORMS[ending], f"exp{ending}")) == expected
    assert jobs(load(tmp_path, saved, f"my sweep{ending.upper()}")) == expected


def test_values_reach_the_job_as_they_were_typed(tmp_path):
    typed = ["no", "on", "010", "1.10", "1_000", "0x1F", "12:30", "2026-01-01", "=", "'null'"]
    text = (
        f"name: 2026\ncommand: t\npause: 0.50\nenv: {{A: true}}\nbase:\n  v: [{', '.join(typed)}]"
    )
    experiment = load(tmp_path, text)
    assert experiment.grid({}).jobs[0].arguments[1:] == [*typed[:-1], "null"]
    assert (experiment.sweep.name, experiment.sweep.pause) == ("2026", 0.5)
    assert experiment.env == {"A": "true"}


def test_such_digits_are_still_numbers_to_a_template_and_a_rule(tmp_path):
    grid = "exclusive: {lr: [0.10, 0.2]}\ntemplates: {n: '{lr:.3f}'}\nexclude: [{lr: 0.20}]"
    experiment = load(tmp_path, f"name: s\ncommand: |\n  t \\\n  -v\n{grid}")
    assert [params for _, params in jobs(experiment)] == [{"lr": "0.10", "n": "0.100"}]
    assert program_words(experiment.sweep) == ["t", "-v"]


def test_good_config_may_name_the_file_that_best_wrote(lab):
    (lab.directory / "exp.yaml").write_text(
        "name: s\ncommand: sh -c 'echo r=$4' sh\nexclusive: {task: [a], lr: [1e-5, 2e-5]}"
    )
    lab.gen_sweep("run", "exp.yaml", "--no-tmux")
    lab.gen_sweep("best", "exp.yaml", "--regex", r"r=(\S+)", "-o", "tuned.yaml")
    final = load(lab.directory, "name: f\ncommand: t\nbase: {task: a}\ngood_config: tuned.yaml")
    assert jobs(final)[0][1] == {"task": "a", "lr": 2e-5}


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
HEAD = "name: s\ncommand: t\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD + "base:\n  a: 1\n  a: 2", "line 5: 'a' is already set on line 4"),
        (HEAD + "exclusiv: {}", "line 3: there is no setting 'exclusiv'. Did you mean 'exclusive'"),
        (HEAD + "slurm:\n  time: 5\n  gpu: 1", "line 5: slurm has no setting 'gpu'"),
        (HEAD + "base:\n\ta: 1", "line 4: has a tab"),
        (HEAD + "exclusive:\n  a: [1]\n  seed: 3", "line 5: exclusive.'seed'. must be a list"),
        (HEAD + "parallel: many", "line 3: parallel must be"),
        (HEAD + "base: {a: [1,\xa02]}", "line 3: has a no-break space"),
        (HEAD + "base:\n\xa0\xa0a: 1", "line 4: has a no-break space"),
        (HEAD + "base: {lr:1e-3}", "line 3: lr:1e-3 needs a space"),
        pytest.param(f"a: &a {'x' * 20_000}\nb: [{'*a,' * 900}]", "limit of 1,000,000", id="long"),
        (HEAD + "refine: f", "line 3: refine is a function"),
        (HEAD + "base: !!python/object/apply:os.system [touch x]", "line 3: has the tag"),
        (HEAD + "base: &a {x: *a}", "line 3: .a names no anchor"),
        (HEAD + "base: {a: \x01}", "line 3: has a control character"),
        (HEAD + "---\n" + HEAD, "line 4: starts a second document"),
        ("name: s\ncommand: {python} train.py", "line 2: .*needs quotes"),
        ("command: t", "has no name"),
        ("", "must be a mapping"),
        pytest.param(BOMB, "limit of 1,000,000 values", id="bomb"),
        pytest.param("[" * 100_000, "limit of 30 levels", id="deep"),
        pytest.param(HEAD + "#" * 2**20, "limit of 1 MiB", id="huge"),
        ((HEAD + "base: {a: é}").encode("latin-1"), "line 3: is not UTF-8"),
    ],
)
def test_a_fault_is_named_with_its_line(tmp_path, text, message):
    with pytest.raises(SweepError, match=rf"exp.yaml.*{message}"):
        load(tmp_path, text)


@pytest.mark.parametrize("text", ['{\n"name": "s",\n"name": "t"}', '{\n"name": "s",\n}'])
def test_a_fault_in_json_has_its_line_too(tmp_path, text):
    with pytest.raises(SweepError, match="line 3"):
        load(tmp_path, text, "exp.json")


WANDB = """program: train.py
project: rl
method: grid
metric: {name: loss, goal: minimize}
parameters:
  lr: {values: [1e-4]}
  fast: {value: false}
  dims: {value: [8, 0.90]}
  optim:
    parameters:
      seed: {min: 1, max: 2}
"""


@pytest.mark.parametrize(
    ("macro", "expected"),
    [
        (None, ["--lr=0.0001", "--fast=False", "--dims=[8, 0.90]", "--optim.seed=1"]),
        ("args_no_boolean_flags", ["--lr=0.0001", "--dims=[8, 0.90]", "--optim.seed=1"]),
        ("args_append_hydra", ["+lr=0.0001", "+fast=False", "+dims=[8, 0.90]", "+optim.seed=1"]),
        (
            "args_override_hydra",
            ["++lr=0.0001", "++fast=False", "++dims=[8, 0.90]", "++optim.seed=1"],
        ),
        ("args_no_hyphens", ["lr=0.0001", "fast=False", "dims=[8, 0.90]", "optim.seed=1"]),
    ],
)
def test_a_wandb_grid_gives_the_commands_of_its_agent(tmp_path, macro, expected):
    words = ["${env}", "${interpreter}", "${program}", f"${{{macro}}}"]
    command = "command:\n" + "".join(f"  - {word}\n" for word in words) if macro else ""
    experiment = load(tmp_path, WANDB + command, "tuning.yaml")
    assert (experiment.sweep.name, experiment.env) == ("tuning", {"WANDB_PROJECT": "rl"})
    assert program_words(experiment.sweep) == ["python", "train.py"]
    first, _ = sorted(job.arguments for job in experiment.grid({}).jobs)
    assert first == expected


def test_wandbs_yaml_and_its_grids(tmp_path):
    text = """program: t.py
method: grid
parameters:
  no: {values: [yes, "yes", Off]}
  lr: {value: !!float 3}
  q: {distribution: q_uniform, min: 0, max: 0.3, q: 0.1}
"""
    sweep = load(tmp_path, text).sweep
    assert sweep.exclusive == {"no": [True, "yes", False], "q": [0, 0.1, 0.2]}
    assert repr(sweep.base) == "{'lr': 3.0}"


def test_a_random_wandb_file_draws_up_to_its_cap(tmp_path):
    text = """program: t.py
method: random
run_cap: 64
parameters:
  whole: {min: 1, max: 4}
  real: {min: 1, max: 4.0}
  lr: {distribution: log_uniform, min: 1e-5, max: 1e-3}
  kind: {values: [a, b], probabilities: [0.75, 0.25]}
"""
    experiment = load(tmp_path, text)
    drawn = [job.params for job in experiment.grid({}).jobs]
    assert sorted(one["whole"] for one in drawn) == sorted([1, 2, 3, 4] * 16)
    assert len({one["real"] for one in drawn}) == 64
    assert [one["kind"] for one in drawn].count("a") == 48
    assert all(1 < one["lr"] < 1.0011 for one in drawn)
    assert "See log_uniform_values" in experiment.warnings[0]
    with pytest.raises(SweepError, match="--trials 32"):
        load(tmp_path, text.replace("run_cap: 64", "")).grid({})


def test_a_wandb_command_may_take_json(lab):
    command = "command: [python, '${program}', '${args_json}', '${args_json_file}']"
    text = f"program: probe.py\nmethod: grid\nparameters: {{x: {{value: [1, $(a)]}}}}\n{command}"
    (lab.directory / "w.yaml").write_text(text)
    lab.gen_sweep("run", "w.yaml", "--no-tmux")
    given, path = lab.starts()[0]["arguments"]
    assert given == (lab.directory / path).read_text() == '{"x": [1, "$(a)"]}'


def test_a_wandb_command_may_go_on_after_its_arguments(lab):
    command = "command: [python, '${program}', '${args_no_equals}', --say, a b]"
    text = f"program: probe.py\nmethod: grid\nparameters: {{x: {{value: 1}}}}\n{command}"
    (lab.directory / "w.yaml").write_text(text)
    lab.gen_sweep("run", "w.yaml", "--no-tmux")
    assert lab.starts()[0]["arguments"] == ["--x", "1", "--say", "a b"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("grid", "bays", "line 3: has the method 'bays'.* Did you mean 'bayes'"),
        ("method: grid", "", "has no method"),
        ("program: train.py", "", "names no script"),
        ("grid\nmetric: {name: loss, goal: minimize}", "bayes", "bayes needs a metric"),
        (
            "project: rl",
            "early_terminate: {type: hyperband, max_iter: 9}",
            "line 2: .*max_iter and s",
        ),
        ("min: 1", "min: 0.5", "line 11: optim.seed has no list of values"),
        ("values", "vaules", "line 6: .*Did you mean 'values'"),
        ("project: rl", "command: [python, '${args_yaml}']", "line 2: .*not supported"),
    ],
)
def test_what_a_wandb_file_cannot_do_here_is_named(tmp_path, old, new, message):
    with pytest.raises(SweepError, match=message):
        load(tmp_path, WANDB.replace(old, new))
