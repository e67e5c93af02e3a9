"""The styles for absl, ml_collections, Fire, click and jsonargparse, through those parsers."""

import argparse
import json

import click
import fire
import jsonargparse
import pytest
import yaml
from absl import flags
from hypothesis import given, settings
from hypothesis import strategies as st
from ml_collections import ConfigDict, config_flags
from support.values import AWKWARD

from gen_sweep.launcher import Sweep, SweepError
from gen_sweep.launcher.parameters.values import json_text
from gen_sweep.launcher.planning.grid import expand

TRICKY = ["True", "None", "1e-05", "010", "a=b", "[1]", "a,b", 'a"b', "-x", "a-b", "a.b", "not", ""]
texts = st.sampled_from(TRICKY) | st.text(st.characters(min_codepoint=32, max_codepoint=0x24F))
integers = st.integers(-(10**12), 10**12)
floats = st.floats(allow_nan=False, allow_infinity=False) | st.sampled_from([1e-05, -1e-05, 3e20])
nested = st.recursive(
    st.none() | st.booleans() | integers | floats | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=5,
)


def arguments(style, params):
    axes = {key: [value] for key, value in params.items()}
    [job] = expand(Sweep("s", "train", style=style, exclusive=axes), "/p").jobs
    return job.arguments


@given(texts, floats, st.booleans(), st.lists(texts.map(str.strip)), st.lists(texts, min_size=1))
def test_absl_gets_any_value_back(text, rate, on, names, bindings):
    values = flags.FlagValues()
    flags.DEFINE_string("text", None, "", flag_values=values)
    flags.DEFINE_float("rate", None, "", flag_values=values)
    flags.DEFINE_bool("on", not on, "", flag_values=values)
    flags.DEFINE_list("names", ["default"], "", flag_values=values)
    flags.DEFINE_multi_string("bindings", [], "", flag_values=values)
    params = {"text": text, "rate": rate, "on": on, "names": names, "bindings": bindings}
    style = {"*": "absl", "bindings": "absl,repeat"}
    assert values(["train", *arguments(style, params)]) == ["train"]
    assert values.flag_values_dict() == params


@settings(max_examples=25)
@given(texts, floats, st.booleans(), st.lists(integers | floats | texts, max_size=3))
def test_ml_collections_gets_any_value_back(text, rate, on, dims):
    values = flags.FlagValues()
    config = ConfigDict({"text": "", "rate": 0.5, "net": {"on": not on, "dims": (1, 1)}})
    params = {"c.text": text, "c.rate": rate, "c.net.on": on, "c.net.dims": dims}
    argv = ["train", *arguments("absl", params)]
    config_flags.DEFINE_config_dict("c", config, flag_values=values, sys_argv=argv)
    assert values(argv) == ["train"]
    expected = {"text": text, "rate": rate, "net": {"on": on, "dims": tuple(dims)}}
    assert values.c.to_dict() == expected


@given(nested | st.sampled_from(AWKWARD), nested)
def test_fire_gets_any_value_back(first, second):
    got = []
    argv = arguments("fire", {"first_one": first, "second": second})
    fire.Fire(lambda first_one=1, second=2: got.extend([first_one, second]), argv)
    assert repr(got) == repr([first, second])


@given(texts, floats, st.booleans(), st.lists(texts, min_size=1), st.tuples(integers, integers))
def test_click_gets_any_value_back(text, rate, on, names, pair):
    @click.command()
    @click.option("--a-text")
    @click.option("--rate", type=float)
    @click.option("--on/--no-on", default=not on)
    @click.option("--names", multiple=True)
    @click.option("--pair", type=int, nargs=2)
    def train(**options):
        return options

    params = {"a_text": text, "rate": rate, "on": on, "names": tuple(names), "pair": pair}
    argv = arguments({"*": "negate,dashes", "names": "repeat"}, params)
    assert train.main(argv, standalone_mode=False) == params


@settings(max_examples=25)
@given(floats, st.booleans(), st.lists(floats, max_size=3), st.lists(st.sampled_from(TRICKY)))
def test_jsonargparse_gets_any_value_back(rate, on, rates, names):
    parser = jsonargparse.ArgumentParser(exit_on_error=False)
    parser.add_argument("--rate", type=float)
    parser.add_argument("--on", type=bool, default=not on)
    parser.add_argument("--rates", type=list[float], default=[1.0])
    parser.add_argument("--names", type=list[str], default=["default"])
    params = {"rate": rate, "on": on, "rates": rates, "names": names}
    assert parser.parse_args(arguments(["json", "explicit"], params)).as_dict() == params


@given(st.lists(integers, min_size=1), st.lists(nested, max_size=3), st.lists(floats, min_size=1))
def test_argparse_gets_a_list_back_in_each_list_style(dims, layers, rates):
    parser = argparse.ArgumentParser()
    parser.add_argument("--dims", type=lambda text: [int(item) for item in text.split(",")])
    parser.add_argument("--layers", type=json.loads)
    parser.add_argument("--rates", type=float, action="append")
    params = {"dims": dims, "layers": layers, "rates": rates}
    argv = arguments({"dims": "commas", "layers": "json", "*": "repeat"}, params)
    assert vars(parser.parse_args(argv)) == params


@given(nested)
def test_json_and_yaml_parsers_read_the_same_value(value):
    text = json_text(value)
    assert repr(json.loads(text)) == repr(yaml.safe_load(text)) == repr(value)


@pytest.mark.parametrize(
    ("style", "words"),
    [
        ("commas", "--dims 64,32"),
        ("json", "--dims [64,32]"),
        ("repeat", "--dims 64 --dims 32"),
        ("equals,commas", "--dims=64,32"),
        ({"d*": "json", "dims": "commas"}, "--dims 64,32"),
    ],
)
def test_a_list_is_written_as_the_docs_show(style, words):
    assert arguments(style, {"dims": [64, 32]}) == words.split()


def test_an_item_that_commas_would_cut_is_refused():
    with pytest.raises(SweepError, match="cut in two"):
        arguments("commas", {"names": ["a,b"]})
