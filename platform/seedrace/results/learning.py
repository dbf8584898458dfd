"""What a sweep took from the sources of `learn_from`."""

from collections.abc import Iterator, Sequence

from seedrace.config.learning import Prior
from seedrace.race.samplers.gaussian_process import beliefs
from seedrace.race.state import SweepState
from seedrace.results.formatting import listing, plural
from seedrace.results.model import SourceResult

MOST_KEYS = 12


def source_results(state: SweepState) -> list[SourceResult]:
    return [
        SourceResult(**prior.model_dump(exclude={"guess", "importance"}), belief=round(belief, 3))
        for prior, belief in zip(state.header.priors, beliefs(state), strict=True)
    ]


def match_notes(priors: Sequence[Prior]) -> Iterator[str]:
    for prior in priors:
        if prior.guess:
            configs = plural(prior.configs, "config")
            unmatched = f" Not matched: {_unmatched(prior)}." if prior.unmatched else ""
            yield f"From {prior.source} ({configs}), matched {listing(prior.matched, MOST_KEYS)}.{unmatched}"


def match_warnings(priors: Sequence[Prior]) -> Iterator[str]:
    for prior in priors:
        if prior.guess:
            continue
        if prior.configs < 2:
            reason = f"it has {plural(prior.configs, 'config')} with a score"
        elif prior.matched or not prior.unmatched:
            reason = "its scores do not tell the candidates apart"
        else:
            reason = f"no param matches: {_unmatched(prior)}"
        yield f"Nothing was learnt from {prior.source}, since {reason}."


def belief_notes(state: SweepState, sources: Sequence[SourceResult]) -> Iterator[str]:
    pairs = zip(sources, state.header.priors, strict=True)
    each = [f"{source.source} {source.belief:.0%}" for source, prior in pairs if prior.guess]
    if each and state.status == "finished":
        yield (
            f"Belief in each source, from 50% at the start: {listing(each, len(each))}. "
            "Sources choose what is tried, and are no evidence in the verdict."
        )


def _unmatched(prior: Prior) -> str:
    return listing([f"{key} ({reason})" for key, reason in prior.unmatched.items()], MOST_KEYS)
