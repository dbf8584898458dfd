"""Each page of the reference, as a list of Markdown blocks."""

import inspect
import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, get_args

import typer

import seedrace
from seedrace.cli import app
from seedrace.config.axis import KINDS
from seedrace.config.sweep import Sweep
from seedrace.race import events
from seedrace.results.model import Result
from seedrace.trainers.fb_cpr.ignored import ignored_keys
from seedrace.trainers.fb_cpr.params import Params as FbCprParams
from seedrace.trainers.grpo.params import GrpoParams
from seedrace.trainers.isaaclab_ppo.params import IsaacLabPpoParams
from tools.reference.keys import REQUIRED, Key, keys_of
from tools.reference.written import NOT_REQUIRED, SEARCHES

TRAINERS = {"isaaclab_ppo": IsaacLabPpoParams, "grpo": GrpoParams, "fb_cpr": FbCprParams}
Row = list[str]


def all_pages() -> dict[str, list[str]]:
    return {
        "sweep-keys.md": sweep_keys(),
        "flags.md": flags(),
        "python.md": python(),
        "result.md": result(),
        "journal.md": journal(),
        "isaaclab-ppo-params.md": params("isaaclab_ppo", "Isaac Lab PPO", ignored={}),
        "grpo-params.md": params("grpo", "GRPO", ignored={}),
        "fb-cpr-params.md": params("fb_cpr", "FB-CPR", ignored=ignored_keys(FbCprParams())),
    }


def sweep_keys() -> list[str]:
    rows = []
    for path, key in _nested(Sweep):
        rows.append([f"`{path}`", "" if path in NOT_REQUIRED else _default(key), _meaning(key)])
    searches = [[f"`{{{kind}: {SEARCHES[kind][0]}}}`", SEARCHES[kind][1]] for kind in KINDS]
    return [
        "# Sweep keys",
        "[The sweep file](../sweep-file.md) shows how to use them. Nested and dotted keys mean the same.",
        _table(["key", "default", "meaning"], rows),
        "## Kinds of search",
        "A range gives what Ray Tune's function of the same name gives.",
        _table(["written", "gives"], searches),
    ]


def params(trainer: str, title: str, ignored: dict[str, str]) -> list[str]:
    """`ignored` has the keys that have no effect, each with the reason."""
    rows = []
    for path, key in _nested(TRAINERS[trainer]):
        is_type_tag = key.name == "name" and not key.help
        if path.replace(".N.", ".0.") not in ignored and not is_type_tag:
            rows.append([f"`{path}`", _default(key), _meaning(key)])
    guide = f"../{trainer.replace('_', '-')}.md"
    blocks = [
        f"# {title} params",
        f"These go under `params` or `search` when `trainer` is [`{trainer}`]({guide}).",
        _table(["param", "default", "meaning"], rows),
    ]
    if ignored:
        reasons = dict.fromkeys(ignored.values())
        unused = [[_code(key for key in ignored if ignored[key] == reason), reason] for reason in reasons]
        blocks += ["## Keys that are accepted and have no effect", _table(["keys", "because"], unused)]
    return blocks


def flags() -> list[str]:
    blocks = ["# Commands and flags", "[Commands and Python](../commands.md) has exit statuses and JSON."]
    for name, command in typer.main.get_command(app).commands.items():
        rows = [_flag_row(parameter) for parameter in command.params if not parameter.hidden]
        blocks += [f"## `seedrace {name}`", command.help, _table(["argument or flag", "meaning"], rows)]
    return blocks


def _flag_row(parameter: Any) -> Row:
    value = parameter.metavar or parameter.name.upper()
    if parameter.param_type_name == "argument":
        return [f"`{value}`", parameter.help]
    if parameter.is_flag:
        return [f"`{parameter.opts[0]}`", parameter.help]
    meaning = parameter.help
    if parameter.default is not None:
        meaning += f" Default: {parameter.default}."
    if parameter.multiple:
        meaning += " It may be repeated."
    return [f"`{parameter.opts[0]} {value}`", meaning]


