"""What a person asks of a sweep's driver: a file each, which stays until the journal holds its answer.

A request outlives a killed driver, since the next one finds the file. It is never obeyed twice, since the
journal names the file that each answer is for.
"""

import time
import uuid
from dataclasses import replace
from typing import Annotated

from pydantic import ConfigDict, Field, TypeAdapter

from seedrace.race.events import Steering
from seedrace.storage.store import Store

FOLDER = "requests"
_CODEC: TypeAdapter[Steering] = TypeAdapter(
    Annotated[Steering, Field(discriminator="kind")], config=ConfigDict(ser_json_inf_nan="constants")
)


def write(store: Store, request: Steering) -> str:
    """Returns its name."""
    name = f"{time.time_ns()}-{uuid.uuid4().hex[:8]}.json"
    store.write(f"{FOLDER}/{name}", _CODEC.dump_json(request))
    return name


def names(store: Store) -> list[str]:
    """Oldest first. A file that is still being written has a name that starts with a dot."""
    return [name for name in store.names(FOLDER) if name.endswith(".json") and not name.startswith(".")]


def read(store: Store, name: str) -> Steering | None:
    """None if it has gone, or holds no request that this release knows."""
    try:
        return replace(_CODEC.validate_json(store.read(f"{FOLDER}/{name}") or b""), request=name)
    except ValueError:
        return None


def remove(store: Store, name: str) -> None:
    store.remove(f"{FOLDER}/{name}")
