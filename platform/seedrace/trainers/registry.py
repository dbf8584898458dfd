"""From a name in a sweep file to a class, and from plain params to the ones that it takes."""

import importlib
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from seedrace.errors import InputError, suggest

BUILT_IN = {
    "fb_cpr": "seedrace.trainers.fb_cpr.trainer:FbCprTrainer",
    "grpo": "seedrace.trainers.grpo.trainer:GrpoTrainer",
    "isaaclab_ppo": "seedrace.trainers.isaaclab_ppo.trainer:IsaacLabPpoTrainer",
}


def import_object(path: str, base: Path = Path()) -> Any:
    """The object that `module:name` names. The module may also lie in `base` or the working directory."""
    module_name, _, name = path.partition(":")
    module_name = module_name.removesuffix(".py")
    if not name.isidentifier() or not all(part.isidentifier() for part in module_name.split(".")):
        raise InputError(f"'{path}' is not an import path. Write it as my_module:MyName.")
    for folder in (str(base.absolute()), str(Path.cwd())):
        if folder not in sys.path:
            sys.path.append(folder)
    importlib.invalidate_caches()
    try:
        module = importlib.import_module(module_name)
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


def find_trainer(name: str, base: Path = Path()) -> Any:
    if ":" not in name and name not in BUILT_IN:
        raise InputError(
            f"Unknown trainer '{name}'. {suggest(name, BUILT_IN)} Your own is written my_module:MyTrainer."
        )
    trainer = import_object(BUILT_IN.get(name, name), base)
    if missing := [method for method in ("step", "save", "load") if not hasattr(trainer, method)]:
        raise InputError(f"'{name}' is not a trainer: it needs the methods {', '.join(missing)}.")
    if hasattr(trainer, "Params") and not hasattr(trainer.Params, "model_validate"):
        raise InputError(f"{name}.Params must be a pydantic model. Derive it from pydantic.BaseModel.")
    return trainer


def typed_params(trainer: Any, params: Mapping[str, Any]) -> Any:
    """Nested params as `trainer`'s constructor takes them."""
    model = getattr(trainer, "Params", None)
    if model is None:
        return dict(params)
    # Pydantic's default is to drop an unknown key, which would hide a misspelt param.
    return model.model_validate(params, extra=None if "extra" in model.model_config else "forbid")
