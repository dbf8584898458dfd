"""A sweep as a sweep file again."""

import io
import sys
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.scalarstring import SingleQuotedScalarString

from seedrace.config.sweep import COMMAND, Sweep


def to_yaml(sweep: Sweep, *, brief: bool = False) -> str:
    """`brief` leaves out the keys that have their default."""
    written = sweep.model_dump(
        exclude_defaults=brief, exclude={"trainer"} if sweep.trainer == COMMAND else None
    )
    if sweep.budget is not None or sweep.tolerance is not None:  # These keys then have other defaults.
        written |= sweep.model_dump(include={"seeds", "samples"} if sweep.budget else {"seeds"})
    return sweep_text({key: value for key, value in written.items() if value is not None})


def sweep_text(written: dict[str, Any]) -> str:
    """A line for each key, and for each param."""
    return _dump(
        {
            key: {name: _styled(each) for name, each in value.items()}
            if key in ("params", "search")
            else _styled(value)
            for key, value in written.items()
        }
    )


def inline(value: list[Any] | dict[str, Any]) -> str:
    """As it would be written on one line of a sweep file."""
    return _dump(_styled(value)).strip()


def _dump(value: Any) -> str:
    yaml, text = YAML(), io.StringIO()
    yaml.width, yaml.brace_single_entry_mapping_in_flow_sequence = sys.maxsize, True
    yaml.dump(value, text)
    return text.getvalue()


def _styled(value: Any) -> Any:
    """On one line, with quotes around any text that would be read back as Python's None or a tuple."""
    styled: Any
    if isinstance(value, dict):
        styled = CommentedMap({key: _styled(inner) for key, inner in value.items()})
    elif isinstance(value, list):
        styled = CommentedSeq(map(_styled, value))
    else:
        needs_quotes = isinstance(value, str) and (value == "None" or "(" in value or ")" in value)
        return SingleQuotedScalarString(value) if needs_quotes else value
    styled.fa.set_flow_style()
    return styled
