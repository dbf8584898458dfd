"""Output streams that outlive a closed terminal, a closed pipe and a full disk."""

import io
from typing import Any, TextIO

lost_output: list[OSError] = []
"""Why standard output could not be written. The command goes on, and `main` reports it at the end."""


class _Descriptor(io.FileIO):
    errors: list[OSError]

    def write(self, data: Any) -> int:
        try:
            return super().write(data) or 0
        except OSError as error:
            self.errors.append(error)
            return len(data)


def open_stream(descriptor: int, encoding: str, *, is_output: bool, owned: bool = False) -> TextIO:
    raw = _Descriptor(descriptor, "w", closefd=owned)
    raw.errors = lost_output if is_output else []
    return io.TextIOWrapper(io.BufferedWriter(raw), encoding, "replace", line_buffering=True)
