"""A task's own measure of success. No config declares what it logs, so this reads the task's source."""

import inspect
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

from seedrace.trainers.isaaclab_ppo.task import Task

SUCCESS_RATE = "Metrics/success_rate"
_LOGS_SUCCESS = re.compile(f"""["']{SUCCESS_RATE}["']""")
_LOGGED_VALUE = re.compile(rf"""{_LOGS_SUCCESS.pattern}\]?\s*[=:][\s(]*(.*)""")
_REDUCTIONS = re.compile(r"#.*|\[[^]]*\]|torch\.mean|\.\w+\(\)|[(),\s]")
"""Comments, indexing, casts, means and brackets."""
_SURVIVAL = re.compile(r"[\w.]*(time_?outs?|surviv\w*)|~[\w.]*terminated")


@dataclass(frozen=True)
class Success:
    metric: str
    is_survival: bool = False
    """It only counts episodes that reach the time limit, which a robot that does nothing may do."""


def measure_of_success(task: Task) -> Success | None:
    if sources := list(_sources_that_log_success(task)):
        return Success(SUCCESS_RATE, is_survival=all(map(logs_survival, sources)))
    return Success("Episode_Termination/success") if "success" in task.terms("terminations") else None


def logs_survival(source: str) -> bool:
    """Whether the success rate that it logs last is "timed out" or "not terminated", and nothing more."""
    if not (logged := _LOGGED_VALUE.findall(source)):
        return False
    value = _REDUCTIONS.sub("", logged[-1])
    if assigned := re.findall(rf"(?m)^\s*{re.escape(value)} = (.*)", source):
        value = _REDUCTIONS.sub("", assigned[-1])
    return bool(_SURVIVAL.fullmatch(value))


def _sources_that_log_success(task: Task) -> Iterator[str]:
    from gymnasium import spec

    env_class: Any = spec(task.id).entry_point
    if _LOGS_SUCCESS.search(source := _source(env_class)):
        yield source
    for manager in ("commands", "rewards", "terminations", "events", "curriculum"):
        for term in task.terms(manager).values():
            source = _source(getattr(term, "class_type", None) or getattr(term, "func", None))
            options = getattr(term, "params", vars(term))
            has_threshold = any(
                re.search("success.*threshold", key) for key in options if options[key] is not None
            )
            # A term that takes a threshold of success logs nothing without one.
            if _LOGS_SUCCESS.search(source) and (has_threshold or "success_threshold" not in source):
                yield source


@cache
def _source(code: Any) -> str:
    """Of a function, or of a class and its bases. Empty for one that only a running simulator can import."""
    from isaaclab.utils.string import string_to_callable

    try:
        code = string_to_callable(str(code)) if isinstance(code, str) else code
        if isinstance(code, type) and len(code.__mro__) > 1:
            return "".join(map(_source, code.__bases__)) + inspect.getsource(code)
        return inspect.getsource(code)
    except (AttributeError, ImportError, OSError, TypeError, ValueError):
        return ""
