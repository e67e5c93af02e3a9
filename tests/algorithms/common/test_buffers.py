import torch
from hypothesis import given
from hypothesis import strategies as st

from gen_sweep.algorithms.common.buffers import Ring, Transitions


def test_packed_fields_come_back():
    s, a, s2, r = torch.randn(5, 3), torch.randn(5, 2), torch.randn(5, 3), torch.randn(5)
    packed = Transitions.pack(s, a, s2, r, r > 0)
    fields = packed.observation, packed.action, packed.next_observation, packed.reward
    assert all(map(torch.equal, fields, (s, a, s2, r)))
    assert torch.equal(packed.terminal.bool(), r > 0)
    assert packed.action_size == 2


@given(st.integers(1, 9), st.lists(st.integers(0, 20), max_size=8))
def test_a_ring_holds_the_newest_rows_even_across_a_restore(capacity, sizes):
    ring, added = Ring(capacity, (), torch.device("cpu")), 0
    for size in sizes:
        state, ring = ring.state_dict(), Ring(capacity, (), torch.device("cpu"))
        ring.load_state_dict(state)
        ring.add(torch.arange(added, added + size).float())
        added += size
    assert sorted(ring.rows.tolist()) == list(range(added))[-capacity:]
