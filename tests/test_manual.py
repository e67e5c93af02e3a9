"""The manual builds as a site, and its map, its diagram and its examples are true."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from support.lab import REPOSITORY

import gen_sweep.launcher as gs
from gen_sweep.launcher.cli.parsers import COMMANDS, command_parser
from gen_sweep.launcher.state.states import NOT_LAUNCHED, STATES

DOCS = REPOSITORY / "docs"
TRANSCRIPTS = re.findall(r"```console\n(.*?)```", (DOCS / "examples.md").read_text(), re.DOTALL)


def test_every_page_is_in_the_navigation():
    listed = re.findall(r"(?m)^- \[.+?]\((.+?\.md)\)", (DOCS / "index.md").read_text())
    pages = {page.relative_to(DOCS).as_posix() for page in DOCS.rglob("*.md")}
    missing = sorted(pages - {"index.md", *listed})
    assert not missing, f"Add `- [Title](page.md)` to docs/index.md for each of {missing}."


@pytest.mark.slow
def test_the_site_builds_with_its_reference_and_loads_nothing_from_the_network(tmp_path):
    site = tmp_path / "site"
    # The `docs` extra installs neither of these.
    for name in ("torch", "numpy"):
        (tmp_path / f"{name}.py").write_text(f"raise ImportError('there is no {name}')")
    built = subprocess.run(
        [sys.executable, REPOSITORY / "scripts/build_manual.py", site],
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert built.returncode == 0, built.stderr

    def words(page):
        return set(re.findall(r"[\w-]+", re.sub(r"<.*?>", " ", (site / page).read_text())))

    helps = " ".join(command_parser(command).format_usage() for command in COMMANDS)
    assert {*COMMANDS, *re.findall(r"--[\w-]+", helps)} <= words("reference-commands.html")
    settings = {*gs.Sweep.__dataclass_fields__, *gs.Study.__dataclass_fields__}
    assert settings | {"SIGKILL"} <= words("reference-settings.html")
    assert {*gs.__all__, "to_pandas", "notes"} <= words("reference-library.html")
    assert {"--gae_lambda", "--no_cuda_graphs", "-t"} <= words("reference-trainers.html")

    remote = r"""(?:\bsrc=|<link[^>]*href=|url\(|@import )["']?(?:https?:)?//"""
    for file in [*site.rglob("*.html"), *site.rglob("*.css")]:
        assert not re.search(remote, file.read_text()), file.name


def test_the_diagram_and_the_glossary_have_exactly_the_states_of_a_job():
    states = sorted([*STATES, NOT_LAUNCHED])
    boxes = ElementTree.parse(DOCS / "job-states.svg").findall(".//{*}g[@class]")
    assert sorted(box.findtext("{*}text") for box in boxes) == states
    assert sorted(re.findall(r"(?m)^\| `(.+?)` \|", (DOCS / "glossary.md").read_text())) == states


def test_every_example_is_on_their_page():
    files = [*REPOSITORY.glob("examples/*.py"), *REPOSITORY.glob("examples/*.yaml")]
    shown = re.findall(r"gen-sweep run (\S+)", "".join(TRANSCRIPTS))
    assert sorted(shown) == sorted(file.name for file in files if file.name != "bandit.py")


@pytest.mark.parametrize("transcript", TRANSCRIPTS, ids=lambda transcript: transcript.split()[3])
def test_an_example_prints_what_its_page_shows(lab, transcript):
    written = shutil.ignore_patterns("runs", "paper")
    shutil.copytree(REPOSITORY / "examples", lab.directory, ignore=written, dirs_exist_ok=True)
    for step in transcript.split("$ gen-sweep ")[1:]:
        command, *shown = step.splitlines()
        result = lab.gen_sweep(*shlex.split(command))
        printed = (result.stdout + result.stderr).splitlines()
        assert [line for line in shown if line not in ("...", "", *printed)] == [], printed
