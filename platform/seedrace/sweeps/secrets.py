"""Planning a sweep that has secrets: all must be at hand, and the plan must show none."""

import os
from collections.abc import Callable
from dataclasses import replace

from seedrace.config.keys import leaves
from seedrace.config.loading import SweepFile
from seedrace.config.secrets import (
    SECTIONS,
    is_variable,
    only_secrets_differ,
    stand_ins,
    variable_name,
    why_missing,
)
from seedrace.config.sweep import Sweep
from seedrace.errors import InputError
from seedrace.trainers.interface import Plan


def with_secrets(file: SweepFile, *, starting: bool) -> tuple[SweepFile, list[str]]:
    """(the file with its sweep's secrets ready to fill, warnings). Raises InputError if one is missing.

    An unset variable is only a warning in `check`, since the sweep may be run elsewhere.
    """
    sweep, warnings = file.sweep.with_variables(os.environ), []
    written = sweep.model_dump(include=set(SECTIONS))
    for key, value in _entries(written):
        for stand_in in sweep.secrets.missing(value):
            if starting or not is_variable(stand_in):
                raise file.document.error(key, why_missing(stand_in))
            warnings.append(f"{key}: {why_missing(stand_in)}")
    as_written = {variable_name(each): each for each in stand_ins(written) if is_variable(each)}
    return replace(file, sweep=sweep.with_variables({**as_written, **os.environ})), warnings


def concealed_plan(file: SweepFile, ask_trainer: Callable[[], Plan]) -> Plan:
    """A trainer plans with the real values, and may repeat them in what it says."""
    conceal = file.sweep.secrets.conceal
    try:
        plan = ask_trainer()
    except Exception as error:
        if conceal(str(error)) == str(error):
            raise
        raise InputError(conceal(str(error))) from None
    return Plan(**conceal(vars(plan)))


def renewed_keys(stored: Sweep, given: Sweep) -> list[str]:
    """The keys that differ at most in their secrets, which a resume allows, since a token may expire.

    Searched secrets are not among them: each is part of a config.
    """
    old, new = (dict(leaves(sweep.model_dump(include={"command", "params"}))) for sweep in (stored, given))
    return [key for key in old.keys() & new.keys() if only_secrets_differ(old[key], new[key])]


def _entries(sections: dict[str, object]) -> list[tuple[str, object]]:
    """By the key that a message should name: `command`, or one such as `params.hf_token`."""
    entries: list[tuple[str, object]] = []
    for section, written in sections.items():
        if isinstance(written, dict):
            entries += [(f"{section}.{key}", value) for key, value in written.items()]
        else:
            entries.append((section, written))
    return entries
