"""The reference pages and the sweep file's JSON Schema, written from the code's own help."""

import json
from pathlib import Path

from seedrace.sweeps.editors import SCHEMA
from tools.reference import pages
from tools.reference.schema import sweep_schema

FOLDER = Path(__file__).parents[2] / "docs/reference"
NOTICE = "<!-- `make reference` writes this page from the code. Edit the help there. -->"


def generated() -> dict[Path, str]:
    """What each generated file should hold."""
    files = {
        FOLDER / name: "\n\n".join([NOTICE, *blocks]) + "\n" for name, blocks in pages.all_pages().items()
    }
    files[SCHEMA] = json.dumps(sweep_schema(), indent=1, ensure_ascii=False) + "\n"
    return files
