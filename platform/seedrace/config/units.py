"""Durations and sizes as people write them, for sweep files and trainers' params. Both raise ValueError."""

import re
from contextlib import suppress
from typing import Annotated, Any

from pydantic import BeforeValidator, ByteSize, TypeAdapter, ValidationError

_SECONDS = {"ms": 1e-3, "s": 1, "m": 60, "h": 3600, "d": 86400}
_TERM = r"(\d+\.?\d*|\.\d+)\s*(ms|s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?)\s*"
_BYTES = TypeAdapter(ByteSize)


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
    """In bytes. GiB, Gi and G count in 1024s, as cards are sold; GB counts in 1000s; no unit is bytes."""
    spelt = written
    if isinstance(written, str):
        spelt = re.sub(r"(?<=[\d\s][kmgtpe])i?$", "ib", re.sub(r"\.(?!\d)", "", written.strip().lower()))
    with suppress(ValidationError):
        if (count := _BYTES.validate_python(spelt)) > 0:
            return int(count)
    raise ValueError(f"'{written}' is not a size. Write it with a unit, as 8GiB or 500MiB.")


Duration = Annotated[float, BeforeValidator(seconds)]
"""A pydantic field, in seconds."""
Size = Annotated[int, BeforeValidator(size)]
"""A pydantic field, in bytes."""
