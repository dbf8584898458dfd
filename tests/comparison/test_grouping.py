"""Which keys are params, which way is better, and how a wide ranking is printed."""

import pytest
from rich.console import Console

from seedrace.comparison.ranking import rank_runs
from seedrace.comparison.sources.run_names import params_in_names
from seedrace.comparison.sources.runs import Run, Runs
from seedrace.errors import InputError
from seedrace.report.terminal import ranking_table
from seedrace.results.direction import mode_for


def ranked(extra, seeded=True, by=()):
    """Two rates with three repeats each. `extra(index)` gives the other params of the six runs."""
    runs = [
        Run(f"run{i}", {"lr": i // 3} | extra(i), i % 3 if seeded else None, score=10.0 * (i // 3) + i % 3)
        for i in range(6)
    ]
    return rank_runs(Runs("runs", runs), by, "return", None, name="runs")[0]


@pytest.mark.parametrize(
    ("extra", "seeded", "said"),
    [
        (lambda i: {"repeat": i % 3}, False, "repeat is taken as the seed"),
        (lambda i: {"__trial_index__": i % 3}, False, "__trial_index__ is taken as the seed"),
        (lambda i: {"run_idx": i % 3 + 1}, True, "told apart by lr."),
        (
            lambda i: {"verbose": i % 2, "train.log_every": i, "wandb_project": f"p{i % 2}"},
            True,
            "of logging",
        ),
        (lambda i: {"schedule": [f"<function decay at 0x7f3a5c00{i}e40>"]}, True, "address"),
        (lambda i: {"run_name": f"seed{i % 3}"}, True, "such as run0, run1 and run2"),
    ],
)
def test_what_is_no_param_keeps_no_seeds_apart(extra, seeded, said):
    ranking = ranked(extra, seeded)
    assert [(config.params, config.score) for config in ranking.configs] == [({"lr": 1}, 11), ({"lr": 0}, 1)]
    assert (ranking.verdict, ranking.warnings) == ("winner", [])
    assert said in " ".join(ranking.notes)


@pytest.mark.parametrize("key", ["action_repeat", "env.repeat", "log_std_init", "track_lin_vel"])
def test_params_with_like_names_are_params(key):
    assert len(ranked(lambda i: {key: i % 3}, seeded=False).configs) == 6


def test_where_each_run_is_a_config_the_suspect_key_and_the_flag_are_named():
    ranking = ranked(lambda i: {"job": 5170 + i})
    assert ranking.warnings == ["Nearly every run is its own config. If job is no param, use --by lr."]
    assert ranked(lambda i: {"job": 5170 + i}, by=["lr"]).verdict == "winner"


@pytest.mark.parametrize(
    ("names", "configs"),
    [
        ("PPO_1 PPO_2 PPO_4", 1),
        ("PPO_7 PPO_9 SAC_21 SAC_22", 2),
        ("old_1 old_2 new_1 new_3", 2),
        ("old_run1 old_run2", 1),
        ("ppo_0314_0905 ppo_03-15_23-59-01 ppo_260316-1200", 1),
        ("layers_1 layers_2 layers_3", 3),
        ("PPO_64 PPO_128", 2),
        ("base envs_1 envs_2 envs_4 envs_8", 5),
        ("mlp_1024_1024 mlp_1024_2048", 2),
    ],
)
def test_counters_and_dates_are_no_part_of_a_name(names, configs):
    assert len({params["name"] for params in params_in_names(names.split())}) == configs


@pytest.mark.parametrize(
    "name", ["return", "Train/mean_reward", "evalSuccessRate", "successes", "Top-1 Accuracy"]
)
def test_a_name_that_plainly_says_so_is_maximised(name):
    assert mode_for(name) == "max"


@pytest.mark.parametrize(
    "name", ["val_loss", "r", "value", "losses/reward", "return_std", "steps_to_success"]
)
def test_any_other_name_needs_a_mode(name):
    with pytest.raises(InputError, match="--mode max or --mode min"):
        mode_for(name)


@pytest.mark.parametrize("width", [60, 80, 200])
@pytest.mark.parametrize("count", [1, 16, 100])
def test_a_wide_ranking_leaves_params_out_and_breaks_nothing(width, count):
    ranking = ranked(lambda i: {f"coefficient_of_term_{n}": 0.001233 * (1 + i // 3) for n in range(count)})
    console = Console(width=width)
    with console.capture() as captured:
        console.print(ranking_table(ranking, ranking.configs))
    rows = [line.split() for line in captured.get().splitlines() if line.startswith(("c00", "c01"))]
    shown = rows[0].count("0.002466")
    assert rows[0] == ["c01", "1", *["0.002466"] * shown, "●●●", "11", "8.52", "to", "13.5", "winner"]
    assert rows[1][-2:] == ["finalist,", "beaten"]
    assert (f"no room for {count - shown} param" in captured.get()) == (shown < count)
    assert shown or width == 60
