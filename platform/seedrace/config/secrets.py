"""The values that a sweep uses and never stores.

A sweep holds a stand-in for each: `{env:NAME}` as the user wrote it, or a mask in place of a secret that was
written out. So whatever is made from a sweep is safe to store and show. `Secrets` holds the values, in memory
only, and fills them in when a trainer is built.

A mask ends in a salted hash, so that runs with equal secrets can be matched. The salt is random, and only the
sweep's header stores it. A report, an export or MLflow therefore gives no way to test a guess.
"""

import hashlib
import json
import os
import re
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any
from urllib.parse import quote, unquote

from seedrace.config.keys import texts_in
from seedrace.errors import InputError
from seedrace.redaction import MASK, hide_secrets, is_secret, names_a_secret

SECTIONS = ("command", "resume", "params", "search", "across", "baseline")
"""The keys of a sweep that reach a trainer."""
SHORT = 8
"""A value of fewer characters may occur in any text by chance."""
SALT = os.urandom(16).hex()
"""Of the masks that this process makes. `Secrets.masks_for` gives those of a stored sweep's salt."""

_MASK = r"\*\*\*[0-9a-f]{8}"
_BARE_MASK = r"\A\*\*\*\Z|(?<=://)\*\*\*(?=@)|(?<=\w=)\*\*\*(?![*\w])"
"""As messages show a secret, and as earlier releases stored one."""
# {{env:NAME}} is the text {env:NAME}, and ${env:NAME} is Hydra's.
_STAND_IN = re.compile(rf"\{{(?P<escaped>\{{env:\w+\}})\}}|(?<!\$)\{{env:\w+\}}|{_MASK}|{_BARE_MASK}")
_SHELL_WORD = re.compile(r"""(?:[^\s'"\\]|\\\S|(?<=\S)\\ |'[^']*'|"(?:\\.|[^"\\])*")+""")
_PARAM_AS_PASSWORD = re.compile(r"://[^\s/]*:\{([\w.-]+)\}@")


@dataclass(frozen=True)
class Secrets:
    values: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """By stand-in."""

    def __bool__(self) -> bool:
        return bool(self.values)

    def __or__(self, other: "Secrets") -> "Secrets":
        return Secrets({**self.values, **other.values})

    def with_variables(self, data: Any, environment: Mapping[str, str | None]) -> "Secrets":
        """Adds the value of each `{env:NAME}` in `data` that is set."""
        found = {each: environment.get(variable_name(each)) for each in stand_ins(data) if is_variable(each)}
        return self | Secrets({each: value for each, value in found.items() if value is not None})

    def masks_for(self, salt: str) -> dict[str, str]:
        """By each mask, the one that its secret has with another salt."""
        masks = (each for each in self.values if not is_variable(each))
        return {mask: _mask_of(str(self.values[mask]), salt) for mask in masks}

    def missing(self, data: Any) -> list[str]:
        """The stand-ins in `data` that have no value."""
        return [each for each in stand_ins(data) if each not in self.values]

    def fill(self, data: Any) -> Any:
        """`data` with the values in place of the stand-ins. Raises InputError if one has none."""
        for stand_in in self.missing(data):
            raise InputError(why_missing(stand_in))

        def filled(text: str) -> Any:
            if text in self.values:  # A password may be a number.
                return self.values[text]
            return _STAND_IN.sub(lambda found: found["escaped"] or str(self.values[found[0]]), text)

        return _with_texts(data, filled)

    def conceal(self, data: Any) -> Any:
        """`data` with the stand-ins in place of the values, for what a trainer prints or raises."""
        if not self._spellings:
            return data
        return _with_texts(data, lambda text: self._pattern.sub(self._stand_in_for, text))

    def telltales(self, sections: Mapping[str, Any]) -> set[bytes]:
        """The spellings by which to find in a file the secrets that a run of these `sections` gets."""
        spellings = (text for value in self._true_secrets(sections) for text in _spellings(value))
        return {os.fsencode(text) for text in spellings if len(text) >= SHORT}

    def settings(self, sections: Mapping[str, Any], salt: str) -> dict[str, str]:
        """A hash for each variable that is no secret. It may be a path or a rate, which changes results."""
        variables = {each: value for each, value in self.values.items() if is_variable(each)}
        secrets = self._true_secrets(sections) if variables else []
        return {
            each: _mask_of(value, salt)
            for each, value in variables.items()
            if not any(_is_part_of(value, secret) for secret in secrets)
        }

    def _true_secrets(self, sections: Mapping[str, Any]) -> list[str]:
        """A variable is one only if its name, its value or its place in `sections` is a secret's."""
        variables = {variable_name(each): value for each, value in self.values.items() if is_variable(each)}
        written = [value for each, value in self.values.items() if not is_variable(each)]
        _, by_name = lift({"params": variables})
        _, by_place = lift(self.fill(dict(sections)))
        return [str(value) for value in (*written, *by_name.values.values(), *by_place.values.values())]

    @cached_property
    def _spellings(self) -> dict[str, str]:
        """The stand-in for each way in which a value may be printed."""
        return {
            spelling: stand_in
            for stand_in, value in self.values.items()
            if _is_worth_concealing(stand_in, str(value))
            for spelling in _spellings(str(value))
        }

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        longest_first = sorted(self._spellings, key=len, reverse=True)
        whole = [
            re.escape(text) if len(text) >= SHORT else rf"(?<![^\W_]){re.escape(text)}(?![^\W_])"
            for text in longest_first
        ]
        # A message that was shortened may end within a value.
        cut = [rf"{re.escape(text[:SHORT])}\S*$" for text in longest_first if len(text) > SHORT]
        return re.compile("|".join([*whole, *cut]), re.MULTILINE)

    def _stand_in_for(self, found: re.Match[str]) -> str:
        text = found[0]
        if text in self._spellings:
            return self._spellings[text]
        for spelling, stand_in in self._spellings.items():
            if spelling.startswith(text):
                return stand_in
        return text[0] + self._pattern.sub(self._stand_in_for, text[1:])  # It only began like a value.


