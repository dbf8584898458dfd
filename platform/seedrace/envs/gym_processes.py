"""A `GymBatch` whose rows are dealt out to several processes, this one included.

A child is a fresh interpreter: a fork would inherit torch's threads, CUDA and the GL context, all broken.
It ends when its connection closes, so it cannot outlive its parent.
"""

import signal
import subprocess
import sys
import traceback
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from multiprocessing.connection import Connection, Pipe
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import CloudpickleWrapper

from seedrace.envs.batch import Outcome, Parts
from seedrace.envs.gym_batch import GymBatch
from seedrace.envs.gym_episode import Scoring
from seedrace.errors import SeedraceError

CLOSE_SECONDS = 10


class _Child:
    def __init__(self, make: Callable[..., gym.Env], *rules: Any) -> None:
        self._connection, theirs = Pipe()
        with theirs:
            command = [sys.executable, "-P", "-m", __name__, str(theirs.fileno())]
            self._process = subprocess.Popen(command, stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()])
        self.send(sys.path)
        self.send((CloudpickleWrapper(make), *rules))

    def send(self, message: Any) -> None:
        with suppress(OSError):  # `receive` says that it died.
            self._connection.send(message)

    def receive(self) -> tuple[Any, bool]:
        """The result or the error of a call, and whether the environment reports success."""
        try:
            return self._connection.recv()
        except (EOFError, OSError):
            died = f"A process that steps the environment died, with status {self._process.wait()}."
            return SeedraceError(f"{died} With `resources: {{cpu: 1}}` the run steps it itself."), False

    def close(self) -> None:
        self._connection.close()
        try:
            self._process.wait(CLOSE_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()


class ParallelGymBatch(GymBatch):
    """Row r is row `r // threads` of process `r % threads`, so that a group is spread over all of them."""

    def __init__(
        self, make: Callable[..., gym.Env], max_steps: int | None, scoring: Scoring, processes: int
    ) -> None:
        super().__init__(make, max_steps, scoring)
        self.threads = processes
        self._children = [_Child(make, max_steps, scoring) for _ in range(processes - 1)]

    def _call(self, method: str, arguments: dict[int, tuple[Any, ...]]) -> dict[int, Any]:
        """`method` in the processes that `arguments` has an entry for, all at once."""
        children = {index: self._children[index - 1] for index in arguments if index}
        for index, child in children.items():
            child.send((method, arguments[index]))
        results = {}
        try:
            if 0 in arguments:
                results[0] = getattr(super(), method)(*arguments[0])
        finally:
            for index, child in children.items():
                results[index], reports_success = child.receive()
                self.reports_success |= reports_success
        for result in results.values():
            if isinstance(result, Exception):
                raise result
        return results

    def _by_row(self, method: str, rows: np.ndarray, rest: Callable[[np.ndarray], tuple]) -> tuple[list, Any]:
        """Each process's result for its share of `rows`, and the order that puts them back, once joined."""
        owners = rows % self.threads
        shares = {owner: np.flatnonzero(owners == owner) for owner in np.unique(owners).tolist()}
        results = self._call(
            method, {i: (rows[own] // self.threads, *rest(own)) for i, own in shares.items()}
        )
        return list(results.values()), np.argsort(np.concatenate(list(shares.values())))

    def reset(self, seeds: Sequence[int]) -> None:
        self._call("reset", {index: (seeds[index :: self.threads],) for index in range(self.threads)})

    def running(self) -> np.ndarray:
        results = self._call("running", dict.fromkeys(range(self.threads), ()))
        return np.sort(np.concatenate([rows * self.threads + index for index, rows in results.items()]))

    def observe(self, rows: np.ndarray, names: Sequence[str]) -> Parts:
        results, order = self._by_row("observe", rows, lambda own: (names,))
        return {name: np.concatenate([parts[name] for parts in results])[order] for name in names}

    def step(self, rows: np.ndarray, actions: np.ndarray) -> np.ndarray:
        results, order = self._by_row("step", rows, lambda own: (actions[own],))
        return np.concatenate(results)[order]

    def outcome(self, row: int) -> Outcome | None:
        own, owner = divmod(row, self.threads)
        return self._call("outcome", {owner: (own,)})[owner]

    def snapshot(self, rows: np.ndarray) -> list[np.ndarray] | None:
        if not self._restorable:
            return None
        results, order = self._by_row("snapshot", rows, lambda own: ())
        joined = [snapshot for snapshots in results for snapshot in snapshots]
        return [joined[index] for index in order]

    def restore(self, row: int, snapshot: np.ndarray) -> None:
        own, owner = divmod(row, self.threads)
        self._call("restore", {owner: (own, snapshot)})

    def close(self) -> None:
        for child in self._children:
            child.close()
        super().close()


def _portable(error: Exception) -> Exception:
    """A user's exception may not survive pickling."""
    if isinstance(error, SeedraceError):
        return error
    portable = RuntimeError(f"In a process that steps the environment: {type(error).__name__}: {error}")
    portable.add_note(traceback.format_exc())
    return portable


def _serve(connection: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.
    sys.path[:] = connection.recv()
    try:
        make, *rules = connection.recv()
        batch = GymBatch(make.fn, *rules)
    except Exception as error:
        connection.send((_portable(error), False))
        return
    with closing(batch):
        while True:
            method, arguments = connection.recv()
            try:
                result = getattr(batch, method)(*arguments)
            except Exception as error:
                result = _portable(error)
            connection.send((result, batch.reports_success))


if __name__ == "__main__":
    with suppress(EOFError, ConnectionError):
        _serve(Connection(int(sys.argv[1])))
