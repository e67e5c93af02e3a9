"""A bundle rebuilds a study's outputs elsewhere, and names nobody."""

import json
import os
import re
import shlex
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest
from support.lab import require_programs
from support.paper import log_rows

import gen_sweep.launcher as gs
from gen_sweep.launcher.cli.main import main

# It needs no Python, so that a job takes a few milliseconds.
SCORE = """
while [ $# -gt 0 ]; do
    case $1 in --x) x=$2;; --seed) seed=$2;; --bonus) bonus=$2;; esac
    shift
done
for step in 1 2 3; do
    echo "{\\"step\\": $step, \\"score\\": $((step * ${x:-1} + ${bonus:-0})).$((seed % 7))}"
done > "$GEN_SWEEP_JOB_DIR/log.jsonl"
"""
STUDY = """
from gen_sweep.launcher import Study, Sweep
from helpers import TASKS

common = {"command": "sh score.sh", "metric": "score", "parallel": 1}
tuned = Sweep("tuned", exclusive={"task": TASKS, "x": [1, 3], "seed": [1]},
              tune={"budget": 4, "confirm": [8, 9]}, **common)
ours = Sweep("ours", needs=[tuned], base={"x": "{needs.tuned.x}", "bonus": 2},
             exclusive={"task": TASKS, "seed": [1, 2]}, ablate={"no bonus": {"bonus": 0}}, **common)
settled = Sweep("settled", exclusive={"task": TASKS[:1], "x": [1, 9], "seed": range(8)},
                settle={"baseline": {"x": 1}}, **common)
study = Study(
    [ours, tuned, settled, "published.csv", "old/{algo}/{task}/seed{seed}"],
    labels={"ours": "Ours", "walk": "Walker"}, order=["settled", "Ours"],
    outputs={
        "paper/main.tex": {"last": 2},
        "paper/main.jsonl": {"all": True, "window": (2, None)},
        "paper/scaled.csv": {"normalize": "bounds.csv", "where": {"task": ["walk"]}},
        "paper/tuning.md": {"stage": "tuned"},
        "paper/curves.png": {"where": "task=walk", "smooth": 3},
        "../elsewhere/ablation.md": {"stage": "ours", "difference": True},
        "paper/appendix.tex": "appendix",
    },
)
"""


def unpacked(path, folder):
    with zipfile.ZipFile(path) as archive:
        archive.extractall(folder)
    return Path(folder)


def members(path="b.zip"):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name).decode() for name in archive.namelist()}


def rebuild():
    """Run the one command of the README that is in this folder."""
    [command] = re.findall(r"```sh\n(.*)\n```", Path("README.md").read_text())
    assert main(shlex.split(command)[1:]) == 0


def scored(script=SCORE, **settings):
    Path("score.sh").write_text(script)
    settings = {"exclusive": {"x": [1, 2], "seed": [1, 2]}, "metric": "score", **settings}
    sweep = gs.Sweep("one", "sh score.sh", parallel=1, **settings)
    gs.run(sweep, tmux=False)
    return sweep


