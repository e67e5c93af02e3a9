import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support.teams import SPEC, random_episode

from gen_sweep.algorithms.qmix.agents import decomposed_values
from gen_sweep.algorithms.qmix.config import QMIXConfig
from gen_sweep.algorithms.qmix.learner import Learner
from gen_sweep.algorithms.qmix.losses import lambda_returns
from gen_sweep.algorithms.qmix.mixers import Hypernetworks
from gen_sweep.algorithms.qmix.recurrence import unroll
from gen_sweep.algorithms.qmix.replay import Layout, pack

CPU = torch.device("cpu")
VARIANTS = ["task_rnn", "task_rnn_max", "task_rnn_all", "task_rnn_all_wo_task"]
METHODS = [{"mixer": m} for m in ("qmix", "vdn", "iql")] + [{"decomposition": v} for v in VARIANTS]
lengths = st.lists(st.integers(1, 9), min_size=1, max_size=5)


def make_learner(**settings):
    torch.manual_seed(0)
    tasks = 2 if "decomposition" in settings else 1
    learner = Learner(QMIXConfig(rnn_hidden_dim=8, **settings), SPEC, tasks, CPU)
    for weight in learner.target.parameters():
        weight.add_(0.3 * torch.randn_like(weight))
    return learner, tasks


def batch_of(episodes, tasks=1):
    return pack(episodes, Layout(SPEC, tasks), CPU)


@given(st.integers(0, 10**6), st.floats(0.1, 30))
def test_the_mixer_is_monotonic(seed, scale):
    torch.manual_seed(seed)
    mixing = Hypernetworks(SPEC, 2, 8, 8).mixing(scale * torch.randn(20, SPEC.state))
    utility = scale * torch.randn(20, SPEC.agents, 2)
    (slope,) = torch.autograd.grad(mixing(utility.requires_grad_()).sum(), utility)
    assert slope.min() >= 0 < slope.max()


@given(lengths, st.sampled_from(METHODS))
def test_the_loss_of_unequal_episodes_is_that_of_each_alone(steps, settings):
    """So an episode's neighbours in a batch, and what would be its padding, change nothing."""
    learner, tasks = make_learner(**settings)
    episodes = [random_episode(n, tasks, terminated=n % 2) for n in steps]
    alone = torch.stack([torch.stack(learner.losses(batch_of([e], tasks))) for e in episodes])
    expected = torch.tensor(steps).float() @ alone / sum(steps)
    together = torch.stack(learner.losses(batch_of(episodes, tasks)))
    torch.testing.assert_close(together, expected, rtol=1e-4, atol=1e-4)


@given(lengths)
def test_the_packed_gru_has_the_values_and_gradients_of_torchs(sizes):
    torch.manual_seed(0)
    sizes = sorted(sizes, reverse=True)
    cell = torch.nn.GRUCell(3, 4).double()
    inputs = torch.randn(sum(sizes), 3, dtype=torch.float64, requires_grad=True)
    hidden, expected = torch.zeros(sizes[0], 4, dtype=torch.float64), []
    for now in inputs.split(sizes):
        hidden = cell(now, hidden[: len(now)])
        expected.append(hidden)
    results = unroll(cell, inputs, sizes), torch.cat(expected)
    torch.testing.assert_close(*results)
    leaves = [inputs, *cell.parameters()]
    torch.testing.assert_close(*(torch.autograd.grad(h.exp().sum(), leaves) for h in results))


@pytest.mark.parametrize(
    ("terminated", "lambda_", "expected"),
    [
        (1, 0.0, [1 + 5, 7 + 20, 2]),
        (0, 0.0, [1 + 5, 7 + 20, 2 + 15]),
        (1, 0.5, [1 + 0.5 * (5 + 1), 7 + 20, 2]),
        (0, 1.0, [1 + 0.5 * 17, 7 + 20, 2 + 15]),
    ],
)
def test_lambda_returns_of_a_two_step_episode_packed_with_a_timed_out_one(
    terminated, lambda_, expected
):
    r_t, v_t, ends = torch.tensor([[1.0, 7, 2], [10, 40, 30], [0, 0, terminated]]).unsqueeze(2)
    assert lambda_returns(r_t, v_t, ends, [2, 1], 0.5, lambda_).flatten().tolist() == expected


