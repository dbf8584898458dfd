"""The result that `--json` prints and the Python API returns. Scores are in the metric's own sign."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal

from pydantic import BaseModel, Field

from seedrace.race.effects import Effect
from seedrace.race.verdict import Outcome
from seedrace.results import tables
from seedrace.results.effects import sentences
from seedrace.results.formatting import number, plural, value_text

if TYPE_CHECKING:
    import pandas as pd

NOTEBOOK_ROWS = 20
BEFORE_PARAMS = ("seed", "state", "score")
AFTER_PARAMS = ("iterations", "seconds", "device", "spare", "fresh", "failure", "checkpoint")
"""The columns of a table of runs."""


class RunResult(BaseModel):
    id: str
    """Such as `c03-s1`, or `c03-s1-t0` with `across`."""
    seed: int | None
    """Null for an old run that recorded none."""
    state: Literal["pending", "running", "finished", "cut", "diverged", "failed"]
    """`cut` means dropped."""
    iterations: int = 0
    """How many it has trained."""
    score: float | None = None
    """The mean of the metric over the last 30% of its training."""
    first: dict[str, float | None] = {}
    """Each metric's first value."""
    last: dict[str, float | None] = {}
    """Each metric's latest value."""
    checkpoint: str | None = None
    """The path of its latest one."""
    failure: str | None = None
    """Why it failed or diverged."""
    hint: str | None = None
    """What to do about that."""
    activity: str | None = None
    """What it is waiting for, if anything."""
    device: str | None = None
    """Where it last trained."""
    seconds: float = 0
    """How long it has trained."""
    shared_gpu: bool = False
    """Its steps per second are not comparable with another run's."""
    spare: bool = False
    """In no score: it was started ahead on an idle worker, or is held out."""
    held_out: bool = False
    """It measures the gain over the baseline."""
    fresh: bool = False
    """Trained under a tolerance, after its config became a finalist."""
    task: dict[str, Any] = {}
    """Its keys of `across`."""


class Estimate(BaseModel):
    value: float
    """Over all the runs."""
    interval: tuple[float, float] | None = None
    """95%, from a stratified bootstrap. None if some task has only one run."""


class Aggregates(BaseModel):
    """Of a config's scaled scores on all tasks, as Agarwal et al. (2021) define them."""

    iqm: Estimate
    """The mean of the middle half of all runs."""
    median: Estimate
    """Of the tasks' means."""
    mean: Estimate
    """Of the tasks' means."""
    optimality_gap: Estimate | None
    """How far the runs fall short of the good end of the scale, on average. None without a scale."""


class Scale(BaseModel):
    """A task's scores that count as 0 and as 1, in the metric's units."""

    low: float
    """The score that counts as 0."""
    high: float
    """The score that counts as 1."""


class ConfigResult(BaseModel):
    id: str
    """Such as `c03`."""
    params: dict[str, Any]
    """The searched keys."""
    score: float | None
    """The mean of its seeds' scores."""
    state: Literal["pending", "running", "finished", "cut", "out"]
    """`cut` means dropped."""
    runs: list[RunResult]
    seeds: int = 0
    """How many the score is the mean of."""
    interval: tuple[float, float] | None = None
    """95%, over seeds."""
    finalist: bool = False
    """Whether the verdict compares it."""
    cut_at: int | None = None
    """The iteration at which it was dropped."""
    added: bool = False
    """By a person, with `seedrace add`."""
    dropped: bool = False
    """By a person, with `seedrace drop`. Its state is `cut`."""
    trend: Literal["improving", "flat", "worsening"] | None = None
    """How its curve moved during training."""
    unlearnt_seeds: int = 0
    """How many of a finalist's seeds failed to learn, if its scores fall in two groups."""
    seed_scores: list[float] = []
    """What the score is the mean of."""
    task_scores: list[float | None] = []
    """With `across`, its score on each of the result's `tasks`, in the metric's units."""
    aggregates: Aggregates | None = None
    """With `across`, from `compare` and `report`. A config that was dropped or went out has none."""


