"""A dict and a dotted key inside it follow the order of precedence, as two equal keys do."""

import itertools
import json
from pathlib import Path

import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import OmegaConf

from gen_sweep import launcher
from gen_sweep.launcher import Sweep, SweepError
from gen_sweep.launcher.launch.scripts import parameter_files
from gen_sweep.launcher.parameters.jobs import Renderer, id_function
from gen_sweep.launcher.parameters.styles import read_style
from gen_sweep.launcher.planning.grid import expand
from gen_sweep.launcher.planning.replacements import replacement_lines
from gen_sweep.launcher.records.plans import Program

LAYERS = ["base", "exclusive", "grids", "good_config", "refine", "ablate", "set"]


def by_hydra(job):
    config = OmegaConf.create()
    for override in OverridesParser.create().parse_overrides(job.arguments):
        OmegaConf.update(config, override.key_or_group, override.value(), merge=True)
    return OmegaConf.to_container(config)


def by_file(job):
    program = Program("/p", ["sweep-config.json"], {}, [], {}, config_literals={})
    [text] = parameter_files(program, job.params, "/job").values()
    return json.loads(text)


@pytest.fixture(params=["hydra", "sacred", "config"])
def reader(request):
    """Give a style, and a function that returns the settings which its program gets from a job."""
    if request.param == "sacred":
        parser = request.getfixturevalue("sacred").arg_parser
        return "sacred", lambda job: parser.get_config_updates(job.arguments[1:])[0]
    return request.param, {"hydra": by_hydra, "config": by_file}[request.param]


def jobs(style, overrides=None, **settings):
    command = "train {config.json}" if style == "config" else "train"
    sweep = Sweep("s", command, style=style, shuffle_seed=None, **settings)
    return expand(sweep, "/p", overrides).jobs


def layered(style, first_keys, values_by_layer):
    """Return the job that gets each layer's values. `first_keys` fixes the order of arguments."""
    settings = {"base": {"task": "a", **first_keys}}
    for layer, values in values_by_layer.items():
        axes = {key: [value] for key, value in values.items()}
        settings |= {
            "base": {"base": settings["base"] | values},
            "exclusive": {"exclusive": axes},
            "grids": {"grids": [{"exclusive": axes}]},
            "good_config": {"good_config": {"a": values}},
            "refine": {"refine": lambda job, values=values: job | values},
            "ablate": {"ablate": {"changed": values}},
            "set": {"overrides": axes},
        }[layer]
    return jobs(style, **settings)[-1]


@pytest.mark.parametrize("first_keys", [{}, {"opt": {"lr": 0, "b": 5}}, {"opt": None}])
def test_the_higher_layer_wins_whichever_has_the_dict(reader, first_keys):
    style, read = reader
    for lower, higher in itertools.combinations(LAYERS[bool(first_keys) :], 2):
        for low, high in [({"opt": {"lr": 1}}, {"opt.lr": 2}), ({"opt.lr": 1}, {"opt": {"lr": 2}})]:
            job = layered(style, first_keys, {lower: low, higher: high})
            assert read(job)["opt"] == (first_keys.get("opt") or {}) | {"lr": 2}, (lower, high)
            assert job.params.get("opt.lr", 2) == 2


def test_none_for_a_whole_section_follows_the_layers_too(reader):
    style, read = reader
    axes = {"exclusive": {"opt": [{"b": 1}], "opt.lr": [2]}}
    assert read(jobs(style, {"opt": [None]}, **axes)[0]) == {"opt": None}
    off = {"base": {"opt.lr": 3}, "exclusive": {"opt": [None]}}
    [lower], [higher] = jobs(style, **off), jobs(style, {"opt.lr": [3]}, **off)
    assert (read(lower), read(higher)) == ({"opt": None}, {"opt": {"lr": 3}})
    assert lower.id != higher.id


def test_an_axis_of_a_dotted_key_refines_an_axis_of_dicts(reader):
    style, read = reader
    found = jobs(style, exclusive={"opt.lr": [2, 4], "opt": [{"lr": 1, "b": 5}]})
    assert [read(job)["opt"] for job in found] == [{"lr": 2, "b": 5}, {"lr": 4, "b": 5}]


