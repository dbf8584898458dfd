"""Fingerprints a trainer from a notebook or a script, which goes to the workers by value.

Its file cannot stand for it: a notebook has none, and a script also holds the sweep, which may grow. Its
pickle cannot either, since that holds cell numbers and addresses. So this describes what the pickle means.
"""

import dis
import hashlib
import inspect
import sys
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from seedrace.fingerprint.imports import is_installed

_PLAIN = (type(None), bool, int, float, complex, str, bytes)


class ByValue:
    def __init__(self, trainer: Any) -> None:
        self.digests: dict[str, str] = {}
        """By name, for the trainer and for each global that it refers to."""
        self.modules: set[str] = set()
        """Those that it refers to or imports."""
        self.sources: list[str] = []
        """Of its functions and classes, where Python still has that."""
        self._open: list[int] = []
        home = sys.modules.get(getattr(trainer, "__module__", ""), sys.modules["__main__"])
        self._add(getattr(trainer, "__name__", "trainer"), trainer, vars(home))

    def _add(self, name: str, value: Any, namespace: dict[str, Any]) -> None:
        key = f"'{name}' in {Path(namespace.get('__file__') or '__main__').name}"
        if key in self.digests:
            return
        self.digests[key] = ""
        outer, self._open = self._open, []
        self.digests[key] = hashlib.sha256(repr(self._describe(value)).encode()).hexdigest()
        self._open = outer
        if isinstance(value, FunctionType | type) and not _is_importable(value):
            with suppress(OSError, TypeError):
                self.sources.append(inspect.getsource(value))

    def _describe(self, value: Any) -> Any:
        """Plain data that is the same in every process for the same value."""
        if type(value) in _PLAIN:
            return value
        if id(value) in self._open:
            return "a cycle"
        self._open.append(id(value))
        try:
            return self._parts(value)
        finally:
            self._open.pop()

    def _parts(self, value: Any) -> Any:
        describe = self._describe
        if isinstance(value, ModuleType):
            self.modules.add(value.__name__)
            return value.__name__
        if isinstance(value, FunctionType | type) and _is_importable(value):
            self.modules.add(value.__module__)
            return value.__module__, value.__qualname__
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, type):
            return self._class(value)
        if isinstance(value, CodeType):
            return value.co_code, value.co_names, value.co_varnames, describe(value.co_consts)
        if isinstance(value, staticmethod | classmethod):
            return describe(value.__func__)
        if isinstance(value, property):
            return describe([value.fget, value.fset])
        if isinstance(value, dict):
            return [(describe(key), describe(inner)) for key, inner in value.items()]
        if isinstance(value, list | tuple):
            return [describe(inner) for inner in value]
        if isinstance(value, set | frozenset):
            return sorted(repr(describe(inner)) for inner in value)
        return describe(type(value)), self._state(value)

    def _state(self, value: Any) -> Any:
        try:
            if hasattr(value, "detach"):  # A tensor's pickle holds its address.
                value = value.detach().cpu().numpy()
            return self._describe(value.__reduce_ex__(4)[1:])
        except Exception:  # Whatever an object that cannot be pickled raises. Its type stands for it.
            return None

    def _function(self, function: FunctionType) -> Any:
        file = function.__globals__.get("__file__")
        if not (file and is_installed(Path(file).parent)):  # A library's decorator has the library's globals.
            self._add_globals(function.__code__, function.__globals__)
        cells = []
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # The variable has no value yet.
                cells.append(cell.cell_contents)
        defaults = [function.__defaults__, function.__kwdefaults__]
        return self._describe([function.__code__, defaults, cells, vars(function)])

    def _add_globals(self, code: CodeType, namespace: dict[str, Any]) -> None:
        for instruction in dis.get_instructions(code):
            name = instruction.argval
            if instruction.opname == "IMPORT_NAME":
                self.modules.update([name, *(f"{name}.{inner}" for inner in code.co_names)])
            elif instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME") and name in namespace:
                if isinstance(namespace[name], ModuleType):  # Any attribute may be a submodule.
                    package = namespace[name].__name__
                    inside = [each for each in list(sys.modules) if each.startswith(f"{package}.")]
                    self.modules.update(each for each in inside if each.rpartition(".")[2] in code.co_names)
                if not name.startswith("__"):
                    self._add(name, namespace[name], namespace)
            elif isinstance(name, CodeType):
                self._add_globals(name, namespace)

    def _class(self, cls: type) -> Any:
        """Of the dunder names only methods count, since the others are line numbers and libraries' caches."""
        members = {
            name: member
            for name, member in vars(cls).items()
            if isinstance(member, FunctionType) or not name.startswith("__")
        }
        fields = {name: field.default for name, field in getattr(cls, "model_fields", {}).items()}
        return self._describe([cls.__bases__, members, fields])


def _is_importable(value: FunctionType | type) -> bool:
    """Whether a worker gets it by importing its module."""
    if value.__module__ == "__main__":
        return False
    if isinstance(value, type):
        return "<locals>" not in value.__qualname__
    return inspect.getattr_static(sys.modules.get(value.__module__), value.__name__, None) is value
