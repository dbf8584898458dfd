import csv
import io
import math
import re

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from seedrace.errors import InputError
from seedrace.textfiles import Table, as_text_cell, from_text_cell, read_table, read_text


@pytest.fixture(scope="module")
def table_of(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "table.csv"

    def read(text, sep=None):
        path.write_bytes(text.encode())
        return read_table(path, limit_bytes=1 << 20, sep=sep)

    return read


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r", "\r\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_any_encoding_and_newline_gives_the_same_text(tmp_path, encoding, newline):
    (tmp_path / "a").write_bytes(f"name{newline}café €{newline}".encode(encoding))
    assert read_text(tmp_path / "a", limit_bytes=1000) == "name\ncafé €\n"


@given(st.text("a: 1,é€µ\u2212½学🚀\x1b\n"), st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]))
def test_short_text_with_symbols_is_never_taken_for_another_encoding(tmp_path_factory, text, encoding):
    path = tmp_path_factory.getbasetemp() / "symbols"
    path.write_bytes(text.encode(encoding))
    assert read_text(path, limit_bytes=1 << 20) == text


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("run.csv", "Did you mean 'runs.csv'"),
        ("runs.csv", "over the limit"),
        ("book.xlsx", "from a spreadsheet, as CSV"),
        ("nul.csv", "not a text file"),
        ("no-mark.csv", "Save it as UTF-8"),
        (".", "Cannot read"),
    ],
)
def test_an_unreadable_file_is_explained(tmp_path, name, message):
    (tmp_path / "runs.csv").write_text("x" * 101)
    (tmp_path / "nul.csv").write_text("a,b\n1,\0\n")
    (tmp_path / "no-mark.csv").write_bytes("a,b\n".encode("utf-16-le"))
    (tmp_path / "book.xlsx").write_bytes(b"PK\x03\x04\x14\x00\x06\x00")
    with pytest.raises(InputError, match=message):
        read_text(tmp_path / name, limit_bytes=100)


@pytest.mark.parametrize(
    ("cell", "with_points", "with_commas"),
    [
        ("1,234", 1234, 1.234),
        ("1.234", 1.234, 1234),
        ("0,001", 0.001, 0.001),
        ("0.001", 0.001, 0.001),
        ("1,234.5", 1234.5, 1234.5),
        ("1.234.567,5", 1234567.5, 1234567.5),
        ("1\u202f234,5", 1234.5, 1234.5),
        ("1'234.5", 1234.5, 1234.5),
        ("2,50E-04", 0.00025, 0.00025),
        ("\u22120.35", -0.35, -0.35),
        ("\uff0d\uff10\uff0e\uff15", -0.5, -0.5),
        ("(0.35)", -0.35, -0.35),
        ("1.1 %", 0.011, 0.011),
        ("-Infinity", -math.inf, -math.inf),
    ],
)
def test_the_decimal_mark_matters_only_where_a_number_reads_both_ways(cell, with_points, with_commas):
    assert Table([], decimal_comma=False).number(cell) == with_points
    assert Table([], decimal_comma=True).number(cell) == with_commas


@pytest.mark.parametrize(
    "cell", ["", "-", ".", "e5", "%", "64 64", "(64, 64)", "1_000", "25.12.2026", "1,2,3"]
)
def test_text_with_digits_is_no_number(cell):
    with pytest.raises(ValueError):
        Table([], decimal_comma=False).number(cell)


@given(st.floats(allow_nan=False), st.booleans())
def test_a_float_is_read_back_exactly(value, comma):
    assert Table([], comma).number(repr(value).replace(".", "," if comma else ".")) == value


@given(st.text("0123456789.,e+-%()' n", max_size=8), st.booleans())
def test_any_cell_is_a_float_or_a_value_error(cell, comma):
    try:
        value = Table([], comma).number(cell)
    except ValueError:
        return
    assert isinstance(value, float)
    assert any(character.isdigit() for character in cell)


@given(
    st.lists(
        st.lists(st.text('ab1,;|" \n', min_size=1).map("x{}x".format), min_size=3, max_size=3), max_size=5
    ),
    st.sampled_from(",;\t|"),
)
def test_cells_survive_any_delimiter(table_of, body, delimiter):
    text, rows = io.StringIO(), [["lr", "seed", "score"], *body]
    csv.writer(text, delimiter=delimiter).writerows(rows)
    assert [cells for _, cells in table_of(text.getvalue(), delimiter).rows] == rows


@pytest.mark.parametrize("delimiter", ",;\t|")
def test_a_delimiter_is_found_although_a_cell_holds_the_others(table_of, delimiter):
    text = io.StringIO()
    rows = [["lr", "note", "score"], ["0.1", "a, b; c|d", "1.5"], ["0.2", 'a "b"', "2.5"]]
    csv.writer(text, delimiter=delimiter).writerows(rows)
    assert [cells for _, cells in table_of(text.getvalue()).rows] == rows


@pytest.mark.parametrize(
    ("text", "last_row", "decimal_comma"),
    [
        ("Runs, March\nlr;score\n0,1;1,5\n0,2;2,5", ["0,2", "2,5"], True),
        ("lr;score\n1;1,500", ["1", "1,500"], True),
        ("day;score\n25.12.2026;1,500", ["25.12.2026", "1,500"], True),
        ('lr,score\n1,"1,500"', ["1", "1,500"], False),
        ("tags,score\na;b,1.5\nc;d,2.5", ["c;d", "2.5"], False),
        ("sep=|\na,b|c,d", ["a,b", "c,d"], False),
        ("1.5 2.5  3.5\n4.5 5.5 6.5", ["4.5", "5.5", "6.5"], False),
        ("sep= \n1,5 2,5 3,5\n4,5 5,5 6,5", ["4,5", "5,5", "6,5"], True),
        ("1.5, 2.5\n4.5, 5.5", ["4.5", "5.5"], False),
        ("a\tb\tc\n1,5\t2,5\t3,5", ["1,5", "2,5", "3,5"], True),
        ('a,b\n1,"1,5 2,5 3,5"', ["1", "1,5 2,5 3,5"], False),
        ('a,b\n1,"[3 3 3\n 3 3 3\n 3 3 3\n 3 3 3\n 3 3 3]"\n2,x', ["2", "x"], False),
    ],
)
def test_the_delimiter_and_the_decimal_mark_are_found(table_of, text, last_row, decimal_comma):
    table = table_of(text)
    assert (table.rows[-1][1], table.decimal_comma) == (last_row, decimal_comma)


def test_a_row_has_the_line_on_which_it_starts(table_of):
    assert [line for line, _ in table_of('a,b\n\n,\n1,"two\nlines"\n3,4\n').rows] == [1, 4, 6]


def test_a_cell_may_be_longer_than_the_sample_that_the_delimiter_is_found_in(table_of):
    cell = "3" * 160_000 + "3"
    assert [cells for _, cells in table_of(f'a,b,c\n1,2,"{cell}"\n').rows] == [
        ["a", "b", "c"],
        ["1", "2", cell],
    ]


def test_an_open_quote_does_not_swallow_the_later_rows(table_of):
    with pytest.raises(InputError, match="line 2: a quote is not closed"):
        table_of('a,b\n1,"oops\n3,4\n')


@example("a;=1")
@given(st.text("=+-@';\t\n a", max_size=6))
def test_text_is_never_a_formula_and_comes_back(text):
    cells = re.split(r"[;\t\n]", as_text_cell(text))
    assert not any(cell.strip().startswith(tuple("=+-@")) for cell in cells)
    assert from_text_cell(as_text_cell(text)) == text
