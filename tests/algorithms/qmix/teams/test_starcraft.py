import re
import sys
import types

import numpy as np
import pytest
from support import smac_stand_in
from support.lab import REPOSITORY
from support.smac_stand_in import StarCraft2Env
from support.teams import make_player
from support.training import read_metrics

from gen_sweep.algorithms.common.exits import BadInput, TrainingFailed
from gen_sweep.algorithms.qmix import evaluation
from gen_sweep.algorithms.qmix.config import parse_flags
from gen_sweep.algorithms.qmix.train import train
from gen_sweep.launcher.loading.sources import load_source

STOP, FIRST, SECOND = [1, 1], [6, 6], [7, 7]
# From src/config of oxwhirl/pymarl at c971afd, under the names of our flags.
PYMARL = {
    "optimizer": "rmsprop",
    "lr": 5e-4,
    "max_grad_norm": 10,
    "gamma": 0.99,
    "td_lambda": 0,
    "num_envs": 1,
    "updates_per_episode": 1,
    "batch_size": 32,
    "buffer_size": 5000,
    "epsilon_start": 1,
    "epsilon_end": 0.05,
    "epsilon_steps": 50_000,
    "double_q": True,
    "rnn_hidden_dim": 64,
    "mixing_dim": 32,
    "hypernet_dim": 64,
    "target_update_episodes": 200,
    "total_steps": 2_050_000,
    "eval_interval": 10_000,
    "eval_episodes": 32,
}


@pytest.fixture
def smac(monkeypatch):
    smac_stand_in.install(monkeypatch)


def fight(team, *turns):
    team.reset(0)
    return [team.step(np.array([actions]), np.array([0]))[1] for actions in turns]


@pytest.mark.parametrize(
    ("options", "is_terminal"),
    [
        ("{}", True),
        ('{"continuing_episode": false}', True),
        ('{"continuing_episode": true}', False),
    ],
)
def test_a_time_out_is_terminal_as_in_pymarl_unless_the_user_says(smac, options, is_terminal):
    *_, last = fight(make_player("-t", "smac/3m", "--env_kwargs", options).team, *[STOP] * 8)
    assert (last.ended[0], last.terminated[0], last.won[0]) == (True, is_terminal, False)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ('{"map_name": "2s3z"}', "--task sets map_name"),
        ('{"seed": 3}', "--seed sets seed"),
        ('{"continuing_episode": "false"}', "true or false, without quotes"),
    ],
)
def test_an_argument_that_would_not_hold_is_refused(smac, options, message):
    with pytest.raises(BadInput, match=message):
        make_player("-t", "smac/3m", "--env_kwargs", options)


def test_the_bundled_sweep_names_each_difference_from_pymarl():
    path = REPOSITORY / "experiments/qmix_smac.py"
    ours = parse_flags(load_source(path).grid({}).jobs[0].arguments)
    differences = {
        (flag, str(getattr(ours, flag)), str(theirs))
        for flag, theirs in PYMARL.items()
        if getattr(ours, flag) != theirs
    }
    rows = re.findall(r"^    (\w+)  +(\S+)  +(\S+)$", path.read_text(), re.MULTILINE)
    assert set(rows[1:]) == differences


@pytest.mark.parametrize("first_episode", ["none", "crashes", "is cut short", "ends"])
def test_a_win_is_worth_20_and_one_game_runs_whatever_came_before(smac, monkeypatch, first_episode):
    team = make_player("-t", "smac/3m").team
    if first_episode == "crashes":
        monkeypatch.setattr(StarCraft2Env, "crash_at", {1})
    if first_episode != "none":
        fight(team, *[STOP] * (8 if first_episode == "ends" else 1))
    results = fight(team, FIRST, FIRST, SECOND, SECOND)
    assert sum(result.reward[0] for result in results) == pytest.approx(20)
    assert (results[-1].terminated[0], results[-1].won[0]) == (True, True)
    assert StarCraft2Env.processes == 1


def test_task_rewards_are_each_enemys_damage_and_kill_and_half_the_bonus(smac):
    player = make_player(
        "-t", "smac/3m", "--decomposition", "task_rnn", "--task_groups", "unit_type"
    )
    results = fight(player.team, FIRST, STOP, SECOND, FIRST, SECOND)
    rewards = np.concatenate([player.tasks.rewards(result) for result in results])
    assert rewards * 280 / 20 == pytest.approx(
        np.array([[24, 0], [0, 0], [0, 24], [8 + 10, 0], [100, 7 + 10 + 100]])
    )
    # A shield regrows by 1 in each of the middle steps. The return is still SMAC's.
    assert [result.reward[0] * 280 / 20 for result in results] == pytest.approx(
        [24, 1, 23, 17, 217]
    )


def test_without_tasks_the_team_learns_from_smacs_own_reward(smac):
    player = make_player("-t", "smac/3m")
    rewards = [player.tasks.rewards(result).item() for result in fight(player.team, FIRST, STOP)]
    assert np.array(rewards) * 280 / 20 == pytest.approx([24, 1])


def test_a_crashed_episode_is_dropped_and_endless_crashes_fail(smac, monkeypatch):
    player = make_player("-t", "smac/3m", copies=3)
    monkeypatch.setattr(StarCraft2Env, "crash_at", {2})
    assert len(player.play(0, epsilon=1)) == 2
    monkeypatch.setattr(StarCraft2Env, "crash_at", range(10**6))
    with pytest.raises(TrainingFailed, match="crashed"):
        player.play(0, epsilon=1)


def test_it_learns_to_win_saves_a_replay_and_closes_its_games(smac, tmp_path):
    flags = "-t smac/3m --total_steps 3000 --epsilon_steps 2000 --eval_episodes 1 --device cpu"
    train(parse_flags([*flags.split(), "--output_dir", str(tmp_path)]))
    assert read_metrics(tmp_path)[-1]["eval/win_rate"] == 1
    evaluation.evaluate(evaluation.parse_flags([str(tmp_path), "--replay", f"{tmp_path}/best"]))
    assert len(list(tmp_path.glob("best_*.SC2Replay"))) == 1
    assert StarCraft2Env.processes == 0


def test_an_unknown_map_lists_the_near_ones(smac):
    with pytest.raises(BadInput, match="Did you mean smac/2s3z"):
        make_player("-t", "smac/2s3x")


def test_a_missing_game_or_map_gets_its_fix(smac, tmp_path, monkeypatch):
    monkeypatch.setenv("SC2PATH", str(tmp_path))
    monkeypatch.setattr(StarCraft2Env, "launch_error", FileNotFoundError())
    with pytest.raises(BadInput, match=f"StarCraft II is not in {tmp_path}"):
        make_player("-t", "smac/3m")
    (tmp_path / "Versions").mkdir()
    with pytest.raises(BadInput, match=r"no 3m\.SC2Map.*SMAC_Maps\.zip"):
        make_player("-t", "smac/3m")


def test_a_missing_smac_and_pypis_smac_each_get_their_fix(monkeypatch):
    monkeypatch.setitem(sys.modules, "smac", types.SimpleNamespace(__path__=[], __spec__=None))
    with pytest.raises(BadInput, match=r"unrelated optimiser\. Run: pip uninstall smac"):
        make_player("-t", "smac/3m")
    monkeypatch.delitem(sys.modules, "smac")
    with pytest.raises(BadInput, match=r"not installed.*pip install git\+"):
        make_player("-t", "smac/3m")
