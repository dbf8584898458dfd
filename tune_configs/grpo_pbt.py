# Population-based training of GRPO in a Tuner of your own. Run it with `python grpo_pbt.py`.
from ray import tune
from ray.tune.schedulers import PopulationBasedTraining

import seedrace.tune

Grpo = seedrace.tune.trainable(
    "grpo",
    iterations=9,
    params={"env": "InvertedPendulum-v5", "max_steps": 200, "groups": 4, "eval.every": 1, "eval.episodes": 4},
)
learning_rate = tune.loguniform(1e-4, 3e-2)

results = tune.Tuner(
    Grpo,
    param_space={"learning_rate": learning_rate, "seed": tune.grid_search([0, 1, 2])},
    tune_config=tune.TuneConfig(
        metric="eval/return",
        mode="max",
        scheduler=PopulationBasedTraining(
            time_attr="training_iteration",
            perturbation_interval=3,
            hyperparam_mutations={"learning_rate": learning_rate},
            quantile_fraction=0.34,
            synch=True,
        ),
        reuse_actors=True,
    ),
    run_config=tune.RunConfig(verbose=0),
).fit()

best = results.get_best_result()
print(f"eval/return {best.metrics['eval/return']:.1f} at learning rate {best.config['learning_rate']:.2g}")
print(f"checkpoint: {best.checkpoint.path}")
