"""Hosts files, shares by slots, and `slurm` settings."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gen_sweep.launcher import Sweep, SweepError
from gen_sweep.launcher.backends.ssh.allotment import spread
from gen_sweep.launcher.loading.hosts import read_hosts
from gen_sweep.launcher.planning.hosts import Host
from gen_sweep.launcher.planning.slurm import read_slurm, seconds_of


@given(st.integers(0, 200), st.dictionaries(st.text(min_size=1), st.integers(1, 16), min_size=1))
def test_shares_partition_the_jobs_and_no_move_would_shorten_the_longest(jobs, slots):
    shares = spread(range(jobs), slots, {})
    assert sorted(job for share in shares.values() for job in share) == list(range(jobs))
    longest = max(len(shares[host]) / slots[host] for host in slots)
    assert all((len(shares[host]) + 1) / slots[host] >= longest for host in slots)


def test_a_busy_host_gets_new_jobs_last():
    assert spread("xyz", {"a": 1, "b": 1}, {"a": 3}) == {"a": [], "b": list("xyz")}


@pytest.mark.parametrize(
    "text",
    [
        "gpu1\nme@gpu2 # new\n",
        "\ufeff- gpu1\r\n- me@gpu2\r\n",
        "gpu1:\nme@gpu2: {}",
        "gpu1, me@gpu2",
        "# ours\ngpu1  # old\n\n# theirs\nme@gpu2\n",
    ],
)
def test_a_hosts_file_may_be_a_bare_list(tmp_path, text):
    (tmp_path / "hosts").write_bytes(text.encode())
    assert read_hosts(str(tmp_path / "hosts")) == [Host("gpu1"), Host("me@gpu2")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a:\n  slot: 2", "line 2: a host has no setting 'slot'. Did you mean 'slots'"),
        ("a:\nb: {slots: 0}", "line 2: slots must be from 1"),
        ("- a: {slots: 4}", "under its name"),
        ("a: {gpus: 4}", "does not count"),
        ("a:\na:", "line 2: 'a' is already set"),
        ("a: {env: {HF_TOKEN: x}}", "secret"),
    ],
)
def test_a_bad_hosts_file_is_refused_with_its_line(tmp_path, text, message):
    (tmp_path / "hosts.yaml").write_text(text)
    with pytest.raises(SweepError, match=message):
        read_hosts(str(tmp_path / "hosts.yaml"))


def test_other_options_may_be_a_dict_or_a_list():
    listed = read_slurm({"options": ["--mail-type=END", "--exclusive", "--comment 'a b'"]})
    named = read_slurm({"options": {"mail_type": "END", "exclusive": True, "comment": "a b"}})
    expected = {"mail-type": "END", "exclusive": None, "comment": "a b"}
    assert listed.sbatch_options() == named.sbatch_options() == expected


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"partiton": "a"}, "Did you mean 'partition'"),
        ({"memory": 16}, "Give a unit"),
        ({"account": "a\nrm x"}, "one line"),
        ({"options": {"array": "0-3"}}, "set for you"),
        ({"time": "1:00", "options": {"time": 5}}, "twice"),
        ({"options": ["-p gpu"]}, "long name"),
    ],
)
def test_bad_slurm_settings_are_refused(settings, message):
    with pytest.raises(SweepError, match=message):
        Sweep("s", "true", slurm=settings)


def test_slurms_forms_of_time():
    forms = ("5", "5:30", "2:05:30", "1-2", "1-2:05", "1-2:05:30", "UNLIMITED", "0")
    assert list(map(seconds_of, forms)) == [300, 330, 7530, 93600, 93900, 93930, None, None]
