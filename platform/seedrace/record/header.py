"""`sweep.json`: what a sweep is, as against how far it has come."""

import json
from typing import Any

from pydantic import BaseModel, ConfigDict

from seedrace.errors import InputError, refuse_newer_format
from seedrace.record.store import Store
from seedrace.redaction import redact
from seedrace.spec.sweep import Sweep

FORMAT = 1
FILE = "sweep.json"


class Header(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="constants")

    format: int = FORMAT
    id: str
    created: float
    sweep: Sweep
    configs: list[dict[str, Any]]
    """The searched keys of each, kept because a library's draws may change between its versions."""
    order: list[int]
    base: str
    """The sweep file's folder, where a user's trainer lies."""
    arguments: list[str] = []
    """The sweep file and the `--set`s that it was last run with."""
    warnings: list[str] = []
    notes: list[str] = []
    versions: dict[str, str] = {}
    commit: str | None = None


def write_header(store: Store, header: Header) -> None:
    store.write(FILE, redact(header.model_dump_json(indent=1)).encode())


def find_header(store: Store) -> Header | None:
    if (data := store.read(FILE)) is None:
        return None
    try:
        stored = json.loads(data)
        refuse_newer_format(store, stored["format"], FORMAT)
        return Header.model_validate(stored)
    except (ValueError, KeyError, TypeError):
        raise InputError(
            f"{store.address(FILE)} is damaged, or was not written by seedrace. Choose another folder."
        ) from None


def read_header(store: Store) -> Header:
    if header := find_header(store):
        return header
    raise InputError(f"There is no sweep in {store}. Give the folder that `seedrace run --out` wrote.")
