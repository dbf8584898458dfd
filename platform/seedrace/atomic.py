"""Writing a file so that a reader sees the old one or the new one, whenever the writer dies."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: Path, *, suffix: str = ".partial") -> Iterator[Path]:
    """Yield a hidden draft that becomes `path` if the block succeeds. Every writer has its own draft."""
    draft = path.with_name(f".{path.name}.{secrets.token_hex(6)}{suffix}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