class Rival(BaseModel):
    id: str
    """Another finalist."""
    gap: float
    """How far the leader is ahead, whichever the mode."""
    p: float | None
    """Of the test of the leader against it."""
    beaten: bool
    """Whether the seeds show that the leader is better."""


class Evidence(BaseModel):
    rivals: list[Rival] = []
    most_behind: float | None = None
    """The most that the leader could be behind a rival."""
    seed_sd: float | None = None
    """Pooled over the finalists."""
    detectable_gap: dict[int, float] = {}
    """By the number of seeds that each finalist would have."""
    looks: int = 1
    """How often the verdict has been asked for."""
    tolerance: float | None = None
    """In the units of a score. If it is set, the finalists' scores are from fresh seeds."""
    missable_failure: float | None = None
    """Of a settled verdict: a failure that strikes a smaller share of the leader's seeds may be unseen."""
    suggested_tolerance: float | None = None
    """One that `extend` could settle, if the verdict is undecided."""
    suggested_runs: int = 0
    """About how many more that would take."""


class BaselineResult(BaseModel):
    id: str
    """The baseline's config."""
    gain: float | None
    """The leader's advantage, positive when it is better. None if it could not be measured."""
    interval: tuple[float, float] | None
    """95%."""
    verdict: Literal["better", "not shown", "worse", "leads"]
    """How the leader compares with it."""

    @property
    def is_kept_over_leader(self) -> bool:
        return self.gain is not None and self.verdict in ("not shown", "worse")


class Ranking(BaseModel):
    """What a sweep and a table of runs made elsewhere have in common."""

    name: str
    """The sweep's, or the sources'."""
    metric: str
    """What is ranked on."""
    mode: Literal["max", "min"]
    """Whether higher or lower is better."""
    leader: str | None
    """The id of the config to use."""
    verdict: Outcome
    """How sure that is."""
    explanation: list[str]
    """The verdict in plain words, a sentence to an item, the headline first."""
    evidence: Evidence
    warnings: list[str]
    """What you should look into."""
    notes: list[str] = []
    """What needs no action."""
    configs: list[ConfigResult]
    """Best first. Under a budget, only those that were tried."""
    effects: list[Effect] = []
    """One for each searched key."""
    tasks: list[dict[str, Any]] = []
    """Those of `across`. The configs' scores are then scaled, and the runs' are not."""
    scales: list[Scale] = []
    """One for each task. A lone task keeps its units, unless a reference gives its scale."""
    figures: list[str] = []
    """The files that `--figures` wrote."""

    baseline: BaselineResult | None = None

    def config(self, config_id: str | None) -> ConfigResult:
        return {config.id: config for config in self.configs}[str(config_id)]

    def best_runs(self, config_id: str | None) -> list[RunResult]:
        """A config's finished runs, or failing those any with a checkpoint: by task, best first."""
        runs = [run for run in self.config(config_id).runs if run.checkpoint and not run.spare]
        runs = [run for run in runs if run.state == "finished"] or runs
        sign = -1 if self.mode == "max" else 1
        runs.sort(key=lambda run: (run.score is None, sign * (run.score or 0)))
        return sorted(runs, key=lambda run: self.tasks.index(run.task)) if self.tasks else runs

    @property
    def baseline_id(self) -> str | None:
        return self.baseline.id if self.baseline else None

    @property
    def heading(self) -> str:
        scaled = f", scaled over {plural(len(self.tasks), 'task')}" if self.scales or self.tasks[1:] else ""
        better = "higher" if self.mode == "max" else "lower"
        return f"{self.name}, by {self.metric}{scaled} ({better} is better)"

    def run_rows(self, show_param: Callable[[Any], Any] = lambda value: value) -> list[tables.Row]:
        """The rows of `runs_table()` and of runs.csv. A param that is named like a column gets a prefix."""
        rows = []
        for config in self.configs:
            for run in config.runs:
                row = {"config": config.id, "run": run.id} | {
                    name: getattr(run, name) for name in BEFORE_PARAMS
                }
                for key, value in (config.params | run.task).items():
                    taken = key.lower() in ("config", "run", *BEFORE_PARAMS, *AFTER_PARAMS)
                    row[f"params.{key}" if taken else key] = show_param(value)
                row |= {name: getattr(run, name) for name in AFTER_PARAMS}
                rows.append(row | {f"last.{name}": value for name, value in run.last.items()})
        return rows

    def runs_table(self) -> "pd.DataFrame":
        """A row for each run, best config first, with its params and each metric's latest value."""
        return tables.data_frame(self.run_rows())

    def _repr_html_(self) -> str:
        shown = self.configs[:NOTEBOOK_ROWS]
        paragraphs = [
            *self.explanation[1:],
            *sentences(self.effects),
            *(f"Warning: {warning}" for warning in self.warnings),
            self.heading + (f": the best {len(shown)} configs" if len(shown) < len(self.configs) else ""),
        ]
        return tables.notebook_html(self.explanation[0], paragraphs, map(_notebook_row, shown))


