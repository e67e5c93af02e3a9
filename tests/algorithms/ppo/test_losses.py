import math

import pytest
import torch

from gen_sweep.algorithms.ppo import losses


def column(*values):
    return torch.tensor(values)[:, None]


@pytest.mark.parametrize(
    ("terminated", "ended", "expected"),
    [
        # deltas: 1 + 10 - 10, 2 + 15 - 20, 3 + 20 - 30; each carries a quarter of the next
        (False, False, [1 - 0.25 * 4.75, -3 - 0.25 * 7, -7]),
        (False, True, [1 - 0.25 * 3, -3, -7]),
        (True, True, [1 - 0.25 * 18, -18, -7]),
    ],
    ids=["going on", "time-out bootstraps", "termination does not"],
)
def test_gae_at_the_second_of_three_steps(terminated, ended, expected):
    advantage = losses.gae(
        r_t=column(1.0, 2.0, 3.0),
        v_tm1=column(10.0, 20.0, 30.0),
        v_t=column(20.0, 30.0, 40.0),
        terminated_t=column(False, terminated, False),
        ended_t=column(False, ended, False),
        gamma=0.5,
        lambda_=0.5,
    )
    assert advantage.flatten().tolist() == expected


def test_gae_keeps_a_leading_axis_of_seeds_apart():
    torch.manual_seed(0)
    inputs = [*torch.randn(3, 2, 6, 4), *(torch.rand(2, 2, 6, 4) < 0.3)]
    apart = [losses.gae(*(x[seed] for x in inputs), 0.9, 0.8) for seed in range(2)]
    assert torch.equal(losses.gae(*inputs, 0.9, 0.8), torch.stack(apart))


def test_clipping_caps_gains_but_not_losses():
    log_ratio = column(math.log(2), math.log(2), math.log(0.5), math.log(0.5))
    loss = losses.clipped_policy_loss(log_ratio, column(1.0, -1.0, 1.0, -1.0), clip=0.2)
    assert loss.tolist() == pytest.approx([-1.2, 2, -0.5, 0.8])
