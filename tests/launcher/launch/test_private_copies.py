"""No copy in a run folder is more readable than its source."""

import stat
from pathlib import Path

import gen_sweep.launcher as gs


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_a_snapshot_keeps_the_modes_of_folders_and_files(here):
    for name, bits in {"private/inner/keys.py": 0o600, "open/shared.py": 0o644}.items():
        Path(name).parent.mkdir(parents=True)
        Path(name).touch()
        Path(name).chmod(bits)
    modes = {".": 0o750, "private": 0o700, "private/inner": 0o750, "open": 0o755}
    for name, bits in modes.items():
        Path(name).chmod(bits)
    here.experiment(snapshot=True)
    gs.plan("exp.py")
    [copy] = Path("runs/study/snapshots").iterdir()
    modes |= {"private/inner/keys.py": 0o600, "open/shared.py": 0o644}
    assert {name: mode(copy / name) for name in modes} == modes


def test_only_the_owner_can_read_uncommitted_changes(here):
    Path("keys.py").write_text("KEY = None\n")
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init"], ["add", "keys.py"], ["commit", "-m", "Start"]):
        here.call("git", *author, *command)
    Path("keys.py").write_text("KEY = 'hush'\n")
    here.experiment()
    gs.run("exp.py", tmux=False)
    diff = Path(gs.status("exp.py")[0].diff)
    assert "hush" in diff.read_text() and mode(diff) == 0o600
