"""The answer to "is it better than what I use now?", as data and in plain words."""

from seedrace.race.gain import Gain
from seedrace.results.formatting import number
from seedrace.results.model import BaselineResult, ConfigResult


def baseline_result(config_id: str, gain: Gain) -> BaselineResult:
    return BaselineResult(id=config_id, gain=gain.gain, interval=gain.interval, verdict=gain.verdict)


def baseline_sentence(result: BaselineResult, leader: ConfigResult, baseline: ConfigResult) -> str:
    if result.verdict == "leads":
        return f"Keep your baseline, {baseline.id}: no config did better."
    if baseline.state == "out":
        return f"Your baseline, {baseline.id}, had a run fail or diverge, so there is no gain to measure."
    if result.gain is None:
        return (
            f"The gain over your baseline is not known: no seeds were left to measure {leader.id} against it."
        )
    if result.interval is None:
        return f"Keep your baseline for now: one result each cannot show that {leader.id} is better."
    span = " to ".join(number(end, 3) for end in result.interval)
    if result.verdict == "better":
        return f"{leader.id} is better than your baseline by {number(result.gain, 3)} ({span})."
    finding = "did worse on new seeds" if result.verdict == "worse" else "is not shown to be better"
    return f"Keep your baseline: {leader.id} {finding}, with a gain of {number(result.gain, 3)} ({span})."
