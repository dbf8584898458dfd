"""A config has one colour throughout the page. The style sheet defines these classes."""

from seedrace.results.model import Ranking

COLOURS = 5


def tones_of(result: Ranking) -> dict[str, str]:
    """By config id: `t0` to `t4` for the best still in the race, else `baseline`, `plain` or `out`."""
    colours = {config.id: "out" if config.state == "out" else "plain" for config in result.configs}
    racing = [config for config in result.configs if config.state in ("running", "finished")]
    finalists = [config for config in racing if config.finalist]
    best = finalists if len(racing) > COLOURS and len(finalists) > 1 else racing
    best = [config for config in best if config.id != result.baseline_id]
    colours |= {config.id: f"t{place}" for place, config in enumerate(best[:COLOURS])}
    return colours | ({result.baseline_id: "baseline"} if result.baseline_id else {})


def is_coloured(tone: str) -> bool:
    return tone not in ("plain", "out")
