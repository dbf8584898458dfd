"""Trainers in a user's own Tuner and TorchTrainer, on a real head."""

import json
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
import ray
from ray import tune
from ray.tune.logger import TBXLoggerCallback
from ray.tune.schedulers import ASHAScheduler, PopulationBasedTraining

import seedrace
import seedrace.tune
from seedrace import offline
from seedrace.cluster.ray_internals import cancelling_without_leaks, private_head
from tests.support.fb_cpr import TINY_ARM
from tests.support.grpo import POINT
from tests.support.isaac import TINY
from tests.support.servers import ray_head

pytestmark = [pytest.mark.ray, pytest.mark.xdist_group("tune")]

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module", autouse=True)
def connected(head):
    path = ":".join(str(ROOT / folder) for folder in ("platform", "", "tests/support/user"))
    with offline.variables(head.env), private_head(), cancelling_without_leaks():
        ray.init(head.address, runtime_env={"env_vars": {"PYTHONPATH": path}}, log_to_driver=False)
        yield
        ray.shutdown()


def tuner(trainable, folder, space, run=None, **settings):
    return tune.Tuner(
        trainable,
        param_space=space,
        tune_config=tune.TuneConfig(reuse_actors=True, **settings),
        run_config=tune.RunConfig(name="test", storage_path=str(folder), verbose=0, **run or {}),
    )


class Results(tune.Callback):
    def __init__(self):
        self.by_trial, self.configs, self.errors = {}, {}, []

    def on_trial_result(self, iteration, trials, trial, result, **info):
        self.by_trial.setdefault(str(trial), []).append(dict(result))
        self.configs[str(trial)] = trial.config

    def on_trial_error(self, iteration, trials, trial, **info):
        self.errors.append(str(trial))


def trace(file):
    return [json.loads(line) for line in file.read_text().splitlines()]


def test_tunes_own_asha_stops_the_worse_trials_and_one_process_serves_all(tmp_path):
    toy = seedrace.tune.trainable("toys:Toy", iterations=8, params={"quality": 100, "noise": 0})
    grid = tuner(
        tune.with_resources(toy, {"cpu": 8}),
        tmp_path,
        {"quality": tune.grid_search([4, 3, 2]), "seed": 7},
        scheduler=ASHAScheduler(metric="score", mode="max", grace_period=2),
        max_concurrent_trials=1,
    ).fit()
    assert [(each.metrics["training_iteration"], each.metrics["score"]) for each in grid] == [
        (8, 4),
        (2, 0.75),
        (2, 0.5),
    ]
    assert list(grid[0].metrics_dataframe["done"]) == [False] * 7 + [True]
    assert len({each.metrics["pid"] for each in grid}) == 1


BUILT_IN = {
    "grpo": (POINT, "learning_rate", "train/learning_rate"),
    "fb_cpr": (TINY_ARM, "agent.train.lr_actor", "lr/actor"),
    "isaaclab_ppo": (TINY, "learning_rate", "Loss/learning_rate"),
}


def built_in(trainer):
    """(tiny params, the key of a learning rate, the metric that reports it)."""
    if trainer == "isaaclab_ppo" and not find_spec("isaaclab"):
        pytest.skip("the isaac extra is not installed")
    return BUILT_IN[trainer]


@pytest.mark.parametrize("trainer", BUILT_IN)
def test_a_learning_rate_that_pbt_mutates_is_in_force_afterwards(tmp_path, trainer):
    params, key, metric = built_in(trainer)
    pbt = PopulationBasedTraining(
        time_attr="training_iteration",
        perturbation_interval=2,
        quantile_fraction=0.5,
        custom_explore_fn=lambda config: config | {key: 5e-4},
        synch=True,
    )
    trainable = tune.with_resources(seedrace.tune.trainable(trainer, iterations=3, params=params), {"cpu": 1})
    space = {key: tune.grid_search([1e-4, 1e-3])}
    seen = Results()
    tuner(trainable, tmp_path, space, {"callbacks": [seen]}, scheduler=pbt, metric=metric, mode="max").fit()
    clone, parent = ([result[metric] for result in seen.by_trial[name]] for name in sorted(seen.by_trial))
    assert (clone, parent) == (pytest.approx([1e-4, 1e-4, 5e-4]), pytest.approx([1e-3] * 3))


def test_a_clone_draws_its_own_random_numbers_and_keeps_its_seed_when_it_is_restored(tmp_path):
    def restored(owner, checkpoint):
        run = recipe.build({"seed": 3}, owner, checkpoint, folder=tmp_path)
        seedrace.tune.recipe.save(run, owner, saved := tmp_path / f"{owner}-{run.iteration}")
        return run, saved

    recipe = seedrace.tune.trainable("toys:Toy", iterations=9).recipe
    parent, _ = restored("parent", None)
    parent.step()
    seedrace.tune.recipe.save(parent, "parent", checkpoint := tmp_path / "checkpoint")
    (again, _), (clone, cloned) = restored("parent", checkpoint), restored("clone", checkpoint)
    assert (again.iteration, clone.iteration) == (1, 1)
    assert again.step() == parent.step() != clone.step()
    assert restored("clone", cloned)[0].context.seed == clone.context.seed != 3


