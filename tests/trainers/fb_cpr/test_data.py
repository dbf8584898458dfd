"""Replay, motion windows, priorities, the z of each environment, and the schedule."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from seedrace.envs.motion.interface import Motion
from seedrace.trainers.fb_cpr import replay as replay_module
from seedrace.trainers.fb_cpr.collector import ZSchedule
from seedrace.trainers.fb_cpr.experts import Experts, priorities
from seedrace.trainers.fb_cpr.networks import rescale
from seedrace.trainers.fb_cpr.params import Params
from seedrace.trainers.fb_cpr.replay import Replay, ZBuffer
from seedrace.trainers.fb_cpr.schedule import Schedule
from tests.support.fb_cpr import SPACES, fresh_networks, small_settings

CPU = torch.device("cpu")


def filled_replay(rows, episodes, trajectories):
    """A state is 1000 x column + 100 x episode + step, and its action is its negative."""
    replay = Replay({"s": 1}, {"a": 1}, rows=rows, columns=2, trajectories=trajectories, device=CPU)
    for episode, steps in enumerate(episodes):
        first = torch.tensor([[0.0], [1000.0]]) + 100 * episode
        replay.begin({"s": first})
        for step in range(steps):
            replay.add({"a": -(first + step)}, {"s": first + step + 1})
    return replay


def drawn(replay, count=2000):
    return [field[:, 0] for field in replay.sample(("s", "a", "next_s"), count, np.random.default_rng(0))]


@given(st.integers(4, 12), st.lists(st.integers(1, 9), min_size=1, max_size=5), st.booleans())
def test_replay_gives_exactly_the_newest_transitions_and_none_across_a_reset(rows, episodes, trajectories):
    replay = filled_replay(rows, episodes, trajectories)
    state, action, following = drawn(replay)
    assert torch.equal(following, state + 1)
    assert torch.equal(action, -state)
    taken = [100 * episode + step for episode, steps in enumerate(episodes) for step in range(steps)]
    kept = taken[-(len(replay) // 2) :]
    assert set(state.tolist()) == {value + column for value in kept for column in (0, 1000)}
    assert len(kept) >= min(len(taken), rows - len(episodes) * trajectories)


@pytest.mark.parametrize(("trajectories", "share"), [(True, 0.5), (False, 0.1)])
def test_trajectories_are_drawn_by_fragment_and_pairs_uniformly(trajectories, share):
    state, _, _ = drawn(filled_replay(20, [9, 1], trajectories))
    assert (state % 1000 == 100).float().mean().item() == pytest.approx(share, abs=0.03)


def test_a_wrapped_replay_is_restored_from_many_chunks(monkeypatch):
    monkeypatch.setattr(replay_module, "CHUNK_BYTES", 8)
    full, empty = filled_replay(12, [9, 9], True), filled_replay(12, [], True)
    empty.load_state_dict(full.state_dict())
    assert_close(drawn(empty), drawn(full))


def test_the_z_buffer_keeps_the_newest():
    buffer, generator = ZBuffer(4, 1, CPU), torch.Generator().manual_seed(0)
    for start, end, expected in [(1, 4, {1, 2, 3}), (4, 7, {3, 4, 5, 6}), (7, 13, {9, 10, 11, 12})]:
        buffer.add(torch.arange(start, end).float()[:, None])
        assert set(buffer.sample(100, generator).flatten().tolist()) == expected


def numbered_experts(*lengths):
    """Every entry of a frame is 100 x clip + frame."""
    frames = [np.tile(100.0 * clip + np.arange(length)[:, None], 5) for clip, length in enumerate(lengths)]
    motions = [Motion("", f, -f, {"state": f[:, :3], "privileged_state": f[:, 3:]}) for f in frames]
    return Experts(motions, SPACES, CPU)


def test_windows_follow_priorities_whatever_the_length_and_stay_in_one_clip():
    experts, rng = numbered_experts(5, 4, 50), np.random.default_rng(0)
    experts.priorities = np.array([3.0, 4.0, 1.0])
    windows = experts.windows(4000, 4, rng)[..., 0]
    assert (windows.diff() == 1).all()
    assert set(windows[:, 0].tolist()) == {0, *range(200, 246)}
    assert (windows[:, 0] == 0).float().mean().item() == pytest.approx(0.75, abs=0.03)
    qpos, qvel = experts.states(4000, rng)
    assert np.array_equal(qpos, -qvel)
    assert np.mean(qpos // 100 == 1) == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize(
    ("mode", "expected"), [("lin", [1, 1.5, 2, 4]), ("exp", [2, 2**1.5, 4, 16]), ("bin", [0.5, 0.5, 1, 1])]
)
def test_priorities(mode, expected):
    assert priorities(np.array([0.1, 0.75, 1, 9]), mode, low=0.5, high=2, scale=2) == pytest.approx(expected)


def z_by_step(steps, known=None, **train):
    settings = small_settings(update_z_every_step=3, rollout_expert_trajectories_length=4, **train)
    policy, _ = fresh_networks(settings)
    policy.normaliser.mean[:] = torch.arange(7)  # or B's layer normalisation would make all frames alike
    schedule = ZSchedule(settings, policy, numbered_experts(5), 2000)
    if known is not None:
        schedule.buffer.add(known)
    rng, generator = np.random.default_rng(0), torch.Generator().manual_seed(0)
    return policy, [schedule.at(step, rng, generator) for step in range(steps)]


@pytest.mark.parametrize("use_mix_rollout", [True, False])
def test_z_is_redrawn_on_time_from_the_buffer_or_at_random(use_mix_rollout):
    known = torch.eye(4)
    _, z = z_by_step(4, known, rollout_expert_trajectories=False, use_mix_rollout=use_mix_rollout)
    assert torch.equal(z[0], z[2])
    assert not torch.equal(z[2], z[3])
    assert_close(z[3].norm(dim=1), torch.full((2000,), 1.0 if use_mix_rollout else 2.0))


def test_picked_environments_follow_a_motion_and_dropped_ones_keep_their_last_z():
    policy, z = z_by_step(5)
    b = policy.embed(torch.arange(1.0, 5.0)[:, None].expand(-1, 5))
    script = rescale(torch.stack([b[0] + b[1], b[1] + b[2], b[2] + b[3], b[3]]))

    def running(step, place):
        return torch.isclose(z[step], script[place], atol=1e-5).all(dim=1)

    picked = running(0, 0)
    assert picked.float().mean().item() == pytest.approx(1 - np.exp(-0.5), abs=0.02)
    assert all(torch.equal(running(step, step), picked) for step in range(4))
    assert torch.equal(running(4, 3), picked & ~running(4, 0))


def test_the_published_schedule_has_its_number_of_steps_and_updates():
    schedule = Schedule(Params(), iterations=40)
    assert schedule.updates == 5_999_840
    assert [schedule.steps_after(iteration) for iteration in (1, 40)] == [9_600_000, 375_001 * 1024]
