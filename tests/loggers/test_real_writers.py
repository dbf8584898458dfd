"""`compare` on files that the tools themselves write."""

import os
import subprocess
import sys

import numpy as np
import pytest

from seedrace import InputError, compare
from seedrace.comparison.sources.folders import read_folders
from seedrace.comparison.sources.runs import Query


def summary(ranking):
    return [(config.params, config.score, config.seeds) for config in ranking.configs]


def only_curve(folder, metric):
    [run] = read_folders([folder], Query(metric)).runs
    assert run.curve.env_steps
    return run.curve.steps.tolist(), pytest.approx(run.curve.values.tolist())


@pytest.mark.slow
def test_stable_baselines3s_logs_are_read_as_it_reads_them(tmp_path):
    from stable_baselines3 import A2C
    from stable_baselines3.common import callbacks, env_util, logger, monitor, results_plotter

    envs = env_util.make_vec_env("CartPole-v1", 3, seed=0, monitor_dir=str(tmp_path))
    tests = env_util.make_vec_env("CartPole-v1", 1, seed=1, monitor_dir=str(tmp_path / "eval"))
    evaluation = callbacks.EvalCallback(
        tests, n_eval_episodes=2, eval_freq=30, log_path=str(tmp_path), verbose=0
    )
    model = A2C("MlpPolicy", envs, seed=0)
    model.set_logger(logger.configure(str(tmp_path), ["csv", "tensorboard"]))
    model.learn(300, callback=evaluation, log_interval=4)
    model.logger.close()

    steps, returns = results_plotter.ts2xy(monitor.load_results(str(tmp_path)), "timesteps")
    assert only_curve(tmp_path, "r") == (steps.tolist(), returns.tolist())
    means = np.mean(evaluation.evaluations_results, axis=1).tolist()
    assert only_curve(tmp_path, "results") == ([90, 180, 270], means)
    assert only_curve(tmp_path, "eval/r")[1] == np.ravel(evaluation.evaluations_results).tolist()
    assert only_curve(tmp_path, "eval/mean_reward") == ([90, 180, 270], means)
    next(tmp_path.glob("*tfevents*")).unlink()  # That leaves progress.csv.
    assert only_curve(tmp_path, "eval/mean_reward") == ([90, 180, 270], means)


@pytest.mark.slow
def test_a_resumed_rsl_rl_run_is_one_curve_over_environment_steps(tmp_path):
    import torch
    from rsl_rl.utils.logger import Logger

    def train(name, iterations, checkpoint):
        config = {"algorithm": {"rnd_cfg": None}, "num_steps_per_env": 5}
        log = Logger(str(tmp_path / name), config, {}, 2, False, 1, 0, "cpu")
        log.git_status_repos.clear()
        log.init_logging_writer()
        for iteration in iterations:
            log.rewbuffer.clear()
            log.process_env_step(torch.full((2,), float(iteration)), torch.ones(2), {})
            log.log(iteration, iterations[0], iterations[-1] + 1, 1, 1, {}, 0.1, torch.ones(1), None)
        log.writer.close()
        (params := tmp_path / name / "params").mkdir()
        (params / "env.yaml").write_text(f"scene: {{num_envs: 2}}\nlog_dir: {name}")
        (params / "agent.yaml").write_text(
            f"num_steps_per_env: 5\nmax_iterations: {len(iterations)}\nload_checkpoint: {checkpoint}"
        )

    train("2026-03-01_10-00-00", range(4), "model_.*.pt")
    train("2026-03-02_10-00-00", range(2, 5), "/elsewhere/2026-03-01_10-00-00/model_2.pt")
    assert only_curve(tmp_path, "Train/mean_reward") == ([10, 20, 30, 40, 50], [0, 1, 2, 3, 4])


