"""Reads a sweep from a file or a dict, and refuses a mistake with its place and its fix."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from seedrace.config import other_formats, searching, space
from seedrace.config.document import MAX_BYTES, MAX_VALUES, Document, parse
from seedrace.config.keys import nest, overlap
from seedrace.config.limits import conflict
from seedrace.config.overrides import apply_override
from seedrace.config.sweep import COMMAND, Sweep
from seedrace.config.validation_errors import first_problem
from seedrace.errors import InputError
from seedrace.redaction import hide_secrets
from seedrace.textfiles import read_text

Source = str | os.PathLike[str] | Mapping[str, Any]


@dataclass(frozen=True)
class SweepFile:
    sweep: Sweep
    document: Document
    base: Path
    """Where the user's modules and input files are looked for."""
    arguments: list[str]
    """Those of a `seedrace run` that loads it again. Empty for a dict."""

    def param_error(self, key: str, problem: str) -> InputError:
        searched = searching.entries(self.document.data["search"], "search")
        inside = (each for each in searched if f"{each.key}.".startswith(f"{key}."))
        if entry := next(inside, None):
            return self.document.error(entry.path.removesuffix(entry.key) + key, problem)
        section = "across" if key in self.sweep.across else "params"
        if key in (self.sweep.baseline or {}) and key not in (*self.sweep.params, *self.sweep.searched):
            section = "baseline"
        return self.document.error(f"{section}.{key}".rstrip("."), problem)


def load_sweep(source: Source, overrides: Iterable[str] = ()) -> SweepFile:
    overrides = list(overrides)
    if isinstance(source, Mapping):
        document, name, base = document_of(source), "sweep", Path.cwd()
        arguments = []
    else:
        path = Path(source).expanduser()
        document = parse(read_text(path, limit_bytes=MAX_BYTES), str(path))
        name, base = path.stem, path.absolute().parent
        arguments = [str(path.absolute()), *(word for setting in overrides for word in ("--set", setting))]
    if not_text := [
        word for word in (str(base), *arguments, *overrides) if re.search("[\ud800-\udfff]", word)
    ]:
        raise InputError(f"{not_text[0]!a} is not valid UTF-8, so it cannot be stored. Rename or retype it.")
    if not isinstance(document.data, dict):
        raise document.error("", "a sweep is a mapping with a 'trainer' or a 'command'. See `seedrace init`.")
    other_formats.refuse_foreign_sweep(document)
    document.data = _sections(document)
    searching.flatten(document)
    for setting in overrides:
        apply_override(document, setting)
        searching.flatten(document)
    other_formats.refuse_expressions(document)
    other_formats.refuse_script_as_trainer(document)
    searching.check(document)
    given = {
        key: value
        for key, value in document.data.items()
        if value is not None or key not in Sweep.model_fields
    }
    try:
        sweep = Sweep.model_validate({"name": name} | given)
    except ValidationError as error:
        key, problem = first_problem(error, Sweep)
        if advice := other_formats.advice_for_key(key):
            problem = f"unknown key. {advice}"
        elif key == "trainer" and key not in given:
            problem = "this key is required, or a 'command' that runs your script. See `seedrace init`."
        raise document.error(key, problem) from None
    _check_command(sweep, document)
    if (configs := space.count(sweep.space, sweep.samples)) > space.MAX_CONFIGS:
        raise document.error(
            "search",
            f"this makes at least {configs:,} configs, and the limit is {space.MAX_CONFIGS:,}. "
            "Lower 'samples', or turn a grid into a choice.",
        )
    _check_race(sweep, configs, document)
    shown_arguments = [hide_secrets(sweep.secrets.conceal(word)) for word in arguments]
    return SweepFile(sweep, document, base, shown_arguments)


