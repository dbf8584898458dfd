"""Follows a sweep's journal, and sends MLflow whatever it lacks: the runs and the ranking metric first."""

import math
import time
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from mlflow.entities import Metric

from seedrace.config.writing import to_yaml
from seedrace.race.events import Reported, Started
from seedrace.race.runs import Config, Run
from seedrace.race.scores import mean
from seedrace.race.state import SweepState
from seedrace.race.verdict import deviation
from seedrace.redaction import redact
from seedrace.results import effects
from seedrace.results.formatting import params_text, value_text
from seedrace.results.model import ConfigResult, MlflowLink, Result, RunResult
from seedrace.results.steering import steering_notes
from seedrace.results.summary import summarise
from seedrace.storage.header import read_header
from seedrace.storage.journal import JournalReader
from seedrace.storage.store import Store
from seedrace.tracking import links
from seedrace.tracking.backlog import Backlog
from seedrace.tracking.names import Names
from seedrace.tracking.target import Target, problem_text
from seedrace.tracking.tree import BATCH, Node, RunTree

_STATUS = {"finished": "FINISHED", "cut": "KILLED"} | dict.fromkeys(("diverged", "failed", "out"), "FAILED")


class Mirror:
    """After any error, make a new one: it asks MLflow what arrived."""

    def __init__(self, store: Store, target: Target) -> None:
        self._store, self._target = store, target
        self._state = SweepState(read_header(store))
        self._journal = JournalReader(store)
        self._tree = RunTree(target, self._state.header.id)
        self._names, self._tag_names = Names(), Names()
        self._metric = self._names[self._state.metric]
        self._backlog = Backlog()
        self._groups: dict[str, str] = {}
        """Each run's group in the chart, by its id, best first."""
        self._view: tuple[str, str] | None = None
        self._link: MlflowLink | None = None
        self._ended = False

    def catch_up(self, *, final: bool, seconds: float = math.inf) -> MlflowLink:
        """`final` says that no driver is at work, so nothing may be left running.

        The other metrics are sent for at most `seconds`, and the link says how many values are left.
        """
        self._store.check_in_place()  # MLflow would make a moved folder again.
        if self._read_journal() or self._link is None or final != self._ended:
            self._link, self._ended = self._send_runs(final), final
        self._send_other_metrics(time.monotonic() + seconds)
        unsent = len(self._backlog)
        return self._link.model_copy(update={"unsent": unsent, "complete": final and not unsent})

    def _read_journal(self) -> bool:
        """Returns whether there was anything new."""
        state, event = self._state, None
        for event in self._journal.read():
            state.apply(event)
            if isinstance(event, Started):
                self._backlog.forget_after(state.run(*event.run).id, event.iteration)
            elif isinstance(event, Reported):
                run_id = state.run(*event.run).id
                sent = self._tree.nodes[run_id].steps if run_id in self._tree.nodes else {}
                for metric, value in event.metrics.items():
                    if event.iteration > sent.get(name := self._names[metric], -1):
                        self._backlog.add(run_id, name, event.iteration, event.time, value)
        return event is not None

    def _send_other_metrics(self, deadline: float) -> None:
        for run_id in self._groups:
            for batch in self._backlog.batches(run_id, BATCH):
                self._tree.log(self._tree.nodes[run_id], batch)
                if time.monotonic() > deadline:
                    return

    def _send_runs(self, final: bool) -> MlflowLink:
        state, tree, header = self._state, self._tree, self._state.header
        result = summarise(state, self._store)
        sweep = tree.nodes.get("sweep") or tree.create(
            "sweep", "sweep", header.sweep.name, None, header.created
        )
        configs = {config.id: config for config in state.configs}
        self._groups.clear()
        for rank, summary in enumerate(result.configs, 1):
            if any(run.device for run in summary.runs):
                self._send_config(configs[summary.id], summary, rank, sweep, final)
        view = links.shared_view(header.id, self._metric, list(dict.fromkeys(self._groups.values())))
        if view != self._view:
            tree.client.set_experiment_tag(tree.experiment_id, *view)
            self._view = view
        self._send_sweep(sweep, result, final)
        for node in tree.nodes.values() if final else ():
            if node.status == "RUNNING":  # A repair took the run out of the record.
                tree.set_status(node, "KILLED", time.time())
        return self._link_to(sweep, result, self._send_artifacts(sweep, result) if final else None)

    def _send_sweep(self, node: Node, result: Result, final: bool) -> None:
        header, tree = self._state.header, self._tree
        state = "interrupted" if final and result.state == "running" else result.state
        settings = header.sweep.model_dump(
            mode="json", include={"trainer", "iterations", "metric", "mode", "sampler"}
        )
        tags = {f"seedrace.version.{name}": version for name, version in header.versions.items()}
        tags |= {"mlflow.source.git.commit": header.commit} if header.commit else {}
        tags |= {"seedrace.state": state, "seedrace.out": result.out}
        tags |= {"seedrace.budget": str(result.budget)} if result.budget else {}
        steering = " ".join(steering_notes(self._state))
        tags |= {"seedrace.steering": steering} if steering else {}
        if final:
            tags |= {"seedrace.verdict": result.verdict, "seedrace.leader": result.leader or ""}
            tags |= {"seedrace.baseline.verdict": result.baseline.verdict} if result.baseline else {}
            for effect in result.effects:
                tags[self._tag_names[f"seedrace.effect.{effect.param}"]] = effects.sentence(effect)
            lines = [*result.explanation, *effects.sentences(result.effects)]
            tags["mlflow.note.content"] = "\n".join(f"    {line}" for line in lines)  # Not Markdown.
        tree.describe(node, _texts(settings), tags)
        tree.set_status(node, _status(state, final) if final else "RUNNING", time.time())

    def _send_artifacts(self, node: Node, result: Result) -> str | None:
        """Returns a warning if they go straight to a store that this machine cannot write to."""
        texts = {
            "sweep.yaml": to_yaml(self._state.header.sweep),
            "result.json": result.model_dump_json(indent=1),
            "report.html": (self._store.read("report.html") or b"").decode(errors="replace"),
        }
        self._store.check_in_place()
        try:
            for name in filter(texts.get, texts):
                self._tree.client.log_text(node.run_id, texts[name], name)
        except Exception as error:  # Whatever that store's own library may raise.
            if node.artifact_uri.startswith(("mlflow-artifacts:", "http")):
                raise
            package = error.name if isinstance(error, ImportError) else None
            why = f"Install {package}" if package else f"{problem_text(error)}. Give this machine access"
            where = redact(node.artifact_uri)
            return f"MLflow lacks the report, which goes to {where}. {why}, then run `seedrace sync`."
        return None

    def _send_config(
        self, config: Config, summary: ConfigResult, rank: int, sweep: Node, final: bool
    ) -> None:
        state, tree = self._state, self._tree
        summaries = {each.id: each for each in summary.runs if each.device}
        started = [run for run in config.all_runs if run.id in summaries]
        spans = [span for run in started for span in run.spans]
        name = self._label(config, summary.params)
        seeds = ",".join(dict.fromkeys(str(run.seed) for run in config.runs))

        node = tree.nodes.get(summary.id)
        if node and node.tags.get("seedrace.seeds", seeds) != seeds:
            # MLflow cannot rewrite a step, so a mean over more seeds needs a new run.
            tree.client.delete_run(node.run_id)
            node = None
        node = node or tree.create(summary.id, "config", name, sweep, spans[0].start)
        for run in started:
            self._send_run(run, summaries[run.id], rank, node, final)

        tags = {"seedrace.state": summary.state, "seedrace.finalist": str(summary.finalist).lower()}
        tags |= {"seedrace.baseline": "true"} if config.index == state.rules.baseline else {}
        tags |= {"seedrace.added": "true"} if config.added else {}
        tags |= {"seedrace.dropped": "true"} if config.dropped else {}
        if config.cut or state.status == "finished":
            tree.describe(node, {}, {"seedrace.seeds": seeds})
            tree.log(node, list(self._across_seeds(config, summary, spans[-1].end)))
        tree.describe(node, _texts(state.sweep.params | summary.params), tags)
        tree.set_status(node, _status(summary.state, final), max(span.end for span in spans))

    def _send_run(self, run: Run, summary: RunResult, rank: int, parent: Node, final: bool) -> None:
        record, tree = self._state, self._tree
        spans, point = run.spans, record.point_of(run)
        name = f"{summary.id} {params_text(point)}".strip()
        node = tree.nodes.get(summary.id) or tree.create(summary.id, "run", name, parent, spans[0].start)
        group = self._groups[summary.id] = self._label(record.configs[run.config], point)
        for batch in self._backlog.batches(summary.id, BATCH, only=self._metric):
            tree.log(node, batch)
        state = summary.state if final or summary.state in _STATUS else "running"
        tags = {
            "mlflow.parentRunId": parent.run_id,
            "seedrace.state": "pending" if final and state == "running" else state,
            links.RANK_TAG: f"{rank:02d}" if rank <= links.RANKED else None,
        }
        facts = {"failure": summary.failure, "cut": state == "cut", "shared_gpu": summary.shared_gpu}
        facts |= {"spare": summary.spare, "baseline": run.config == record.rules.baseline}
        facts["checkpoint"] = summary.checkpoint if state != "running" else None
        stated = {f"seedrace.{fact}": value_text(value) if value else None for fact, value in facts.items()}
        params = _texts(record.sweep.params | point) | {links.GROUP_PARAM: group, "seed": str(run.seed)}
        tree.describe(node, params, tags | stated)
        tree.set_status(node, _status(state, final), spans[-1].end)

    def _label(self, config: Config, params: dict[str, Any]) -> str:
        mark = " (baseline)" if config.index == self._state.rules.baseline else ""
        return f"{config.id}{mark} {params_text(params)}".strip()

    def _across_seeds(self, config: Config, summary: ConfigResult, when: float) -> Iterator[Metric]:
        """The ranking metric's mean and spread by task and iteration, and the score, if there is one."""
        if summary.score is None:
            return
        at_step = defaultdict(list)
        for run in config.runs:
            name = f"{self._metric}_t{run.task}" if self._state.sweep.across else self._metric
            for curve in (run.warm_up, run.curve):
                for iteration, value in zip(curve.iterations, curve.values, strict=True):
                    at_step[iteration, name].append(self._state.sign * value)
        for (iteration, name), values in sorted(at_step.items()):
            spread = deviation(values) if len(values) > 1 else 0.0
            for suffix, value in {
                "mean": mean(values),
                "std": spread,
                "min": min(values),
                "max": max(values),
            }.items():
                yield Metric(f"{name}_{suffix}", value, int(when * 1000), iteration)
        yield Metric("seedrace/score", summary.score, int(when * 1000), max(at_step)[0])

    def _link_to(self, sweep: Node, result: Result, warning: str | None) -> MlflowLink:
        target, nodes, experiment = self._target, self._tree.nodes, self._tree.experiment_id
        link = MlflowLink(
            uri=target.uri,
            embedded=target.embedded,
            experiment_id=experiment,
            run_id=sweep.run_id,
            warning=warning,
        )
        if not target.is_managed:
            best = [config for config in result.configs if config.finalist] or result.configs[:4]
            compared = [nodes[config.id].run_id for config in best[:20] if config.id in nodes]
            link.url = links.curves_url(target.site, experiment, self._state.header.id)
            link.compare_url = links.compare_url(target.site, experiment, compared) if compared else None
        return link


def _status(state: str, final: bool) -> str:
    return _STATUS.get(state, "KILLED" if final else "RUNNING")


def _texts(values: dict[str, Any]) -> dict[str, str]:
    return {name: value_text(value) for name, value in values.items()}
