import gc

import pytest
import torch
from support import graph_stand_in
from support.graph_stand_in import Graph, Stream

from gen_sweep.algorithms.common.graphs import Graphed, compiled

GPU = pytest.param("cuda", marks=pytest.mark.gpu)


@pytest.fixture(params=["cpu", GPU])
def device(request, monkeypatch):
    monkeypatch.setattr(Graphed, "_capture_has_failed", False)
    if request.param == "cpu":
        graph_stand_in.install(monkeypatch)
    yield torch.device(request.param)
    Graphed.release_all()


def captured_product(device):
    """Return an update that has been captured, and that gives 2 x for a [1, 1] input x."""
    two = torch.full((1, 1), 2.0, device=device)
    graphed = Graphed(lambda x: (x @ two,), device, wanted=True)
    for _ in range(4):
        graphed(torch.ones(1, 1))
    return graphed


def test_each_call_is_one_update_and_python_runs_only_until_the_capture(device):
    total, calls = torch.zeros((), device=device), []

    def add(x):
        calls.append(None)
        return (total.add_(x.sum()) * 2,)

    graphed = Graphed(add, device, wanted=True)
    results = [graphed(torch.full((2,), n))[0] for n in range(1, 9)]
    assert [result.item() for result in results] == [4, 12, 24, 40, 60, 84, 112, 144]
    assert len(calls) == 4


def test_each_shape_has_a_graph_of_its_own(device):
    graphed = Graphed(lambda x: (x.sum(),), device, wanted=True)
    sizes = [1, 3] * 6
    assert [graphed(torch.ones(size))[0].item() for size in sizes] == sizes


def test_each_replay_draws_new_numbers(device):
    graphed = Graphed(lambda: (torch.rand((), device=device),), device, wanted=True)
    assert len({graphed()[0].item() for _ in range(10)}) == 10


def test_a_failed_capture_warns_once_and_loses_no_update(device, capsys):
    total = torch.zeros((), device=device)

    def reads_back():
        total.add_(1 + 0 * torch.rand((), device=device))
        return (torch.full((), total.item()),)

    first, second = (Graphed(reads_back, device, wanted=True) for _ in range(2))
    assert [graphed()[0].item() for graphed in [first] * 6 + [second] * 6] == list(range(1, 13))
    assert capsys.readouterr().err.count("could not be captured") == 1


def test_nothing_is_captured_unless_it_is_wanted(monkeypatch):
    graph_stand_in.install(monkeypatch)
    graphed = Graphed(lambda: (torch.ones(1),), torch.device("cpu"), wanted=False)
    assert [graphed()[0].item() for _ in range(6)] == [1] * 6
    assert Graph.replays == 0


def test_all_updates_of_a_device_share_one_side_stream(monkeypatch):
    graph_stand_in.install(monkeypatch)
    for name in ("cpu", "cpu:0", "cpu"):
        captured_product(torch.device(name))
    assert Stream.made == 1


def test_a_graph_still_replays_after_other_updates_are_dropped(device):
    kept = captured_product(device)
    for _ in range(33):  # one more than torch has streams
        captured_product(device)
    gc.collect()
    assert kept(torch.full((1, 1), 3.0))[0].item() == 6


def test_garbage_is_not_collected_in_a_capture(device):
    collecting = []

    def update():
        collecting.append(gc.isenabled())
        return (torch.ones(1, device=device),)

    graphed = Graphed(update, device, wanted=True)
    for _ in range(4):
        graphed()
    assert collecting == [True, True, True, False]
    assert gc.isenabled()


def test_an_update_is_captured_anew_after_all_graphs_are_released(device):
    graphed = captured_product(device)
    Graphed.release_all()
    results = [graphed(torch.full((1, 1), float(n)))[0].item() for n in range(6)]
    assert results == [0, 2, 4, 6, 8, 10]


def test_an_update_gets_the_same_strides_until_its_capture(device):
    strides = set()

    def update(x):
        strides.add(x.stride())
        return (x.sum(),)

    graphed = Graphed(update, device, wanted=True)
    for x in [torch.ones(2, 3)] * 3 + [torch.ones(3, 2).T]:
        graphed(x)
    assert strides == {(3, 1)}


def test_compiled_losses_take_more_than_eight_shapes():
    losses = compiled(lambda x: x.sum(), True, torch.device("cpu"), unrolled=True)
    assert [losses(torch.ones(size)).item() for size in range(1, 11)] == list(range(1, 11))
