"""A sweep's code as it is now, and its fingerprint as the sweep folder stores it."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel

from seedrace.config.sweep import Sweep
from seedrace.errors import InputError
from seedrace.fingerprint.by_value import ByValue
from seedrace.fingerprint.imports import imports_in
from seedrace.fingerprint.sources import Source, find_sources
from seedrace.storage.store import Store
from seedrace.trainers.registry import unimportable

FILE = "fingerprint.json"
_GPU_LIBRARIES = {"jax", "brax", "tensorflow", "keras", "cupy", "warp", "genesis", "isaaclab", "lerobot"}
_GPU_LIBRARIES |= {"stable_baselines3", "sb3_contrib", "sbx", "skrl", "lightning", "pytorch_lightning"}
"""These take a GPU unasked, where they see one. torch does not."""


class Fingerprint(BaseModel):
    digests: dict[str, str]
    """SHA-256 by name. A file's name is its path from the sweep file's folder, which may move."""
    version: int = 1
    """Counts the edits that were accepted, and numbers the copy of the code."""

    @classmethod
    def read(cls, store: Store) -> Self | None:
        """None for a folder from before fingerprints."""
        data = store.read(FILE)
        try:
            return None if data is None else cls.model_validate_json(data)
        except ValueError:
            raise InputError(
                f"{store.address(FILE)} is damaged. Copy it again from where the sweep ran, or remove it to "
                "go on with no check of the code."
            ) from None

    def write(self, store: Store) -> None:
        store.write(FILE, self.model_dump_json(indent=1).encode())


@dataclass(frozen=True)
class Code:
    base: Path
    sources: dict[str, Source]
    """By name."""
    by_value: ByValue | None
    variables: dict[str, str] = field(default_factory=dict)
    """A hash for each `{env:NAME}` that holds a setting and no secret."""

    @classmethod
    def of(cls, sweep: Sweep, points: list[dict[str, Any]], base: Path) -> Self:
        base = Path(os.path.normpath(base.absolute()))
        trainer = None if sweep.command else unimportable(sweep.trainer)
        by_value = None if trainer is None else ByValue(trainer)
        if by_value:
            modules = by_value.modules - {"__main__"}
        else:
            modules = {sweep.trainer.partition(":")[0].removesuffix(".py")} if ":" in sweep.trainer else set()
        found = find_sources(sweep, points, base, modules)
        return cls(base, {_name(file, base): source for file, source in found.items()}, by_value)

    @property
    def digests(self) -> dict[str, str]:
        files = {name: source.digest for name, source in sorted(self.sources.items())}
        return files | self.variables | (self.by_value.digests if self.by_value else {})

    @property
    def looks_for_a_gpu(self) -> bool:
        """Whether the user's Python code picks its own device, and does not just take `run.device`."""
        texts = [each.text or "" for name, each in self.sources.items() if name.endswith(".py")]
        texts += self.by_value.sources if self.by_value else []
        modules = {module for text in texts for module, _ in imports_in(text)}
        modules |= self.by_value.modules if self.by_value else set()
        packages = {module.partition(".")[0] for module in modules}
        return bool(packages & _GPU_LIBRARIES) or any("cuda" in text for text in texts)

    def edited_since(self, stored: Fingerprint) -> list[str]:
        """The stored names whose content differs now, or that are gone."""
        now = self.digests
        # A file outside the sweep file's folder gets another name when that folder moves.
        contents = set(now.values())

        def is_edited(name: str, digest: str) -> bool:
            if name in now:
                return now[name] != digest
            is_unused = (self.base / name).exists()
            return not is_unused and digest not in contents

        return [name for name, digest in stored.digests.items() if is_edited(name, digest)]

    def added_since(self, stored: Fingerprint) -> list[str]:
        """The modules that are new. Any other new file that the sweep names is the output of its runs."""
        known = set(stored.digests.values())
        return [
            name for name, each in self.sources.items() if name.endswith(".py") and each.digest not in known
        ]


def _name(file: Path, base: Path) -> str:
    """As text that JSON can hold, whatever bytes the path has."""
    inside = str(file).removeprefix(f"{base}/")  # Many times quicker than relpath.
    name = os.path.relpath(file, base) if inside.startswith("/") else inside
    return os.fsencode(name).decode(errors="replace")
