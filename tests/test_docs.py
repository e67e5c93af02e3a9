"""The manual's examples run, and its links hold."""

import re
import sys

import pytest
from support.lab import REPOSITORY, require_programs

import gen_sweep.launcher as gs

SHORTER = {
    "40_000": "4_000",
    "[3, 4, 5]": "[3]",
    '["CartPole-v1", "Acrobot-v1"]': '["CartPole-v1"]',
    '"budget": 10': '"budget": 2',
    'firm": 3': 'firm": 1',
}
# CleanRL is not a package. This takes its flags, and writes its tag where it does.
LIKE_CLEANRL = """import argparse
from tensorboard.summary import Writer
parser = argparse.ArgumentParser()
for flag in ("--total-timesteps", "--seed", "--env-id"):
    parser.add_argument(flag)
writer = Writer("runs/CartPole-v1__ppo")
for step in range(100, int(parser.parse_args().total_timesteps), 100):
    writer.add_scalar("charts/episodic_return", 77, step)
writer.close()
"""


def blocks(page):
    return re.findall(r"```(\w+)\n(.*?)```", (REPOSITORY / "docs" / page).read_text(), re.DOTALL)


def test_the_tutorial_runs_with_fewer_steps_and_seeds(lab):
    # A job that runs alone would get every core, and its threads would spin beside other tests.
    lab.env["OMP_NUM_THREADS"] = "1"
    require_programs("pdflatex", "pdftotext")
    (lab.directory / "cleanrl/cleanrl").mkdir(parents=True)
    (lab.directory / "cleanrl/cleanrl/ppo.py").write_text(LIKE_CLEANRL)
    for language, block in blocks("tutorial.md"):
        if language in ("python", "csv", "latex"):
            for old, new in SHORTER.items():
                block = block.replace(old, new)
            (lab.directory / block.split()[1]).write_text(block)
        elif language == "sh":
            lab.call("sh", "-ec", block)
    assert "Overfull" not in (lab.directory / "paper.log").read_text("latin-1")
    page = lab.call("pdftotext", "-layout", "paper.pdf", "-").stdout
    assert re.search(r"CartPole +\d+ .*\d+ .* 77 .*489", page)
    assert "learning" in page and "CPU" in page
    assert "supplement.zip" in lab.files() and "logs" not in lab.files()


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
