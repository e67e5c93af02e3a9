import re

from support.lab import REPOSITORY


def test_the_tutorial_runs_as_written(lab):
    text = (REPOSITORY / "docs/tutorial.md").read_text()
    for language, block in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            (lab.directory / block.split()[1]).write_text(block)
        else:
            lab.call("sh", "-ec", block)
    tuned = {}
    exec((lab.directory / "tuned.py").read_text(), tuned)
    assert tuned["good_config"] == {"shallow": {"lr": 0.1}, "steep": {"lr": 0.01}}
    assert (lab.directory / "table.tex").read_text().count("(5)") == 2
    assert "curves.pdf" in lab.files()
