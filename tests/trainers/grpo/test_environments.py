"""Environments as people write them: what works, what is refused, and what a run warns of."""

import math
import os
import subprocess
import sys

import gymnasium as gym
import numpy as np
import psutil
import pytest

from seedrace.errors import ParamError, SeedraceError
from seedrace.trainers.grpo.cli import rollouts
from seedrace.trainers.grpo.collector import Start
from tests.support.grpo import POINT, make_trainer, plan, repeatable
from tests.support.grpo_worlds import Walk, record, walk


def run(folder, params, iterations=1, **context):
    """The last report, and the warnings."""
    trainer = make_trainer(folder, params, iterations=iterations, notices=(notices := []), **context)
    try:
        reports = [repeatable(trainer.step()) for _ in range(iterations)]
    finally:
        trainer.close()
    return reports[-1], [notice.text for notice in notices if notice.kind == "warning"]


@pytest.mark.parametrize(
    ("params", "words"),
    [
        (walk(on_reset="no info"), r"reset\(\) must return \(observation, info\).*before 0.26"),
        (walk("Unseeded"), r"reset\(\) must take `seed`"),
        (walk(on_step="four values"), "returned 4 values.*before 0.26"),
        (walk(on_step="list info"), "an info of type list"),
        (walk(on_step="too short"), r"`observation` does not fit.*shape is \(1,\)"),
        (walk(on_step="two rewards"), r"reward must be one number, and has shape \(2,\)"),
        (walk(on_step="no reward"), "reward must be one number, and is None"),
        (walk(on_step="nan reward"), "the reward was nan"),
        (walk(on_reset="always inf"), r"observation\[1\] was inf at reset"),
        (walk(on_step="raises"), "ZeroDivisionError"),
    ],
)
def test_check_names_what_is_wrong(params, words):
    with pytest.raises(ParamError, match=words) as caught:
        plan(params)
    assert caught.value.key == "env"


def test_a_sound_environment_gives_no_warning_and_a_reward_may_be_an_array_of_one(tmp_path):
    report, warnings = run(tmp_path, walk())
    assert warnings == plan(walk()).warnings == []
    assert run(tmp_path, walk(on_step="array reward")) == (report, [])


@pytest.mark.parametrize("name", ["DictActions", "Float64Bounds"])
def test_every_action_lies_in_its_space_and_replays(tmp_path, name):
    params = walk(name) | {"noise": 3.0, "rollouts": {"keep": "all"}}
    assert run(tmp_path, params)[0]["train/unhealthy"] == 0
    assert rollouts(tmp_path, verify=True, env=params["env"]).document["verified"] == 12
    actions = np.load(tmp_path / "rollouts/failures/it1.npz")["actions"]
    low, high = ([-1, -1, 0], [1, 1, 1]) if name == "DictActions" else ([-0.1] * 2, [0.3] * 2)
    assert [*actions.min(axis=0), *actions.max(axis=0)] == pytest.approx(low + high)


def test_only_the_episodes_that_begin_with_inf_are_unhealthy(tmp_path):
    report, (warning,) = run(tmp_path, walk(on_reset="sometimes inf") | {"groups": 40, "eval": {}})
    starts = [Walk().reset(seed=seed)[0][0] for seed in range(1_000_000, 1_000_032)]
    assert 0 < report["eval/unhealthy"] == np.mean(np.array(starts) > 0.5)
    assert math.isfinite(report["eval/return"] + report["train/policy_loss"])
    assert "observation[1] was inf at reset" in warning


@pytest.mark.parametrize("spoiler", ["brief success", "one success"])
def test_success_can_be_latched(tmp_path, spoiler):
    params = walk(on_step=spoiler) | {"rollouts": {"keep": "all"}}
    report, (warning,) = run(tmp_path, params)
    assert (report["eval/success"], "`success: any`" in warning) == (0, True)
    assert run(tmp_path, params | {"success": "last"}) == (report, [])
    report, warnings = run(tmp_path, params | {"success": "any"})
    assert (report["eval/success"], report["eval/episode_steps"], warnings) == (1, 5, [])
    assert rollouts(tmp_path, verify=True, env=params["env"]).document["verified"] == 12


