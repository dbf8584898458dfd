"""The configs that the figures show, what they are called, and the words that go with them."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from seedrace.redaction import redact
from seedrace.report.aggregates import TITLES
from seedrace.results.aggregates import TRUSTED_RUNS, aggregates
from seedrace.results.formatting import params_text, plural
from seedrace.results.model import Aggregates, ConfigResult, Estimate, Ranking
from seedrace.results.tasks import scaled_scores

LONGEST_LABEL = 20
LONGEST_NAME = 160
"""In characters."""
LOWER_IS_BETTER = "(lower is better)".replace(" ", "\N{NO-BREAK SPACE}")


@dataclass(frozen=True)
class Entry:
    ranking: Ranking
    config: ConfigResult
    scores: list[list[float]]
    """By task, and scaled if the ranking is."""
    label: str
    """Short enough for an axis: its name, or its id where some name is long."""
    name: str
    """In full, for a legend."""
    is_baseline: bool

    @cached_property
    def aggregates(self) -> Aggregates:
        scaled = bool(self.ranking.scales)
        return self.config.aggregates or aggregates(self.scores, self.ranking.mode, scaled=scaled)

    def estimate(self, statistic: str) -> Estimate:
        return getattr(self.aggregates, statistic)


def entries_of(ranking: Ranking) -> list[Entry]:
    """The configs that have finished a run on every task, best first."""
    scored = [(config, scores) for config in ranking.configs if (scores := scaled_scores(ranking, config))]
    names = _names([config for config, _ in scored])
    by_id = len(set(names)) < len(names) or any(len(name) > LONGEST_LABEL for name in names)
    entries = []
    for (config, scores), name in zip(scored, names, strict=True):
        is_baseline = config.id == ranking.baseline_id
        mark = " (baseline)" if is_baseline else ""
        label = (config.id if by_id else name) + mark
        name = f"{label}: {name}" if by_id else label
        entries.append(Entry(ranking, config, scores, one_line(label), one_line(name), is_baseline))
    return entries


def best(entries: Sequence[Entry], count: int) -> list[Entry]:
    """The baseline is always among them."""
    if baseline := [entry for entry in entries[count:] if entry.is_baseline]:
        return [*entries[: count - 1], *baseline]
    return list(entries[:count])


def _names(configs: Sequence[ConfigResult]) -> list[str]:
    """By the params that differ among them. A lone param whose value is a word needs no key."""
    keys = list(dict.fromkeys(key for config in configs for key in config.params))
    keys = [key for key in keys if len({repr(config.params.get(key)) for config in configs}) > 1] or keys
    short = [key.rpartition(".")[2] for key in keys]
    shown = dict(zip(keys, short if len(set(short)) == len(keys) else keys, strict=True))
    names = []
    for config in configs:
        params = {shown[key]: config.params[key] for key in keys if key in config.params}
        words = [value for value in params.values() if isinstance(value, str)]
        name = words[0] if words and len(keys) == 1 else params_text(params)
        names.append(one_line(name) or config.id)
    return names


def one_line(text: str, longest: int = LONGEST_NAME) -> str:
    """Users' text without secrets and control characters. If it is too long, its middle goes."""
    text = unicodedata.normalize("NFC", redact(text))
    text = " ".join("".join(char if char.isprintable() else " " for char in text).split())
    half = longest // 2
    return text if len(text) <= longest else f"{text[: half - 1]}…{text[-half:]}"


def statistics(ranking: Ranking) -> dict[str, str]:
    """The titles of the aggregates that say something. On one task, the median of the tasks is the mean."""
    useful = {"median": len(ranking.tasks) > 1, "optimality_gap": bool(ranking.scales)}
    return {name: title for name, title in TITLES.items() if useful.get(name, True)}


def score_name(ranking: Ranking) -> str:
    name = one_line(ranking.metric, 60)
    name = f"Scaled {name}" if ranking.scales else name
    return name if ranking.mode == "max" else f"{name} {LOWER_IS_BETTER}"


def caption(ranking: Ranking, shown: Sequence[Entry], marks: str) -> str:
    """What the intervals mean and what they rest on. `marks` is how they are drawn, such as `Bands`."""
    runs = [len(scores) for entry in shown for scores in entry.scores]
    fewest, most = min(runs), max(runs)
    basis = plural(most, "run") if fewest == most else f"{fewest} to {most} runs"
    several = len(ranking.tasks) > 1
    basis += f" on each of {len(ranking.tasks)} tasks" if several else " each"
    if most == 1:
        text = f"No intervals: there is {basis}."
    else:
        doubt = f"; under {TRUSTED_RUNS} runs they are too narrow" if fewest < TRUSTED_RUNS else ""
        text = f"{marks}: 95% {'stratified ' if several else ''}bootstrap intervals, from {basis}{doubt}."
    if len(shown) < len(ranking.configs):
        text += f" {len(shown)} of {len(ranking.configs):,} configs are shown."
    return text