@pytest.mark.parametrize(
    "library", ["tensorboardX", pytest.param("torch.utils.tensorboard", marks=pytest.mark.slow)]
)
def test_the_writers_of_add_scalars_are_metrics_of_one_run(tmp_path, library):
    for name, values in {"big": {"train": 99, "test": 40}, "small": {"train": 70, "test": 65}}.items():
        with pytest.importorskip(library).SummaryWriter(str(tmp_path / name)) as writer:
            writer.add_scalars("mean/return", values, 1)
    with pytest.raises(InputError, match="mean/return/test and mean/return/train"):
        compare(tmp_path, metric="mean/return")
    assert summary(compare(tmp_path, metric="mean/return/test")) == [
        ({"name": "small"}, 65, 1),
        ({"name": "big"}, 40, 1),
    ]


def test_optunas_database_is_read_and_keeps_its_bytes(tmp_path):
    import optuna

    def objective(trial):
        act = trial.suggest_categorical("act", ["relu", "tanh", "elu"])
        trial.set_user_attr("seed", seed := trial.number // 3)
        trial.set_user_attr("success", {"relu": 0.25, "tanh": 0.5, "elu": 1}[act])
        if act == "elu" and seed == 1:
            raise ValueError
        return {"relu": 10, "tanh": 20, "elu": 0}[act] + seed

    file = tmp_path / "my study.db"
    study = optuna.create_study(storage=f"sqlite:///{file}", study_name="a", direction="minimize")
    for act in ["relu", "tanh", "elu"] * 3:
        study.enqueue_trial({"act": act})
    study.optimize(objective, n_trials=9, catch=ValueError)
    before = file.read_bytes()

    expected = [({"act": "relu"}, 11, 3), ({"act": "tanh"}, 21, 3), ({"act": "elu"}, None, 0)]
    assert (summary(compare(file)), compare(file).mode) == (expected, "min")
    assert summary(compare(uri=f"sqlite:///{file}", metric="value")) == expected
    assert summary(compare(file, metric="success"))[0] == ({"act": "tanh"}, 0.5, 3)
    assert (file.read_bytes(), list(tmp_path.iterdir())) == (before, [file])

    optuna.create_study(storage=f"sqlite:///{file}", study_name="b")
    with pytest.raises(InputError, match=r"several studies. Name one with --experiment. Choose from: a, b"):
        compare(file)
    assert summary(compare(file, experiment="a")) == expected


_TUNE = """
import pathlib, sys
from ray import tune

class Flaky(tune.Trainable):
    def step(self):
        mark = pathlib.Path(root, self.trial_id)
        if self.iteration == 3 and (self.config["lr"] == 2 or not mark.exists()):
            mark.touch()
            raise ValueError
        return {"env": {"return": 10 if mark.exists() or self.iteration < 2 else -99}}
    def save_checkpoint(self, folder):
        return {}
    def load_checkpoint(self, state):
        pass

root = sys.argv[1]
settings = tune.RunConfig(
    name="exp", storage_path=root, stop={"training_iteration": 4}, verbose=0,
    failure_config=tune.FailureConfig(max_failures=1),
    checkpoint_config=tune.CheckpointConfig(checkpoint_frequency=2),
)
tune.Tuner(Flaky, param_space={"lr": tune.grid_search([1, 2])}, run_config=settings).fit()
"""


@pytest.mark.ray
def test_a_tune_trial_that_was_restored_counts_and_one_that_failed_again_is_out(tmp_path, on_head):
    subprocess.run([sys.executable, "-c", _TUNE, tmp_path], env=os.environ | on_head, check=True)
    experiment, expected = tmp_path / "exp", [({"lr": 1}, 10, 1), ({"lr": 2}, None, 0)]
    assert len(list(experiment.glob("*/error.txt"))) == 2
    assert summary(compare(experiment, metric="return")) == expected
    for pattern in ("experiment_state-*.json", "*/result.json"):  # Without them, other files tell the same.
        for file in experiment.glob(pattern):
            file.unlink()
        assert summary(compare(experiment, metric="return")) == expected
