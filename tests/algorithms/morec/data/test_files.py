import os

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support.datasets import as_neorl, episodes, write

from gen_sweep.algorithms.common.exits import BadInput
from gen_sweep.algorithms.morec.data.files import from_arrays, read_file
from gen_sweep.algorithms.morec.data.tasks import PUBLISHED

HOPPER = PUBLISHED["hopper-medium-v2"]


def without(arrays, *keys):
    return {key: array for key, array in arrays.items() if key not in keys}


def changed(arrays, key, index, value):
    array = arrays[key].copy()
    array[index] = value
    return arrays | {key: array}


VARIATIONS = {
    "float64.hdf5": lambda a: {key: array.astype(np.float64) for key, array in a.items()},
    "big-endian.hdf5": lambda a: {key: array.astype(">f4") for key, array in a.items()},
    "columns.hdf5": lambda a: {key: array.reshape(len(array), -1) for key, array in a.items()},
    "no last flag.hdf5": lambda a: changed(a, "timeouts", -1, False),
    "d4rl keys.npz": lambda a: a,
    "neorl.npz": as_neorl,
    "neorl, time-outs in done.npz": lambda a: changed(as_neorl(a), "done", 1019, True),
}


def test_time_outs_are_dropped_and_falls_are_terminal(tmp_path):
    arrays = episodes()
    dataset = read_file(write(tmp_path / "a.hdf5", arrays), HOPPER)
    kept = ~arrays["timeouts"]
    assert np.array_equal(dataset.transitions.action, arrays["actions"][kept])
    assert dataset.transitions.terminal.nonzero().tolist() == [[19]]
    assert dataset.episode_return == 1035 / 3


@pytest.mark.parametrize("name", VARIATIONS)
def test_every_variation_loads_to_the_same_transitions(tmp_path, name):
    clean = read_file(write(tmp_path / "clean.hdf5", episodes()), HOPPER)
    varied = read_file(write(tmp_path / name, VARIATIONS[name](episodes())), HOPPER)
    assert torch.equal(varied.transitions.rows, clean.transitions.rows)


@given(st.lists(st.tuples(st.integers(1, 6), st.booleans()), max_size=6))
def test_without_next_observations_only_falls_are_lost_and_nothing_crosses(shape):
    lengths, falls = zip((12, False), *shape, strict=True)
    arrays = episodes(lengths=lengths, falls=falls)
    whole = from_arrays(arrays, HOPPER, "whole").transitions
    derived = from_arrays(without(arrays, "next_observations"), HOPPER, "derived").transitions
    assert torch.equal(derived.rows, whole[whole.terminal == 0].rows)
    assert derived.delta[:, :2].unique(dim=0).tolist() == [[1, 0]]


@pytest.mark.parametrize(
    ("name", "damage", "reason"),
    [
        ("a.hdf5", lambda a: without(a, "rewards"), "lacks 'rewards'"),
        ("a.hdf5", lambda a: without(a, "next_observations", "timeouts"), "lacks 'timeouts'"),
        ("a.npz", lambda a: without(as_neorl(a), "index"), "lacks 'index'"),
        ("a.npz", lambda a: changed(as_neorl(a), "index", 0, 9999), "episode ends between"),
        ("a.hdf5", lambda a: changed(a, "actions", 7, np.nan), "'actions' is NaN.*first in row 7"),
        ("a.hdf5", lambda _: episodes(17, 6), r"\(1035, 17\).*hopper-medium-v2 needs \(N, 11\)"),
        ("a.hdf5", lambda a: a | {"rewards": a["rewards"][:-1]}, "'rewards' has 1,034 rows"),
        ("a.hdf5", lambda a: a | {"rewards": 1.0}, "'rewards' has the shape"),
        ("a.hdf5", lambda a: {key: array[:0] for key, array in a.items()}, "holds 0 transitions"),
    ],
)
def test_bad_data_gets_one_message_that_names_the_file(tmp_path, name, damage, reason):
    with pytest.raises(BadInput, match=f"{name}.*{reason}"):
        read_file(write(tmp_path / name, damage(episodes())), HOPPER)


@pytest.mark.parametrize("name", ["a.hdf5", "a.npz"])
@pytest.mark.parametrize("part", [0, 0.01, 0.5, 0.99])
def test_a_cut_off_file_is_called_that(tmp_path, name, part):
    path = write(tmp_path / name, episodes())
    os.truncate(path, int(path.stat().st_size * part))
    with pytest.raises(BadInput, match="is cut off"):
        read_file(path, HOPPER)


def test_pickled_arrays_are_not_loaded(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    path = write(tmp_path / "a.npz", episodes() | {"rewards": np.array([Trap()])})
    with pytest.raises(BadInput, match="file of numbers"):
        read_file(path, HOPPER)
    assert not (tmp_path / "ran").exists()
