"""Durations and sizes as people write them. The parsers raise ValueError."""

import re
from typing import Any

_SECONDS = {"ms": 1e-3, "s": 1, "m": 60, "h": 3600, "d": 86400}
_TERM = r"(\d+\.?\d*|\.\d+)\s*(ms|s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?)\s*"


def seconds(written: Any) -> float:
    text = str(written).strip().lower()
    total = 0.0
    if type(written) in (int, float) or text.isdigit():
        total = float(written)
    elif re.fullmatch(f"(?:{_TERM})+", text):
        terms = re.findall(_TERM, text)
        total = sum(float(count) * _SECONDS[unit if unit == "ms" else unit[0]] for count, unit in terms)
    elif clock := re.fullmatch(r"(\d+):(\d\d):(\d\d)", text):
        total = int(clock[1]) * 3600 + int(clock[2]) * 60 + int(clock[3])
    if not 0 < total < 1e9:
        raise ValueError(f"'{written}' is not a duration. Write it as 90s, 30m or 1h30m.")
    return float(total)


def size(written: Any) -> int:
    """In bytes. GiB, Gi and G count in 1024s, as cards are sold; GB counts in 1000s."""
    match = re.fullmatch(r"(\d+\.?\d*)\s*([mgt])(ib|i|b|)", str(written).strip().lower())
    if not match or float(match[1]) == 0:
        raise ValueError(f"'{written}' is not a size. Write it with a unit, as 8GiB or 500MiB.")
    return int(float(match[1]) * (1000 if match[3] == "b" else 1024) ** ("mgt".index(match[2]) + 2))
