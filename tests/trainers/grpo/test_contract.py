import pytest

from seedrace.testing import TrainerContract
from tests.support.grpo import POINT, STACKING, poison

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


class GrpoContract(TrainerContract):
    trainer = "grpo"

    def poison(self, trainer):
        poison(trainer)


class TestGymnasiumMujoco(GrpoContract):
    params = {"env": "Reacher-v5", "groups": 2, "group_size": 3, "eval": {"episodes": 2}}  # noqa: RUF012


class TestOwnEnvironmentAndPolicyWithBank(GrpoContract):
    iterations = 4
    params = POINT | {"policy": "tests.support.grpo:Linear", "bank": {"share": 0.5}, "dynamic_sampling": True}


class TestClonedActOnStackingWithBank(GrpoContract):
    iterations = 3
    params = STACKING | {
        "max_steps": 50,
        "policy": "act",
        "network": {"width": 16, "depth": 1},
        "cloning": {
            "demonstrations": "expert",
            "episodes": 2,
            "updates": 40,
            "batch_size": 16,
            "learning_rate": 0.01,
        },
        "bank": {"share": 0.5},
        "schedule": "linear",
    }
