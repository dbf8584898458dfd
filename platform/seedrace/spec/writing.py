"""A sweep as a sweep file again."""

import io
import sys
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq

from seedrace.spec.sweep import Sweep


def to_yaml(sweep: Sweep, *, brief: bool = False) -> str:
    """`brief` leaves out the keys that have their default."""
    written = {
        key: value for key, value in sweep.model_dump(exclude_defaults=brief).items() if value is not None
    }
    for key, value in written.items():
        a_key_to_a_line = key in ("params", "search")
        written[key] = (
            {name: _inline(each) for name, each in value.items()} if a_key_to_a_line else _inline(value)
        )
    yaml, text = YAML(), io.StringIO()
    yaml.width = sys.maxsize
    yaml.dump(written, text)
    return text.getvalue()


def _inline(value: Any) -> Any:
    if not isinstance(value, dict | list):
        return value
    styled: Any = CommentedMap(value) if isinstance(value, dict) else CommentedSeq(value)
    styled.fa.set_flow_style()
    return styled
