import csv
import gzip
import io
from datetime import datetime
from decimal import Decimal

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from speculapro.base.errors import UserError
from speculapro.files.tables import Layout, open_table, read_table

CLEAN = "id,full_name,note\n1,Café,a b\n2,Shop,\n"
ROWS = [{"id": "1", "full_name": "Café", "note": "a b"}, {"id": "2", "full_name": "Shop"}]
KEYS = ("id", "full_name", "note")


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "file"

    def read(content, **layout):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        with open_table(path, KEYS, Layout(**layout)) as table:
            table.rows = list(table.rows)
        return table

    return read


def values(table):
    return [row.values for row in table.rows if not row.problem]


def problems(table):
    return {row.line: row.problem for row in table.rows if row.problem}


def workbook(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    saved = io.BytesIO()
    book.save(saved)
    return saved.getvalue()


SAVED = {
    **{f"separator {each!r}": CLEAN.replace(",", each) for each in ",;\t|"},
    "declared separator": "sep=^\n" + CLEAN.replace(",", "^"),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "utf-16": CLEAN.encode("utf-16"),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "title": 'Report, "March", all, of, it\n\nMade by;someone\n' + CLEAN,
    "header case": CLEAN.replace("id,full_name,note", 'ID,"Full\nName", Note '),
    "empty rows": CLEAN.replace("\n", "\n\n,,\n"),
    "padded": 'id , full_name , note\n "1" , Café , "a b" \n2 , Shop , \n',
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators on rows": "id,full_name,note\n1,Café,a b,\n2,Shop,,\n",
    "trimmed rows": CLEAN.replace("Shop,", "Shop"),
    "null": CLEAN.replace("Shop,", "Shop,NULL"),
    "joined files": CLEAN.replace("2,", "\ufeffid,full_name,note\n2,"),
    "json": '{"ID": "1", "full": {"name": "Café"}, "note": "a b"}\r\n\n{"id": "2", "Full name": "Shop"}',
    "xlsx": workbook(About=[["notes"]], Data=[["Title"], [], KEYS, ["1", "Café", "a b"], [], ["2", "Shop "]]),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_rows(read, way):
    table = read(SAVED[way])
    assert (values(table), problems(table)) == (ROWS, {})


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(*[st.text('aé,;"\n ', max_size=5)] * 2), max_size=5), st.sampled_from(",;\t"))
def test_whatever_a_csv_writer_writes_is_read_back(read, cells, separator):
    rows = [(str(at), *pair) for at, pair in enumerate(cells)]
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([KEYS, *rows])
    expected = [{k: cell.strip() for k, cell in zip(KEYS, row, strict=True) if cell.strip()} for row in rows]
    assert values(read(text.getvalue())) == expected


def test_lines_are_numbered_as_an_editor_shows_them(read):
    table = read('\nTitle\nid,full_name,note\n1,"two\nlines",\n\n2,,\n')
    assert [row.line for row in table.rows] == [4, 7]
    assert "the header is line 3" in table.notes[0]


@pytest.mark.parametrize(
    ("row", "problem"),
    [
        (b'3,"stray,x', "quote is never closed"),
        (b"3,1,234.50,", "4 cells for 3 columns"),
        (b"3,Shop", "2 cells for 3 columns"),
        (b"3,Caf\xe9,", "set `encoding`"),
        pytest.param(b"3," + b"x" * 2_100_000 + b",", "longer than", id="long"),
    ],
)
def test_a_bad_row_spoils_no_other(read, row, problem):
    table = read(CLEAN.encode().replace(b"2,", row + b'\n"2",'))
    assert values(table) == ROWS
    assert problem in problems(table)[3]


def test_two_stray_quotes_do_not_swallow_the_rows_between_them(read):
    table = read('id,full_name,note,x\n1,"a,b,c\n2,a,b,c\n3,a",b,c\n')
    assert (list(problems(table)), [row["id"] for row in values(table)]) == ([2], ["2", "3"])


@pytest.mark.parametrize(
    "content",
    [
        CLEAN + "3,Sh",
        CLEAN + '3,Shop,"a',
        "id,note\n1,10.00\n2,20.00\n3,95",
        '{"id": "1"}\n{"id": "2"}\n\n{"id": "3',
        gzip.compress((CLEAN + "3,Shop,").encode(), mtime=0)[:-8],
    ],
)
def test_a_cut_off_file_is_reported_and_its_whole_rows_are_kept(read, content):
    table = read(content)
    assert len(values(table)) == 2
    assert "cut off" in problems(table)[4]


def test_a_last_row_that_may_be_whole_is_read_with_a_note(read):
    table = read(CLEAN + "3,Shop,a")
    assert len(values(table)) == 3
    assert "cut off" in table.notes[0]


def test_json_lines_that_are_not_objects_are_bad_rows(read):
    table = read(
        '{"id": 1.10}\n[1]\n{"id": NaN}\n{"id": ' + "[" * 50_000 + '\n{"attributes": {"A b": {"c": 1}}}\n'
    )
    assert values(table) == [{"id": Decimal("1.10")}, {"attributes.A b": {"c": 1}}]
    assert list(problems(table)) == [2, 3, 4]


def test_a_workbook_keeps_types_and_shown_zeros(read):
    book = openpyxl.Workbook()
    book.active.append(KEYS)
    book.active.append([7, datetime.fromisoformat("2026-03-03T14:35"), 0.1 + 0.2])
    book.active["A2"].number_format = "000"
    saved = io.BytesIO()
    book.save(saved)
    (row,) = values(read(gzip.compress(saved.getvalue(), mtime=0)))
    assert (row["id"], row["full_name"].hour, row["note"]) == ("007", 14, Decimal("0.3"))


def test_the_layout_names_encoding_separator_and_sheet(read):
    assert values(read(CLEAN.replace(",", "~").encode("cp1252"), encoding="cp1252", separator="~")) == ROWS
    assert values(read(workbook(Jan=[KEYS, [1]], Feb=[KEYS, [2]]), sheet="feb")) == [{"id": 2}]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b" \n", "is empty"),
        (b"\x1f\x8b", "cut off or damaged"),
        (CLEAN.encode("utf-16-le"), "set `encoding`"),
        (b"id,W\xe4hrung\n1,2\n", ":1: the text is not UTF-8"),
        (b'[\n  {"id": 1}\n]', "jq -c '.\\[\\]'"),
        (b'{\n  "id": 1\n}', "not one object a line"),
        (b"\xd0\xcf\x11\xe0", "save it as plain .xlsx"),
        (SAVED["xlsx"][:2000], "cut off, or not an xlsx"),
        (workbook(Jan=[KEYS], Feb=[KEYS]), "set `sheet`"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_is_refused_with_the_remedy(read, content, message):
    with pytest.raises(UserError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name\nx\n", "no column id; it has name"),
        ("id,ID\n1,2\n", "two columns"),
        ("id\n1,2\n", ":2: 2 cells"),
    ],
)
def test_a_table_that_is_taken_whole_is_refused_for_any_fault(tmp_path, text, message):
    (tmp_path / "file").write_text(text)
    with pytest.raises(UserError, match=message):
        list(read_table(tmp_path / "file", ["id"]))
