"""`compare` on files that are laid out as a tool lays them out, and on logs that are not whole."""

import json
from collections import OrderedDict

import pytest
import yaml
from tensorboardX import SummaryWriter

from seedrace import InputError, compare
from seedrace.loggers.params import read_params

RUNS = [(lr, seed) for lr in (1, 2) for seed in range(3)]
EXPECTED = [({"lr": 2}, 21, 3), ({"lr": 1}, 11, 3)]
MONITOR = '#{"t_start": 5, "env_id": "Toy-v0"}\nr,l,t\n'


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def log(folder, points, tag="return", start=0):
    with SummaryWriter(str(folder), filename_suffix=f".{start}") as writer:
        for step, value in points:
            writer.add_scalar(tag, value, step)


def summary(ranking):
    return [(config.params, config.score, config.seeds) for config in ranking.configs]


def rl_zoo(root, lr, seed, level):
    folder = root / f"ppo/Toy-v0_{3 * lr + seed}"
    arguments = OrderedDict(seed=seed, verbose=seed, hyperparams={"lr": lr})
    put(folder / "Toy-v0/args.yml", yaml.dump(arguments))
    put(folder / "Toy-v0/config.yml", yaml.dump(OrderedDict(lr=lr, train_freq=(1, "episode"))))
    for env in (0, 1):
        put(folder / f"{env}.monitor.csv", f"{MONITOR}0,10,1\n{level + 2 * env - 1},5,2\n{level},1,3")
    return "r"


def spinning_up(root, lr, seed, level):
    folder = root / f"a{lr}/a{lr}_s{seed}"
    logger = {f"<spinup.utils.logx.EpochLogger object at 0x7f00{lr}{seed}00>": {"output_dir": str(folder)}}
    config = {"lr": lr, "seed": seed, "logger": logger, "env_fn": f"<function <lambda> at 0x7f0000{seed}0>"}
    put(folder / "config.json", json.dumps(config))
    put(folder / "progress.txt", f"Epoch\tAverageEpRet\tTotalEnvInteracts\n0\t0\t40\n1\t{level}\t80\n2\t9")
    return "AverageEpRet"


def dreamer(root, lr, seed, level):
    """It was resumed from step 20, and then killed in the middle of a line."""
    points = [(10, 0), (20, 0), (30, -99), (40, -99), (29, level), (39, level)]
    lines = [json.dumps({"step": step, "episode/score": value}) for step, value in points]
    for name in ("scores.jsonl", "metrics.jsonl"):
        put(root / f"{lr}{seed}" / name, "\n".join([*lines, '{"step": 4']))
    put(root / f"{lr}{seed}/config.yaml", f"lr: {lr}\nseed: {seed}\nlogdir: /logs/{lr}{seed}")
    return "score"


def keras(root, lr, seed, level):
    log(root / f"lr={lr},seed={seed}/train", [(0, -level)], "epoch_accuracy")
    log(root / f"lr={lr},seed={seed}/validation", [(0, level)], "epoch_accuracy")
    return "validation/epoch_accuracy"


def lightning(root, lr, seed, level):
    put(root / f"version_{3 * lr + seed}/hparams.yaml", f"lr: {lr}\nseed: {seed}")
    put(
        root / f"version_{3 * lr + seed}/metrics.csv",
        f"epoch,step,loss,acc\n0,9,,0\n1,19,1,\n1,19,,{level}\n",
    )
    return "acc"


def named_monitors(root, lr, seed, level):
    put(root / f"lr={lr}_seed{seed}.monitor.csv", f"{MONITOR}{level},10,1\n")
    return "r"


def saved_by_a_spreadsheet(root, lr, seed, level):
    german = f"\ufeffstep;return\r\n1;0,5\r\n2;{level},0\r\n"
    titled, old_mac = f"My run,\nstep,return\n1,0\n2,{level}\n", f"step,return\r1,0\r2,{level}\r"
    put(root / f"lr={lr}/seed{seed}/progress.csv", [german, titled, old_mac][seed])
    return "return"


def logged_twice(root, lr, seed, level):
    put(root / f"lr={lr}/seed{seed}/progress.csv", f"step,return\n1,{level}\n")
    put(root / f"lr={lr}/seed{seed}/monitor.csv", MONITOR)
    log(root / f"lr={lr}/seed{seed}/tb", [(1, level)])
    return "return"


def isaac_lab_2(root, lr, seed, level):
    """Runs with `lr: 2` are resumed twice: from the latest folder, and then from a named one."""
    starts = [(0, "false", ".*"), (3, "true", ".*"), (6, "true", f"2026-03-0{seed + 1}_12")][: 2 * lr - 1]
    for index, (first, resume, load_run) in enumerate(starts):
        folder = root / f"2026-03-0{seed + 1}_1{lr + index - 1}-0{lr}-00"
        last = first + 4 if index + 1 < len(starts) else 10
        log(folder, [(step, level if last == 10 else -99) for step in range(first, last)])
        agent = (
            f"lr: {lr}\nseed: {seed}\nmax_iterations: {10 - first}\nresume: {resume}\nload_run: {load_run}"
        )
        put(folder / "params/agent.yaml", agent)
    return "return"


