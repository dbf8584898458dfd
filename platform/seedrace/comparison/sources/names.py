"""The names that tools give to columns, params and runs, and the names that users type for them."""

import json
import math
import re
import unicodedata
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

from seedrace.errors import InputError, suggest
from seedrace.results.formatting import listing

DECLARED_PREFIXES = ("params.", "params_", "config/", "config.")
"""MLflow, Optuna, Tune and W&B mark a column as a param with these."""
PARAM_PREFIXES = (*DECLARED_PREFIXES, "tags.", "user_attrs_")
METRIC_PREFIXES = ("metrics.", "last.", "summary/", "summary.")

_SEED = re.compile(r"(.*[./ ])?(seed|random state)")
_BOOKKEEPING = re.compile(
    r"(.*[./ ])?(host(name)?|node( ip)?|pid|device|gpu id|user|date(time)?|time(stamp)?|created|runtime)"
    r"|folder|(seedrace|mlflow|wandb)[./].*"
)


class UnknownName(InputError):
    def __init__(self, message: str, choices: Collection[str] = ()) -> None:
        super().__init__(message)
        self.choices = choices


def unprefixed(name: str) -> str:
    prefix = next((prefix for prefix in PARAM_PREFIXES + METRIC_PREFIXES if name.startswith(prefix)), "")
    return name.removeprefix(prefix)


@lru_cache(maxsize=4096)
def bare(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", unprefixed(name.strip().lower().lstrip("# "))).strip()


def is_seed(name: str) -> bool:
    return bool(_SEED.fullmatch(bare(name)))


def is_bookkeeping(name: str) -> bool:
    """Whether it says where and when a run trained, and not how."""
    return bool(_BOOKKEEPING.fullmatch(bare(name)))


def matches(name: str, names: Collection[str], prefixes: Sequence[str]) -> list[str]:
    """Best first: as written, then with each prefix, then in any spelling."""
    exact = [prefix + name for prefix in ("", *prefixes) if prefix + name in names]
    return exact or [other for other in names if other and bare(other) == bare(name)]


def find(name: str, names: Collection[str], missing: str, prefixes: Sequence[str] = ()) -> str:
    """The best match, or the one name that ends so, as `charts/return` does. `missing` starts the error."""
    if found := matches(name, names, prefixes):
        return found[0]
    nested = {other for other in names if bare(other).endswith((f"/{bare(name)}", f".{bare(name)}"))}
    if len(nested) == 1:
        return nested.pop()
    nested = nested or {other for other in names if bare(other).startswith(f"{bare(name)}/")}
    choices = {unprefixed(other) for other in nested or names if other}
    hint = f"Write it in full: {listing(sorted(choices))}." if nested else suggest(unprefixed(name), choices)
    raise UnknownName(f"{missing} '{name}'. {hint}".strip(), names)


def param_value(text: str, number: Callable[[str], float] = float) -> Any:
    """The same however it is spelt. Text stays text."""
    if text.lower() in ("", "true", "false", "null"):
        return json.loads(text.lower() or "null")
    with suppress(ValueError):
        if re.fullmatch(r"[+-]?\d{1,40}", text):  # A float would merge long seeds.
            return int(text)
        if "_" not in text and math.isfinite(value := number(text)):
            value = float(f"{value:.15g}")  # A spreadsheet keeps 15 digits.
            return int(value) if value.is_integer() and abs(value) < 1e15 else value
    with suppress(ValueError, RecursionError):
        if text[0] in '[{"':
            return json.loads(text)
    return unicodedata.normalize("NFC", text)


def seed_key(params: Sequence[Mapping[str, Any]]) -> str | None:
    """The param that holds the runs' seeds. A config may have several, of which most are never set."""
    keys = sorted({key for each in params for key in each if is_seed(key)}, key=lambda key: (len(key), key))
    varying = (key for key in keys if len({repr(each.get(key)) for each in params}) > 1)
    return next(varying, "seed" if "seed" in keys else None)
