"""Sweep folders from earlier releases. Readers upgrade them in memory, and only a driver writes.

Format 1 has no journal index, so `unindexed.py` checks it for gaps. Formats 1 and 2 lack some kinds of
event and some fields, whose defaults keep the meaning that those folders had.
"""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from seedrace.config.header import Header
from seedrace.config.secrets import lift
from seedrace.config.sweep import Sweep
from seedrace.race.events import Event, Look, Risks

_FORMAT_2_LOOKS = (3, 5, 8, 12, 20, 32, 50, 80, 125, 200, 320, 500, 800)
_GRPO_DEFAULTS = {"noise": 0.2, "learning_rate": 1e-3}
_WRITTEN = re.compile(
    r"(?i)(^|[-_.])(out(put)?|log|save|result|run|work|exp|tensorboard|tb)s?[-_.]?(dir|folder|path|file|root|to)?$"
)
_TAKES_A_FOLDER = re.compile(r"(?i)(dir|directory|folder|path|root|data|dataset)s?$")


def header(stored: dict[str, Any]) -> Header:
    """A sweep that began before format 3 keeps its scores, its defaults and its reading of a command."""
    if stored["format"] < 3:
        stored = stored | {"scores_by_count": True, "states_words": False}
    upgraded = Header.model_validate(stored)
    if stored["format"] < 3:
        upgraded.kept_defaults |= _changed_defaults(upgraded.sweep)
        upgraded.sweep = upgraded.sweep.with_defaults(upgraded.kept_defaults)
    if not upgraded.states_words:
        upgraded.sweep = upgraded.sweep.guessing()
        # Those releases stored the secrets that only their names give away.
        masked, _ = lift({"command": upgraded.sweep.command, "params": upgraded.configs})
        upgraded.configs = masked["params"]
        upgraded.arguments = upgraded.sweep.secrets.conceal(upgraded.arguments)
    return upgraded


def _changed_defaults(sweep: Sweep) -> dict[str, Any]:
    """Before format 3, GRPO fine-tuned with the noise and the rate that it trains a new policy with."""
    given = {*sweep.params, *sweep.searched}
    if sweep.trainer != "grpo" or not given & {"checkpoint", "cloning", "cloning.demonstrations"}:
        return {}
    return {key: value for key, value in _GRPO_DEFAULTS.items() if key not in given}


def was_an_input(before: str, word: str, path: Path, cwd: Path | None) -> bool:
    """Whether releases before format 3 gave a run the user's own `path`, which `word` of a command names.

    They went by the option's name, in `word` or `before` it. A new run must get what the earlier ones got.
    """
    option, equals, text = word.partition("=")
    if not equals:
        option, text = before if re.fullmatch(r"-[^=]+", before) else "", word
    if text.startswith("~/"):
        return True
    if not path.exists() or _WRITTEN.search(option) or (cwd and (cwd / text).exists()):
        return False
    if not path.is_dir():
        return True
    return not _WRITTEN.search(Path(text).name) and bool("/" in text or _TAKES_A_FOLDER.search(option))


def event(stored: Event) -> Event:
    """A look of format 2 keeps the error rates with which it was judged."""
    if not isinstance(stored, Look) or stored.risks:
        return stored
    share = 0.05 / (1 + sum(1.2 * seeds <= stored.limit for seeds in _FORMAT_2_LOOKS))
    return replace(stored, risks=Risks(significance=share, bound=share / 2))