def test_a_studys_outputs_are_rebuilt_byte_for_byte_once_the_project_is_gone(
    here, tmp_path, monkeypatch
):
    Path("score.sh").write_text(SCORE)
    Path("helpers.py").write_text("TASKS = ['walk', 'hop']")
    Path("study.py").write_text(STUDY)
    Path("bounds.csv").write_text("task,low,high\nwalk,0,50\n")
    Path("published.csv").write_text("method,task,mean,std,n\nSAC,walk,3.25,0.5,10\n")
    for seed in (1, 2):
        log_rows(f"old/td3/hop/seed{seed}", [{"step": s, "score": s / 3 + seed} for s in (1, 2, 3)])
    for stage in ("ours", "settled"):
        assert gs.run("study.py", stage=stage, tmux=False).ok
    original = gs.report("study.py")
    assert len(original.written) >= 7 and original.comparisons[0].verdict == "better"
    expected = {
        path.replace("../elsewhere", "outputs"): Path(path).read_bytes()
        for path in original.written
    }
    other_question = gs.report("study.py", best=True).text("json")

    assert main(["bundle", "study.py", "-o", str(tmp_path / "first.zip")]) == 0
    gs.bundle("study.py", output=tmp_path / "second.zip")
    assert (tmp_path / "first.zip").read_bytes() == (tmp_path / "second.zip").read_bytes()

    monkeypatch.chdir(unpacked(tmp_path / "first.zip", tmp_path / "clean"))
    shutil.rmtree(here.directory)
    shutil.rmtree(tmp_path / "elsewhere")
    rebuild()
    for path, content in expected.items():
        assert Path(path).read_bytes() == content, path
    assert not (tmp_path / "elsewhere").exists()

    assert gs.report("bundle.json", best=True).text("json") == other_question
    assert gs.best(".", stage="tuned").good_config["hop"] == {"x": 3}
    assert [path.read_text() for path in Path().glob("code/ours/*/score.sh")] == [SCORE]
    assert Path("experiments/study.py").read_text() == STUDY
    assert "old,old/td3/hop/seed2/,score,3,3.0" in Path("curves.csv").read_text()
    assert re.search(
        r"ours,Walker,Ours full,\w+,x=3 .*,score,11.2,", Path("scores.csv").read_text()
    )
    with pytest.raises(gs.SweepError, match="no results for --unfinished"):
        gs.report(".", unfinished=True)
    with pytest.raises(gs.SweepError, match=r"has not got 'loss'.*: score"):
        gs.report(".", metric="loss")


TRAIN = '''#!/usr/bin/env python
"""By quillon on ZEBRAHOST, see git@forge.example:quillon-lab/rl.git, mail q.ill@uni.example."""
import json, os, sys
API_KEY = "hunter2hunter2"
DATA = "%(home)s/data/hopper.npz"
CACHE = "/big/pangolin"
OTHER = "/mnt/quokka-share/sets/hopper.npz"
STORE = "postgres://reader:pa55phrase@db/x"
root = os.environ["GEN_SWEEP_JOB_DIR"] + "/logs/now"  # at %(commit)s
os.makedirs(root)
seed = int(sys.argv[sys.argv.index("--seed") + 1])
with open(root + "/log.jsonl", "w") as file:
    print(json.dumps({"step": 1, "score": seed + len(sys.argv[-3]) / 1000}), file=file)
if seed == 3:
    sys.exit("cannot read %(home)s/x on zebrahost")
'''
PLANTED = """
from gen_sweep.launcher import Study, Sweep

sweep = Sweep(
    "quillon-runs", "{python} -S train.py --hf-token=hf_%(shape)s --password swordfish",
    base={"data": "%(home)s/data", "note": "by Quillon on zebrahost, narwhal-paper",
          "wandb_entity": "okapi-team",
          "wheel": "file://%(home)s/w.whl", "user": "root", "optimizer": "adam", "max_tokens": 1},
    exclusive={"api_key": ["hush", "shush"], "seed": [1, 2, 3]},
    env={"WANDB_PROJECT": "narwhal-paper", "CACHE": "/big/pangolin", "LEVEL": "1"},
    carry_env=["TEAM"], metric="score", parallel=1,
    slurm={"account": "axolotl42", "partition": "gpu", "options": ["--qos=capybara"]},
)  # It is for the team wombat-crew, with the key ocelot-9f3k2.
study = Study(
    [sweep, "%(home)s/old/{task}/quillon{seed}"], labels={"quillon-runs": "Quillon's"},
    outputs={"%(home)s/quillon.md": {}, "t.jsonl": {}, "t.html": {}, "a.md": "appendix"},
)
"""


