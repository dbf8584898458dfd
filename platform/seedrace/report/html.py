"""`report.html`: one file that works offline."""

import base64
import hashlib
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template

from seedrace.config.writing import to_yaml
from seedrace.race.state import SweepState
from seedrace.redaction import redact
from seedrace.report import next_steps
from seedrace.report.charts.colours import is_coloured, tones_of
from seedrace.report.charts.curves import curves_chart
from seedrace.report.charts.params import params_chart
from seedrace.report.charts.ranking import ranking_chart
from seedrace.report.charts.timeline import timeline_chart
from seedrace.results import effects, formatting
from seedrace.results.model import Result

TEMPLATES = Path(__file__).with_name("templates")


def render_html(result: Result, state: SweepState) -> str:
    colours = tones_of(result)
    script = (TEMPLATES / "report.js").read_text(encoding="utf-8")
    return _template().render(
        result=result,
        header=state.header,
        created=datetime.fromtimestamp(state.header.created, UTC),
        keys=list(
            dict.fromkeys(
                [*state.sweep.searched, *(key for config in result.configs for key in config.params)]
            )
        ),
        leader=result.config(result.leader) if result.leader else None,
        advised=next_steps.advised(result),
        usable=next_steps.is_usable(result),
        headline=next_steps.headline(result),
        sentences=next_steps.sentences(result),
        closest=next_steps.closest_rival(result),
        runs_started=len(state.started_runs),
        steps=next_steps.next_steps(result, state.header.arguments),
        breakages=next_steps.breakages(result),
        colours=colours,
        ranking=ranking_chart(result),
        curves=[
            chart for task in range(len(state.tasks)) if (chart := curves_chart(result, state, colours, task))
        ],
        effects=effects.sentences(result.effects) if result.leader else [],
        params=params_chart(result, state.sweep.axes),
        timeline=timeline_chart(state),
        sweep_file=to_yaml(state.sweep),
        script=script,
        # The page's security policy lets this one script run, and nothing load.
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


@cache
def _template() -> Template:
    environment = Environment(
        loader=FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_without_secrets,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    for name in ("number", "duration", "plural", "listing", "value_text", "params_text", "task_name"):
        environment.filters[name] = getattr(formatting, name)
    environment.tests["coloured"] = is_coloured
    return environment.get_template("report.html.j2")


def _without_secrets(value: Any) -> Any:
    """A report gets sent around. Markup is left alone: its text has been through here already."""
    return redact(value) if type(value) is str and "://" in value else value
