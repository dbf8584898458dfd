"""From a sweep's `trainer` or `command` to a class, and from plain params to the ones that it takes."""

import importlib
import inspect
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from seedrace.errors import InputError, suggest
from seedrace.trainers import bytecode
from seedrace.trainers.info import describe

if TYPE_CHECKING:
    from seedrace.config.sweep import Sweep

BUILT_IN = {
    "fb_cpr": "seedrace.trainers.fb_cpr.trainer:FbCprTrainer",
    "grpo": "seedrace.trainers.grpo.trainer:GrpoTrainer",
    "isaaclab_ppo": "seedrace.trainers.isaaclab_ppo.trainer:IsaacLabPpoTrainer",
}

_registered: dict[str, Any] = {}
"""By name, the classes and functions that this process was handed and cannot import."""


def import_object(path: str, base: Path = Path()) -> Any:
    """The object that `module:name` names. The module may also lie in `base` or the working directory."""
    module_name, _, name = path.partition(":")
    module_name = module_name.removesuffix(".py")
    if not name.isidentifier() or not all(part.isidentifier() for part in module_name.split(".")):
        raise InputError(f"'{path}' is not an import path. Write it as my_module:MyName.")
    for folder in (str(base.absolute()), str(Path.cwd())):
        bytecode.keep_clean(Path(folder))
        if folder not in sys.path:
            sys.path.append(folder)
    importlib.invalidate_caches()
    try:
        module = importlib.import_module(module_name)
    except SystemExit as error:
        raise InputError(
            f"Importing '{module_name}' failed: it exits ({error.code}) as it is imported, as a script that "
            'reads its arguments does. Put that code under `if __name__ == "__main__":`, '
            "or run the script with 'command:'."
        ) from error
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and f"{module_name}.".startswith(f"{error.name}."):
            beside = [file.stem for file in base.glob("*.py")]
            advice = suggest(module_name, beside) or "Install it, or put it beside the sweep file."
            raise InputError(f"There is no module '{module_name}'. {advice}") from error
        raise InputError(f"Importing '{module_name}' failed: {type(error).__name__}: {error}") from error
    if not hasattr(module, name):
        own = [key for key, value in vars(module).items() if callable(value) and not key.startswith("_")]
        raise InputError(f"Module '{module_name}' has no '{name}'. {suggest(name, own)}")
    return getattr(module, name)


def trainer_of(sweep: "Sweep", base: Path = Path()) -> Any:
    """The class that trains a sweep's runs. `base` is the sweep file's folder."""
    if not sweep.command:
        return find_trainer(sweep.trainer, base)
    from seedrace.trainers.command.resuming import ResumingTrainer
    from seedrace.trainers.command.trainer import CommandTrainer

    return type("CommandTrainer", (ResumingTrainer if sweep.resume else CommandTrainer,), {"sweep": sweep})


def find_trainer(trainer: Any, base: Path = Path()) -> Any:
    """The class for a built-in name, an import path, a class or a function."""
    name, found = (trainer, _named(trainer, base)) if isinstance(trainer, str) else (_name(trainer), trainer)
    if isinstance(found, type) or hasattr(found, "step"):
        _check_class(name, found)
    else:
        from seedrace.trainers.function import function_trainer

        _check_function(name, found)
        found = function_trainer(found)
    model = describe(found).params_model
    if model is not None and not hasattr(model, "model_validate"):
        raise InputError(f"{name}.Params must be a pydantic model. Derive it from pydantic.BaseModel.")
    return found


def with_named_trainer(source: Any) -> Any:
    """If a sweep's `trainer` is a class or a function, put a name that `find_trainer` knows in its place."""
    if not isinstance(source, Mapping) or not callable(trainer := source.get("trainer")):
        return source
    name = _name(trainer)
    module, _, attribute = name.partition(":")
    if getattr(sys.modules.get(module), attribute, None) is trainer:
        _registered.pop(name, None)
    else:
        register(name, trainer)
    return {**source, "trainer": name}


def unimportable(name: str) -> Any:
    """The class or function called `name` if a worker cannot import it, else None.

    The driver sends it to each worker, which calls `register` before `trainer_of`.
    """
    return _named(name, Path()) if name in _registered or name.startswith("__main__:") else None


def register(name: str, trainer: Any) -> None:
    _registered[name] = trainer


def _name(trainer: Any) -> str:
    named = getattr(trainer, "func", trainer)  # A functools.partial has no name of its own.
    named = named if hasattr(named, "__qualname__") else type(named)
    return f"{named.__module__}:{named.__qualname__}"


def _named(name: str, base: Path) -> Any:
    module, colon, attribute = name.partition(":")
    if name in _registered:
        return _registered[name]
    if not colon and name not in BUILT_IN:
        raise InputError(
            f"Unknown trainer '{name}'. {suggest(name, BUILT_IN)} Your own is written my_module:MyTrainer, "
            "and a script is run with 'command:'."
        )
    if "<" in attribute or (module == "__main__" and not hasattr(sys.modules[module], attribute)):
        raise InputError(
            f"'{name}' was defined in a notebook, a script or a function, and cannot be imported here. "
            "Pass it to seedrace.run there, or move it into a module and write my_module:MyTrainer."
        )
    return import_object(BUILT_IN.get(name, name), base)


def _check_class(name: str, trainer: Any) -> None:
    if not callable(trainer):
        raise InputError(f"'{name}' is an instance. Name its class, which is built once for each run.")
    if not hasattr(trainer, "step"):
        raise InputError(f"'{name}' is not a trainer: it needs the method step, and save and load to pause.")
    if hasattr(trainer, "save") and not hasattr(trainer, "load"):
        raise InputError(f"'{name}' has save and no load. Add load(folder), which reads what save wrote.")


def _check_function(name: str, function: Any) -> None:
    if not callable(function):
        raise InputError(f"'{name}' is not a trainer, which is a class with step() or a function.")
    if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
        raise InputError(f"'{name}' is async. Write a plain function, which may call asyncio.run.")
    try:
        inspect.signature(function).bind("params", "run")
    except (TypeError, ValueError):
        raise InputError(
            f"'{name}' is not a trainer: a function takes (params, run), and calls run.report({{...}}) once "
            "an iteration. To run a script as it is, write 'command:'."
        ) from None


def typed_params(trainer: Any, params: Mapping[str, Any]) -> Any:
    """Nested params as `trainer`'s constructor takes them."""
    model = describe(trainer).params_model
    if model is None:
        return dict(params)
    # Pydantic's default is to drop an unknown key, which would hide a misspelt param.
    return model.model_validate(params, extra=None if "extra" in model.model_config else "forbid")