@pytest.mark.parametrize(
    "write",
    [
        rl_zoo,
        spinning_up,
        dreamer,
        keras,
        lightning,
        named_monitors,
        saved_by_a_spreadsheet,
        logged_twice,
        isaac_lab_2,
    ],
)
def test_each_layout_gives_the_same_ranking(tmp_path, write):
    [metric] = {write(tmp_path, lr, seed, 10 * lr + seed) for lr, seed in RUNS}
    ranking = compare(tmp_path, metric=metric, mode="max")
    assert (summary(ranking), ranking.verdict, ranking.warnings) == (EXPECTED, "winner", [])
    assert [run.seed for run in ranking.configs[0].runs] == [0, 1, 2]


def test_a_resumed_run_with_other_settings_leaves_its_parent_a_run(tmp_path):
    for name, steps, agent in [
        ("1", range(10), "lr: 1\nresume: false"),
        ("2", range(5, 10), "lr: 2\nresume: true"),
    ]:
        log(tmp_path / name, [(step, int(name)) for step in steps])
        put(tmp_path / name / "params/agent.yaml", agent)
    assert summary(compare(tmp_path, metric="return")) == [({"lr": 2}, 2, 1), ({"lr": 1}, 1, 1)]


@pytest.mark.parametrize(
    "left",
    [
        {"progress.csv": "step,loss\n1,nan\n"},
        {"progress.csv": ""},
        {"config.json": '{"lr": 2}'},
        {"out.log": ""},
    ],
    ids=["another metric", "an empty log", "only its params", "only its output"],
)
def test_a_run_that_crashed_before_its_first_value_puts_its_config_out(tmp_path, left):
    for lr, seed in RUNS:
        put(tmp_path / f"v{lr}/seed{seed}/progress.csv", f"step,return\n1,{10 * lr + seed}\n")
        put(tmp_path / f"v{lr}/seed{seed}/config.json", json.dumps({"lr": lr}))
    put(tmp_path / "plots/return.png", "")
    for name, text in left.items():
        put(tmp_path / "v2/seed3" / name, text)
    assert summary(compare(tmp_path, metric="return")) == [EXPECTED[1], ({"lr": 2}, None, 0)]


def test_each_full_start_in_a_folder_is_a_seed(tmp_path):
    for start, (level, length) in enumerate([(90, 10), (-99, 3), (92, 10), (40, 10)]):
        log(tmp_path / "wide", [(step, level) for step in range(length)], start=start)
    ranking = compare(tmp_path, metric="return")
    assert summary(ranking) == [({}, 74, 3)]
    assert [warning.split()[:3] for warning in ranking.warnings] == [
        ["Each", "start", "of"],
        ["Left", "out", "1"],
    ]


def test_several_runs_through_one_writer_are_refused(tmp_path):
    log(tmp_path / "a", [(step, 1) for _ in range(3) for step in range(100)])
    with pytest.raises(InputError, match="not the curve of one run: its step goes back from 99 to 0"):
        compare(tmp_path, metric="return")


@pytest.mark.parametrize(
    ("iterations", "failures", "score"),
    [
        ([1, 2, 3, 2, 3, 4], 1, 10),
        ([1, 2, 3, 2, 3, 4], 2, None),
        ([1, 2, 3, 4], 1, None),
        ([1, 2, 2], 1, None),
    ],
    ids=["retried", "failed again", "failed at its end", "restored, and then failed"],
)
def test_a_tune_trial_with_an_error_file(tmp_path, iterations, failures, score):
    for lr, rows in {1: iterations, 2: [1, 2, 3, 4]}.items():
        put(tmp_path / f"{lr}/params.json", json.dumps({"lr": lr}))
        values = [-99 if row in rows[index + 1 :] else 10 for index, row in enumerate(rows)]
        lines = [
            json.dumps({"return": value, "training_iteration": row})
            for row, value in zip(rows, values, strict=True)
        ]
        put(tmp_path / f"{lr}/result.json", "\n".join(lines))
    put(tmp_path / "1/error.txt", "".join(f"Failure # {n + 1}\n" for n in range(failures)))
    assert compare(tmp_path, metric="return").config("c00").score == score


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("evaluations.npz", "PK", "is not as Stable-Baselines3's EvalCallback writes it"),
        ("monitor.csv", MONITOR + "1,two,3\n", "is not as Stable-Baselines3's Monitor writes it"),
        ("scores.jsonl", '{"step": 1}\n{"ste\n{"step": 3}\n', "line 2: this is not a whole JSON object"),
        ("config.yaml", "lr: [", "cannot be parsed"),
    ],
)
def test_a_damaged_file_is_named(tmp_path, name, text, message):
    put(tmp_path / "a/progress.csv", "step,return\n1,1\n")
    put(tmp_path / "a" / name, text)
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        compare(tmp_path, metric="return")


def test_pythons_yaml_tags_are_read_as_data_and_never_run(tmp_path):
    text = f"act: !!python/name:torch.nn.ELU ''\nrun: !!python/object/apply:os.mkdir [{tmp_path}/made]"
    put(tmp_path / "config.yaml", text)
    assert read_params(tmp_path) == {"act": "torch.nn.ELU", "run": [f"{tmp_path}/made"]}
    assert not (tmp_path / "made").exists()
