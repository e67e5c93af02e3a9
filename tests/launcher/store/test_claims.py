import errno
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

import gen_sweep.launcher as gs
from gen_sweep.launcher.store.files import create_once
from gen_sweep.launcher.store.processes import identify, is_alive


def test_exactly_one_of_many_racers_gets_a_claim(tmp_path):
    path = tmp_path / "claim"
    with ThreadPoolExecutor(16) as pool:
        won = list(pool.map(lambda racer: create_once(str(path), str(racer)), range(64)))
    assert won.count(True) == 1
    assert path.read_text() == str(won.index(True))
    assert os.listdir(tmp_path) == ["claim"]


def test_a_link_that_nfs_reports_as_failed_still_counts(tmp_path, monkeypatch):
    link = os.link

    def link_twice(source, target):
        link(source, target)
        link(source, target)

    monkeypatch.setattr(os, "link", link_twice)
    assert create_once(str(tmp_path / "claim"), "mine")


def test_a_race_that_sshfs_reports_as_not_permitted_is_only_lost(tmp_path, monkeypatch):
    assert create_once(str(tmp_path / "claim"), "theirs")
    monkeypatch.setattr(os, "link", not_permitted)
    assert not create_once(str(tmp_path / "claim"), "mine")
    with pytest.raises(PermissionError):
        create_once(str(tmp_path / "free"), "mine")


def test_a_launch_on_a_disk_with_no_hard_links_is_refused_and_writes_nothing(here, monkeypatch):
    here.experiment()
    monkeypatch.setattr(os, "link", not_permitted)
    with pytest.raises(gs.SweepError, match="has no hard links"):
        gs.run("exp.py", wait=True)
    assert here.files() == ["exp.py", "probe.py"]


def not_permitted(*_):
    raise OSError(errno.EPERM, "Operation not permitted")


def test_a_reused_pid_or_a_reboot_is_not_taken_for_the_process():
    process = identify(os.getpid())
    assert is_alive(process)
    assert not is_alive(replace(process, start=process.start - 1))
    assert not is_alive(replace(process, boot="an earlier boot"))
