"""Build the manual as a site that needs no network. `make docs` runs this.

The pages under docs/ are plain Markdown, so that they also read well in the repository. This script
copies them to a temporary folder, adds the generated reference and the navigation, and runs Sphinx.
Any warning fails the build, such as a broken link or a page that docs/index.md does not list.
"""

import argparse
import re
import shutil
import sys
import tempfile
from pathlib import Path

from manual_reference import reference_pages
from sphinx.cmd.build import build_main

REPOSITORY = Path(__file__).resolve().parents[1]
TOP_PAGES = ("README.md", "CONTRIBUTING.md", "CHANGELOG.md")
GENERATED_SECTION = "Reference"
"""The generated pages come first under this heading of docs/index.md."""


def gather_pages(source: Path) -> None:
    """Copy docs/ and the repository's top pages into one folder, and adjust the links to suit."""
    shutil.copytree(REPOSITORY / "docs", source)
    for page in source.glob("*.md"):
        text = page.read_text("utf-8")
        for name in TOP_PAGES:
            text = text.replace(f"](../{name}", f"]({name}")
        page.write_text(text, "utf-8")
    for name in TOP_PAGES:
        text = (REPOSITORY / name).read_text("utf-8")
        (source / name).write_text(text.replace("](docs/", "]("), "utf-8")


def with_navigation(index: str, generated: list[str]) -> str:
    """Return the index page with a part of the sidebar for each of its sections.

    Each list item that starts with a link becomes an entry, titled by the link's text. In the site,
    the section for the generated pages also lists them.
    """
    introduction, *sections = re.split(r"(?m)^## ", index)
    sidebar = []
    for number, section in enumerate(sections):
        heading = section.splitlines()[0]
        links = re.findall(r"(?m)^- \[(.+?)]\((.+?)\.md\)", section)
        entries = [f"{title} <{page}>" for title, page in links]
        if heading == GENERATED_SECTION:
            entries = generated + entries
            items = "".join(f"\n- []({name})" for name in generated)
            sections[number] = section.replace("\n- ", f"{items}\n- ", 1)
        sidebar += ["```{toctree}", ":hidden:", f":caption: {heading}", "", *entries, "```", ""]
    # Under a later heading, Sphinx would take every page for a part of that section.
    return "## ".join([introduction + "\n".join(sidebar) + "\n", *sections])


def build(site: Path) -> int:
    """Write the site into a folder, and return Sphinx's exit code."""
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, "docs")
        gather_pages(source)
        generated = reference_pages()
        for name, text in generated.items():
            (source / name).write_text(text, "utf-8")
        index = source / "index.md"
        index.write_text(with_navigation(index.read_text("utf-8"), list(generated)), "utf-8")
        options = ["--fail-on-warning", "--quiet", "--doctree-dir", str(Path(scratch, "doctrees"))]
        return build_main([*options, str(source), str(site)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Build the manual as a site.")
    parser.add_argument("site", type=Path, help="the folder to write")
    site = parser.parse_args().site
    if build(site):
        sys.exit("The manual has the faults above.")
    print(f"The manual is at {(site / 'index.html').resolve().as_uri()}")
