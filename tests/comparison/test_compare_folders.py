"""Folders of TensorBoard runs and Tune trials."""

import json

import pytest
from tensorboardX import SummaryWriter

from seedrace.comparison.comparing import compare
from seedrace.comparison.sources.run_names import params_in_names
from seedrace.errors import InputError

RUNS = [(lr, seed) for lr in (0.1, 0.2) for seed in range(3)]
EXPECTED = [({"lr": 0.2}, 181, 3), ({"lr": 0.1}, 91, 3)]
"""The last three of ten steps average 9."""


def values(lr, seed, steps=range(1, 11)):
    return [(step, round(100 * lr) * step + seed) for step in steps]


def log(folder, points, start=0, text=None):
    writer = SummaryWriter(str(folder), filename_suffix=f".{start}")
    if text:
        writer.add_text("hyperparameters", text)
    for step, value in points:
        writer.add_scalar("charts/return", value, step)
        writer.add_scalar("losses/value", -1, step)
    writer.close()


def summary(ranking):
    return [(config.params, config.score, config.seeds) for config in ranking.configs]


def cleanrl(root, lr, seed):
    name = f"Cart-v1__ppo__{seed}__{1_700_000_000 + round(100 * lr)}"
    log(root / name, values(lr, seed), text=f"|param|value|\n|-|-|\n|lr|{lr}|\n|seed|{seed}|\n|cuda|True|")


def hparams(root, lr, seed):
    from torch.utils.tensorboard import SummaryWriter

    log(folder := root / f"Mar01_10-{round(100 * lr)}-0{seed}_host", values(lr, seed))
    with SummaryWriter(str(folder)) as writer:
        writer.add_hparams({"lr": lr, "seed": seed, "algo": "ppo"}, {"charts/return": -5})


def hydra(root, lr, seed):
    log((folder := root / f"2026-03-0{seed + 1}" / str(int(lr > 0.1))) / "tb", values(lr, seed))
    (folder / ".hydra").mkdir()
    (folder / ".hydra/config.yaml").write_text(f"lr: {lr}\nrun: {{seed: {seed}, log_dir: '{folder}'}}")


def isaac_lab(root, lr, seed):
    log(folder := root / f"2026-03-01_10-{round(100 * lr)}-0{seed}", values(lr, seed))
    (folder / "params").mkdir()
    (folder / "params/agent.yaml").write_text(f"seed: {seed}\nlr: {lr}\nsizes: !!python/tuple\n- 64\n")


def named(root, lr, seed):
    log(root / f"lr={lr}" / f"seed{seed}", values(lr, seed))


def csv_files(root, lr, seed):
    rows = [f"0,{step},{value}" for step, value in values(lr, seed)]
    (root / f"lr={lr}_seed{seed}.csv").write_text("\n".join(["Wall time,Step,return", *rows]))


def tune(root, lr, seed):
    (folder := root / f"train_ab12_{round(100 * lr) + seed:05}_lr={lr}").mkdir()
    (folder / "params.json").write_text(json.dumps({"lr": lr, "seed": seed}))
    rows = [f"{value},{step}" for step, value in values(lr, seed)]
    (folder / "progress.csv").write_text("\n".join(["env/return,training_iteration", *rows]))


@pytest.mark.parametrize(
    "write", [cleanrl, pytest.param(hparams, marks=pytest.mark.slow), hydra, isaac_lab, named, tune]
)
def test_each_tools_layout_gives_the_same_ranking(tmp_path, write):
    for run in RUNS:
        write(tmp_path, *run)
    ranking = compare(tmp_path, metric="return")
    assert (summary(ranking), ranking.verdict, ranking.warnings) == (EXPECTED, "winner", [])
    assert [run.seed for run in ranking.configs[0].runs] == [0, 1, 2]
    assert summary(compare(*sorted(tmp_path.iterdir()), metric="return", by=["lr"])) == EXPECTED


