"""What a run's folder or name tells: its seed, params such as `lr=0.1`, and the name that its seeds share."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from seedrace.comparison.sources.names import param_value

_DAY = r"(0[1-9]|1[0-2])-?(0[1-9]|[12]\d|3[01])"
_HOUR = r"([01]\d|2[0-3])[-:.]?[0-5]\d([-:.]?[0-5]\d)?"
_TIME = re.compile(
    rf"(?<![\d.=])(20\d\d[-_.]?\d\d[-_.]?\d\d([-_T /]{_HOUR})?|(\d\d-?)?{_DAY}[-_T]{_HOUR}|1\d{{9}})(?!\d)"
    r"|[A-Z][a-z]{2}\d\d_\d\d-\d\d-\d\d"
)
"""2026-03-14_09-05-00, 0314_0905, seconds since 1970, and PyTorch's Mar14_09-05-00."""
_LAYER_SIZES = re.compile(r"1024[-_](1024|2048)")
"""These would pass for 24 October."""
_SEED = re.compile(r"(?<![^-_/, ])(?:seed[-_=]?|s)(\d+)(?![^-_/, ])|__(\d+)__(?=1\d{9}$)", re.IGNORECASE)
_PAIR = re.compile(r"([A-Za-z][\w.]*?)=([^,/ ]+?)(?=$|[,/ ]|_+[A-Za-z][\w.]*=|(?<=\d)_)")
_NUMBERED = re.compile(r"(?P<stem>.*?)(?P<mark>^|[-_/ ]|(?<=run)|(?<=trial)|(?<=rep))(?P<number>\d{1,3})")
_COUNTED = re.compile(
    r"(.*[-_/ ])?(run|trial|rep|repeat|version|\w*PPO|A2C|(QR)?DQN|SAC|TD3|DDPG|TQC|TRPO|ARS|CrossQ|\w+-v\d+)"
)
"""Stable-Baselines3 numbers an algorithm's runs, RL Zoo an environment's, and Lightning its versions."""


def params_in_names(names: Sequence[str]) -> list[dict[str, Any]]:
    """For each run, any `key=value` and `seed` in its name, and as `name` the rest, which seeds share."""
    found = [_params_in(name) for name in names]
    numbered = defaultdict(list)
    for params in found:
        if "seed" not in params and (match := _NUMBERED.fullmatch(params["name"])):
            numbered[match["stem"], match["mark"]].append((int(match["number"]), params))
    for (stem, mark), runs in numbered.items():
        stated = mark == "/" or bool(_COUNTED.fullmatch(stem))
        if _is_a_counter([number for number, _ in runs], stated=stated, alone=len(runs) == len(found)):
            for _, params in runs:
                params["name"] = stem
    return found


def _is_a_counter(numbers: Sequence[int], *, stated: bool, alone: bool) -> bool:
    """`new_1`, `new_2` and `new_4` are repeats, less one that was deleted. `batch_32` and `batch_64` are not.

    Nor are `layers_1` and `layers_2` if they are `alone`, since there would be nothing to compare them with.
    """
    dense = max(numbers) - min(numbers) <= 1.5 * len(numbers)
    if stated:
        return dense or max(numbers) < 16
    return dense and min(numbers) <= 1 and not alone


def _params_in(name: str) -> dict[str, Any]:
    params: dict[str, Any] = {}
    if seed := _SEED.search(name):
        params["seed"] = int(seed[1] or seed[2])
        name = f"{name[: seed.start()]}/{name[seed.end() :]}"
    name = _TIME.sub(lambda time: time[0] if _LAYER_SIZES.fullmatch(time[0]) else "/", name)
    name = re.sub(r"[-_, ]*/[-_/, ]*", "/", name).strip("/")
    return {key: param_value(value) for key, value in _PAIR.findall(name)} | params | {"name": name}
