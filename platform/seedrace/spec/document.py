"""YAML or JSON as plain data that remembers its lines. Nothing in it is ever evaluated."""

import re
import warnings
from dataclasses import dataclass, field
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.events import AliasEvent, CollectionEndEvent, CollectionStartEvent
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from seedrace.errors import InputError

MAX_BYTES = 1 << 20
MAX_DEPTH = 32
MAX_VALUES = 100_000
"""With every alias expanded."""

_TAG = "tag:yaml.org,2002:"
_CORE_TAGS = {_TAG + name for name in ("map", "seq", "str", "int", "float", "bool", "null", "timestamp")}
# Tools that read YAML 1.1 take 3e-4 for text, and write it back in quotes. A quoted 12e4 may be a hash.
_SCIENTIFIC = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)[eE][+-]\d+")


@dataclass
class Document:
    data: Any
    source: str
    places: dict[str, str] = field(default_factory=dict)
    """From a dotted key to where it was written, as `file:line`."""
    aliases: set[str] = field(default_factory=set)
    anchored: set[str] = field(default_factory=set)
    """The keys that hold an anchor which is used."""

    def error(self, key: str, problem: str) -> InputError:
        return InputError(f"{self.place(key)}: {key + ': ' if key else ''}{problem}")

    def place(self, key: str) -> str:
        """Where `key` is written, or else the nearest key below or above it."""
        while key:
            if key in self.places:
                return self.places[key]
            if below := next((other for other in self.places if other.startswith(f"{key}.")), None):
                return self.places[below]
            key = key.rpartition(".")[0]
        return self.source


def parse(text: str, source: str) -> Document:
    text = _with_plain_spaces(text)
    document = Document(None, source)
    try:
        with warnings.catch_warnings(action="ignore"):
            _survey(text, document)
            root = YAML(typ="safe", pure=True).compose(text)
    except YAMLError as error:
        raise _syntax_error(error, text, source) from None
    if root is not None:
        _measure(root, source, {}, 0)
        document.data = _build(root, "", document)
    return document


def _with_plain_spaces(text: str) -> str:
    """Replace the white space that YAML forbids, wherever its meaning is clear."""
    if text.lstrip().startswith("{"):  # JSON indented with tabs.
        text = text.replace("\t", " ")
    pasted_from_a_page = r"(?m)^[ \xa0]+|(?<=[:,-])\xa0"
    tabs_that_indent_nothing = r"(?m)(?<![ \t]) *+\t[ \t]*+(?=$|#)|(?<=:)\t+"
    text = re.sub(pasted_from_a_page, lambda space: " " * len(space[0]), text)
    return re.sub(tabs_that_indent_nothing, " ", text)


def _syntax_error(error: YAMLError, text: str, source: str) -> InputError:
    mark = getattr(error, "problem_mark", None)
    problem = getattr(error, "problem", None) or str(error).splitlines()[0]
    if mark is None:
        return InputError(f"{source}: this is not YAML or JSON: {problem}.")
    lines = text.split("\n")
    line = lines[min(mark.line, len(lines) - 1)]
    advice = "Check the indentation, brackets and quotes there."
    if "\t" in line:
        advice = "Indent with spaces, not tabs."
    elif "${" in line:
        advice = "${...} is not expanded: write the value, or pass it with --set KEY=VALUE."
    elif "another document" in problem:
        advice = "A file holds one sweep: remove the '---'."
    elif (opened := getattr(error, "context_mark", None)) and opened.line < mark.line:
        advice = f"Check the indentation, brackets and quotes from line {opened.line + 1}."
    return InputError(f"{source}:{mark.line + 1}: {problem}. {advice}")


def _too_deep(source: str, line: int) -> InputError:
    return InputError(
        f"{source}:{line + 1}: nested more than {MAX_DEPTH} levels deep, which is the limit. "
        "Flatten it, and let no alias contain itself."
    )


