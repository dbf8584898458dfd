"""YAML or JSON as plain data that remembers its lines. Nothing in it is ever evaluated."""

import re
import warnings
from dataclasses import dataclass, field
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.events import AliasEvent, CollectionEndEvent, CollectionStartEvent
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from seedrace.config.tuples import tuples_as_lists
from seedrace.errors import InputError

MAX_BYTES = 1 << 20
MAX_DEPTH = 32
MAX_VALUES = 100_000
"""With every alias expanded."""

_TAG = "tag:yaml.org,2002:"
_TAGS: dict[type[Node], tuple[str, ...]] = {
    MappingNode: ("map",),
    SequenceNode: ("seq",),
    ScalarNode: ("str", "int", "float", "bool", "null", "timestamp", "value"),
}
# Tools that read YAML 1.1 take 3e-4 for text, and write it back in quotes. A quoted 12e4 may be a hash.
_SCIENTIFIC = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)[eE][+-]\d+")
_PYTHON_WORDS = {"None": (_TAG + "null", "")}
_JSON_WORDS = {word: (_TAG + "float", word) for word in ("NaN", "Infinity", "-Infinity")}
"""As Python's json module writes them."""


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
            text = tuples_as_lists(text)
            _check_depth(text, document)
            if (root := YAML(typ="safe", pure=True).compose(text)) is not None:
                _measure(root, source, {}, 0)
                document.data = _Reader(document, is_json=text.lstrip().startswith("{")).read(root)
    except (YAMLError, ValueError, OverflowError) as error:  # The last two: an escape beyond Unicode.
        raise _syntax_error(error, text, source) from None
    return document


def _with_plain_spaces(text: str) -> str:
    """Replace the white space that YAML forbids, wherever its meaning is clear."""
    if text.lstrip().startswith("{"):  # JSON indented with tabs.
        text = text.replace("\t", " ")
    pasted_from_a_page = r"(?m)^[ \xa0]+|(?<=[:,-])\xa0"
    tabs_that_indent_nothing = r"(?m)(?<![ \t]) *+\t[ \t]*+(?=$|#)|(?<=:)\t+"
    text = re.sub(pasted_from_a_page, lambda space: " " * len(space[0]), text)
    return re.sub(tabs_that_indent_nothing, " ", text)


def _syntax_error(error: Exception, text: str, source: str) -> InputError:
    mark = getattr(error, "problem_mark", None)
    problem = getattr(error, "problem", None) or str(error).splitlines()[0]
    if mark is None:
        return InputError(f"{source}: this is not YAML or JSON: {problem}.")
    lines = text.split("\n")
    line = lines[min(mark.line, len(lines) - 1)]
    advice = "Check the indentation, brackets and quotes there."
    if "\t" in line:
        advice = "Indent with spaces, not tabs."
    elif line.startswith("```"):
        advice = "Remove the ``` lines around the sweep."
    elif any(each.lstrip().startswith("//") for each in lines[: mark.line + 1]):
        advice = "A comment starts with #, not with //."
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


def _check_depth(text: str, document: Document) -> None:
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


class _Reader:
    """Notes where each key is, and refuses with its line what ruamel's constructor would misread."""

    def __init__(self, document: Document, *, is_json: bool) -> None:
        self._document = document
        self._words = _PYTHON_WORDS | (_JSON_WORDS if is_json else {})
        self._constructor = YAML(typ="safe", pure=True).constructor

    def read(self, root: Node) -> Any:
        self._visit(root, "")
        return self._constructor.construct_document(root)

    def _place(self, node: Node) -> str:
        return f"{self._document.source}:{node.start_mark.line + 1}"

    def _error(self, node: Node, problem: str) -> InputError:
        return InputError(f"{self._place(node)}: {problem}")

    def _visit(self, node: Node, path: str) -> None:
        if str(node.tag).removeprefix(_TAG) not in _TAGS[type(node)]:
            raise self._error(node, f"the tag {node.tag} is not allowed. Write a plain value.")
        if isinstance(node, ScalarNode):
            self._scalar(node, as_written=path.startswith("command."))
        elif isinstance(node, MappingNode):
            self._mapping(node, path)
        else:
            self._refuse_split_brackets(node, node.value)
            for index, item in enumerate(node.value):
                self._visit(item, f"{path}.{index}")

    def _mapping(self, node: MappingNode, path: str) -> None:
        lines: dict[str, int] = {}
        own, merged = [], []
        for key, value in node.value:
            if not isinstance(key, ScalarNode):
                raise self._error(key, "a key must be text. Templates such as {{...}} are not expanded.")
            if str(key.tag) == _TAG + "merge":
                for part in value.value if isinstance(value, SequenceNode) else [value]:
                    if not isinstance(part, MappingNode):
                        raise self._error(key, "<< merges mappings, as in '<<: *defaults'.")
                    self._visit(part, path)
                    merged.append(part)
                continue
            self._scalar(key, as_written=True)
            if first := lines.get(key.value):
                raise self._error(key, f"duplicate key '{key.value}', first given on line {first}. Keep one.")
            dotted = f"{path}.{key.value}" if path else key.value
            lines[key.value], self._document.places[dotted] = key.start_mark.line + 1, self._place(key)
            inside = [each for _, each in value.value] if isinstance(value, MappingNode) else []
            if any(each.anchor in self._document.aliases for each in (value, *inside)):
                self._document.anchored.add(dotted)
            self._visit(value, dotted)
            own.append((key, value))
        self._refuse_split_brackets(node, [value for _, value in own])
        if merged:  # ruamel takes one << in a mapping, and people write several.
            node.value = [(ScalarNode(_TAG + "merge", "<<"), SequenceNode(_TAG + "seq", merged)), *own]

    def _scalar(self, node: ScalarNode, *, as_written: bool) -> None:
        number = node.value.replace("_", "").replace("\u2212", "-")
        if as_written or str(node.tag) in (_TAG + "timestamp", _TAG + "value"):
            node.tag = _TAG + "str"
        elif _SCIENTIFIC.fullmatch(number):
            node.tag, node.value = _TAG + "float", number
        elif node.style is None and node.value in self._words:
            node.tag, node.value = self._words[node.value]
        try:
            # JSON escapes an emoji as two UTF-16 halves, which YAML does not join.
            node.value = node.value.encode("utf-16", "surrogatepass").decode("utf-16")
            self._constructor.construct_object(node, deep=True)
        except UnicodeError:
            raise self._error(node, f"{node.value[:40]!a} holds half a character. Remove it.") from None
        except (ValueError, LookupError):
            shown = node.value[:40]
            raise self._error(node, f"cannot read '{shown}'. Put it in quotes if it is text.") from None

    def _refuse_split_brackets(self, node: Any, items: list[Any]) -> None:
        for item in items if node.flow_style else ():
            plain = isinstance(item, ScalarNode) and item.style is None
            if plain and item.value.count("(") > item.value.count(")"):
                raise self._error(
                    item,
                    f"'{item.value[:40]}' ends at its comma: round brackets do not group in YAML, and "
                    "nothing is evaluated. Write a list in square brackets, or text in quotes.",
                )