def _notebook_row(config: ConfigResult) -> tables.Row:
    row = {
        "config": config.id,
        "score": number(config.score),
        "95% interval": " to ".join(number(end) for end in config.interval or ()),
        "seeds": config.seeds,
        "state": "finalist" if config.finalist else config.state,
    }
    return tables.with_columns(
        row, {key: value_text(value) for key, value in config.params.items()}, "params"
    )


class Compute(BaseModel):
    iterations: int
    """Trained so far, over all runs."""
    grid_iterations: int
    """What every config would take at full length with as many seeds as the best."""
    seconds: float
    """Summed over runs."""

    @property
    def saved(self) -> float:
        return 1 - self.iterations / self.grid_iterations if self.grid_iterations else 0


class MlflowLink(BaseModel):
    uri: str | None = None
    """The tracking URI, with any password masked."""
    embedded: bool = False
    """Whether it is the sweep's own store, which moves with its folder."""
    experiment_id: str | None = None
    """MLflow's id of the experiment."""
    url: str | None = None
    """The sweep's curves, grouped by config. For the embedded store, `seedrace ui` serves it."""
    compare_url: str | None = None
    """The finalists, side by side."""
    run_id: str | None = None
    """MLflow's id of the sweep's own run."""
    complete: bool = False
    """Whether MLflow has the whole record."""
    unsent: int = 0
    """How many metric values MLflow has yet to be sent."""
    warning: str | None = None
    """What this MLflow cannot take, such as artifacts."""
    problem: str | None = None
    """Why MLflow is behind, if it is."""


class SourceResult(BaseModel):
    """One source of `learn_from`."""

    source: str
    """As the sweep file names it."""
    configs: int
    """How many of its own had a score, or went out."""
    matched: list[str]
    """The searched keys that it says something of."""
    unmatched: dict[str, str]
    """The other searched keys, each with the reason."""
    belief: float
    """From 0 to 1, by how well it ranks this sweep's scores. It starts at 0.5, or 0 if it says nothing."""


class Result(Ranking):
    state: Literal["running", "finished", "stopped", "interrupted", "failed"]
    """Of the whole sweep."""
    out: str
    """The sweep folder."""
    trainer: str
    """As the sweep file names it, or `command`."""
    iterations: int
    """The length of a full run."""
    rungs: list[int]
    """In iterations."""
    compute: Compute
    budget: int | float | str | None = None
    """The total, after any raise."""
    learnt_from: list[SourceResult] = []
    """One for each source of `learn_from`."""
    mlflow: MlflowLink = MlflowLink()
    error: str | None = None
    """Why the sweep failed."""
    waiting: str | None = None
    """Why runs that are ready have no worker."""
    seconds_left: float | None = None
    """An estimate, while the sweep runs."""
    steered_by: str | None = None
    """The metric that the race was decided on, if this result ranks on another."""
    topics: dict[str, str] = Field({}, exclude=True, repr=False)
    """By warning or note. Its wording may change as the sweep goes on, and its topic does not."""

    def curves_table(self) -> "pd.DataFrame":
        """A row for each iteration of each run, with its params and every metric. Read from `out`."""
        return tables.curves_table(self.out)
