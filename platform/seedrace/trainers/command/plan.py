"""What can be said of a command before it runs."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from seedrace.config.keys import leaves
from seedrace.config.sweep import Sweep
from seedrace.errors import InputError, ParamError, suggest
from seedrace.trainers.command.launch import Launch, Resumed, paths_of, words_of
from seedrace.trainers.command.paths import Named
from seedrace.trainers.command.template import LISTS, Template
from seedrace.trainers.interface import Plan, SweepInfo


def plan_command(sweep: Sweep, info: SweepInfo) -> Plan:
    template = Template.of(sweep)
    _check_resuming(template, sweep, info)
    paths = _paths(sweep, info)
    _check_switches(template, sweep, info)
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
        notes=[*_path_notes(paths, sweep), *_notes(template, sweep)],
        estimate={"first_command": str(first), **_resumed_command(sweep, info)},
    )


def _paths(sweep: Sweep, info: SweepInfo) -> list[Named]:
    """Those of every config. Raises InputError for one that could mean two things."""
    seed, seen = sweep.rules.seeds[0], set[str]()
    paths: dict[str, Named] = {}
    for params in info.configs:
        words = words_of(sweep, params, seed, Path("/run"), _halfway(sweep, Path("/run")))
        if not seen.issuperset(words):
            seen.update(words)
            paths |= {named.text: named for named in paths_of(sweep, words, info.base.absolute())}
    return list(paths.values())


def _check_resuming(template: Template, sweep: Sweep, info: SweepInfo) -> None:
    params = {key for config in info.configs for key, _ in leaves(config)}
    names = (template.names - params) | template.resume_names
    if "checkpoint" in template.names - params:
        raise InputError(
            "a first start has no {checkpoint}. Move it, with its option, to the key 'resume', as in "
            "'resume: --load {checkpoint}'."
        )
    for name in template.resume_names.intersection(LISTS):
        raise InputError(f"'resume' is added to the command, which is the place for {{{name}}}.")
    if "checkpoint" in names and not sweep.checkpoints:
        raise InputError("'resume' has {checkpoint}. Say where it is, as in 'checkpoints: model_{step}.pt'.")
    has_step = "{step}" in (sweep.checkpoints or "")
    for name in names & {"remaining", "step"} if sweep.resume and not has_step else ():
        raise InputError(
            f"{{{name}}} needs the checkpoint's step. Say where its name has it, as in "
            "'checkpoints: model_{step}.pt'."
        )


def _halfway(sweep: Sweep, folder: Path) -> Resumed | None:
    """An example of a resume."""
    if not sweep.resume:
        return None
    step = (sweep.first_step or 0) + (sweep.steps or 0) // 2
    pattern = sweep.checkpoints or ""
    return Resumed(folder / pattern.replace("{step}", str(step)), step if "{step}" in pattern else None)


def _resumed_command(sweep: Sweep, info: SweepInfo) -> dict[str, str]:
    return {"resumed_halfway": str(_first_launch(sweep, info, resumed=True))} if sweep.resume else {}


def _path_notes(paths: list[Named], sweep: Sweep) -> Iterator[str]:
    for named in () if sweep.cwd else paths:
        if named.kind == "namesake":
            yield f"'{named.text}' is passed as a word. For your folder of that name, write ./{named.text}"
        elif named.kind == "new":
            yield f"{named.text} does not exist here, so it is taken from each run's own folder."


def _check_switches(template: Template, sweep: Sweep, info: SweepInfo) -> None:
    """A script that reads `false` in another way than it is passed trains with true, and says nothing."""
    pairs = [pair for params in info.configs for pair in leaves(params)]
    keys = {key for key, value in pairs}
    for key in sweep.switches if isinstance(sweep.switches, dict) else ():
        if key not in keys:
            raise InputError(f"'switches' names '{key}', which is not a param. {suggest(key, keys)}".strip())
    for key in () if sweep.guesses else dict.fromkeys(key for key, value in pairs if value is False):
        is_a_switch = not template.places(key) and template.list_for(key, False) in ("flags", "switches")
        if is_a_switch and template.stated_form(key) is None:
            raise ParamError(
                key,
                f"how does the script read false? Add 'switches: negation' for --no-{key}, "
                f"'switches: presence' to leave --{key} out, or 'switches: value' for --{key}=False, which "
                f"argparse's type=bool reads as true. For this key alone, write 'switches: {{{key}: FORM}}'.",
            )


def _unused(template: Template, info: SweepInfo) -> list[str]:
    pairs = (pair for params in info.configs for pair in leaves(params))
    keys = (key for key, value in pairs if not (template.places(key) or template.list_for(key, value)))
    return list(dict.fromkeys(keys))


def _first_launch(sweep: Sweep, info: SweepInfo, *, resumed: bool = False) -> Launch:
    """With the folder that the run has under the default --out."""
    rules = sweep.rules
    index, seed, digits = rules.order[0], rules.seeds[0], max(2, len(str(len(rules.order) - 1)))
    folder = Path("sweeps", sweep.name, "runs", f"c{index:0{digits}d}-s{seed}{'-t0' if sweep.across else ''}")
    files = (folder / "files").absolute()
    params = info.configs[index * rules.tasks]
    return Launch.of(sweep, info.base, params, seed, files, _halfway(sweep, files) if resumed else None)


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
            name = variable[1].strip("${}")
            yield f"The command gets {variable[1]} as it is written, with no shell. Write {{env:{name}}}."
    yield from _launcher_warnings(template)


def _launcher_warnings(template: Template) -> Iterator[str]:
    words = template.words
    streams = {"--no-capture-output", "--live-stream"} & set(words)
    if (template.runs("conda") or template.runs("mamba")) and "run" in words and not streams:
        yield (
            "`conda run` holds the script's output until it ends, so JSON lines come too late to drop a "
            "config early. Write 'conda run --no-capture-output'."
        )
    assigned = {word.partition("=")[0] for word in words}
    for name in ("CONDA_PREFIX", "VIRTUAL_ENV") if template.runs("isaaclab.sh") else ():
        if os.environ.get(name) and name not in assigned:
            yield (
                f"isaaclab.sh will use the Python of {name}, {os.environ[name]}. If Isaac Lab is not "
                f"installed there, begin the command with {name}=ITS_FOLDER, or {name}= for its own."
            )


def _notes(template: Template, sweep: Sweep) -> Iterator[str]:
    if sweep.resume and "remaining" not in template.names | template.resume_names:
        yield "The command has no {remaining}, so after a resume the script must count its earlier steps."
    if not template.names & {"steps", "remaining"}:
        yield f"The command has no {{steps}}, so the script's own length must be {sweep.steps:,} steps."