def _survey(text: str, document: Document) -> None:
    """Refuse deep nesting before the composer recurses into it, and note which anchors are used."""
    depth = 0
    for event in YAML(typ="safe", pure=True).parse(text):
        depth += isinstance(event, CollectionStartEvent) - isinstance(event, CollectionEndEvent)
        if depth > MAX_DEPTH:
            raise _too_deep(document.source, event.start_mark.line)
        if isinstance(event, AliasEvent):
            document.aliases.add(event.anchor)


def _measure(node: Node, source: str, known: dict[int, tuple[int, int]], depth: int) -> tuple[int, int]:
    """The (values, height) that `node` would have with its aliases expanded, without expanding them."""
    if depth + known.get(id(node), (0, 0))[1] > MAX_DEPTH + 1:
        raise _too_deep(source, node.start_mark.line)
    if id(node) not in known:
        children = node.value if isinstance(node, SequenceNode) else []
        if isinstance(node, MappingNode):
            children = [value for _, value in node.value]
        sizes = [_measure(child, source, known, depth + 1) for child in children]
        known[id(node)] = 1 + sum(size for size, _ in sizes), 1 + max((high for _, high in sizes), default=0)
    if known[id(node)][0] > MAX_VALUES:
        raise InputError(
            f"{source}:{node.start_mark.line + 1}: with its aliases expanded this holds more than "
            f"{MAX_VALUES:,} values, which is the limit. Keep large data in a file of its own."
        )
    return known[id(node)]


def _build(node: Node, path: str, document: Document) -> Any:
    place = f"{document.source}:{node.start_mark.line + 1}"
    if str(node.tag) not in _CORE_TAGS and node.value != "=":
        raise InputError(f"{place}: the tag {node.tag} is not allowed. Write a plain value.")
    if isinstance(node, SequenceNode):
        return [_build(item, path, document) for item in node.value]
    if isinstance(node, MappingNode):
        return _build_mapping(node, path, document)
    try:
        return _scalar(node)
    except ValueError:
        raise InputError(
            f"{place}: cannot read '{node.value[:40]}'. Put it in quotes if it is text."
        ) from None


def _build_mapping(node: MappingNode, path: str, document: Document) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    own: dict[str, Any] = {}
    lines: dict[str, int] = {}
    for key_node, value_node in node.value:
        line = key_node.start_mark.line + 1
        place = f"{document.source}:{line}"
        if not isinstance(key_node, ScalarNode):
            raise InputError(f"{place}: a key must be text. Templates such as {{{{...}}}} are not expanded.")
        key = key_node.value
        if key == "<<" and key_node.style is None:
            for part in value_node.value if isinstance(value_node, SequenceNode) else [value_node]:
                if not isinstance(part, MappingNode):
                    raise InputError(f"{place}: << merges mappings, as in '<<: *defaults'.")
                merged = _build_mapping(part, path, document) | merged
            continue
        if key in own:
            raise InputError(f"{place}: duplicate key '{key}', first given on line {lines[key]}. Keep one.")
        dotted = f"{path}.{key}" if path else key
        lines[key], document.places[dotted] = line, place
        if _holds_used_anchor(value_node, document):
            document.anchored.add(dotted)
        own[key] = _build(value_node, dotted, document)
    return merged | own


def _holds_used_anchor(node: Node, document: Document) -> bool:
    inside = [value for _, value in node.value] if isinstance(node, MappingNode) else []
    return any(each.anchor in document.aliases for each in (node, *inside))


def _scalar(node: Any) -> Any:
    text: str = node.value
    kind = str(node.tag).removeprefix(_TAG)
    if kind == "int":
        digits = text.replace("_", "")
        return int(digits, 10 if digits.lstrip("+-").isdigit() else 0)
    digits = text.replace("_", "").replace("\u2212", "-")
    if kind == "float" or _SCIENTIFIC.fullmatch(digits):
        return float(re.sub(r"(?i)\.(inf|nan)", r"\1", digits))
    if kind == "bool":
        return text.lower() == "true"
    return None if kind == "null" else text
