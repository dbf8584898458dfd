import pytest

from servers import ray_head


@pytest.fixture(scope="session")
def head(tmp_path_factory):
    """One real head with two declared GPUs. Tests leave it as they found it."""
    with ray_head(tmp_path_factory.mktemp("head"), "--num-cpus=8", "--num-gpus=2") as head:
        yield head


@pytest.fixture
def on_head(head):
    """The environment of a driver that joins the head."""
    return head.env | {"RAY_ADDRESS": head.address}
