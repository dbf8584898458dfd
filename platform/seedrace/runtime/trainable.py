"""The Tune trial: a worker that holds a resource request and trains run after run."""

from typing import Any

from ray import tune

from seedrace.errors import SeedraceError
from seedrace.runtime.messages import Fatal, Idle, Order
from seedrace.runtime.post import Line
from seedrace.runtime.resources import Shape
from seedrace.runtime.runner import Runner
from seedrace.runtime.seat import take_seat

POLL_SECONDS = 2


class Worker(tune.Trainable):
    """A trial's config is its `shape` and the name of the mailbox."""

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        shape: Shape = config["shape"]
        return tune.PlacementGroupFactory([shape.bundle], bundle_label_selector=[dict(shape.labels)])

    def setup(self, config: dict[str, Any]) -> None:
        self.shape: Shape = config["shape"]
        self.line = Line.to(config["post"], self.trial_id)
        self.job = self.line.job()
        try:
            self.prepare()
        except SeedraceError as error:
            self.line.send(Fatal(str(error)))
        else:
            self.line.send(Idle())

    def step(self) -> dict[str, Any]:
        if order := self.line.take_order(POLL_SECONDS):
            self.line.send(self.carry_out(order))
        return {"trained": order is not None}

    def prepare(self) -> None:
        self._runner = Runner(self.job, take_seat(self.job, self.shape.gpu), self.line)

    def carry_out(self, order: Order) -> Idle:
        return self._runner.carry_out(order)

    def cleanup(self) -> None:
        if hasattr(self, "_runner"):
            self._runner.close()
