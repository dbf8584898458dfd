"""The `command` key as words with placeholders, and those words filled in for one run."""

import json
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from seedrace.config.keys import leaves, nest
from seedrace.config.secrets import Secrets
from seedrace.config.sweep import Sweep, SwitchForm
from seedrace.errors import InputError, suggest

VALUES = ("seed", "steps", "folder")
LISTS = ("flags", "overrides", "switches")
"""Each stands for any number of words."""
ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
# {{name}} is the text {name}, and ${name} is Hydra's. JSON's and Python's own braces do not match.
_PLACEHOLDER = re.compile(r"\{(\{[\w./+@-]+\})\}|(?<!\$)\{([+\w][\w./+@-]*)\}")
_SHELL_OPERATOR = re.compile(r"\|\|?|&&?|;|<|[12&]?>>?(&[12]|/\S+)?")
_HYDRA_TEXT = re.compile(r"[\w/:+.$%*@?|-]+( [\w/:+.$%*@?|-]+)*", re.ASCII)
_HYDRA_VALUE = re.compile(r"(?i)true|false|null|[+-]?(nan|inf|[\d_.]+(e[+-]?\d+)?)")


class Template:
    def __init__(
        self,
        command: str | Sequence[str],
        switches: SwitchForm | Mapping[str, SwitchForm] | None = None,
        secrets: Secrets | None = None,
        *,
        resume: str | Sequence[str] = (),
        plain_lists: bool = False,
    ) -> None:
        """`plain_lists` spells lists in overrides as earlier releases did, for the sweeps they began."""
        self._switches, self._secrets, self._plain_lists = switches, secrets or Secrets(), plain_lists
        self.words = _split(command) if isinstance(command, str) else list(command)
        if all(map(ASSIGNMENT.match, self.words)):
            raise InputError("it names no program. Write it as 'python train.py --seed {seed} {flags}'.")
        self.names = _names(self.words)
        self.resume_words = _split(resume) if isinstance(resume, str) else list(resume)
        self.resume_names = _names(self.resume_words)
        for word in self.words:
            for found in _PLACEHOLDER.finditer(word):
                if found[2] in LISTS and found[0] != word:
                    raise InputError(f"{found[0]} is several words, so it must stand alone between spaces.")

    @classmethod
    def of(cls, sweep: Sweep) -> Self:
        resume = () if sweep.resume is None or sweep.resume is True else sweep.resume
        return cls(
            sweep.command or (), sweep.switches, sweep.secrets, resume=resume, plain_lists=sweep.guesses
        )

    def fill(self, params: Mapping[str, Any], **values: Any) -> list[str]:
        """`values` are those of VALUES, and `remaining`, which is `steps` unless it is given."""
        flat = dict(leaves(params))
        values = _with_remaining(values, flat)
        lists = self._lists(flat)
        filled = []
        for word in self.words:
            filled += lists[word] if word in lists else [self._fill_word(word, flat, values)]
        return filled

    def fill_resume(self, params: Mapping[str, Any], **values: Any) -> list[str]:
        """The words of `resume`. `values` also hold `checkpoint` and `step`."""
        flat = dict(leaves(params))
        return [self._fill_word(word, flat, _with_remaining(values, flat)) for word in self.resume_words]

    def runs(self, program: str) -> bool:
        """Whether a word names that program, with or without its folder."""
        return any(Path(word).name == program for word in self.words)

    def stated_form(self, key: str) -> SwitchForm | None:
        return self._switches.get(key) if isinstance(self._switches, Mapping) else self._switches

    def form(self, key: str) -> SwitchForm:
        return self.stated_form(key) or self.usual_form

    @property
    def usual_form(self) -> SwitchForm:
        """For a switch that is never false, where no form can mislead, and for sweeps of earlier releases."""
        return "presence" if "switches" in self.names else "value"

    def list_for(self, key: str, value: Any) -> str | None:
        """Which of LISTS takes a param that has no placeholder of its own."""
        choices = ["overrides", "flags"] if "." in key else ["flags", "overrides"]
        choices = ["switches", *choices] if isinstance(value, bool) else choices
        return next((name for name in choices if name in self.names), None)

    def places(self, key: str) -> bool:
        """Whether the param has a placeholder of its own, or lies inside a mapping that has."""
        return any(f"{key}.".startswith(f"{name}.") for name in self.names - {*VALUES, *LISTS})

    def _fill_word(self, word: str, flat: Mapping[str, Any], values: Mapping[str, Any]) -> str:
        """Secrets are filled into the text between placeholders, so that no value is read as a template."""
        pieces, done = [], 0
        for found in _PLACEHOLDER.finditer(word):
            escaped, name = found.groups()
            pieces.append(self._secrets.fill(word[done : found.start()]))
            pieces.append(escaped or _text(values[name] if name in values else _param(flat, name)))
            done = found.end()
        pieces.append(self._secrets.fill(word[done:]))
        return "".join(map(str, pieces))

    def _lists(self, flat: Mapping[str, Any]) -> dict[str, list[str]]:
        lists: dict[str, list[str]] = {f"{{{name}}}": [] for name in LISTS}
        for key, value in flat.items():
            match None if self.places(key) else self.list_for(key, value):
                case "flags" | "switches" as name if isinstance(value, bool):
                    lists[f"{{{name}}}"] += _switch(key, value, self.form(key))
                case "flags":
                    lists["{flags}"].append(f"--{key}={_text(value)}")
                case "overrides":
                    lists["{overrides}"].append(f"{key}={self._override(key, value)}")
        return lists

    def _override(self, key: str, value: Any) -> str:
        if self._plain_lists or not isinstance(value, list | dict):
            return _hydra(value)
        # Isaac Lab 3 reads these keys itself, as Python literals, and keeps anything else as text.
        if self.runs("isaaclab") and key.startswith(("env.", "agent.")):
            return repr(value)
        return _hydra(value, like_python=True)


