import numpy as np
import pytest
import torch

from seedrace import Provisional, SeedraceError
from seedrace.config.secrets import Secrets
from seedrace.execution.failures import of_exception
from seedrace.testing import TrainerContract
from seedrace.tracking.names import Names
from seedrace.trainers.run import Metrics, clean_metrics
from toys import Toy


def test_scalars_of_any_kind_are_numbers_and_the_rest_is_named():
    returned = {
        "a": np.float32(0.5),
        "b": torch.ones(1, requires_grad=True),
        "c": {"d": True},
        "e": Provisional(2),
    }
    returned |= {"text": "1.5", "vector": np.ones(2), "tensor": torch.ones(2), "none": None}
    assert clean_metrics(returned) == Metrics(
        {"a": 0.5, "b": 1, "c/d": 1, "e": 2},
        ("e",),
        ("text", "vector", "tensor"),
    )


def test_torch_running_out_of_memory_is_named():
    error = torch.OutOfMemoryError("CUDA out of memory.")
    assert of_exception(error, 1, "log", Secrets({})).name == "out of memory"


def test_names_that_mlflow_refuses_stay_apart():
    names = Names()
    given = [
        names[name] for name in ("Train/mean reward", "r[0]", "r(0)", "/a//b/", "../up", "x" * 300, "x" * 301)
    ]
    assert given[:2] + given[3:5] == ["Train/mean reward", "r_0_", "a/b", "_/up"]
    assert len(set(given)) == len(given) and max(map(len, given)) <= 250


class TestToyKeepsTheContract(TrainerContract):
    trainer = Toy


def test_the_contract_catches_a_trainer_that_forgets(tmp_path):
    class Forgetful(Toy):
        def load(self, folder):
            pass

    contract = type("Contract", (TrainerContract,), {"trainer": Forgetful})()
    with pytest.raises(AssertionError, match="evaluates differently"):
        contract.test_a_checkpoint_continues_the_run(tmp_path)


def test_a_long_error_is_not_cut_within_a_secret():
    error = SeedraceError("x" * 1995 + " mAdEuP-login")
    message = of_exception(error, 1, "log", Secrets({"{env:TOKEN}": "mAdEuP-login"})).message
    assert message.endswith(" {env")
