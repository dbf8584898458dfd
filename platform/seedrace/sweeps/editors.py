"""The JSON Schema by which an editor completes and checks a sweep file. `make reference` writes it."""

from pathlib import Path

SCHEMA = Path(__file__).with_name("seedrace.schema.json")
SCHEMA_LINE = f"# yaml-language-server: $schema={SCHEMA.name}\n"
"""It names a copy beside the sweep file, so that the file can be committed and opened on any machine."""


def write_schema(folder: Path) -> None:
    """Replaces the copy that an earlier release wrote."""
    (folder / SCHEMA.name).write_bytes(SCHEMA.read_bytes())
