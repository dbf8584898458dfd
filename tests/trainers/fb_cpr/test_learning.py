import pytest

from tests.support.fb_cpr import changed, example, trainer_for


@pytest.mark.slow
def test_the_arm_learns_in_the_first_third_of_its_example(tmp_path):
    """benchmarks/fb_cpr_learning.py has the whole run, and the comparison with standing still."""
    params = changed(example("fb_cpr_arm"), {"num_env_steps": 11_200, "eval_every_steps": 10**6})
    metrics = trainer_for(params, tmp_path, iterations=1).step()
    assert metrics["eval/emd"] < 0.65 * min(metrics["eval/emd_other_z"], metrics["eval/emd_untrained"])
    assert metrics["eval/reward"] > 1.8 * metrics["eval/reward_random_z"]
