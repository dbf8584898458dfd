"""YAML or JSON as plain data that remembers its lines. Nothing in it is ever evaluated."""

import re
import warnings
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.composer import MaxDepthExceededError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from seedrace.config.tuples import tuples_as_lists
from seedrace.errors import InputError

MAX_BYTES = 1 << 20
MAX_DEPTH = 32
MAX_VALUES = 100_000
"""With every alias expanded."""
_TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep. Flatten it, and let no alias contain itself."
_TOO_LARGE = f"with aliases expanded, there are more than {MAX_VALUES:,} values. Move large data out."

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
_YES_AND_NO = {
    spelling: (_TAG + "bool", meaning)
    for word, meaning in {"yes": "true", "on": "true", "no": "false", "off": "false"}.items()
    for spelling in (word, word.title(), word.upper())
}


@dataclass
class Document:
    data: Any
    source: str
    places: dict[str, str] = field(default_factory=dict)
    """From a dotted key to where it was written, as `file:line`."""
    anchored: set[str] = field(default_factory=set)
    """The top-level keys that hold an anchor which is used."""

    def ignores(self, key: str) -> bool:
        """Whether a top-level key that is no setting is there for an anchor, or for another tool."""
        return key in self.anchored or key.startswith(("x-", ".", "_", "$"))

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


def parse(text: str, source: str, *, yes_and_no: bool = False) -> Document:
    """`yes_and_no` reads yes, no, on and off as true and false, as tools that use PyYAML do."""
    document = Document(None, source)
    yaml = YAML(typ="safe", pure=True)
    yaml.max_depth = MAX_DEPTH + 1  # ruamel counts the innermost value as a level.
    try:
        with warnings.catch_warnings(action="ignore"):
            root = yaml.compose(tuples_as_lists(text))
            if root is not None:
                words = _JSON_WORDS if text.lstrip().startswith("{") else {}
                document.data = _Reader(document, words | (_YES_AND_NO if yes_and_no else {})).read(root)
    except MaxDepthExceededError as error:
        raise InputError(f"{source}:{error.problem_mark.line + 1}: {_TOO_DEEP}") from None
    except (YAMLError, ValueError, OverflowError) as error:  # The last two: an escape beyond Unicode.
        raise _syntax_error(error, source) from None
    return document


def _syntax_error(error: Exception, source: str) -> InputError:
    """ruamel's own words, on one line."""
    mark = getattr(error, "problem_mark", None)
    problem = getattr(error, "problem", None) or str(error).splitlines()[0]
    if mark is None:
        return InputError(f"{source}: this is not YAML or JSON: {problem}.")
    first = getattr(error, "context_mark", None) or mark
    return InputError(
        f"{source}:{mark.line + 1}: {problem}. Check the indentation, brackets and quotes from line "
        f"{first.line + 1}. Use plain spaces, not tabs or non-breaking ones. A comment starts with #."
    )


class _Reader:
    """Notes where each key is, and refuses with its line what ruamel's constructor would misread."""

    def __init__(self, document: Document, more_words: dict[str, tuple[str, str]]) -> None:
        self._document = document
        self._words = _PYTHON_WORDS | more_words
        self._constructor = YAML(typ="safe", pure=True).constructor
        self._values = 0
        self._uses: Counter[Node] = Counter()
        """How often each node was visited. An alias visits its anchor's node again."""

    def read(self, root: Node) -> Any:
        self._visit(root, "", 0)
        for key, value in root.value if isinstance(root, MappingNode) else ():
            inside = [each for _, each in value.value] if isinstance(value, MappingNode) else []
            if any(each.anchor and self._uses[each] > 1 for each in (value, *inside)):
                self._document.anchored.add(key.value)
        return self._constructor.construct_document(root)

    def _place(self, node: Node) -> str:
        return f"{self._document.source}:{node.start_mark.line + 1}"

    def _error(self, node: Node, problem: str) -> InputError:
        return InputError(f"{self._place(node)}: {problem}")

    def _visit(self, node: Node, path: str, depth: int) -> None:
        self._uses[node] += 1
        self._values += 1
        if self._values > MAX_VALUES:
            raise self._error(node, _TOO_LARGE)
        if depth > MAX_DEPTH:
            raise self._error(node, _TOO_DEEP)
        if str(node.tag).removeprefix(_TAG) not in _TAGS[type(node)]:
            raise self._error(node, f"the tag {node.tag} is not allowed. Write a plain value.")
        if isinstance(node, MappingNode):
            self._mapping(node, path, depth)
        elif isinstance(node, SequenceNode):
            self._refuse_split_brackets(node, node.value)
            for index, item in enumerate(node.value):
                self._visit(item, f"{path}.{index}", depth + 1)
        elif isinstance(node, ScalarNode):
            self._scalar(node, as_written=path.startswith("command."))

    def _mapping(self, node: MappingNode, path: str, depth: int) -> None:
        lines: dict[str, int] = {}
        for key, value in node.value:
            if not isinstance(key, ScalarNode):
                raise self._error(key, "a key must be text. Templates such as {{...}} are not expanded.")
            if key.value in lines:  # ruamel does not check a mapping that has a <<.
                first = lines[key.value]
                raise self._error(key, f"duplicate key '{key.value}', first given on line {first}. Keep one.")
            lines[key.value] = key.start_mark.line + 1
            if str(key.tag) == _TAG + "merge":
                for part in value.value if isinstance(value, SequenceNode) else [value]:
                    self._visit(part, path, depth + 1)
                continue
            self._scalar(key, as_written=True)
            dotted = f"{path}.{key.value}" if path else key.value
            self._document.places[dotted] = self._place(key)
            self._visit(value, dotted, depth + 1)
        self._refuse_split_brackets(node, [value for _, value in node.value])

    def _scalar(self, node: ScalarNode, *, as_written: bool) -> None:
        if node.style is None and "\xa0" in node.value:
            raise self._error(node, "this has a non-breaking space, which YAML reads as text. Type a space.")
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