@pytest.mark.parametrize(
    ("params", "words"),
    [
        (walk(on_step="noisy reward"), "let reset(seed=...) decide"),
        (walk(on_step="late wind"), "let reset(seed=...) decide"),
        (walk(on_step="barren"), "no group ever differed in reward, so the policy was never updated"),
        (
            POINT | {"dynamic_sampling": True, "max_steps": 1},
            "no group ever had both a success and a failure",
        ),
    ],
)
def test_a_run_warns(tmp_path, params, words):
    (warning,) = run(tmp_path, params, iterations=2)[1]
    assert words in warning.lower()


@pytest.mark.parametrize(
    ("params", "words"),
    [
        (walk("normalised", wrapper="NormalizeReward"), "wrapped in NormalizeReward"),
        (walk("normalised", wrapper="NormalizeObservation"), "wrapped in NormalizeObservation"),
        (walk("Unbounded"), "have no bounds: 1."),
    ],
)
def test_check_and_the_run_both_warn(tmp_path, params, words):
    (warning,) = plan(params).warnings
    assert words in warning
    assert warning in run(tmp_path, params)[1]


def test_a_normaliser_that_is_frozen_is_fine():
    assert plan(walk("normalised", wrapper="NormalizeReward", frozen=True)).warnings == []


def test_noise_follows_a_list_or_each_actions_spread(tmp_path):
    seen, actions = map(np.array, zip(*record(Walk(), episodes=50), strict=True))
    np.savez(tmp_path / "shown.npz", observations=seen, actions=actions)
    cloned = {
        "noise": 0.2,
        "action_scale": "spread",
        "cloning": {"demonstrations": "shown.npz", "updates": 1},
    }
    for change, expected in (({"noise": [0.1, 5]}, [0.1, 5]), (cloned, 0.2 * actions.std(axis=(0, 1)))):
        params = walk("Unbounded") | change
        assert plan(params, base=tmp_path).warnings == []
        (trainer := make_trainer(tmp_path, params)).step()
        first = trainer.collector.play([Start(1)] * 128, trainer.noise, np.random.default_rng(0))
        assert np.std([episode.actions[0] for episode in first], axis=0) == pytest.approx(expected, rel=0.2)


@pytest.mark.slow
@pytest.mark.parametrize("how", ["mujoco", "gymnasium"])
def test_an_environment_that_draws_gets_a_back_end_with_no_display(how):
    code = (
        "from seedrace.trainers.grpo.tasks import Task\n"
        f"batch = Task('tests.support.grpo_worlds:drawing', {{'how': '{how}'}}).build()\n"
        "batch.reset([0])\n"
        "print(batch.observe(batch.running(), ['observation'])['observation'].std() > 0)\n"
        "batch.close()\n"
        "del batch"
    )
    unset = ("DISPLAY", "MUJOCO_GL", "PYOPENGL_PLATFORM")
    environment = {name: value for name, value in os.environ.items() if name not in unset}
    done = subprocess.run([sys.executable, "-c", code], env=environment, text=True, capture_output=True)
    assert done.stdout == "True\n", done.stderr
    assert how == "gymnasium" or "Traceback" not in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("env", ["Registered-v0", "tests.support.grpo:RestorablePoint"])
def test_several_processes_play_the_same_episodes_as_one(tmp_path, monkeypatch, env):
    spec = gym.envs.registration.EnvSpec("Registered-v0", "tests.support.grpo_worlds:Seeing")
    monkeypatch.setitem(gym.registry, spec.id, spec)
    params = POINT | {"env": env, "noise": 0.9, "group_size": 3, "num_envs": 7, "bank": {"share": 0.5}}
    alone, together = (run(tmp_path, params, 2, cpus=cpus) for cpus in (1, 3 if ":" not in env else 2))
    assert alone == together
    assert alone[0]["train/branch_groups"] == 0.5


@pytest.mark.slow
@pytest.mark.parametrize(
    ("spoiler", "error", "words"),
    [
        ("raises in a child", RuntimeError, "ZeroDivisionError"),
        ("exits in a child", SeedraceError, "status 3"),
    ],
)
def test_a_failure_in_a_child_reaches_the_run_and_leaves_no_process(
    tmp_path, monkeypatch, spoiler, error, words
):
    monkeypatch.setenv("PARENT", str(os.getpid()))
    before = psutil.Process().children()
    with pytest.raises(error, match=words):
        run(tmp_path, walk(on_step=spoiler), cpus=2)
    assert set(psutil.Process().children()) <= set(before)