def with_stated_switches(sweep: Sweep) -> Sweep:
    """A sweep from an earlier release, with the `switches` that it was run with. Any other as it is."""
    if not sweep.command or not sweep.guesses:
        return sweep
    return sweep.model_copy(update={"switches": sweep.switches or Template.of(sweep).usual_form})


def _names(words: Sequence[str]) -> set[str]:
    return {found[2] for word in words for found in _PLACEHOLDER.finditer(word) if found[2]}


def _with_remaining(values: Mapping[str, Any], flat: Mapping[str, Any]) -> dict[str, Any]:
    """A param that is called `remaining` keeps its placeholder."""
    filled = {"remaining": values.get("steps"), **values}
    return {name: value for name, value in filled.items() if name != "remaining" or name not in flat}


def _switch(key: str, on: bool, form: SwitchForm) -> list[str]:
    if form == "value":
        return [f"--{key}={on}"]
    if on:
        return [f"--{key}"]
    return [f"--no-{key}"] if form == "negation" else []


def _split(line: str) -> list[str]:
    # A backslash that continues a line: YAML keeps the line break after it, or folds that to a space.
    line = re.sub(r"(?<=\s)\\\s", " ", line)
    try:
        words = shlex.split(line)
    except ValueError:
        raise InputError("a quotation mark is not closed. Close it, or write a list of words.") from None
    for word in filter(_SHELL_OPERATOR.fullmatch, words):
        if word in line.split():
            raise InputError(
                f"'{word}' needs a shell, and none is used. Output goes to the run's log. "
                "Put anything more in a file, and write 'bash train.sh {seed} {flags}'."
            )
    return words


def _param(flat: Mapping[str, Any], name: str) -> Any:
    if name in flat:
        return flat[name]
    if inside := {key[len(name) + 1 :]: value for key, value in flat.items() if key.startswith(f"{name}.")}:
        return nest(inside)
    raise InputError(
        f"{{{name}}} is not a param of every config. {suggest(name, [*VALUES, 'remaining', *LISTS, *flat])} "
        f"For the text itself, write {{{{{name}}}}}."
    )


def _text(value: Any) -> str:
    """True, False and None are spelt as W&B's agent passes them, which most scripts already read."""
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else str(value)


def _hydra(value: Any, like_python: bool = False) -> str:
    """In Hydra's override grammar, where a bare comma would start a sweep of its own.

    `like_python` chooses the spellings that are also Python literals, as far as Hydra has them.
    """
    if isinstance(value, list):
        return "[" + ",".join(_hydra(inner, like_python) for inner in value) + "]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{_hydra(inner, like_python)}" for key, inner in value.items()) + "}"
    if isinstance(value, bool) and like_python:
        return str(value)
    if not isinstance(value, str):
        return json.dumps(value) if value is None or isinstance(value, bool) else str(value)
    if not like_python and _HYDRA_TEXT.fullmatch(value) and not _HYDRA_VALUE.fullmatch(value):
        return value
    # Backslashes are doubled only where they come before a quotation mark.
    escaped = re.sub(r"(\\*)('|\Z)", lambda found: 2 * found[1] + (found[2] and "\\'"), value)
    return f"'{escaped}'"