def test_nothing_that_was_planted_is_in_the_zip_or_in_what_it_rebuilds(here, monkeypatch):
    require_programs("git")
    planted = {"USER": "quillon", "GEN_SWEEP_HOST": "zebrahost.uni.example"}
    for name, value in (planted | {"TEAM": "wombat-crew", "X_API_KEY": "ocelot-9f3k2"}).items():
        monkeypatch.setenv(name, value)
    script = "git init -q; git config user.email q.ill@uni.example; git config user.name Q;"
    script += "git remote add origin git@forge.example:quillon-lab/rl.git;"
    script += "git commit -q --allow-empty -m x; git rev-parse HEAD"
    commit = subprocess.check_output(script, shell=True, text=True).strip()
    values = {"home": here.home, "commit": commit, "shape": "aB3" * 10}
    Path("train.py").write_text(TRAIN % values)
    Path("study.py").write_text(PLANTED % values)
    log_rows(here.home / "old/hop/quillon1", [{"step": 1, "score": 5}])
    gs.run("study.py", stage="quillon-runs", tmux=False)
    before = [group.mean for group in gs.report("study.py", metric="score").groups]

    made = gs.bundle("study.py", output="b.zip")
    assert {"quillon", "narwhal-paper"} <= set(made.replaced)
    monkeypatch.chdir(unpacked("b.zip", "clean"))
    after = gs.report(".")
    assert [group.mean for group in after.groups] == before and len(after.written) == 4
    assert len({group.column for group in after.groups}) == 3, "the two keys stay apart"

    files = [path for path in Path().rglob("*") if path.is_file()]
    everything = "\n".join(f"{path}\n{path.read_text()}" for path in files)
    everything = re.sub(r"base64,[\w+/=]+", "", everything).lower()
    words = "quillon zebrahost uni.example forge.example q.ill quokka okapi narwhal pangolin wombat"
    words += " axolotl capybara hunter2 pa55phrase hush swordfish ocelot ab3ab3 /tmp/ file:///"
    unwanted = [*words.split(), commit[:7], str(here.home.parent), os.path.dirname(os.__file__)]
    assert [word for word in unwanted if word.lower() in everything] == []
    assert not re.search(r'["\s=]/\w+/', Path("bundle.json").read_text())
    assert re.search(r'"LEVEL": "anon.*"partition": "anon', everything, re.DOTALL | re.IGNORECASE)

    [train] = Path().glob("code/*/*/train.py")
    kept = [line for line in TRAIN.splitlines() if not re.search('%|By |^[A-Z_]+ = "', line)]
    assert set(kept) <= set(train.read_text().splitlines())
    assert 'root = os.environ["GEN_SWEEP_JOB_DIR"] + "/logs/now"' in train.read_text()
    assert after.groups[0].params.items() >= {"optimizer": "adam", "max_tokens": 1}.items()


def test_a_name_within_pythons_code_is_refused_until_the_user_decides(here, monkeypatch):
    monkeypatch.setenv("USER", "huber")
    Path("train.py").write_text("import math\nhuber_loss = 1  # by Ada\n")
    sweep = gs.Sweep("one", "{python} -S train.py", metric="score")
    gs.run(sweep, tmux=False)
    log_rows(gs.status(sweep)[0].dir, [{"score": 1}])
    study = gs.Study([sweep], outputs=["t.md"])
    with pytest.raises(gs.SweepError, match=r"line 2 of code/one/\w+/train.py has 'huber_loss'"):
        gs.bundle(study, output="b.zip")
    assert not Path("b.zip").exists()

    def code(**choices):
        gs.bundle(study, output="b.zip", **choices)
        return next(text for name, text in members().items() if name.endswith("train.py"))

    assert code(allow="huber") == Path("train.py").read_text()
    assert re.search(r"anon\duser_loss = 1  # by anon\dname", code(hide=["huber", "Ada"]))


def test_a_name_that_remains_is_refused_by_its_place(here, monkeypatch):
    Path("a.csv").write_text("method,task,seed,score\nsac,hop,1,2\n")
    study = gs.Study(["a.csv"], outputs=["t.md"])
    monkeypatch.setenv("GEN_SWEEP_HOST", "unpacked")  # which the README says, and nothing rewrites
    with pytest.raises(gs.SweepError, match=r"line 3 of README.md .* host name 'unpacked'"):
        gs.bundle(study, output="b.zip")
    assert not Path("b.zip").exists()
    assert gs.bundle(study, output="b.zip", allow="unpacked").outputs == ["t.md"]


