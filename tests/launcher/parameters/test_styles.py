"""Each style, by round trip through the parser that it is for."""

import argparse
import dataclasses
import subprocess

import pytest
import tyro
from hydra.core.override_parser.overrides_parser import OverridesParser
from hypothesis import example, given
from hypothesis import strategies as st
from support.values import AWKWARD

from gen_sweep.launcher import Sweep, SweepError
from gen_sweep.launcher.parameters.overrides import parse_overrides
from gen_sweep.launcher.planning.grid import expand
from gen_sweep.launcher.planning.sweep import program_words

TRICKY = [*AWKWARD, "null", "True", "1e-05", "010", "a=b", "[1]", "a,b", "x\\", "\\'", "inf", "3m"]
texts = st.sampled_from(TRICKY) | st.text(st.characters(codec="utf-8", exclude_characters="\0"))
numbers = st.integers(-(10**12), 10**12) | st.floats(allow_nan=False, allow_infinity=False)
numbers |= st.sampled_from([1e-05, -1e-05, -1, -0.5, -3e20])
nested = st.recursive(
    st.none() | st.booleans() | numbers | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=5,
)


def arguments(style, params, **settings):
    axes = {key: [value] for key, value in params.items()}
    [job] = expand(Sweep("s", "train", style=style, exclusive=axes, **settings), "/p").jobs
    return job.arguments


@pytest.mark.parametrize("form", ["default", "equals"])
@pytest.mark.parametrize("booleans", [[], ["negate"], ["explicit"]])
@pytest.mark.parametrize("dashes", [[], ["dashes"]])
@given(text=texts, number=numbers, many=st.lists(numbers, min_size=1, max_size=3), on=st.booleans())
def test_argparse_gets_any_value_back(form, booleans, dashes, text, number, many, on):
    if text == "--" or (form == "default" and text.startswith("-")):
        text = f" {text}"  # argparse itself cannot take these
    parser, gap = argparse.ArgumentParser(), "-" if dashes else "_"
    parser.add_argument(f"--a{gap}text")
    parser.add_argument("--number", type=type(number))
    parser.add_argument("--many", type=float, nargs="+")
    switch = {
        "negate": {"action": argparse.BooleanOptionalAction, "default": not on},
        "explicit": {"type": {"True": True, "False": False}.get},
    }.get("".join(booleans), {"action": "store_true"})
    parser.add_argument(f"--is{gap}on", **switch)
    params = {"a_text": text, "number": number, "many": many, "is_on": on}
    assert vars(parser.parse_args(arguments([form, *booleans, *dashes], params))) == params


@dataclasses.dataclass
class Model:
    use_bias: bool = True
    hidden_dims: tuple[int, ...] = ()


@dataclasses.dataclass
class Flags:
    model: Model
    note: str = ""
    shift: float = 0


@pytest.mark.parametrize("style", ["negate", "equals,negate", "equals negate dashes", "explicit"])
@pytest.mark.parametrize("note", ["it's", "a b=c", "", "é中🎲", "$HOME;"])
def test_tyro_gets_values_back(style, note):
    params = {"model.use_bias": False, "model.hidden_dims": [64, -1], "note": note, "shift": -1e-05}
    config = (tyro.conf.FlagConversionOff,) if style == "explicit" else ()
    parsed = tyro.cli(Flags, args=arguments(style, params), config=config)
    assert parsed == Flags(Model(False, (64, -1)), note, -1e-05)


@given(nested)
@example([[1e-05, None], {"a": "it's\\"}])
def test_hydra_gets_any_value_back(value):
    [override] = OverridesParser.create().parse_overrides(arguments("hydra", {"+a.b": value}))
    assert (override.key_or_group, override.is_sweep_override()) == ("a.b", False)
    assert repr(override.value()) == repr(value)


@given(value=nested)
def test_sacred_gets_any_value_back(sacred, value):
    first, *updates = arguments("sacred", {"env_args.x": value})
    assert first == "with"
    assert sacred.arg_parser.get_config_updates(updates) == ({"env_args": {"x": value}}, [])


def test_pymarls_own_options_go_before_with():
    params = {"env_args.map_name": "3m", "--config": "qmix", "--env-config": "sc2", "lr": 5e-4}
    expected = "--config=qmix --env-config=sc2 with env_args.map_name=3m lr=0.0005"
    assert arguments("sacred", params) == expected.split()


