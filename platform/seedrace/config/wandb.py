"""A Weights & Biases sweep configuration as a sweep file, with an account of what differs."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from seedrace.config.axis import Axis
from seedrace.config.distributions import search_of
from seedrace.config.document import Document
from seedrace.config.space import MAX_CONFIGS

GUESSED_STEPS = 1_000_000
_SAMPLERS = {"grid": None, "random": "random", "bayes": "tpe"}
_DEFAULT_COMMAND = ["${env}", "${interpreter}", "${program}", "${args}"]
_MACROS = {
    "${env}": [],
    "${interpreter}": ["python"],
    "${args}": ["{flags}"],
    "${args_no_hyphens}": ["{overrides}"],
    "${args_no_boolean_flags}": ["{flags}", "{switches}"],
}
_SEED = re.compile(r"(.*\.)?(random[_-])?seeds?")
_LENGTH = re.compile(r"(.*\.)?((total|max|train)[_-](env[_-])?(time)?steps|(num[_-]|n[_-])?timesteps)")
_CARRIED = ("program", "command", "method", "metric", "parameters", "name", "run_cap", "early_terminate")


@dataclass
class Converted:
    sweep: dict[str, Any] = field(default_factory=dict)
    to_check: list[str] = field(default_factory=list)
    """What was left out, changed or guessed, each under its key."""


def convert(document: Document) -> Converted:
    given = document.data
    if not isinstance(given, dict) or not isinstance(given.get("parameters"), dict):
        raise document.error("", "this is not a W&B sweep, which is a mapping with 'parameters'.")
    method = str(given.get("method", "grid"))
    if method not in _SAMPLERS:
        raise document.error("method", f"W&B's methods are {', '.join(_SAMPLERS)}. Write one of them.")
    converted = Converted()
    sweep, to_check = converted.sweep, converted.to_check
    params, search = _parameters(given["parameters"], to_check, grid=method == "grid")
    seed_key, seeds = _take_seed(params, search, to_check)
    length_key = next((key for key in params if _LENGTH.fullmatch(key) and _is_count(params[key])), None)
    if "name" in given:
        sweep["name"] = given["name"]
    sweep["command"] = _command(given, {"seed": seed_key or "seed", "steps": length_key}, to_check)
    if _has_false([params, search]) and "{flags}" in sweep["command"]:
        sweep["switches"] = "presence" if "{switches}" in sweep["command"] else "value"
        to_check.append(f"switches: {sweep['switches']}, as W&B passes them. See how the script reads false.")
    sweep["steps"] = int(params.pop(length_key)) if length_key else GUESSED_STEPS
    if not length_key:
        to_check.append("steps: a guess. Write the last step that the script logs in a full run.")
    if not seed_key:
        to_check.append("command: the seed is passed as 'seed'. Write the script's own option if it differs.")
    sweep |= _ranking(given.get("metric"), to_check)
    sweep |= {
        key: value for key, value in (("params", params), ("search", search), ("seeds", seeds)) if value
    }
    sweep |= _sampling(_SAMPLERS[method], given.get("run_cap"), to_check)
    sweep |= _early_stopping(given.get("early_terminate"), to_check)
    to_check += [f"{key}: left out, as a sweep has nothing like it." for key in given if key not in _CARRIED]
    return converted


def _has_false(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_has_false, value.values() if isinstance(value, dict) else value))
    return value is False


def _is_count(value: Any) -> bool:
    return type(value) in (int, float) and value >= 1 and value % 1 == 0


def _flat(parameters: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, parameter in parameters.items():
        if isinstance(parameter, dict) and isinstance(parameter.get("parameters"), dict):
            yield from _flat(parameter["parameters"], f"{prefix}{name}.")
        else:
            yield prefix + name, parameter


def _parameters(
    parameters: dict[str, Any], to_check: list[str], *, grid: bool
) -> tuple[dict[str, Any], dict[str, Any]]:
    """(params, search)."""
    params, search = {}, {}
    for key, parameter in _flat(parameters):
        match parameter:
            case {"value": value} | {"values": [value]}:
                params[key] = value
            case {"min": low, "max": high} if low == high and "log" not in str(parameter.get("distribution")):
                params[key] = low
            case dict():
                try:
                    written, change = search_of(parameter, grid=grid)
                except ValueError as error:
                    to_check.append(f"{key}: left out: {error}")
                    continue
                axis = Axis.parse(written)
                search[key] = {"grid": list(axis.options())} if grid and axis.size <= MAX_CONFIGS else written
                to_check += [f"{key}: {change}"] if change else []
            case _:
                to_check.append(f"{key}: left out, as it has no 'value', 'values' or range.")
    return params, search


def _take_seed(params: dict[str, Any], search: dict[str, Any], to_check: list[str]) -> tuple[str | None, Any]:
    """(the script's name for its seed, `seeds`). Here seeds repeat a config, and are not searched."""
    key = next((key for key in (*search, *params) if _SEED.fullmatch(key)), None)
    if key in search and (axis := Axis.parse(search.pop(key))).listed:
        return key, axis.values
    if key:
        params.pop(key, None)
        to_check.append(f"{key}: each config now gets 2 to 5 seeds, from 0. 'seeds' changes that.")
    return key, None


def _command(given: dict[str, Any], placed: dict[str, str | None], to_check: list[str]) -> str:
    """`placed` gives the script's name for each of our own placeholders."""
    written = given.get("command") or _DEFAULT_COMMAND
    program = str(given.get("program") or "train.py")
    words = []
    for word in map(str, written if isinstance(written, list) else str(written).split()):
        if word in _MACROS:
            words += _MACROS[word]
        elif word.startswith("${args"):
            words.append("{overrides}" if "hydra" in word or "hyphens" in word else "{flags}")
            to_check.append(f"command: {word} became {words[-1]}. See that the script reads that form.")
        else:
            if "${program}" in word and "program" not in given:
                to_check.append(f"program: not given, so the command runs {program}.")
            word = re.sub(r"\$\{envvar:(\w+)\}", r"{env:\1}", word)
            words.append(re.sub(r"(?<!\$)\{[\w./+@-]+\}", r"{\g<0>}", word).replace("${program}", program))
    if not {"{flags}", "{overrides}"} & set(words):
        words.append("{flags}")
        to_check.append("command: it passed no params, so {flags} was added. Nothing sets wandb.config.")
    dashes, place = ("--", words.index("{flags}")) if "{flags}" in words else ("", words.index("{overrides}"))
    words[place:place] = [f"{dashes}{key}={{{ours}}}" for ours, key in placed.items() if key]
    return " ".join(word if re.fullmatch(r"[\w{}=./+:-]+", word) else shlex.quote(word) for word in words)


def _ranking(metric: Any, to_check: list[str]) -> dict[str, Any]:
    if not isinstance(metric, dict) or "name" not in metric:
        to_check.append("metric: not given. Add 'metric: NAME', and 'mode: max' or 'mode: min'.")
        return {}
    to_check.append(
        f"metric: {metric['name']} is read from TensorBoard files or JSON lines, not from wandb.log."
    )
    to_check += [f"metric.{key}: left out." for key in metric if key not in ("name", "goal")]
    return {"metric": metric["name"], "mode": str(metric.get("goal", "minimize"))[:3].lower()}


def _sampling(sampler: str | None, run_cap: Any, to_check: list[str]) -> dict[str, Any]:
    if sampler is None:
        to_check += [] if run_cap is None else ["run_cap: left out, as a grid is run whole. See 'budget'."]
        return {}
    if not _is_count(run_cap):
        to_check.append("samples: W&B draws until it is stopped. Write how many configs to try.")
        return {"sampler": sampler, "samples": 16}
    to_check.append(f"run_cap: it became {run_cap:g} configs, and each of them trains on several seeds.")
    return {"sampler": sampler, "samples": int(run_cap)}


def _early_stopping(hyperband: Any, to_check: list[str]) -> dict[str, Any]:
    if not isinstance(hyperband, dict):
        return {}
    to_check.append("early_terminate: configs are compared half-way. 'asha.rungs' moves that, in fractions.")
    return {"asha": {"reduction_factor": hyperband.get("eta", 3)}}