def lift(sections: Mapping[str, Any]) -> tuple[dict[str, Any], Secrets]:
    """A sweep's keys with a mask in place of each secret that is written out, and those secrets."""
    lifter, lifted = _Lifter(), dict(sections)
    for name in SECTIONS:
        if name not in sections:
            continue
        if name in ("command", "resume"):
            lifted[name] = lifter.command(sections[name])
        else:
            lifted[name] = lifter.param("", sections[name], searched=name == "search")
    return lifted, Secrets(lifter.values)


def stand_ins(data: Any) -> list[str]:
    found = (each for text in texts_in(data) for each in _STAND_IN.finditer(text))
    return list(dict.fromkeys(each[0] for each in found if not each["escaped"]))


def with_masks(data: Any, masks: Mapping[str, str]) -> Any:
    """`data` with each mask replaced as `masks` says."""
    return _with_texts(data, lambda text: re.sub(_MASK, lambda found: masks.get(found[0], found[0]), text))


def is_variable(stand_in: str) -> bool:
    return not stand_in.startswith(MASK)


def variable_name(stand_in: str) -> str:
    return stand_in.removeprefix("{env:").removesuffix("}")


def why_missing(stand_in: str) -> str:
    if is_variable(stand_in):
        return f"{stand_in} has no value. Set {variable_name(stand_in)} where you start seedrace."
    return (
        f"{stand_in} is the mask of a password or token, which is never stored. "
        "Write {env:NAME} in its place in the sweep file, set NAME, and give that file to `seedrace run`."
    )


def only_secrets_differ(stored: Any, given: Any) -> bool:
    """Whether `given` is `stored` with other secrets where that has masks, as after a key is renewed."""
    if isinstance(stored, list) and isinstance(given, list):
        return len(stored) == len(given) and all(map(only_secrets_differ, stored, given))
    if not isinstance(stored, str) or not isinstance(given, str):
        return repr(stored) == repr(given)
    around_masks = re.split(f"{_MASK}|{_BARE_MASK}", stored)
    # Earlier releases also masked the container in abfss://container@account.
    secret = rf"(?:(?:[\w.-]+:)?\{{env:\w+\}}|{_MASK}|(?<=://)[\w.-]+(?=@))"
    return stored == given or bool(re.fullmatch(secret.join(map(re.escape, around_masks)), given))


@cache
def _mask_of(secret: str, salt: str) -> str:
    """The hash is slow, as a password's should be, since whoever can read the sweep folder has the salt."""
    digest = hashlib.scrypt(secret.encode(errors="replace"), salt=salt.encode(), n=1 << 14, r=8, p=1, dklen=4)
    return MASK + digest.hex()