def test_nested_settings_become_keys_that_an_axis_can_replace():
    base = {"optim": {"lr": 1, "betas": (0.9, 0.99)}}
    got = arguments("hydra", {"optim.lr": 2}, base=base)
    assert got == ["optim.lr=2", "optim.betas=[0.9,0.99]"]


def test_typed_digits_stay_a_number_for_hydra_and_quoted_ones_text():
    jobs = expand(Sweep("s", "t", style="hydra"), "/p", parse_overrides(["v=0.10,'0.10'"])).jobs
    assert sorted(job.arguments for job in jobs) == [["v='0.10'"], ["v=0.10"]]


def test_positional_parameters_come_first_in_their_order_and_that_order_is_in_the_id():
    base = {"lr": 1, "files": ["a", "b"], "task": "x"}
    one, other = (
        expand(Sweep("s", "t", base=base, positional=order), "/p").jobs[0]
        for order in (["task", "files"], ["files", "task"])
    )
    assert one.arguments == ["x", "a", "b", "--lr", "1"]
    assert one.id != other.id


@pytest.mark.parametrize("style", ["default", "equals", "assign", "hydra", "sacred"])
@given(order=st.permutations(range(3)))
def test_ids_ignore_key_order_and_where_the_project_lies(style, order):
    def job_id(root, order):
        items = [("a", 1), ("data", f"{root}/data"), ("c", [1, 2])]
        return (
            expand(Sweep("s", "t", style=style, base=dict(items[i] for i in order)), root)
            .jobs[0]
            .id
        )

    assert job_id("/here", range(3)) == job_id("/else where", order)


@pytest.mark.parametrize(
    ("settings", "warns"),
    [
        ({"base": {"dims": [1]}, "style": {"dim": "commas"}}, "Did you mean 'dims'?"),
        ({"exclusive": {"a": ["-x"]}}, "looks like a flag"),
        ({"command": "a && b"}, "Set shell"),
        ({"exclusive": {"a": [True, False]}, "style": "default"}, None),
        ({"base": {"a": False}, "exclusive": {"b": [-1, -1e-9]}}, None),
    ],
)
def test_a_likely_mistake_is_named_once(settings, warns):
    warnings = expand(Sweep(**{"name": "s", "command": "t", **settings}), "/p").warnings
    assert [warns in warning for warning in warnings] == ([True] if warns else [])


@pytest.mark.parametrize("style", ["hydar", ["hydra", "sacred"], "negate,explicit", "hydra,negate"])
def test_a_style_that_cannot_be_is_refused(style):
    with pytest.raises(SweepError, match="style"):
        Sweep("s", "t", style=style)


@pytest.mark.parametrize("place", ["{args}", '"{args}"', "'{args}'"])
def test_a_shell_never_reads_a_value(tmp_path, place):
    words = program_words(Sweep("s", f"# don't\ntrue && printf '%s\\0' {place} | cat", shell=True))
    result = subprocess.run([*words, *AWKWARD], cwd=tmp_path, capture_output=True, check=True)
    assert result.stdout.decode(errors="surrogateescape").split("\0")[:-1] == AWKWARD
    assert not list(tmp_path.iterdir())


def test_a_shell_command_runs_in_a_sweep_and_a_pipe_hides_no_failure(lab):
    command = "cd . && {python} -S probe.py {args} | tee '{job_dir}/copy'"
    lab.experiment(
        name="a b's", command=command, shell=True, base={"say": "a;b"}, exclusive={"exit": [0, 3]}
    )
    lab.run(code=1)
    assert sorted(job["exit_code"] for job in lab.jobs()) == [0, 3]
    assert [path.read_text() for path in lab.directory.glob("runs/*/*/copy")] == ["a;b\n"] * 2


@pytest.mark.parametrize(
    "command", ["t | tee log", "python t.py && echo ok", 'sh -c "t {args}"', "t &"]
)
def test_a_shell_command_that_would_lose_its_arguments_is_refused(command):
    with pytest.raises(SweepError, match=r"\{args\}"):
        Sweep("s", command, shell=True)
