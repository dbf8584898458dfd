"""Errors that are the user's to fix. The command line prints them without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class SeedraceError(Exception):
    """The work could not be done; the message names the cause and the fix. Exit status 1."""


class InputError(SeedraceError):
    """A file, flag or param is wrong. Exit status 2."""


class ParamError(InputError):
    """One trainer param is wrong. `key` is its dotted path, which locates it in the sweep file."""

    def __init__(self, key: str, problem: str) -> None:
        super().__init__(key, problem)
        self.key = key
        self.problem = problem

    def __str__(self) -> str:
        return f"{self.key}: {self.problem}"


class Diverged(SeedraceError):
    """A trainer raises this from `step` when its numbers are no longer finite."""


def refuse_newer_format(stored: object, version: int, newest: int) -> None:
    if version > newest:
        raise InputError(
            f"{stored} has format {version}, and this seedrace reads up to {newest}. Upgrade seedrace."
        )


def suggest(name: str, valid: Iterable[str]) -> str:
    """A sentence that offers the nearest valid name, or lists some when none is near."""
    names = sorted(valid)
    by_lower = {candidate.lower(): candidate for candidate in names}
    if near := get_close_matches(name.lower(), by_lower, n=1, cutoff=0.6):
        return f"Did you mean '{by_lower[near[0]]}'?"
    if not names:
        return ""
    return f"Choose from: {', '.join(names[:30])}{', ...' if len(names) > 30 else ''}."
