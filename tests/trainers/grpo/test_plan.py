from pathlib import Path

import numpy as np
import pytest

from seedrace.config.loading import load_sweep
from seedrace.errors import ParamError
from seedrace.trainers.grpo import demonstrations
from seedrace.trainers.grpo.inputs import Inputs
from seedrace.trainers.grpo.params import GrpoParams
from seedrace.trainers.grpo.tasks import Task
from tests.support.grpo import POINT, STACKING, plan

ROOT = Path(__file__).parents[3]
ROWS = {"observations": np.zeros((5, 2)), "actions": np.arange(5)[:, None], "offsets": np.array([0, 2, 5])}


def test_the_metric_depends_on_the_task():
    assert (plan(STACKING).metric, plan(POINT).metric) == ("eval/success", "eval/return")


@pytest.mark.parametrize(
    ("change", "key", "words"),
    [
        ({"env": "Reacher-v55"}, "env", "Did you mean 'Reacher-v5'"),
        ({"env": "stacktwoblock"}, "env", "Did you mean 'StackTwoBlocks'"),
        ({"env": "CartPole-v1"}, "env", "needs continuous"),
        ({"env": "no_such_module:make"}, "env", "no module 'no_such_module'"),
        ({"env": "no_such_module:Task-v0"}, "env", "no module 'no_such_module'"),
        ({"env": "builtins:dict"}, "env", "must return one gymnasium.Env"),
        ({"env": "Reacher-v5", "env_kwargs": {"speed": 1}}, "env_kwargs", "speed"),
        ({"env": "StackTwoBlocks", "env_kwargs": {"speed": 1}}, "env_kwargs", "takes only `cameras`"),
        ({"env": "StackTwoBlocks", "env_kwargs": {"cameras": True}}, "env_kwargs.cameras", "in pixels"),
        ({"noise": [0.1, 0.2]}, "noise", "each of the 1 actions"),
        ({"action_scale": "spread"}, "action_scale", "demonstrations"),
        ({"minibatches": 2, "minibatch_size": 8}, "minibatch_size", "Remove `minibatches`"),
        ({"policy": "atc"}, "policy", "Did you mean 'act'"),
        ({"policy": "tests.support.grpo:flat_policy"}, "policy", r"it returned \[2, 1\]"),
        ({"policy": "tests.support.grpo:Linear", "policy_kwargs": {"gian": 2}}, "policy", "gian"),
        ({"policy_kwargs": {"width": 2}}, "policy_kwargs", "`network` sizes mlp"),
        ({"policy": "act", "network": {"width": 30}}, "network.width", "multiple"),
        ({"chunk": 2, "execute": 3}, "execute", "more than the chunk"),
        ({"cloning": {"demonstrations": "expert"}}, "cloning.demonstrations", "Only StackTwoBlocks"),
        ({"cloning": {"episodes": 5}}, "cloning", "Say what to clone"),
        ({"cloning": {"demonstrations": "gone.npz"}}, "cloning.demonstrations", "no gone.npz"),
        ({"checkpoint": "gone"}, "checkpoint", "no gone"),
    ],
)
def test_mistakes_name_their_key(change, key, words):
    with pytest.raises(ParamError, match=words) as caught:
        plan(POINT, POINT | change, starting=True)
    assert caught.value.key == key


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"max_steps": None}, "no time limit"),
        ({"env": "StackTwoBlocks"}, "Noise alone"),
        ({"bank": {"share": 0.1}}, "never used"),
        ({"eval": {"every": 6}}, "No config can be dropped"),
        ({"checkpoint": "gone"}, "must exist where the sweep runs"),
    ],
)
def test_doubts_are_warnings(change, words):
    assert plan(POINT, rungs=(5,)).warnings == []
    (warning,) = plan(POINT | change, POINT | change, rungs=(5,)).warnings
    assert words in warning


def test_an_environment_is_built_once_for_configs_that_share_it(monkeypatch):
    calls, build = [], Task.build
    monkeypatch.setattr(Task, "build", lambda *arguments: calls.append(1) or build(*arguments))
    plan(*(POINT | {"learning_rate": rate, "chunk": chunk} for rate in (1, 2, 3) for chunk in (1, 2)))
    assert len(calls) == 2


def test_demonstration_files_are_cut_at_their_offsets(tmp_path):
    np.savez_compressed(tmp_path / "shown.npz", **ROWS)
    batch = Task(POINT["env"]).build()
    shown = demonstrations.from_file(tmp_path / "shown.npz", batch, Inputs.flat(batch.shapes), None).episodes
    assert [one.actions.ravel().tolist() for one in shown] == [[0, 1], [2, 3, 4]]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"observations": None}, "needs an array named `observations`"),
        ({"observations": np.zeros((5, 3))}, r"needs \[steps, 2\]"),
        ({"observations": np.zeros((6, 2))}, "one observation for each action"),
        ({"actions": np.full((5, 1), np.nan)}, "not finite"),
        ({"actions": np.array([{}] * 5)}, "plain arrays"),
        ({"offsets": None}, "needs `offsets`"),
        ({"offsets": np.array([0, 3, 2, 5])}, "rise from 0 to 5"),
    ],
)
def test_bad_demonstration_files(tmp_path, change, words):
    np.savez(
        tmp_path / "shown.npz", **{name: rows for name, rows in (ROWS | change).items() if rows is not None}
    )
    with pytest.raises(ParamError, match=words):
        plan(POINT | {"cloning": {"demonstrations": "shown.npz"}}, base=tmp_path)


@pytest.mark.parametrize("pattern", ["quickstart.yaml", "grpo_*.yaml"])
def test_the_examples_plan_without_warnings(pattern):
    sweeps = [load_sweep(file).sweep for file in (ROOT / "tune_configs").glob(pattern)]
    assert sweeps
    for sweep in sweeps:
        assert plan(*map(sweep.params_at, sweep.draw()), starting=True).warnings == []


def test_the_manual_lists_every_param():
    manual = (ROOT / "docs/reference/grpo-params.md").read_text()
    for name, field in GrpoParams.model_fields.items():
        inner = getattr(field.annotation, "model_fields", None)
        for key in [f"{name}.{part}" for part in inner] if inner else [name]:
            assert f"`{key}`" in manual
