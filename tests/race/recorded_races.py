"""Generated races, and what replay decides in each. Run this file to record the decisions again."""

import json
from pathlib import Path

import numpy as np

import seedrace

RECORD = Path(__file__).with_suffix(".json")
KINDS = {
    "asha": {},
    "asha off": {"asha": False, "seeds": 3},
    "two rungs": {"asha": {"rungs": [0.3, 0.6], "protect": 2}, "seeds": {"start": 1}},
    "budget": {"budget": 14},
    "tolerance": {"tolerance": "15%"},
    "budget and tolerance": {"budget": 40, "tolerance": 0.4},
    "across": {},
    "across and budget": {"budget": 30},
    "ahead": {"seeds": {"ahead": True}},
}
SIZES = [(2, 1), (5, 2), (12, 1), (12, 4), (24, 3), (24, 32), (48, 4), (48, 8)]
"""(configs, workers)."""


def decisions(kind, configs, workers):
    generator = np.random.default_rng([configs, workers])
    x = generator.random((configs, 2))
    quality = 3 - 6 * (x[:, 0] - 0.3) ** 2 + x[:, 1]
    shape = (configs, 2 if "across" in kind else 1, 20)
    levels = quality[:, None, None] + 0.5 * generator.normal(size=shape)
    rates = generator.uniform(2, 8, size=(configs, 1, 1, 1))
    returns = levels[..., None] * (1 - np.exp(-rates * np.linspace(0.1, 1, 10)))
    returns += 0.1 * generator.normal(size=returns.shape)
    returns[generator.random(returns.shape) < 0.004] = np.nan
    params = [{"a": a, "b": b} for a, b in x.tolist()]
    result = seedrace.replay(returns, workers, params=params, **KINDS[kind])
    # Which spare seeds run ahead changes the cost, and no decision.
    cost = [] if kind == "ahead" else [result.reports, result.duration]
    return [result.leader, result.verdict, result.finalists, result.cut, result.seeds, *cost]


if __name__ == "__main__":
    lines = [
        f"{json.dumps(kind)}: {json.dumps([decisions(kind, *size) for size in SIZES])}" for kind in KINDS
    ]
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n")
