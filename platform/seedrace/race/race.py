"""What a race does next: its sampler and its stages, asked about one state. Nothing here changes it."""

from collections.abc import Iterator

from seedrace.race.events import Decision
from seedrace.race.rank import sort_key
from seedrace.race.runs import ALIVE, Run
from seedrace.race.samplers import sampler_for
from seedrace.race.stages import stages_for
from seedrace.race.state import SweepState


class Race:
    def __init__(self, state: SweepState) -> None:
        self.state = state
        self.sampler = sampler_for(state)
        self.allowance, self.stages = stages_for(state)

    @property
    def is_over(self) -> bool:
        """Holds once the decisions that are due have been applied."""
        return not self.state.open and not self.allowance.room()

    def decisions(self) -> Iterator[Decision]:
        """All that are due. Apply each to the state before taking the next."""
        decided = True
        while decided:
            decided = False
            for stage in self.stages:
                for decision in stage.decide(self.state, self.allowance):
                    decided = True
                    yield decision
                if decided:  # An earlier stage may now have more to say.
                    break

    def new_config(self) -> list[Decision]:
        """The decisions that take up one more candidate. None if there is no room for one."""
        return self.sampler.propose(self.state) if self.allowance.room() else []

    def target(self, run: Run) -> int:
        """The iteration at which `run` must stop: its config's next rung, or the end."""
        config = self.state.configs[run.config]
        rung = config.next_rung if run.can_pause and not config.out else None
        return rung or self.state.rules.iterations

    def is_ready(self, run: Run) -> bool:
        """Whether `run` needs only a worker."""
        if run.state != "pending":
            return False
        until = self.target(run)
        return run.iteration < until or until == self.state.rules.iterations

    def ready_runs(self) -> Iterator[Run]:
        """Those of the oldest config first."""
        for config in self.state.open.values():
            yield from filter(self.is_ready, config.runs)

    def speculative_runs(self) -> Iterator[Run]:
        """With `ahead`, the runs that an idle worker may start, likeliest to be needed first."""
        state, rules = self.state, self.state.rules
        if not rules.ahead or not rules.rounds or state.candidates:
            return
        passed = [config for config in state.configs if config.has_passed]
        places, _ = rules.rounds[0]
        leaders = sorted(passed, key=sort_key, reverse=True)[: places + 2]
        for index in range(rules.start_seeds * rules.tasks, len(rules.seeds) * rules.tasks):
            for config in leaders:
                run = state.run(config.index, index)
                if state.is_speculative(run) and run.state == "pending":
                    yield run

    def iterations_left(self) -> float:
        """An estimate."""
        runs = (run for config in self.state.entered for run in config.runs if run.state in ALIVE)
        ends = {run: self.state.configs[run.config].next_rung or self.state.rules.iterations for run in runs}
        promised = sum(max(0, end - run.iteration) for run, end in ends.items())
        return self.allowance.iterations_left(promised + sum(stage.cost(self.state) for stage in self.stages))
