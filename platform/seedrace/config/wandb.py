"""A Weights & Biases sweep configuration as a sweep file, with an account of what differs."""

import math
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from seedrace.config.axis import Axis
from seedrace.config.distributions import Search, search_of
from seedrace.config.document import Document
from seedrace.config.space import MAX_CONFIGS
from seedrace.config.wandb_values import for_flags, for_hydra

GUESSED_STEPS = 1_000_000
_SAMPLERS = {"grid": None, "random": "random", "bayes": "tpe"}
_DEFAULT_COMMAND = ["${env}", "${interpreter}", "${program}", "${args}"]
_MACROS = {
    "${env}": [],
    "${interpreter}": ["python"],
    "${args}": ["{flags}"],
    "${args_no_hyphens}": ["{overrides}"],
    "${args_append_hydra}": ["{overrides}"],
    "${args_override_hydra}": ["{overrides}"],
    "${args_no_boolean_flags}": ["{flags}", "{switches}"],
}
_HYDRA_PREFIXES = {"${args_no_hyphens}": "", "${args_append_hydra}": "+", "${args_override_hydra}": "++"}
"""The macros that pass `key=value`, and what each puts before the key."""
# These match a key as `_words` spells it.
_SEED = re.compile(r"(.*\.)?((random|rng|manual|global|run|train|torch) )?(seeds?|random state)")
_OTHER_SEED = re.compile(r".*\bseed")
_LENGTH = re.compile(r"(.*\.)?((total|max|train) (env )?(time ?)?steps|(num |n )?timesteps)")
_SURE_LENGTH = re.compile(r"total (env )?(time ?)?steps")
_MAY_CAP_AN_EPISODE = re.compile(r"(.*\.)?max (time ?)?steps")
_COUNTS_ROUNDS = re.compile(r".*\b(episodes|epochs|iterations|iters|generations)")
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
    macros = _written_command(given)
    prefix = next((prefix for macro, prefix in _HYDRA_PREFIXES.items() if macro in macros), None)
    params, search = _parameters(given["parameters"], prefix, to_check, grid=method == "grid")
    seed_key, seeds = _take_seed(params, search, to_check)
    length_key, steps = _take_length(params, search, to_check)
    if "name" in given:
        sweep["name"] = given["name"]
    # Hydra's ++ works whether or not the script's config has a seed.
    placed = {"seed": seed_key or ("++seed" if prefix else "seed"), "steps": length_key}
    sweep["command"] = _command(given, placed, to_check)
    if _has_false([params, search]) and "{flags}" in sweep["command"]:
        sweep["switches"] = "presence" if "{switches}" in sweep["command"] else "value"
        to_check.append(f"switches: {sweep['switches']}, as W&B passes them. See how the script reads false.")
    sweep["steps"] = steps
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


def _words(key: str) -> str:
    """`total timesteps` for total_timesteps, ++total-timesteps, TOTAL_TIMESTEPS and totalTimesteps."""
    return re.sub(r"[_-]|(?<=[a-z])(?=[A-Z])", " ", key.lstrip("+")).lower()


