"""Follows a sweep's journal, and sends MLflow whatever it lacks."""

import math
import time
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from mlflow.entities import Metric

from seedrace.race.scores import mean
from seedrace.race.state import Config, Run
from seedrace.race.verdict import variance
from seedrace.record.events import Reported, RunKey, Started
from seedrace.record.header import read_header
from seedrace.record.journal import JournalReader
from seedrace.record.state import SweepRecord, key_of
from seedrace.record.store import Store
from seedrace.results.formatting import params_text, value_text
from seedrace.results.model import ConfigResult, MlflowLink, Result, RunResult
from seedrace.results.summary import summarise
from seedrace.spec.writing import to_yaml
from seedrace.tracking import links
from seedrace.tracking.names import Names
from seedrace.tracking.target import Target
from seedrace.tracking.tree import Node, RunTree

_STATUS = {"finished": "FINISHED", "cut": "KILLED"} | dict.fromkeys(("diverged", "failed", "out"), "FAILED")


class Mirror:
    """After any error, make a new one: it asks MLflow what arrived."""

    def __init__(self, store: Store, target: Target) -> None:
        self._store, self._target = store, target
        self._record = SweepRecord(read_header(store))
        self._journal = JournalReader(store)
        self._tree = RunTree(target, self._record.header.id)
        self._names = Names()
        self._metric = self._names[self._record.metric]
        self._unsent: dict[RunKey, list[Reported]] = defaultdict(list)
        self._latest: MlflowLink | None = None

    def catch_up(self, *, final: bool) -> MlflowLink:
        """`final` says that no driver is at work, so nothing may be left running."""
        record, quiet = self._record, True
        for event in self._journal.read():
            quiet = False
            record.apply(event)
            if isinstance(event, Reported):
                self._unsent[event.run].append(event)
            elif isinstance(event, Started):
                self._unsent[event.run] = [
                    each for each in self._unsent[event.run] if each.iteration <= event.iteration
                ]
        if quiet and self._latest and not final:
            return self._latest
        result = summarise(record, self._store)
        sweep = self._sweep_node()
        summaries = {summary.id: summary for summary in result.configs}
        for config in record.race.configs:
            if config.index not in record.race.unstarted:
                self._send_config(config, summaries[record.config_id(config.index)], sweep, final)
        self._send_sweep(sweep, result, final)
        self._latest = self._link(sweep, result, final)
        return self._latest

    def _sweep_node(self) -> Node:
        header, tree = self._record.header, self._tree
        node = tree.nodes.get("sweep") or tree.create(
            "sweep", "sweep", header.sweep.name, None, header.created
        )
        if not node.params:
            tree.client.set_experiment_tag(tree.experiment_id, *links.shared_view(header.id, self._metric))
        return node

    def _send_sweep(self, node: Node, result: Result, final: bool) -> None:
        header, tree = self._record.header, self._tree
        state = "interrupted" if final and result.state == "running" else result.state
        settings = header.sweep.model_dump(
            mode="json", include={"trainer", "iterations", "metric", "mode", "sampler"}
        )
        tags = {f"seedrace.version.{name}": version for name, version in header.versions.items()}
        tags |= {"mlflow.source.git.commit": header.commit} if header.commit else {}
        tags |= {"seedrace.state": state, "seedrace.out": result.out}
        if final:
            tags |= {"seedrace.verdict": result.verdict, "seedrace.leader": result.leader or ""}
            tags["mlflow.note.content"] = "\n".join(
                f"    {line}" for line in result.explanation
            )  # Not Markdown.
        tree.describe(node, _texts(settings), tags)
        tree.set_status(node, _status(state, final) if final else "RUNNING", time.time())
        if final:
            tree.client.log_text(node.run_id, to_yaml(header.sweep), "sweep.yaml")
            tree.client.log_text(node.run_id, result.model_dump_json(indent=1), "result.json")
            if report := self._store.read("report.html"):
                tree.client.log_text(node.run_id, report.decode(), "report.html")

    def _send_config(self, config: Config, summary: ConfigResult, sweep: Node, final: bool) -> None:
        record, tree = self._record, self._tree
        started = [
            (run, each)
            for run in config.all_runs
            for each in summary.runs
            if each.seed == run.seed and each.device
        ]
        spans = [span for run, _ in started for span in record.logs[key_of(run)].spans]
        name = f"{summary.id} {params_text(summary.params)}".strip()
        params = _texts(record.sweep.params | summary.params)
        seeds = ",".join(str(run.seed) for run in config.runs)

        node = tree.nodes.get(summary.id)
        if node and node.tags.get("seedrace.seeds", seeds) != seeds:
            # MLflow cannot rewrite a step, so a mean over more seeds needs a new run.
            tree.client.delete_run(node.run_id)
            node = None
        node = node or tree.create(summary.id, "config", name, sweep, spans[0].start)
        for run, each in started:
            self._send_run(run, each, node, params | {links.GROUP_PARAM: name}, final)

        tags = {"seedrace.state": summary.state, "seedrace.finalist": str(summary.finalist).lower()}
        if config.cut or record.state == "finished":
            tree.describe(node, {}, {"seedrace.seeds": seeds})
            tree.log(node, list(self._across_seeds(config, summary, spans[-1].end)))
        tree.describe(node, params, tags)
        tree.set_status(node, _status(summary.state, final), max(span.end for span in spans))

    def _send_run(
        self, run: Run, summary: RunResult, parent: Node, params: dict[str, str], final: bool
    ) -> None:
        tree, spans = self._tree, self._record.logs[key_of(run)].spans
        name = f"{summary.id} {params_text(self._record.point(run.config))}".strip()
        node = tree.nodes.get(summary.id) or tree.create(summary.id, "run", name, parent, spans[0].start)
        tree.log(
            node,
            [
                Metric(self._names[metric], value, int(report.time * 1000), report.iteration)
                for report in self._unsent.pop(key_of(run), ())
                for metric, value in report.metrics.items()
            ],
        )
        state = summary.state if final or summary.state in _STATUS else "running"
        tags = {
            "mlflow.parentRunId": parent.run_id,
            "seedrace.state": "pending" if final and state == "running" else state,
        }
        facts = {"failure": summary.failure, "cut": state == "cut", "shared_gpu": summary.shared_gpu}
        facts["spare"] = summary.spare
        facts["checkpoint"] = summary.checkpoint if state != "running" else None
        stated = {f"seedrace.{fact}": value_text(value) if value else None for fact, value in facts.items()}
        tree.describe(node, params | {"seed": str(run.seed)}, tags | stated)
        tree.set_status(node, _status(state, final), spans[-1].end)

    def _across_seeds(self, config: Config, summary: ConfigResult, when: float) -> Iterator[Metric]:
        """The ranking metric's mean and spread by iteration, and the score. None for a config that is out."""
        if summary.score is None:
            return
        by_iteration = defaultdict(list)
        for curve in (curve for run in config.runs for curve in (run.warm_up, run.curve)):
            for iteration, value in zip(curve.iterations, curve.values, strict=True):
                by_iteration[iteration].append(self._record.sign * value)
        for iteration, values in sorted(by_iteration.items()):
            spread = math.sqrt(variance(values)) if len(values) > 1 else 0.0
            for suffix, value in (
                ("mean", mean(values)),
                ("std", spread),
                ("min", min(values)),
                ("max", max(values)),
            ):
                yield Metric(f"{self._metric}_{suffix}", value, int(when * 1000), iteration)
        yield Metric("seedrace/score", summary.score, int(when * 1000), max(by_iteration))

    def _link(self, sweep: Node, result: Result, final: bool) -> MlflowLink:
        site, experiment = self._target.site, self._tree.experiment_id
        best = [config for config in result.configs if config.finalist] or result.configs[:4]
        compared = [
            self._tree.nodes[config.id].run_id for config in best[:20] if config.id in self._tree.nodes
        ]
        return MlflowLink(
            uri=self._target.uri,
            embedded=self._target.embedded,
            experiment_id=experiment,
            run_id=sweep.run_id,
            url=links.curves_url(site, experiment, self._record.header.id),
            compare_url=links.compare_url(site, experiment, compared) if compared else None,
            complete=final,
        )


def _status(state: str, final: bool) -> str:
    return _STATUS.get(state, "KILLED" if final else "RUNNING")


def _texts(values: dict[str, Any]) -> dict[str, str]:
    return {name: value_text(value) for name, value in values.items()}