def test_tuner_restore_goes_on_from_the_checkpoint(tmp_path):
    params = {"trace": str(tmp_path / "trace"), "fault": "raise_once", "fault_at": 5}
    toy = seedrace.tune.trainable("toys:Toy", iterations=6, params=params)
    every_two = {"checkpoint_config": tune.CheckpointConfig(checkpoint_frequency=2)}
    assert "the robot fell over" in str(tuner(toy, tmp_path, {"seed": 1}, every_two).fit().errors[0])
    (result,) = tune.Tuner.restore(str(tmp_path / "test"), toy, resume_errored=True).fit()
    assert (result.error, result.metrics["iteration"]) == (None, 6)
    assert [(line["seed"], line["iteration"]) for line in trace(tmp_path / "trace")] == [
        (1, iteration) for iteration in (1, 2, 3, 4, 5, 5, 6)
    ]


def torch_trainer(loop, folder, config, **run):
    from ray.train.torch import TorchTrainer

    return TorchTrainer(
        loop,
        train_loop_config=config,
        scaling_config=ray.train.ScalingConfig(num_workers=2),
        run_config=ray.train.RunConfig(storage_path=str(folder), **run),
    )


def test_two_workers_train_together_and_survive_a_failure(tmp_path):
    import ray.train

    params = {"trace": str(tmp_path / "trace"), "fault": "raise_once", "fault_at": 3}
    loop = seedrace.tune.train_loop("toys:Parallel", iterations=4, params=params, checkpoint_every=1e-9)
    result = torch_trainer(loop, tmp_path, {"seed": 5}, failure_config=ray.train.FailureConfig(1)).fit()
    assert (result.metrics["weight"], result.metrics["training_iteration"]) == (2, 4)
    assert len(list(Path(result.checkpoint.path).rglob("weight.json"))) == 2
    lines = trace(tmp_path / "trace")
    assert {(line["rank"], line["seed"]) for line in lines} == {(0, 5), (1, 5)}
    assert [line["iteration"] for line in lines if line["rank"] == 0].count(1) == 1


@pytest.mark.parametrize("trainer", BUILT_IN)
def test_a_built_in_trainer_trains_on_two_workers(tmp_path, trainer):
    params, key, metric = built_in(trainer)
    loop = seedrace.tune.train_loop(trainer, iterations=2, params=params)
    result = torch_trainer(loop, tmp_path, {"seed": 1, key: 7e-4}).fit()
    assert (result.metrics["training_iteration"], result.metrics[metric]) == (2, pytest.approx(7e-4))
    assert json.loads(Path(result.checkpoint.path, "seedrace-run.json").read_text())["seed"] == 1


def test_the_pbt_example_runs(tmp_path):
    """On a head of its own, since a plain Tuner can leave a CPU reserved."""
    command = [sys.executable, ROOT / "tune_configs/grpo_pbt.py"]
    with ray_head(tmp_path, "--num-cpus=8") as head:
        env = head.env | {"RAY_ADDRESS": head.address}
        printed = subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert Path(printed.stdout.rpartition("checkpoint: ")[2].strip(), "policy.safetensors").is_file()


def test_a_sweeps_trials_are_its_runs_to_tunes_callbacks(tmp_path):
    cases = [{"quality": 1}, {"quality": 2}, {"fault": "raise"}]
    sweep = {"trainer": "toys:Toy", "iterations": 6, "seeds": 2, "search": {"case": {"cases": cases}}}
    sweep |= {"params": {"noise": 0, "note": "s3://me:hunter2@bucket"}, "resources": {"cpu": 8}}
    seen = Results()
    result = seedrace.run(sweep, tmp_path, progress=False, callbacks=[seen, TBXLoggerCallback()])
    assert (result.leader, seen.errors) == ("c01", ["c02-s0"])
    assert seen.configs["c01-s1"].pop("note").startswith("s3://***")
    assert seen.configs["c01-s1"] == {"noise": 0, "quality": 2, "seed": 1}
    for run in ("c01-s0", "c01-s1"):  # One waited at the rung, and one went on in place.
        reported = [(each["training_iteration"], each["score"]) for each in seen.by_trial[run]]
        assert reported == [(iteration, 2 * iteration / 6) for iteration in range(1, 7)]
        assert list(tmp_path.glob(f"tune/*/{run}/events.out.tfevents.*"))
    assert not [file for file in tmp_path.rglob("*") if file.is_file() and b"hunter2" in file.read_bytes()]
    assert not any("seedrace" in each for results in seen.by_trial.values() for each in results)


def test_mistakes_are_named(tmp_path):
    with pytest.raises(seedrace.InputError, match="Did you mean 'grpo'"):
        seedrace.tune.trainable("gpro", iterations=1)
    with pytest.raises(seedrace.InputError, match="whole number from 1"):
        seedrace.tune.train_loop("grpo", iterations=0)
    with pytest.raises(seedrace.ParamError, match="Did you mean 'quality'"):
        seedrace.tune.trainable("toys:Toy", iterations=1).recipe.build({"qualty": 1}, "", folder=tmp_path)
