"""Which of the values that runs carry are params, and when two values are the same."""

import json
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from seedrace.comparison.sources import names
from seedrace.comparison.sources.runs import Run

_LABEL = re.compile(r"(.*[./ ])?(name|id|uuid|tag|dir|logdir|folder|path|file|url|group)")
_REPEAT = re.compile(r"(repeat|rep|repetition|replicate|replica|trial|run)( (index|idx|number|num|no|id))?")
"""Not nested, since `env.repeat` and `action_repeat` are params."""
_LOG_OPTION = re.compile(
    r"(.*[./])?(verbose|verbosity|quiet|debug|track|progress( bar)?|render( mode)?|use (wandb|tensorboard|tb)"
    r"|(log|logging|print|save|checkpoint|ckpt|video) (interval|every|freq|frequency|level|model|length)"
    r"|(capture |record |save )?videos?|(log|tensorboard) (folder|log)|(wandb|tensorboard|neptune|hf)( .*)?)"
    r"|logger([./ ].*)?"
)
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]{6,}")


def value_of(run: Run, key: str) -> str:
    """In a form that can be compared and hashed."""
    return json.dumps(run.params.get(key))


def split(runs: Sequence[Run], keys: Sequence[str]) -> list[list[Run]]:
    groups = defaultdict(list)
    for run in runs:
        groups[tuple(value_of(run, key) for key in keys)].append(run)
    return list(groups.values())


def differing(runs: Sequence[Run], keys: Sequence[str]) -> list[str]:
    return [key for key in keys if any(run.params.get(key) != runs[0].params.get(key) for run in runs)]


def is_log_option(key: str) -> bool:
    return bool(_LOG_OPTION.fullmatch(names.bare(key)))


def is_label(key: str, runs: Sequence[Run]) -> bool:
    """Whether it names single runs, or only restates their seeds, as `run_name: seed3` does."""
    if not _LABEL.fullmatch(names.bare(key)):
        return False
    groups = split(runs, [key])
    seeds = {repr(run.seed) for run in runs}
    by_seed = all(len(group) > 1 and len({repr(run.seed) for run in group}) == 1 for group in groups)
    folders = {repr(run.params.get("folder", index)) for index, run in enumerate(runs)}  # Starts share one.
    return len(groups) == len(folders) or (by_seed and len(groups) == len(seeds))


def is_repeat_number(key: str, runs: Sequence[Run]) -> bool:
    values = [run.params.get(key) for run in runs]
    if not (_REPEAT.fullmatch(names.bare(key)) and all(type(value) is int for value in values)):
        return False
    numbers: set[Any] = set(values)
    return min(numbers) in (0, 1) and max(numbers) - min(numbers) < len(numbers)


def without_addresses(runs: Sequence[Run]) -> tuple[list[Run], list[str]]:
    """(the runs, the keys that had one). Python prints a function with its address, new in each run."""
    keys: dict[str, None] = {}
    cleaned = []
    for run in runs:
        params = {}
        for key, value in run.params.items():
            if isinstance(value, str | list) and _ADDRESS.search(text := json.dumps(value)):
                keys[key] = None
                value = json.loads(_ADDRESS.sub("", text))
            params[_ADDRESS.sub("", key) if "0x" in key else key] = value
        cleaned.append(replace(run, params=params))
    return cleaned, list(keys)


def respellings(runs: Sequence[Run], key: str) -> dict[str, str]:
    """From each rarer spelling of a value, such as `ADAM` or `adam.`, to its commonest."""
    counts = Counter(value for run in runs if isinstance(value := run.params.get(key), str))
    commonest: dict[str, str] = {}
    pairs = ((text, commonest.setdefault(_folded(text), text)) for text, _ in counts.most_common())
    return {text: usual for text, usual in pairs if text != usual}


def _folded(text: str) -> str:
    """Marks beside digits are kept, since `1-10` is not `11-0`, and neither is `1.5` `15`."""
    letters = unicodedata.normalize("NFKD", text).casefold()
    visible = "".join(each for each in letters if unicodedata.category(each) not in ("Cf", "Mn"))
    spaced = re.sub(r"[\s_\u2010-\u2015-]+", "-", visible.strip().strip("'\"").rstrip(".,;:"))
    return (
        re.sub(r"(?<=[^\W\d])-(?=\w)|(?<=\w)-(?=[^\W\d])|(?<=,)-", "", spaced)
        if visible.strip("-_.")
        else text
    )