@pytest.mark.parametrize(
    "link",
    [
        "https://github.com/lovelace/engine",
        "git@github.com:lovelace/engine.git",
        "https://huggingface.co/datasets/lovelace/engine",
        "https://wandb.ai/lovelace/engine",
        "https://lovelace.slack.com/engine",
    ],
)
def test_a_link_to_a_public_site_loses_its_account(here, link):
    sweep = scored(f"# See {link}\n{SCORE}", base={"source": link})
    gs.bundle(sweep, output="b.zip")
    gs.appendix(sweep, output="appendix.md")
    for text in ("".join(members().values()), Path("appendix.md").read_text()):
        assert "/engine" in text and "lovelace" not in text


def test_paths_that_follow_the_seed_still_do(here):
    paths = [f"/store/u77/seed{seed}/config" for seed in (4, 9)]
    scored(exclusive={"x": [1, 2]}, aligned={"seed": [4, 9], "start": paths}, metric=None)
    with pytest.raises(gs.SweepError, match="name a metric"):
        gs.bundle("runs/one", output="b.zip")
    gs.bundle("runs/one", output="b.zip", metric="score")
    assert "u77" not in "".join(members().values())
    table = gs.report("runs/one", metric="score").text("markdown")
    os.chdir(unpacked("b.zip", "clean"))
    rebuild()
    assert Path("outputs/table.md").read_text() == table and "(2)" in table
    assert Path("outputs/curves.pdf").exists() and Path("outputs/appendix.md").exists()


def test_a_bundle_whose_numbers_would_change_is_refused(here):
    """The length is known by its name, so without that a short job would enter the mean."""
    sweep = scored(base={"total_steps": 30}, exclusive={"seed": [1, 2, 3]})
    for job in gs.status(sweep):
        steps = range(1, 4 if job.params["seed"] == 1 else 31)
        log_rows(job.dir, [{"step": s, "score": s + job.params["seed"]} for s in steps])
    with pytest.raises(gs.SweepError, match="the table would change once names"):
        gs.bundle(gs.Study([sweep], outputs=["t.md"]), output="b.zip", hide="total_steps")


def test_each_version_of_the_code_is_packed_and_stays_apart(here):
    scored(exclusive={"seed": [1]})
    sweep = scored(SCORE + "true\n", exclusive={"seed": [1, 2]})
    expected = gs.report(sweep).text("json")
    gs.bundle(gs.Study([sweep], outputs=["t.md"]), output="b.zip")
    code = sorted(text for name, text in members().items() if name.startswith("code/"))
    assert code == [SCORE, SCORE + "true\n"]
    groups = gs.report(unpacked("b.zip", "clean")).groups
    was = [json.loads(line) for line in expected.splitlines()]
    assert [(g.code, g.outdated) for g in groups] == [(g["code"], g["outdated"]) for g in was]
    assert len(groups) == 2


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"t.md"', '"../t.md"', "outside its folder"),
        ('"gen_sweep_bundle": 1', '"gen_sweep_bundle": 2', "Upgrade gen-sweep"),
        ('"sweeps": [', '"sweeps": [1, ', "is damaged"),
        ('"t.md": {}', '"t.md": {"profile": "../p.csv"}', "no keyword 'profile'"),
    ],
)
def test_a_bundle_that_cannot_be_trusted_is_refused(here, old, new, message):
    Path("a.csv").write_text("method,task,seed,score\nsac,hop,1,2\n")
    gs.bundle(gs.Study(["a.csv"], outputs=["t.md"]), output="b.zip")
    with pytest.raises(gs.SweepError, match="Unpack it"):
        gs.report("b.zip")
    stored = unpacked("b.zip", "clean") / "bundle.json"
    stored.write_text(stored.read_text().replace(old, new))
    with pytest.raises(gs.SweepError, match=message):
        gs.report("clean")
    assert not Path("t.md").exists()
