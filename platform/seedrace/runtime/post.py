"""The mailbox between the driver and its workers.

Tune hears from a trial only when a call into it returns, and Ray Train polls its workers every two
seconds. Through the mailbox metrics arrive live from both, and a halt reaches a run within an iteration.
"""

import asyncio
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import ray

from seedrace.runtime.messages import Halt, Job, Message, Order


class Post:
    """A Ray actor. Workers are known by their trial's id."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._inbox: list[tuple[str, Message]] = []
        self._orders: dict[str, asyncio.Queue[Order | None]] = defaultdict(asyncio.Queue)
        self._halts: dict[str, Halt] = {}

    async def job(self) -> Job:
        return self._job

    async def send(self, worker: str, messages: list[Message]) -> Halt | None:
        self._inbox += [(worker, message) for message in messages]
        return self._halts.get(worker)

    async def take_order(self, worker: str, seconds: float) -> Order | None:
        with suppress(TimeoutError):
            return await asyncio.wait_for(self._orders[worker].get(), seconds)
        return None

    async def collect(self) -> list[tuple[str, Message]]:
        inbox, self._inbox = self._inbox, []
        return inbox

    async def deliver(self, instructions: list[tuple[str, Order | Halt | None]]) -> None:
        """None only ends the worker's wait, which hands control back to Tune."""
        for worker, instruction in instructions:
            if isinstance(instruction, str):
                self._halts[worker] = instruction
            else:
                self._halts.pop(worker, None)
                self._orders[worker].put_nowait(instruction)


@dataclass(frozen=True)
class Line:
    """One worker's end of the mailbox."""

    post: Any
    worker: str

    @classmethod
    def to(cls, post_name: str, worker: str) -> "Line":
        return cls(ray.get_actor(post_name), worker)

    def job(self) -> Job:
        job: Job = ray.get(self.post.job.remote())
        return job

    def send(self, *messages: Message) -> Halt | None:
        halt: Halt | None = ray.get(self.post.send.remote(self.worker, list(messages)))
        return halt

    def take_order(self, seconds: float) -> Order | None:
        order: Order | None = ray.get(self.post.take_order.remote(self.worker, seconds))
        return order
