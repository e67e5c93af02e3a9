import dataclasses

import pytest
from support.lab import REPOSITORY

from gen_sweep.algorithms.common.exits import BadInput
from gen_sweep.algorithms.morec.config import MorecConfig, idle_flags, parse_flags
from gen_sweep.algorithms.morec.data.tasks import PUBLISHED
from gen_sweep.algorithms.morec.published import published_settings
from gen_sweep.launcher.loading.sources import load_source

NOT_OF_THE_METHOD = {"information", "load_dynamics_path", "dynamics_reward_path"}


@pytest.mark.parametrize("method", ["mopo", "mobile"])
def test_the_flag_gives_each_task_what_the_official_sweep_does(method):
    grid = load_source(REPOSITORY / f"experiments/morec_{method}.py").grid({"seed": [1]})
    assert {job.params["task"] for job in grid.jobs} == set(PUBLISHED)
    for job in grid.jobs:
        task = job.params["task"]
        official = {name: job.params[name] for name in job.params.keys() - NOT_OF_THE_METHOD}
        ours = MorecConfig(task=task, algo_name=method, **published_settings(task, method))
        assert ours == MorecConfig(**official)


def test_flags_that_are_given_override_the_published_ones():
    published = parse_flags(["--task", "hopper-medium-v2", "--published_settings"])
    assert (published.rollout_length, published.penalty_coef) == (100, 15)
    # 1 and off are also the plain defaults, which must not be taken for flags that were left out.
    flags = "--rollout_length 1 --no_auto_alpha --task hopper-medium-v2 --published_settings"
    assert parse_flags(flags.split()) == dataclasses.replace(
        published, rollout_length=1, auto_alpha=False
    )


def test_the_oracle_can_take_the_dynamics_rewards_place_with_no_idle_flag_named():
    flags = "--task Hopper-v3-M --published_settings --transition_choice oracle"
    config = parse_flags(flags.split())
    assert (config.use_dynamics_reward, config.rollout_length) == (False, 100)
    assert idle_flags(config) == []


@pytest.mark.parametrize(
    ("task", "reason"),
    [("hopper-medium-v0", "Did you mean 'hopper-medium-v2'"), ("Pendulum-v1", "Remove the flag")],
)
def test_a_task_with_no_published_settings_is_refused(task, reason):
    with pytest.raises(BadInput, match=reason):
        parse_flags(["--task", task, "--published_settings"])
