"""The side channel, for what cannot wait until a call into a trial returns.

That is a run's status text while its trainer is busy, the signal to stop, and everything from Ray Train's
ranks, which Train itself polls only every two seconds.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import ray

from seedrace.execution.messages import Message, StopSignal


class Channel:
    """A Ray actor. Its keys are trial ids."""

    def __init__(self) -> None:
        self._for_driver: list[tuple[str, Message]] = []
        self._from_ranks: dict[str, asyncio.Queue[Message | None]] = defaultdict(asyncio.Queue)
        self._signals: dict[str, asyncio.Future[StopSignal | None]] = defaultdict(asyncio.Future)

    async def post(self, trial: str, messages: list[Message]) -> None:
        self._for_driver += [(trial, message) for message in messages]

    async def collect(self) -> list[tuple[str, Message]]:
        messages, self._for_driver = self._for_driver, []
        return messages

    async def post_from_rank(self, trial: str, message: Message | None) -> None:
        """None says that the ranks have ended."""
        self._from_ranks[trial].put_nowait(message)

    async def take_from_ranks(self, trial: str) -> list[Message | None]:
        queue = self._from_ranks[trial]
        return [await queue.get(), *(queue.get_nowait() for _ in range(queue.qsize()))]

    async def signal(self, trial: str, signal: StopSignal | None) -> None:
        """None says that the trial is over, and ends the wait for a signal."""
        if not self._signals[trial].done():
            self._signals[trial].set_result(signal)

    async def wait_for_signal(self, trial: str) -> StopSignal | None:
        return await self._signals[trial]


def on_signal(channel: Any, trial: str, receive: Callable[[StopSignal], None]) -> None:
    """`receive` is called from one of Ray's threads."""

    def arrived(future: Any) -> None:
        with suppress(ray.exceptions.RayError):
            if signal := future.result():
                receive(signal)

    channel.wait_for_signal.remote(trial).future().add_done_callback(arrived)
