"""A sweep's effects in plain words."""

from collections.abc import Sequence

from seedrace.race.effects import Effect
from seedrace.results.formatting import listing, number, value_text


def sentence(effect: Effect) -> str:
    if effect.inert:
        return f"{effect.param} changes nothing at all. Check that the trainer reads it."
    if not effect.matters:
        return f"No effect was shown for {effect.param}, which does not mean that it has none."
    if effect.is_range and effect.best[0] != effect.best[1]:
        best = " to ".join(number(end) for end in effect.best)
    else:
        best = listing(list(dict.fromkeys(map(value_text, effect.best))))
    p = "p < 0.001" if effect.p < 0.001 else f"p = {number(effect.p, 2)}"
    further = "lower" if effect.edge == "low" else "higher"
    edge = f", at the edge of the range, so try {further}" if effect.at_edge else ""
    return f"{effect.param} matters ({p}): {best} did best{edge}."


def sentences(effects: Sequence[Effect]) -> list[str]:
    """The clearest effect first, and one sentence for all that showed none."""
    found = sorted((each for each in effects if each.matters or each.inert), key=lambda each: each.p)
    lines = [sentence(effect) for effect in found]
    if rest := [effect.param for effect in effects if effect not in found]:
        lines.append(f"No effect was shown for {listing(rest, 12)}, which does not mean that there is none.")
    return lines
