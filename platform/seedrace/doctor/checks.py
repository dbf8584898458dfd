"""What a check gives."""

import traceback
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from seedrace.errors import SeedraceError
from seedrace.redaction import redact


@dataclass(frozen=True)
class Check:
    name: str
    node: str
    ok: bool
    detail: str
    fix: str | None = None

    def needed(self, by_the_sweep: bool) -> Self:
        """A failure that would not stop the sweep passes, and keeps its fix."""
        if self.ok or by_the_sweep:
            return self
        return replace(self, ok=True, detail=f"Not needed here, and does not work: {self.detail}")


def attempt(name: str, node: str, fix: str, action: Callable[[], str]) -> Check:
    """`action` returns what it found, or raises."""
    try:
        return Check(name, node, True, redact(action()))
    except (Exception, SystemExit) as error:  # Whatever a driver, a server or the user's code raises.
        return Check(name, node, False, describe(error), fix)


def describe(error: BaseException, conceal: Callable[[str], str] = str) -> str:
    text = redact(conceal(str(error)).strip())[:2000].encode(errors="backslashreplace").decode()
    if isinstance(error, SeedraceError):
        return text
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {text} ({Path(frame.filename).name}:{frame.lineno})"
