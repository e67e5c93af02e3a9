import os
from concurrent.futures import ThreadPoolExecutor

from gen_sweep.launcher.state.files import create_once
from gen_sweep.launcher.state.processes import identify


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


def test_a_reused_pid_or_a_reboot_is_not_taken_for_the_process():
    process = identify(os.getpid())
    assert process.is_alive()
    assert not process._replace(start=process.start - 1).is_alive()
    assert not process._replace(boot="an earlier boot").is_alive()
