"""Python's tuples in YAML, which would keep `(64, 64)` as text, or split it at the comma."""

import re

from ruamel.yaml import YAML
from ruamel.yaml.tokens import ScalarToken

_PART = re.compile(r"""[(\[]|[)\]]|,\s*|[ \n]+|[\w.+-]++(?! +\w)|'[^'\n]*'|"[^"\n]*\"""")
_END_OF_A_VALUE = re.compile(r" *(?:$|[,\]}]| #)", re.MULTILINE)
_NO_COMMA = re.compile(r"\([\d\s]*+[^,]+\)")
"""(64) is meant as a tuple, but (draft) and (v1.2) are text."""


def tuples_as_lists(text: str) -> str:
    """With square brackets for the round ones of each tuple that is not in quotes. No line moves."""
    if "(" not in text:
        return text
    characters, end = list(text), 0
    for token in YAML(typ="safe", pure=True).scan(text):
        start = token.start_mark.index
        if isinstance(token, ScalarToken) and token.plain and start >= end and text[start] == "(":
            brackets, end = _tuple_at(text, start)
            for place in brackets:
                characters[place] = text[place].replace("(", "[").replace(")", "]")
    return "".join(characters)


def _tuple_at(text: str, start: int) -> tuple[list[int], int]:
    """(where its brackets are, where reading stopped). There are none in a pattern or a remark."""
    brackets, depth, end = [], 0, start
    while part := _PART.match(text, end):
        if part[0] in "([)]":
            brackets.append(end)
            depth += 1 if part[0] in "([" else -1
        end = part.end()
        if depth == 0:
            is_tuple = _END_OF_A_VALUE.match(text, end) and not _NO_COMMA.fullmatch(text, start, end)
            return brackets if is_tuple else [], end
    return [], end