def _flat(parameters: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for name, parameter in parameters.items():
        if _is_nested(parameter):
            yield from _flat(parameter["parameters"], f"{prefix}{name}.")
        else:
            yield prefix + name, parameter


def _is_nested(parameter: Any) -> bool:
    return isinstance(parameter, dict) and isinstance(parameter.get("parameters"), dict)


def _parameters(
    parameters: dict[str, Any], hydra_prefix: str | None, to_check: list[str], *, grid: bool
) -> tuple[dict[str, Any], dict[str, Any]]:
    """(params, search). `hydra_prefix` is None if the script gets flags."""
    for name in (name for name, parameter in parameters.items() if _is_nested(parameter)):
        to_check.append(f"{name}: W&B passed it as one mapping. Each key now comes alone, as {name}.KEY.")
    spelt = for_flags if hydra_prefix is None else for_hydra
    params, search = {}, {}
    for key, parameter in _flat(parameters, hydra_prefix or ""):
        if hydra_prefix is not None and _has_null(parameter):
            to_check.append(f"{key}: Hydra now gets null, where W&B passed it the text None.")
        match parameter:
            case {"value": value} | {"values": [value]}:
                params[key] = spelt(value)
            case {"min": low, "max": high} if low == high and "log" not in str(parameter.get("distribution")):
                params[key] = low
            case dict():
                if isinstance(parameter.get("values"), list):
                    parameter = parameter | {"values": [spelt(value) for value in parameter["values"]]}
                try:
                    search[key], change = _search(parameter, grid=grid)
                except ValueError as error:
                    change = f"left out: {error}"
                to_check += [f"{key}: {change}"] if change else []
            case _:
                to_check.append(f"{key}: left out, as it has no 'value', 'values' or range.")
    return params, search


def _has_null(parameter: Any) -> bool:
    match parameter:
        case {"values": list(values)}:
            return None in values
    return parameter == {"value": None}


def _search(parameter: dict[str, Any], *, grid: bool) -> tuple[Search, str | None]:
    written, change = search_of(parameter, grid=grid)
    axis = Axis.parse(written)
    if not grid or axis.size > MAX_CONFIGS:
        return written, change
    if parameter.get("distribution") == "q_uniform" and "values" not in parameter:
        low, q = parameter["min"], parameter.get("q", 1)
        count = math.ceil(round((parameter["max"] - low) / q, 9))
        values = [round(low + index * q, 12) for index in range(count)]
        return {"grid": values}, "W&B's grid stops short of max, and so does this one."
    return {"grid": list(axis.options())}, change


def _take_seed(params: dict[str, Any], search: dict[str, Any], to_check: list[str]) -> tuple[str | None, Any]:
    """(the script's name for its seed, `seeds`). Here seeds repeat a config, and are not searched.

    A name such as `env_seed` is taken for the seed only if it is searched: `eval_seed` is often a constant.
    """
    usual = [key for key in (*search, *params) if _SEED.fullmatch(_words(key))]
    others = [key for key in search if _OTHER_SEED.fullmatch(_words(key)) and _is_whole(search[key])]
    searched = list(dict.fromkeys(key for key in (*usual, *others) if key in search))
    key = next(iter([*searched, *usual]), None)
    if key is None:
        return None, None
    for other in searched[1:]:
        to_check.append(
            f"{other}: still searched, so a lucky value can win. For each run's seed, pass {{seed}}."
        )
    if key not in usual:
        to_check.append(f"{key}: taken as the seed, so its values repeat a config and are no rivals.")
    if key in search and (axis := Axis.parse(search.pop(key))).listed:
        return key, axis.values
    params.pop(key, None)
    to_check.append(f"{key}: each config now gets 2 to 5 seeds, from 0. 'seeds' changes that.")
    return key, None


def _is_whole(search: Search) -> bool:
    """`fix_seed: [true, false]` is a switch."""
    return all(type(value) is int for values in search.values() for value in values)


def _take_length(
    params: dict[str, Any], search: dict[str, Any], to_check: list[str]
) -> tuple[str | None, int]:
    """(the script's name for the length of a run, `steps`)."""
    keys = [key for key in (*params, *search) if _LENGTH.fullmatch(_words(key))]
    keys = [key for key in keys if _SURE_LENGTH.fullmatch(_words(key))] or keys
    if any(_COUNTS_ROUNDS.fullmatch(_words(key)) for key in (*params, *search)):
        keys = [key for key in keys if not _MAY_CAP_AN_EPISODE.fullmatch(_words(key))]
    for key in (key for key in keys if key in search):
        to_check.append(
            f"{key}: it is searched, but all runs share one 'steps', and are compared at equal steps. "
            "Keep one value, and write it as 'steps'."
        )
        ends = [value for values in search[key].values() for value in values if _is_count(value)]
        return None, int(max(ends, default=GUESSED_STEPS))
    for key in (key for key in keys if _is_count(params[key])):
        if not _SURE_LENGTH.fullmatch(_words(key)):
            to_check.append(
                f"steps: taken from {key}. See that it is a whole run's length, not an episode's."
            )
        return key, int(params.pop(key))
    to_check.append("steps: a guess. Write the last step that the script logs in a full run.")
    return None, GUESSED_STEPS


def _written_command(given: dict[str, Any]) -> list[str]:
    written = given.get("command") or _DEFAULT_COMMAND
    return list(map(str, written if isinstance(written, list) else str(written).split()))


def _command(given: dict[str, Any], placed: dict[str, str | None], to_check: list[str]) -> str:
    """`placed` gives the script's name for each of our own placeholders."""
    program = str(given.get("program") or "train.py")
    words = []
    for word in _written_command(given):
        if word in _MACROS:
            words += _MACROS[word]
        elif word.startswith("${args"):
            words.append("{flags}")
            to_check.append(f"command: {word} became {{flags}}. See that the script reads that form.")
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
        return {"asha": False}  # W&B trained every run to its end.
    to_check.append("early_terminate: configs are compared half-way. 'asha.rungs' moves that, in fractions.")
    return {"asha": {"reduction_factor": hyperband.get("eta", 3)}}
