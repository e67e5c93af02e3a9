"""`ablate`, the values that are replaced, and rules that follow a tuned stage."""

import json
from pathlib import Path

import pytest

from gen_sweep import launcher
from gen_sweep.launcher import Sweep, SweepError
from gen_sweep.launcher.planning.replacements import replacement_lines

GRID = {"exclusive": {"task": ["a", "b"], "seed": [1, 2]}, "good_config": {"a": {"ent": 0.55}}}
ABLATE = {"no entropy": {"ent": 0.0}}
# The score is the first number on the command line, so the largest `lr` wins.
TRAIN = """echo "$@" > "$GEN_SWEEP_JOB_DIR/argv"
echo "{\\"score\\": $2}" > "$GEN_SWEEP_JOB_DIR/log.jsonl"
"""


def test_a_variant_overrides_all_but_set_and_the_unchanged_jobs_keep_their_ids(here):
    def refine(job):
        job["name"] = "-".join(map(str, job.values()))
        job["ent"] += 1

    settings = {**GRID, "base": {"ent": 0.1}, "refine": refine, "sample": 3}
    sweep = Sweep("s", "train", ablate=ABLATE, **settings)
    full = launcher.jobs(sweep, where="variant=full")
    assert {job.id for job in full} == {
        j.id for j in launcher.jobs(Sweep("s", "train", **settings))
    }
    variants = launcher.jobs(sweep, where="variant=no entropy")
    assert [job.params["ent"] for job in variants] == [0.0] * 3
    assert not any("entropy" in word for job in variants for word in job.argv)
    assert {job.params["ent"] for job in launcher.jobs(sweep, set="ent=7")} == {7}


def test_a_sweeps_own_variant_is_still_passed(here):
    jobs = launcher.jobs(Sweep("s", "train", base={"variant": "big"}, ablate=ABLATE))
    assert {job.params["ablation"] for job in jobs} == {"full", "no entropy"}
    assert all(job.argv[1:3] == ["--variant", "big"] for job in jobs)


def test_a_later_stage_follows_the_variants_that_it_names(here):
    model = Sweep("model", "fit", ablate=ABLATE)
    policy = Sweep("policy", "train", needs=model, ablate={"no entropy": {}, "slow": {"lr": 1}})
    jobs = launcher.jobs(policy)
    names = {job.id: job.params["variant"] for job in jobs}
    needed = {names[j.id]: [names[i] for i in j.needs["model"]] for j in jobs if j.needs}
    assert needed == {"full": ["full"], "no entropy": ["no entropy"], "slow": ["full"]}


def test_a_value_of_grids_that_good_config_would_replace_is_refused(here):
    grids = [{"base": {"information": "full"}}, {"base": {"information": "none", "ent": 0.0}}]
    sweep = Sweep("s", "train", grids=grids, **GRID)
    with pytest.raises(SweepError, match=r"ent=0.0.* 0.55 for a. Use ablate"):
        launcher.jobs(sweep)
    assert len(launcher.jobs(sweep, set="task=b")) == 4


def tuned(**rules):
    axes = {"lr": [0.25, 0.5], "opt": ["sgd", "adam"], "seed": [1, 2]}
    settings = {"exclusive": axes, "metric": "score", "tune": {"budget": 8}}
    return Sweep("tune", "sh train.sh", base={"lr": None}, **settings, **rules)


def test_a_launch_shows_what_good_config_and_a_winner_replace(here):
    sweep = Sweep("s", "sh train.sh", needs=tuned(), base={"lr": 1, "ent": 0.1}, **GRID)
    Path("train.sh").touch()
    replaced = launcher.plan(sweep, dry_run=True).request.grid.replaced
    assert list(replacement_lines(replaced)) == [
        "ent=0.1 from base is replaced by good_config with 0.55 for a.",
        "lr=1 from base is replaced by the winner of tune.",
    ]


def derive(job):
    job["critic_lr"] = job["lr"] * 3
    if job["lr"] > 0.3:
        job["clip"] = 0.9
    else:
        job["warm_up"] = 5


def test_a_final_stage_gets_what_refine_gave_the_winner(here):
    Path("train.sh").write_text(TRAIN)
    rules = {"refine": derive, "templates": {"tag": "lr{lr:.0e}"}}
    ablate = {"slow": {"lr": 0.125}}
    style = {"warm_up": "hydra"}  # This style would pass a missing value as null.
    final = Sweep("final", "sh train.sh", needs=tuned(**rules), style=style, ablate=ablate, **rules)
    assert launcher.run(final, tmux=False).ok
    argvs = sorted(path.read_text() for path in Path("runs/final").glob("*/argv"))
    assert [argv.replace("adam", "sgd").split() for argv in argvs] == [
        ["--lr", "0.125", "--opt", "sgd", "--tag", "lr1e-01", "--critic_lr", "0.375", "warm_up=5"],
        ["--lr", "0.5", "--opt", "sgd", "--tag", "lr5e-01", "--critic_lr", "1.5", "--clip", "0.9"],
    ]
    for path in Path("runs/final").glob("*/params.json"):
        assert "variant" not in json.loads(path.read_text())


def test_a_stage_with_no_rules_inherits_what_they_derived_but_not_a_runs_name(here):
    upstream = tuned(refine=derive, templates={"run": "{lr}-{seed}"})
    job = launcher.jobs(Sweep("final", "sh train.sh", needs=upstream))[-1]
    assert job.params.keys() == {"lr", "opt", "critic_lr", "clip", "warm_up"}


def test_a_runs_name_is_not_inherited_from_a_search_with_one_seed(here):
    def refine(job):
        job["critic_lr"] = job["lr"] * 3
        job["save"] = f"models/{job['lr']}/{job['seed']}"

    grid = {"exclusive": {"lr": [0.5, 0.25], "seed": [1]}, "tune": {"budget": 2}, "metric": "score"}
    templates = {"run": "{lr}-{seed}", "tag": "lr{lr}"}
    upstream = Sweep("tune", "train", refine=refine, templates=templates, **grid)
    job = launcher.jobs(Sweep("final", "train", needs=upstream))[-1]
    assert job.params.keys() == {"lr", "critic_lr", "tag"}


def test_a_shared_rule_that_rewrites_a_tuned_value_applies_once(here):
    def refine(job):
        job["lr"] = 10 ** -job["lr"]

    final = Sweep("final", "sh train.sh", needs=tuned(refine=refine), refine=refine)
    assert launcher.jobs(final)[-1].params["lr"] == "{needs.tune.lr}"


@pytest.mark.parametrize("refine", [derive, lambda job: job["opt"] == "sgd"])
def test_a_rule_that_the_winner_never_had_is_refused(here, refine):
    with pytest.raises(SweepError, match="not known at launch"):
        launcher.jobs(Sweep("final", "sh train.sh", needs=tuned(), refine=refine))


def test_refine_sees_the_value_of_a_stage_that_is_not_tuned(here):
    model = Sweep("model", "fit", base={"lr": 0.5})
    policy = Sweep("policy", "train", needs=model, base={"lr": "{needs.model.lr}"}, refine=derive)
    assert launcher.jobs(policy)[-1].params == {"lr": 0.5, "critic_lr": 1.5, "clip": 0.9}