class _Lifter:
    def __init__(self) -> None:
        self.values: dict[str, Any] = {}
        self._secret_params: set[str] = set()
        """Those that the command places where a secret goes, as in `--hf-token {login}`."""

    def command(self, command: Any) -> Any:
        before = ""

        def in_list(word: Any) -> Any:
            nonlocal before
            option, before = before, str(word)
            lifted = self._word(option, str(word))
            return word if lifted == str(word) else lifted

        def in_line(found: re.Match[str]) -> str:
            (word,) = shlex.split(found[0])
            lifted = str(in_list(word))
            if lifted == word:
                return found[0]
            return shlex.quote(lifted) if re.search(r"""[\s'"\\]""", lifted) else lifted

        if isinstance(command, list):
            return list(map(in_list, command))
        return _SHELL_WORD.sub(in_line, command) if isinstance(command, str) else command

    def param(self, key: str, value: Any, *, searched: bool = False) -> Any:
        if isinstance(value, list):
            return [self.param(key, each, searched=searched) for each in value]
        if isinstance(value, dict):
            return self._mapping(key, value, searched)
        if isinstance(value, str):
            named = "password" if key in self._secret_params else key
            return self._hide(value) if is_secret(named, value) else hide_secrets(value, self._hide)
        is_long_number = type(value) is int and value > 999
        return (
            self._hide(value) if is_long_number and "pass" in key.lower() and names_a_secret(key) else value
        )

    def _mapping(self, key: str, mapping: dict[Any, Any], searched: bool) -> Any:
        if len(mapping) == 1:
            ((name, inner),) = mapping.items()
            if inner is None and re.fullmatch(r"env:\w+", str(name)):  # As YAML reads an unquoted {env:NAME}.
                return f"{{{name}}}"
            if searched and key and isinstance(inner, list):  # `name` is the kind of search, such as grid.
                return {name: self.param("" if name == "cases" else key, inner, searched=True)}
        return {
            name: self.param(f"{key}.{name}".lstrip("."), inner, searched=searched)
            for name, inner in mapping.items()
        }

    def _word(self, before: str, word: str) -> str:
        self._secret_params.update(_PARAM_AS_PASSWORD.findall(word))
        follows_an_option = before.startswith("-") and "=" not in before and not word.startswith("--")
        if follows_an_option and self._is_secret(before, word):
            return self._hide(word)
        name, _, value = word.partition("=")
        if re.fullmatch(r"[\w.+-]+", name) and self._is_secret(name, value):
            return f"{name}={self._hide(value)}"
        return hide_secrets(word, self._hide)

    def _is_secret(self, name: str, value: str) -> bool:
        if value.startswith("{") and (names_a_secret(name) or name == "--token"):
            self._secret_params.add(value.strip("{}"))
        return is_secret(name, value)

    def _hide(self, secret: Any) -> str:
        mask = _mask_of(str(secret), SALT)
        self.values[mask] = secret
        return mask


def _is_part_of(value: str, secret: str) -> bool:
    """A secret may be a variable, the password in a login, or the login in a variable's URI."""
    return value == secret or value in secret.split(":") or f"{secret}@" in value or f"={secret}" in value


def _is_worth_concealing(stand_in: str, value: str) -> bool:
    """A variable need not be a secret, and concealing a 4 or a `cpu` would garble a log."""
    if not value or value == stand_in:
        return False
    if not is_variable(stand_in) or names_a_secret(variable_name(stand_in)):
        return True
    return len(value) >= SHORT and not re.fullmatch(r"[\d.e+-]+", value)


def _spellings(value: str) -> set[str]:
    """As it is, as Python, JSON, a shell and a URI escape it, and its parts: lines, or user and password."""
    user, colon, password = value.partition(":")
    parts = [*value.splitlines(), *([user] if colon else [])]
    texts = {value, *(part for part in parts if len(part) >= 2 * SHORT)}
    if len(password) >= SHORT // 2:
        texts |= {password, unquote(password)}
    spellings = set()
    for text in texts:
        as_uri = quote(text, safe="", errors="replace")
        spellings |= {text, repr(text)[1:-1], json.dumps(text)[1:-1], text.replace("'", "\\'"), as_uri}
    return spellings


def _with_texts(data: Any, change: Callable[[str], Any]) -> Any:
    if isinstance(data, dict):
        return {key: _with_texts(inner, change) for key, inner in data.items()}
    if isinstance(data, list):
        return [_with_texts(inner, change) for inner in data]
    return change(data) if isinstance(data, str) else data