def test_runs_with_no_params_are_grouped_by_name(tmp_path):
    for lr, seed in RUNS:
        log(tmp_path / f"{'PPO' if lr > 0.1 else 'A2C'}_{seed + 1}", values(lr, seed))
    ranking = compare(tmp_path, metric="return")
    assert summary(ranking) == [({"name": "PPO"}, 181, 3), ({"name": "A2C"}, 91, 3)]
    assert "taken as the seeds of one config" in ranking.notes[-1]


@pytest.mark.parametrize(
    ("names", "params"),
    [
        (["batch_32", "batch_64"], [{"name": "batch_32"}, {"name": "batch_64"}]),
        (["ppo/0", "ppo/1"], [{"name": "ppo"}] * 2),
        (["depth_1/s7"], [{"seed": 7, "name": "depth_1"}]),
        (["sac_seed-3_20260301-101500"], [{"seed": 3, "name": "sac"}]),
        (["lr=1e-3_batch_size=32,seed=1"], [{"lr": 0.001, "batch_size": 32, "seed": 1}]),
        (["act=leaky_relu/steps=1000000000"], [{"act": "leaky_relu", "steps": 10**9}]),
    ],
)
def test_what_a_name_tells(names, params):
    for found, expected in zip(params_in_names(names), params, strict=True):
        assert found == {"name": found["name"]} | expected


def test_each_csv_file_of_a_folder_is_a_run_unless_it_holds_several(tmp_path):
    for run in RUNS:
        csv_files(tmp_path, *run)
    assert summary(compare(tmp_path, metric="return")) == EXPECTED
    (tmp_path / "all.csv").write_text("seed,step,return\n0,1,5\n0,2,6\n1,1,5\n1,2,6")
    with pytest.raises(InputError, match=r"all\.csv is not the curve of one run"):
        compare(tmp_path, metric="return")


def test_a_resumed_run_is_one_curve(tmp_path):
    log(tmp_path / "a", [*values(0.1, 0, range(1, 9)), (9, -999)])
    log(tmp_path / "a", values(0.1, 0, [9, 10]), start=1)
    assert compare(tmp_path, metric="return").configs[0].score == 90


def test_of_two_runs_with_one_seed_the_longer_counts(tmp_path):
    for run in RUNS:
        cleanrl(tmp_path, *run)
    again = tmp_path / "Cart-v1__ppo__0__1800000000"
    log(again, [(1, 5), (2, 6)], text="|param|value|\n|-|-|\n|lr|0.1|\n|seed|0|\n|cuda|True|")
    ranking = compare(tmp_path, metric="return")
    assert (summary(ranking), ranking.warnings) == (
        EXPECTED,
        [f"Left out 1 run whose seed was run again: {again}."],
    )


def test_the_progress_files_of_tune_trials_stand_for_their_folders(tmp_path):
    for run in RUNS:
        tune(tmp_path, *run)
    assert summary(compare(*tmp_path.glob("*/progress.csv"), metric="return", by=["lr"])) == EXPECTED


def test_a_tune_trial_that_failed_puts_its_config_out(tmp_path):
    for run in RUNS:
        tune(tmp_path, *run)
    last = max(tmp_path.iterdir())
    (last / "progress.csv").unlink()
    (last / "error.txt").write_text("Traceback")
    assert summary(compare(tmp_path, metric="return")) == [EXPECTED[1], ({"lr": 0.2}, None, 0)]


@pytest.mark.parametrize("write", [named, tune])
def test_a_wrong_name_lists_the_right_ones(tmp_path, write):
    with pytest.raises(InputError, match="holds no sweep, no TensorBoard event file"):
        compare(tmp_path, metric="return")
    write(tmp_path, 0.1, 0)
    with pytest.raises(InputError, match=r"no run has the metric 'xyz'. Choose from: \w+/return"):
        compare(tmp_path, metric="xyz")
    with pytest.raises(InputError, match=r"no run has the param 'gamma'. .*(lr|name)"):
        compare(tmp_path, metric="return", by=["gamma"])