@pytest.mark.parametrize("double_q", [True, False])
def test_vdns_target_by_hand(double_q):
    learner, _ = make_learner(mixer="vdn", td_lambda=0, gamma=0.5, double_q=double_q)
    batch = batch_of([random_episode(6, terminated=False)])
    rows, q = batch.rows, {}
    for name, agents in {"live": learner.model.agents, "frozen": learner.target.agents}.items():
        hidden, q[name] = torch.zeros(1, 3, 8), []
        for t in range(7):
            inputs = agents.inputs(rows.observation[t : t + 1], rows.last_action[t : t + 1])
            values, hidden = agents.step(inputs, hidden)
            q[name].append(values.preference[0])
    errors = []
    for t in range(1, 7):
        best = (q["live" if double_q else "frozen"][t] + 1e3 * rows.available[t]).argmax(dim=1)
        target = rows.reward[t] + 0.5 * q["frozen"][t][range(3), best].sum()
        errors.append(q["live"][t - 1][range(3), rows.last_action[t].long()].sum() - target)
    torch.testing.assert_close(learner.losses(batch).team, torch.cat(errors).square().mean())


@pytest.mark.parametrize("settings", METHODS, ids=str)
@pytest.mark.parametrize("double_q", [True, False])
def test_an_unavailable_action_or_an_empty_mask_never_reaches_a_target(settings, double_q):
    learner, tasks = make_learner(double_q=double_q, **settings)
    batch = batch_of([random_episode(5, tasks, terminated=False)], tasks)
    batch.rows.available[..., 3] = 0
    batch.rows.available[-1] = 0
    batch.rows.last_action.clamp_(max=2)
    before = learner.losses(batch).team
    with torch.no_grad():
        for model in (learner.model, learner.target):
            model.agents.values.bias.view(tasks, -1)[:, 3] = 1e6
    assert learner.losses(batch).team == before < 1e6


@pytest.mark.parametrize("variant", VARIANTS)
def test_the_teams_error_trains_the_agents_and_each_tasks_only_its_mixer(variant):
    learner, tasks = make_learner(decomposition=variant)
    batch = batch_of([random_episode(9, tasks)], tasks)

    def gradients(loss):
        learner.model.zero_grad()
        getattr(learner.losses(batch), loss).backward()
        weights = learner.model.named_parameters()
        return {name: weight.grad for name, weight in weights if weight.grad is not None}

    names = [name for name, _ in learner.model.named_parameters()]
    assert list(gradients("team")) == [name for name in names if name.startswith("agents.")]
    before = gradients("tasks")
    assert list(before) == [name for name in names if name.startswith("mixers.")]
    batch.rows.reward[:, 1] += 5
    after = gradients("tasks")
    same = [all(torch.equal(after[name][k], before[name][k]) for name in after) for k in (0, 1)]
    assert same == [True, False]


@pytest.mark.parametrize(
    ("variant", "action", "utility"),
    [
        ("task_rnn", 0, [0.75 * 4, 0]),
        ("task_rnn_max", 2, [0, 9]),
        ("task_rnn_all", 0, [0.75 * 4, 0.25 * 1]),
        ("task_rnn_all_wo_task", 1, [0.75 * 3, 0.25 * 8]),
    ],
)
def test_each_variants_action_and_mixer_inputs(variant, action, utility):
    q, score = torch.tensor([[4.0, 3, 0], [1, 8, 9]]), torch.tensor([[0.75], [0.25]])
    values = decomposed_values(q, score, variant)
    greedy = values.greedy(torch.ones(3))
    assert (greedy.item(), values.of(greedy).tolist()) == (action, utility)