def _check_race(sweep: Sweep, configs: int, document: Document) -> None:
    for key in sweep.across:
        for section, keys in (
            ("params", sweep.params),
            ("search", sweep.searched),
            ("baseline", sweep.baseline or {}),
        ):
            if other := next((each for each in keys if overlap(key, each)), None):
                raise document.error(f"across.{key}", f"'{other}' is also under {section}. Remove it there.")
    if sweep.learn_from and sweep.budget is None:
        raise document.error(
            "learn_from", "this steers which configs a budget tries. Add one, as 'budget: 10'."
        )
    if sweep.learn_from and sweep.sampler == "tpe":
        raise document.error("learn_from", "this steers the budget's own model. Remove 'sampler: tpe'.")
    if problem := conflict(sweep.rules_for(configs + (sweep.baseline is not None))):
        raise document.error(*problem)


def _check_command(sweep: Sweep, document: Document) -> None:
    if sweep.command is None:
        if sweep.trainer == COMMAND:
            raise document.error("trainer", "write the command in its place: 'command: python train.py'.")
        if sweep.steps is not None:
            raise document.error("steps", "this is for a 'command'. A trainer's length is 'iterations'.")
        if sweep.cwd is not None:
            raise document.error("cwd", "this is for a 'command'. A trainer has run.folder and run.base.")
        for key in ("first_step", "switches", "stop"):
            if getattr(sweep, key) is not None:
                raise document.error(key, "this is for a 'command'. Remove it.")
        for key in ("checkpoints", "resume"):
            if getattr(sweep, key) is not None:
                raise document.error(
                    key, "this is for a 'command'. A function saves with run.report(metrics, save=write)."
                )
    elif sweep.trainer != COMMAND:
        raise document.error("command", "give 'trainer' or 'command', not both.")
    elif sweep.steps is None:
        raise document.error("command", "add 'steps: N', the length of a full run on the script's step axis.")
    elif sweep.iterations > sweep.steps:
        raise document.error("iterations", f"these are slices of 'steps', so write at most {sweep.steps}.")
    elif sweep.resume is None and (sweep.checkpoints or sweep.pause):
        raise document.error(
            "checkpoints" if sweep.checkpoints else "pause",
            "say how the script goes on. Add its own option, as in 'resume: --load {checkpoint}', "
            "or 'resume: true' if it finds its state in its folder.",
        )
    elif sweep.resources.workers > 1:
        raise document.error(
            "resources.workers",
            "a command starts its own ranks. Write 'gpu: N', and torchrun in the command.",
        )


def document_of(source: Mapping[str, Any]) -> Document:
    """Through text, so that a dict and a file mean exactly the same."""

    def plain(value: Any) -> Any:
        if isinstance(value, type) and value.__module__ != "__main__":
            return f"{value.__module__}:{value.__name__}"
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if hasattr(value, "tolist"):
            return value.tolist()
        if isinstance(value, range):
            return list(value[:MAX_VALUES])
        if type(value).__module__.startswith(("ray.tune.", "optuna.", "hyperopt.", "scipy.stats.")):
            raise ValueError(
                'write a search as plain data, as in {"search": {"lr": {"loguniform": [1e-4, 1e-2]}}}'
            )
        raise ValueError(f"{value!r} is not plain data. Name code by its import path, as my_module:MyName")

    try:
        text = json.dumps(dict(source), default=plain)
    except (ValueError, TypeError, RecursionError) as error:
        raise InputError(f"The sweep cannot be stored: {error}.") from None
    document = parse(text, "sweep")
    document.places.clear()
    return document


def _sections(document: Document) -> dict[str, Any]:
    """The top level, without the keys that only hold anchors, and with dotted keys put in their section."""
    data = {key: value for key, value in document.data.items() if key in Sweep.model_fields}
    for key, value in document.data.items():
        section, _, rest = key.partition(".")
        if key in data or document.ignores(key):
            continue
        if not rest or section not in Sweep.model_fields:
            data[key] = value
            continue
        inside = data.get(section) or {}
        if not isinstance(inside, dict) or rest in inside:
            raise document.error(key, f"this path is given twice, here and under '{section}'. Keep one.")
        data[section] = inside | ({rest: value} if section in ("params", "search") else nest({rest: value}))
    return data