def id_as_written(values):
    renderer = Renderer("/p", read_style("hydra"), ())
    return id_function("train")(renderer.parameter(*item, "") for item in values.items())


@pytest.mark.parametrize("refine", [None, lambda job: None])
def test_only_a_job_whose_arguments_were_wrong_gets_a_new_id(refine):
    def job_id(overrides=None, **settings):
        return jobs("hydra", overrides, refine=refine, **settings)[0].id

    axis = {"exclusive": {"opt": [{"lr": 2}]}}
    old = id_as_written({"opt": {"lr": 2}, "opt.lr": 3})
    assert job_id(base={"opt": {"lr": 3}}, **axis) == old
    assert job_id({"opt.lr": [3]}, **axis) == old
    assert job_id({"opt.lr": [3]}, base={"opt": {"lr": 1}}, **axis) != old
    group = job_id({"opt": ["adam"]}, base={"opt": "sgd", "opt.lr": 3})
    assert group == id_as_written({"opt": "adam", "opt.lr": 3})


def test_a_default_that_overrides_a_dict_is_part_of_the_id():
    settings = {"exclusive": {"opt": [{"lr": 2}]}, "defaults": {"opt.lr": 1}}
    assert jobs("hydra", {"opt.lr": [1]}, **settings)[0].id != jobs("hydra", **settings)[0].id


@pytest.mark.parametrize("base", [{}, {"opt": {"lr": 1}}])
def test_set_relabels_an_axis_of_dicts_and_runs_equal_ones_once(base):
    [job] = jobs("hydra", {"opt.lr": [3]}, base=base, exclusive={"opt": [{"lr": 2}, {"lr": 4}]})
    assert job.coordinates == {"opt": {"lr": 3}}


def test_rules_see_the_value_that_the_job_gets_and_may_change_it():
    settings = {"base": {"opt": {"lr": 1}}, "exclusive": {"opt": [{"lr": 2}]}}
    [job] = jobs("hydra", templates={"name": "lr{opt.lr}"}, **settings)
    assert job.params["name"] == "lr2"
    [job] = jobs("hydra", refine=lambda job: job | {"opt.lr": 1}, **settings)
    assert by_hydra(job) == {"opt": {"lr": 1}}


def test_hydras_plus_does_not_make_another_parameter():
    [job] = jobs("hydra", {"lr": [3]}, base={"lr": 1}, exclusive={"++lr": [2]})
    assert by_hydra(job) == {"lr": 3}


def test_what_good_config_replaces_in_a_dict_is_shown_or_refused(here):
    settings = {"style": "hydra", "base": {"task": "a"}, "good_config": {"a": {"opt.lr": 7}}}
    axis = {"exclusive": {"opt": [{"lr": 2}]}}
    lines = replacement_lines(expand(Sweep("s", "t", **settings, **axis), "/p").replaced)
    assert list(lines) == ["opt.lr=2 from an axis is replaced by good_config with 7 for a."]
    with pytest.raises(SweepError, match="Use ablate"):
        launcher.jobs(Sweep("s", "t", grids=[axis], **settings))


def test_a_winning_dict_goes_over_base_and_good_config_and_under_a_variant(here):
    Path("t.sh").write_text("""echo '{"score": 1}' > "$GEN_SWEEP_JOB_DIR/log.jsonl" """)
    shared = {"command": "sh t.sh {config.json}", "metric": "score", "gpus": []}
    inf = float("inf")
    axis = {"opt": [{"lr": 2, "clip": inf}]}
    tune = Sweep("tune", **shared, exclusive={"seed": [1]}, search=axis, tune={"budget": 1})
    final = Sweep(
        "final",
        **shared,
        needs=tune,
        base={"task": "a", "opt": {"lr": 0, "b": 5}},
        good_config={"a": {"opt.clip": 9}},
        ablate={"fast": {"opt.lr": 7}},
    )
    assert launcher.run(final, tmux=False).ok
    got = [json.loads(path.read_text())["opt"] for path in Path().glob("runs/final/**/sweep-c*")]
    assert sorted(got, key=lambda opt: opt["lr"]) == [
        {"lr": 2, "b": 5, "clip": inf},
        {"lr": 7, "b": 5, "clip": inf},
    ]
