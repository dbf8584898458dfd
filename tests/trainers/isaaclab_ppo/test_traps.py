"""The advice on a sweep, and the flags on a run's data, with no simulator."""

from dataclasses import replace
from importlib.util import find_spec
from types import SimpleNamespace

import pytest
import torch

from seedrace.errors import ParamError
from seedrace.trainers.interface import Provisional, RunContext, SweepInfo
from seedrace.trainers.isaaclab_ppo.curriculum import RewardWatch, reward_weights
from seedrace.trainers.isaaclab_ppo.plan import advise, make_plan
from seedrace.trainers.isaaclab_ppo.success import Success, logs_survival
from tests.support.isaac import REACH_FACTS, params_of

REWARD = "Train/mean_reward"


def advice(params=None, facts=REACH_FACTS, searched=(), **sweep):
    config = params_of(params or {}, {"task": facts.task})
    return advise(
        SweepInfo(**{"iterations": 300} | sweep, configs=[config], searched=frozenset(searched)), [facts]
    )


@pytest.mark.parametrize("key", ["learning_rate", "agent.algorithm.learning_rate"])
def test_a_searched_rate_gets_the_fixed_schedule(key):
    result = advice(searched=[key])
    assert (result.params, result.warnings) == ({"agent.algorithm.schedule": "fixed"}, [])
    assert any("set to fixed" in note for note in result.notes)


def test_the_schedule_is_left_alone_when_the_rate_is_not_searched():
    assert advice({"learning_rate": 1e-3}, searched=["agent.algorithm.desired_kl"]).params == {}


def test_asking_for_the_adaptive_schedule_is_warned_of():
    result = advice({"agent.algorithm.schedule": "adaptive"}, searched=["learning_rate"])
    assert result.params == {}
    assert ["probably comparing seeds" in warning for warning in result.warnings] == [True]


def test_a_searched_kl_that_the_fixed_schedule_ignores_is_warned_of():
    (warning,) = advice(searched=["learning_rate", "agent.algorithm.desired_kl"]).warnings
    assert "does not use it" in warning


def test_the_default_metric_is_success_where_there_is_one():
    with_success, without = advice(), advice(facts=replace(REACH_FACTS, success=None))
    assert (with_success.metric, with_success.mode, without.metric) == ("Metrics/success_rate", "max", REWARD)
    assert with_success.notes[0].startswith("Ranking by Metrics/success_rate")
    assert with_success.estimate == {"env_steps_per_run": 4096 * 24 * 300}


def test_survival_is_not_the_default_metric_and_is_warned_of_when_chosen():
    facts = replace(REACH_FACTS, success=Success("Metrics/success_rate", is_survival=True), weight_changes=())
    default, chosen = advice(facts=facts), advice(facts=facts, metric="Metrics/success_rate")
    assert (default.metric, default.warnings, "time limit" in default.notes[0]) == (REWARD, [], True)
    assert (chosen.metric, chosen.mode) == ("Metrics/success_rate", "max")  # The file need not give a mode.
    assert ["time limit" in warning for warning in chosen.warnings] == [True]


@pytest.mark.parametrize(
    ("source", "survival"),
    [
        ("ok = self.reset_time_outs[ids].float()  # alive\nlog[KEY] = ok.mean()", True),
        ("log[KEY] = (\n    env.termination_manager.time_outs[ids].float().mean().item()\n)", True),
        ("log = {\n    KEY: torch.mean(self.reset_time_outs.float()),\n}", True),
        ("ok = (~self.reset_terminated[ids]).float()\nlog[KEY] = ok.mean()", True),
        ("ok = self.reset_time_outs[ids] & (error < 0.1)\nlog[KEY] = ok.float().mean()", False),
        ("log[KEY] = (~self.reset_time_outs[ids]).float().mean()", False),
        ("log[KEY] = self.reset_terminated[ids].float().mean()", False),
        ("log[KEY] = self._succeeded[ids].float().mean()", False),
    ],
)
def test_a_success_rate_that_only_counts_time_outs_is_recognised(source, survival):
    assert logs_survival(source.replace("KEY", '"Metrics/success_rate"')) == survival


# Step 4501 is in iteration 188. Episodes from before it end until iteration 203.
@pytest.mark.parametrize(
    ("metric", "iterations", "rungs", "warned"),
    [
        (REWARD, 187, (), []),
        (REWARD, 188, (), ["score at iteration 188 mixes"]),
        (REWARD, 289, (), ["score at iteration 289 mixes"]),  # Its window starts at 203.
        (REWARD, 290, (), []),
        (REWARD, 400, (200,), ["score at iteration 200 mixes"]),
        (REWARD, 300, (150,), ["rung at iteration 150 drops"]),
        (REWARD, 1000, (500,), []),
        ("Episode_Reward/joint_vel", 200, (), ["score at iteration 200 mixes"]),
        ("Episode_Reward/success", 200, (), []),
        (None, 200, (100,), []),
    ],
)
def test_scores_that_straddle_the_curriculum_are_warned_of(metric, iterations, rungs, warned):
    result = advice(metric=metric, iterations=iterations, rungs=rungs)
    assert len(result.warnings) == len(warned)
    assert all(part in warning for part, warning in zip(warned, result.warnings, strict=True))
    told = any(
        "action_rate and joint_vel in iteration 188" in text for text in result.warnings + result.notes
    )
    assert told == (iterations >= 188)


