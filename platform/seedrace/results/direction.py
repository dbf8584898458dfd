"""Whether higher or lower is better, where neither the user nor the source says."""

import re
from typing import Literal

from seedrace.errors import InputError

_HIGHER_IS_BETTER = {"return", "reward", "success", "score", "accuracy"}
_SOMETHING_ELSE = {
    *("loss", "error", "err", "mse", "mae", "rmse", "nll", "cost", "penalty", "regret", "gap", "drop"),
    *("std", "stdev", "stddev", "sd", "sem", "var", "variance", "spread", "range", "noise", "entropy", "kl"),
    *(
        "time",
        "second",
        "step",
        "latency",
        "length",
        "len",
        "to",
        "until",
        "distance",
        "dist",
        "rank",
        "code",
    ),
    *("neg", "negative", "minus", "inverse", "no", "non", "not", "fail", "failure", "collision", "risk"),
    *("fid", "brier", "anomaly", "z"),
}
"""Beside one of these, as in `reward_loss` or `time_to_success`, the name no longer says it plainly."""


def mode_for(metric: str) -> Literal["max"]:
    words = {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", metric)}
    words |= {word.removesuffix(ending) for word in words for ending in ("s", "es")}
    if words & _HIGHER_IS_BETTER and not words & _SOMETHING_ELSE:
        return "max"
    raise InputError(f"Is a higher or a lower '{metric}' better? Say which with --mode max or --mode min.")
