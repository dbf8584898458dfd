import pytest

from seedrace.cluster.resources import CARD_LABEL, NODE_LABEL, Node, capacity, gpu_question, refusal, warning
from seedrace.config.sweep import Resources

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
        node("middle", 2, [26 * GIB, 40 * GIB]),
        node("labelled", 1, **{CARD_LABEL: "80"}),
        node("unknown", 1),
    ]
    assert fits(nodes, gpu_memory="8GiB") == [
        (0.3333, "in(middle)", 6),
        (0.1111, "in(labelled)", 9),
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


def test_a_card_must_also_hold_each_runs_cuda_context():
    assert fits([node("a", 1, [40 * GIB])], gpu_memory="40GiB") == []
    assert fits([node("a", 1, [24 * GIB]), node("b", 1, [23 * GIB])], gpu_memory="8GiB") == [
        (0.5, "in(a,b)", 4)
    ]


def test_a_card_whose_size_is_hidden_is_still_a_card():
    (hidden,), (declared,) = (
        capacity(Resources(workers=2), True, [node("a", 2, each)]) for each in ([None], [])
    )
    assert (hidden.declared_only, declared.declared_only) == (False, True)


def test_the_labels_of_a_node_group_count_before_it_is_up():
    def group(size):
        return Node(size, {"CPU": 8, "GPU": 1}, {CARD_LABEL: size, "pool": "gpu"}, count=4)

    assert fits([group("22")], gpu_memory="40GiB") == fits([group("22")], labels={"pool": "gup"}) == []
    ((request, runs),) = capacity(Resources(gpu_memory="40GiB"), True, [group("22"), group("80")]).items()
    assert (dict(request.labels), runs) == ({CARD_LABEL: "!in(22)"}, 4)
    assert "must declare the resource accelerator_type:L4" in refusal(
        Resources(accelerator="L4"), True, [group("22")]
    )


def test_no_more_nodes_are_asked_for_once_a_group_has_come_up_too_small():
    nodes = [Node("group", {"CPU": 8, "GPU": 1}, count=1), node("small", 1, [16 * GIB])]
    assert fits(nodes, gpu_memory="40GiB") == []


def test_a_gpu_that_was_not_asked_for_and_makes_the_sweep_serial_is_warned_of():
    nodes = [node("a", 1, cpus=32)]
    assert "1 can train at once, against 32" in warning(Resources(), True, nodes)
    assert warning(Resources(gpu=1), True, nodes) is warning(Resources(), False, nodes) is None


def test_only_a_sweep_that_could_have_a_gpu_and_does_not_say_is_asked():
    nodes = [node("a", gpus=1)]
    assert "'resources: {gpu: 1}'" in gpu_question(Resources(), nodes)
    for said in ({"gpu": 0}, {"gpu": 0.5}, {"gpu_memory": "1GiB"}, {"labels": {"pool": "cpu"}}):
        assert gpu_question(Resources(**said), nodes) is None
    assert gpu_question(Resources(), [node("a", gpus=0)]) is None
