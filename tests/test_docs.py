"""The manual's examples run, and its links hold."""

import re
import sys

import pytest
from support.lab import REPOSITORY

import gen_sweep.launcher as gs

SHORTER = {
    "40_000": "8_000",
    "[3, 4, 5]": "[3]",
    '"budget": 16': '"budget": 3',
    'firm": 3': 'firm": 1',
}


def blocks(page):
    return re.findall(r"```(\w+)\n(.*?)```", (REPOSITORY / "docs" / page).read_text(), re.DOTALL)


def test_the_tutorial_runs_with_fewer_steps_and_seeds(lab):
    # A job that runs alone would get every core, and its threads would spin beside other tests.
    lab.env["OMP_NUM_THREADS"] = "1"
    for language, block in blocks("tutorial.md"):
        if language == "python":
            for old, new in SHORTER.items():
                block = block.replace(old, new)
            (lab.directory / block.split()[1]).write_text(block)
        elif language == "sh":
            lab.call("sh", "-ec", block)
    tuned = {}
    exec((lab.directory / "tuned.py").read_text(), tuned)
    assert list(tuned["good_config"]["CartPole-v1"]) == ["learning_rate", "gamma"]
    assert (lab.directory / "table.tex").read_text().count("(1)") == 2
    assert "curves.pdf" in lab.files() and "logs" not in lab.files()


def test_so_does_the_librarys_page(lab):
    lab.gen_sweep("init")
    script = "".join(block for _, block in blocks("library.md"))
    assert (
        "{'easy': {'lr': 0.1}, 'hard': {'lr': 0.1}}"
        in lab.call(sys.executable, "-c", script).stdout
    )


@pytest.mark.parametrize("page", ["../README.md", "stages.md"])
def test_the_first_study_on_a_page_loads(here, page):
    script = next(block for language, block in blocks(page) if language == "python")
    (here.directory / "study.py").write_text(script)
    assert len({job.stage for job in gs.jobs("study.py")}) == 2


@pytest.mark.parametrize(
    "page", ["README.md", *sorted(f"docs/{p.name}" for p in REPOSITORY.glob("docs/*.md"))]
)
def test_links_lead_somewhere(page):
    page = REPOSITORY / page
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (name or page.name)
        assert target.exists()
        headings = re.findall(r"(?m)^#+ (.*)", target.read_text()) if anchor else [""]
        assert anchor in [
            re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings
        ]