def python() -> list[str]:
    blocks = [
        "# Python",
        "These are the functions of `seedrace`, what they return, and what a trainer meets.",
    ]
    for name in seedrace.__all__:
        member = getattr(seedrace, name)
        if inspect.isfunction(member):
            blocks += [f"## `{name}`", f"```python\nseedrace.{_call(member)}\n```", inspect.getdoc(member)]
    for class_name in ("Replay", "Answer", "RunContext", "SweepInfo", "Plan", "Clip"):
        owner = getattr(seedrace, class_name)
        rows = [[f"`{key.name}`", _meaning(key)] for key in keys_of(owner) if key.name != "listener"]
        for name, method in vars(owner).items():
            if inspect.isfunction(method) and method.__doc__ and not name.startswith("_"):
                rows.append([f"`{_call(method)}`", inspect.getdoc(method)])
        blocks += [f"## `{owner.__name__}`", _own_help(owner), _table(["attribute", "meaning"], rows)]
    return [block for block in blocks if block]


def _call(function: Any) -> str:
    """Its signature, with no types. A default that is a function is shown as dots."""
    shown = []
    for parameter in inspect.signature(function).parameters.values():
        default = ... if inspect.isroutine(parameter.default) else parameter.default
        if parameter.name != "self":
            shown.append(parameter.replace(annotation=parameter.empty, default=default))
    return f"{function.__name__}{inspect.Signature(shown)}".replace("Ellipsis", "...")


def result() -> list[str]:
    rows = [[f"`{path}`", _meaning(key)] for path, key in _nested(Result)]
    return [
        "# The result",
        "`run`, `extend`, `status`, `stop` and `report` print this with `--json`, and Python returns it as "
        "typed objects. `compare` gives the keys above `state`. `N` stands for an index in a list.",
        _table(["key", "meaning"], rows),
    ]


def journal() -> list[str]:
    rows = []
    for event in get_args(events.Event):
        keys = {key.name: key for key in keys_of(event)}
        kind = keys.pop("kind").default
        details = [f"`{name}`: {_meaning(key)}" for name, key in keys.items() if _meaning(key)]
        rows.append([f"`{kind}`", _code(keys), " ".join([_own_help(event), *details])])
    return [
        "# Journal events",
        "Each line of [the journal](../formats.md#the-journal) is one of these.",
        _table(["`kind`", "fields", "meaning"], rows),
    ]


def _nested(
    owner: type, prefix: str = "", opened: dict[type, str] | None = None
) -> Iterator[tuple[str, Key]]:
    """Every key with its dotted path. A block that occurs again refers to where it was `opened`."""
    opened = {} if opened is None else opened
    for key in keys_of(owner):
        path = prefix + key.name
        if key.block in opened:
            yield path, replace(key, help=f"{key.help} It has the keys of `{opened[key.block]}`.")
            continue
        if key.help or not key.block:
            yield path, key
        if key.block:
            opened[key.block] = path
            yield from _nested(key.block, f"{path}.{key.index}", opened)


def _default(key: Key) -> str:
    if key.default is REQUIRED:
        return "required"
    if key.block or key.default in (None, {}, []):
        return ""
    return f"`{key.default if isinstance(key.default, str) else json.dumps(key.default)}`"


def _meaning(key: Key) -> str:
    unnamed = [choice for choice in key.choices if f"`{choice}`" not in key.help]
    return f"{key.help} One of {_code(key.choices)}.".strip() if unnamed else key.help


def _own_help(owner: type) -> str:
    """A dataclass with no docstring is given its signature as one."""
    text = inspect.getdoc(owner) or ""
    return "" if text.startswith(f"{owner.__name__}(") else text


def _code(words: Iterable[Any]) -> str:
    return ", ".join(f"`{word}`" for word in words)


def _table(header: Row, rows: list[Row]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    cells = [[" ".join(cell.replace("|", r"\|").split()) for cell in line] for line in lines]
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)
