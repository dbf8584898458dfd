"""Recognises what was written for other sweep tools, and says how it is written here."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from seedrace.config.distributions import Search, range_search, search_of
from seedrace.config.document import Document
from seedrace.config.sweep import Sweep
from seedrace.config.writing import inline

_DIFFERENCES = {
    "Weights & Biases (W&B)": (
        ("parameters", "program", "method", "early_terminate"),
        "a script is no trainer but a 'command', and 'parameters' splits into 'params' for constants and "
        "'search'. `seedrace init --from FILE` converts this file",
    ),
    "Ray Tune": (
        ("param_space", "tune_config", "run_config", "num_samples", "search_alg", "resources_per_trial"),
        "'param_space' splits into 'params' for constants and 'search', where grid_search is {grid: [...]}. "
        "'num_samples' is 'samples', 'search_alg' is 'sampler', 'scheduler' is 'asha', and a run's length "
        "is 'iterations'",
    ),
    "Hydra": (
        ("hydra", "defaults"),
        "'hydra.sweeper.params' is 'search', where choice(a, b) is {grid: [a, b]} and interval(a, b) is "
        "{uniform: [a, b]}. Constants go under 'params', and the script keeps its own 'defaults': write "
        "'command: python train.py seed={seed} {overrides}'",
    ),
}
_CALL = re.compile(
    r"\s*(?:(?:list|int|float|sort|shuffle)\()?(?:[\w.]+\.)?"
    r"(range|arange|linspace|logspace|geomspace|interval|tag|choice|grid_search|sample_from|suggest_\w+"
    r"|q?(?:log)?(?:uniform|randint))\("
)
_OTHER_KEYS = {
    r"\w+_budget\w*|budget_\w+|time_?limit\w*|wall\w*|(max|total)_(wall\w*|time(_\w+)?|hours|duration)": (
        "To bound the whole sweep write 'budget: 8h'; 'timeout' bounds each run."
    ),
    r"run_cap|(n|num|max|total)_(trials|runs)|trials|count": (
        "'samples' is how many configs are drawn, and 'budget' how many full runs may be trained."
    ),
    r"script|entrypoint|cmd": "A script is run as 'command: python train.py --seed {seed} {flags}'.",
    r"cases|grid": "It belongs under search, below a name: 'search: {NAME: {cases: [...]}}'.",
}


def advice_for_key(key: str) -> str | None:
    """For an unknown top-level key whose nearest spelling would mean something else."""
    return next((advice for names, advice in _OTHER_KEYS.items() if re.fullmatch(names, key.lower())), None)


def refuse_script_as_trainer(document: Document) -> None:
    name = str(document.data.get("trainer"))
    if re.search(r"\.(py|sh)( |$)|^python[\d.]* ", name):
        program = {".py": "python ", ".sh": "bash "}.get(name.split()[0][-3:], "")
        raise document.error(
            "trainer",
            f"a script is not a trainer. Write 'command: {program}{name} --seed {{seed}} {{flags}}' in its "
            "place, and 'steps: N' for the length of a run.",
        )


def refuse_foreign_sweep(document: Document) -> None:
    keys = document.data.keys() - document.anchored
    for tool, (telling, differences) in _DIFFERENCES.items():
        found = [key for key in telling if key in keys]
        if "trainer" in keys and found == ["parameters"]:
            continue
        found += [f"{path}.{telling[0]}" for path, _ in blocks_with(telling[0], document)]
        if found:
            raise document.error(found[0], f"this looks like a {tool} sweep. In seedrace {differences}.")


def blocks_with(key: str, document: Document) -> Iterator[tuple[str, dict[str, Any]]]:
    """(path, mapping) wherever a project's own config holds another tool's sweep, known by its `key`."""

    def below(path: str, block: Any) -> Iterator[tuple[str, dict[str, Any]]]:
        if isinstance(block, dict) and isinstance(block.get(key), dict):
            yield path, block
        elif isinstance(block, dict):
            for name, inner in block.items():
                yield from below(f"{path}.{name}", inner)

    for name, value in document.data.items():
        if name not in Sweep.model_fields and not document.ignores(name):
            yield from below(name, value)


def foreign_axis(written: Any) -> str | None:
    """How to spell a search that was written for another tool."""
    if not isinstance(written, dict):
        return None
    if "value" in written:
        return "W&B's {value: x} is a constant: put it under params."
    for tool, keys, convert in _FORMS:
        if written.keys() & keys:
            try:
                search, change = convert(written)
            except ValueError as error:
                return f"this is {tool} form, and {error}"
            return f"this is {tool} form. Write {inline(search)}." + (
                f" Note that {change}" if change else ""
            )
    return None


def _from_optuna(written: dict[str, Any]) -> Search:
    """Also Ax's and Nevergrad's ranges. All of them include `high`."""
    match written:
        case {"choices": options}:
            return {"choice": options}
        case {"low": low, "high": high} | {"lower": low, "upper": high} | {"bounds": [low, high]}:
            kind = written.get("value_type") or written.get("type")
            whole = written.get("integer") or kind == "int" or (not kind and type(low) is type(high) is int)
            log = written.get("log") or written.get("log_scale")
            return range_search(low, high, whole=bool(whole), log=bool(log), step=written.get("step"))
    raise ValueError("it lacks an end. Write {uniform: [low, high]} or {loguniform: [low, high]}.")


_FORMS: list[tuple[str, set[str], Callable[[dict[str, Any]], tuple[Search, str | None]]]] = [
    ("Tune's", {"grid_search"}, lambda written: ({"grid": written["grid_search"]}, None)),
    (
        "Hydra's or Optuna's",
        {"low", "high", "lower", "upper", "choices"},
        lambda written: (_from_optuna(written), None),
    ),
    ("Ax's", {"bounds"}, lambda written: (_from_optuna(written), None)),
    ("W&B's", {"values", "distribution", "min", "max"}, lambda written: search_of(written, grid=True)),
    ("NNI's", {"_type"}, lambda written: ({str(written["_type"]): written.get("_value", [])}, None)),
]
"""(the tool, the keys that mark its form, a function that gives our search and how it differs)"""


def refuse_expressions(document: Document) -> None:
    """A command's words are its script's to read."""
    for key, text in _texts({**document.data, "command": None, "resume": None}, ""):
        if "${" in text:
            raise document.error(
                key, "${...} is not expanded. Write the value itself, or pass it with --set KEY=VALUE."
            )
        if call := _CALL.match(text):
            raise document.error(
                key,
                f"{call[1]}(...) is not evaluated. Under search, write {{grid: [1, 2, 3]}}, "
                "{randint: [low, high]}, {uniform: [low, high]} or {loguniform: [low, high]}.",
            )


def _texts(value: Any, key: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item, key)
    elif isinstance(value, dict):
        for name, item in value.items():
            yield from _texts(item, f"{key}.{name}" if key else name)
