import pytest

from seedrace.runtime.resources import CARD_LABEL, NODE_LABEL, Node, capacity, refusal
from seedrace.spec.sweep import Resources

GIB = 2**30


def node(name, gpus=0, cards=(), cpus=64, extra=None, **labels):
    return Node(name, {"CPU": cpus, "GPU": gpus} | (extra or {}), labels | {NODE_LABEL: name}, cards)


def fits(nodes, uses_gpu=True, **asked):
    shapes = capacity(Resources(**asked), uses_gpu, nodes)
    return [(shape.gpu, dict(shape.labels).get(NODE_LABEL), runs) for shape, runs in shapes.items()]


@pytest.mark.parametrize(("gpu", "runs"), [(0.5, 4), (1 / 3, 6), (0.34, 4), (0.6, 2), (1, 2), (2, 1)])
def test_a_fraction_never_spans_cards(gpu, runs):
    assert fits([node("a", gpus=2)], gpu=gpu) == [(gpu, None, runs)]


def test_a_gpu_is_taken_only_by_a_trainer_that_uses_one_and_only_if_there_is_one():
    assert fits([node("a", gpus=2)]) == [(1, None, 2)]
    assert fits([node("a", gpus=2)], uses_gpu=False) == [(0, None, 64)]
    assert fits([node("a")]) == [(0, None, 64)]


def test_memory_becomes_a_fraction_of_each_nodes_cards():
    nodes = [
        node("small", 1, [6 * GIB]),
        node("middle", 2, [24 * GIB, 25 * GIB]),
        node("labelled", 1, **{CARD_LABEL: "80"}),
        node("unknown", 1),
    ]
    assert fits(nodes, gpu_memory="8GiB") == [
        (0.3333, "in(middle)", 6),
        (0.1, "in(labelled)", 10),
        (1, "in(unknown)", 1),
    ]
    assert fits(nodes[:3], gpu_memory="8GiB", workers=2) == [(1, "in(labelled,middle)", 1)]


def test_accelerators_and_labels_select_nodes():
    nodes = [node("a", 1, extra={"accelerator_type:A100": 1}, zone="x"), node("b", 4, zone="y")]
    assert fits(nodes, accelerator="A100") == [(1, None, 1)]
    assert fits(nodes, labels={"zone": "!x"}) == [(1, None, 4)]
    assert fits(nodes, labels={"zone": "in(x, y)"}) == [(1, None, 5)]
    assert fits(nodes, labels={"zone": "z"}) == []


def test_what_an_autoscaler_may_add_counts():
    nodes = [node("head", cpus=0), Node("gpu-group", {"CPU": 8, "GPU": 1}, count=4)]
    assert fits(nodes, gpu=0.5) == [(0.5, None, 8)]
    assert fits(nodes, workers=2) == [(1, None, 2)]
    assert fits(nodes, gpu_memory="8GiB") == [(1, None, 4)]
    assert fits(nodes, gpu=2) == []


def test_a_refusal_says_what_was_asked_and_what_exists():
    text = refusal(Resources(gpu_memory="40GiB"), True, [node("box", 2, [24 * GIB] * 2)])
    assert "1 GPU with 40GiB" in text and "box (64 CPU, 2 GPU, 24.0 GiB a card)" in text