@pytest.mark.parametrize(
    ("key", "warned"),
    [
        ("env.rewards.action_rate.weight", True),
        ("env.rewards.tracking.params.std", True),
        ("env.curriculum.action_rate.params.weight", True),
        ("env.rew_scale_alive", True),
        ("agent.algorithm.rnd_cfg.weight", True),
        ("env.decimation", False),
    ],
)
def test_searching_the_reward_while_ranking_on_it_is_warned_of(key, warned):
    assert [key in warning for warning in advice(searched=[key], metric=REWARD).warnings] == [True] * warned
    assert advice(searched=[key]).warnings == []


@pytest.mark.parametrize(
    ("iterations", "rungs", "warned"),
    [(15, (), True), (16, (), False), (40, (30,), True), (40, (20,), False)],
)
def test_a_stretch_no_longer_than_an_episode_is_warned_of(iterations, rungs, warned):
    warnings = advice(iterations=iterations, rungs=rungs).warnings
    assert ["artificially short" in warning for warning in warnings] == [True] * warned


def test_stand_ins_are_warned_of_and_cannot_be_searched():
    (warning,) = advice({"assets": "offline"}).warnings
    assert "not comparable" in warning
    with pytest.raises(ParamError, match="cannot be searched"):
        make_plan(SweepInfo(configs=[params_of({}), params_of({"assets": "folder"})], iterations=9))


def test_menageries_robots_get_a_note_and_no_warning():
    result = advice({"assets": "menagerie"})
    assert (result.warnings, "MuJoCo Menagerie's" in result.notes[0]) == ([], True)


def test_what_this_machine_lacks_is_a_warning_in_check_and_an_error_in_run():
    facts = replace(REACH_FACTS, needs_fresh_process=True, lacking=(("physics", "Install isaacsim."),))
    result = advice(facts=facts)
    assert (result.warnings, result.params) == (["Install isaacsim."], {"reuse_worker": False})
    with pytest.raises(ParamError, match="physics: Install"):
        advice(facts=facts, starting=True)


def test_a_gradual_curriculum_of_a_direct_task_is_marked_once(tmp_path):
    notices = []
    core = SimpleNamespace(cfg=SimpleNamespace(rew_scale_alive=1.0, action_scale=1.0))
    watch = RewardWatch(
        RunContext(seed=0, iterations=9, folder=tmp_path, listener=notices.append), reward_weights(core)
    )
    for core.cfg.rew_scale_alive, core.cfg.action_scale in [(1, 2), (2, 2), (3, 2), (3, 2), (4, 2)]:
        watch.update(reward_weights(core))
    assert [notice.kind for notice in notices] == ["mark", "warning"]
    assert notices[0].text == "reward weights changed: rew_scale_alive 1 to 2"


@pytest.mark.skipif(not find_spec("rsl_rl"), reason="the isaac extra is not installed")
def test_no_short_episode_reaches_a_value_that_counts():
    from seedrace.trainers.isaaclab_ppo.reporting import Reporter

    reporter = Reporter({"algorithm": {}, "num_steps_per_env": 2}, num_envs=2, world_size=1, device="cpu")

    def iterate(*steps):
        reporter.init_logging_writer()
        for dones, success in steps:
            log = {"Metrics/success_rate": success, "Episode_Termination/time_out": 1.0}
            reporter.process_env_step(-torch.ones(2), torch.tensor(dones), {"log": log})
        timing = {"it": 0, "start_it": 0, "total_it": 1, "collect_time": 1, "learn_time": 1}
        reporter.log(**timing, loss_dict={}, learning_rate=1, action_std=torch.ones(1), rnd_weight=None)
        names = (REWARD, "Metrics/success_rate", "Episode_Termination/time_out")
        return [(reporter.metrics[name], isinstance(reporter.metrics[name], Provisional)) for name in names]

    # Episodes last 5 steps, at -1 a step. The two first ones end after 1 and 3 steps, and pass as successes.
    assert iterate(([1, 0], 1), ([0, 0], 1)) == [(-1, True), (1, True), (1, True)]
    assert iterate(([0, 1], 1), ([0, 0], 1)) == [(-2, True), (1, True), (1, True)]
    assert iterate(([0, 0], 1), ([1, 0], 0)) == [(-5, False), (0, False), (1, True)]
    assert iterate(([0, 0], 0), ([0, 1], 0)) == [(-5, False), (0, False), (1, False)]
