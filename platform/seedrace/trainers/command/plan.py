"""What can be said of a command before it runs."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from seedrace.config.keys import leaves
from seedrace.config.sweep import Sweep
from seedrace.errors import InputError, ParamError, suggest
from seedrace.trainers.command.launch import Launch
from seedrace.trainers.command.template import Template
from seedrace.trainers.interface import Plan, SweepInfo


def asks_for_gpu(sweep: Sweep) -> bool:
    return bool(sweep.resources.gpu or sweep.resources.gpu_memory)


def plan_command(sweep: Sweep, info: SweepInfo) -> Plan:
    template = Template(sweep.command or ())
    for params in info.configs:
        template.fill(params, seed=0, steps=0, folder="")
    unused = _unused(template, info)
    if searched := [key for key in unused if key not in sweep.params]:
        raise ParamError(
            searched[0],
            f"the command never gets it, so its values would train alike. Add {{flags}}, {{overrides}} or "
            f"{{{searched[0]}}} to the command.",
        )
    first = _first_launch(sweep, info)
    missing = _missing(first, sweep)
    if missing and info.starting:
        raise InputError(missing)
    warnings = [f"The command never gets params.{key}. Add {{flags}} or {{{key}}} to it." for key in unused]
    return Plan(
        warnings=[*([f"command: {missing}"] if missing else []), *warnings, *_warnings(template, sweep)],
        notes=list(_notes(template, sweep)),
        estimate={"first_command": str(first)},
    )


def _unused(template: Template, info: SweepInfo) -> list[str]:
    pairs = (pair for params in info.configs for pair in leaves(params))
    keys = (key for key, value in pairs if not (template.places(key) or template.list_for(key, value)))
    return list(dict.fromkeys(keys))


def _first_launch(sweep: Sweep, info: SweepInfo) -> Launch:
    """With the folder that the run has under the default --out."""
    rules = sweep.rules
    index, seed, digits = rules.order[0], rules.seeds[0], max(2, len(str(len(rules.order) - 1)))
    folder = Path("sweeps", sweep.name, "runs", f"c{index:0{digits}d}-s{seed}{'-t0' if sweep.across else ''}")
    return Launch.of(sweep, info.base, info.configs[index * rules.tasks], seed, folder / "files")


def _missing(launch: Launch, sweep: Sweep) -> str | None:
    program, *arguments = launch.words
    if sweep.cwd and not launch.cwd.is_dir():
        return f"its cwd, {launch.cwd}, is not a folder. A relative one starts beside the sweep file."
    if not (Path(program).is_absolute() and Path(program).is_file()):
        return f"there is no program '{program}' on PATH or beside the sweep file. Give its whole path."
    if not os.access(program, os.X_OK):
        interpreter = "python" if program.endswith(".py") else "bash"
        return f"{Path(program).name} is not executable. Write '{interpreter} {Path(program).name}'."
    script = next(iter(arguments), "")
    if re.fullmatch(r"[^-].*\.(py|sh)", script) and not (launch.cwd / script).exists():
        beside = [file.name for file in launch.base.glob(f"*{Path(script).suffix}")]
        return f"there is no file '{script}' beside the sweep file. {suggest(script, beside)}".strip()
    return None


def _warnings(template: Template, sweep: Sweep) -> Iterator[str]:
    if "seed" not in template.names:
        yield (
            "The command has no {seed}, so its runs repeat one another or cannot be repeated. "
            "Add the script's own option, as in --seed {seed}."
        )
    if sweep.cwd and "folder" not in template.names:
        yield (
            "The command starts in 'cwd' and has no {folder}, so only its JSON lines are read. "
            "For TensorBoard, add the script's own option, as in --logdir {folder}."
        )
    for word in template.words:
        if variable := re.fullmatch(r"(?:[\w.-]+=)?(\$(?:[A-Z_]+|\{[A-Z_]+\}))(?:/\S*)?", word):
            yield f"The command gets {variable[1]} as it is written, since no shell is used. Write its value."


def _notes(template: Template, sweep: Sweep) -> Iterator[str]:
    if "steps" not in template.names:
        yield f"The command has no {{steps}}, so the script's own length must be {sweep.steps:,} steps."
    if sweep.resources.gpu is None and not asks_for_gpu(sweep):
        yield "The command sees no GPU. For one, write 'resources: {gpu: 1}'."
