from seedrace.cluster.resources import ResourceRequest
from seedrace.execution.slots import IDLE_SECONDS, PATIENCE_SECONDS, Slot, Slots

SMALL, LARGE = (ResourceRequest(1, share, None, ()) for share in (0.5, 0.25))


def slots_with(capacity, **requests):
    slots = Slots()
    slots.capacity, slots.taken = capacity, {trial: Slot(request) for trial, request in requests.items()}
    return slots


def test_a_new_trial_asks_for_the_worker_that_has_just_become_idle():
    slots = slots_with({SMALL: 2, LARGE: 1}, a=LARGE)
    assert slots.free_request() == SMALL
    slots.fill("a")
    slots.free("a")
    assert slots.free_request() == LARGE
    assert slots_with({SMALL: 1}, a=SMALL).free_request() is None


def test_a_request_that_ray_does_not_meet_is_given_up_for_another_but_a_slow_start_is_not():
    slots = slots_with({SMALL: 1, LARGE: 1}, a=SMALL)
    assert not slots.should_ask_again("a") and slots.waiting(has_ready_run=True) is None
    slots.taken["a"].asked -= PATIENCE_SECONDS + 1
    assert slots.should_ask_again("a") and "other jobs hold" in slots.waiting(has_ready_run=False)
    slots.taken["a"].placed = True
    assert not slots.should_ask_again("a") and slots.longest_waiting() is None
    slots.free("a")
    assert slots.free_request() == LARGE


def test_idle_workers_are_given_back_after_a_while():
    slots = slots_with({SMALL: 3}, a=SMALL)
    slots.fill("a")
    slots.free("a")
    assert slots.warm() == {SMALL: 3}
    slots._freed[SMALL] -= IDLE_SECONDS + 1
    assert slots.warm() == {}
