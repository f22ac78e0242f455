from typing import Any, Literal

import msgspec
import pytest

from speculapro.base.yaml_file import MAX_BYTES, YamlError, parse_documents, read_documents


class Inner(msgspec.Struct):
    size: int = 0


class Sample(msgspec.Struct):
    name: str
    flag: bool = False
    share: float = 0.0
    colour: Literal["red", "blue"] = "red"
    mark: bool | Literal["last"] | None = None
    either: str | Inner | None = None
    items: list[str] = []
    free: dict[str, Any] = {}


def read(text):
    (document,) = parse_documents(text, "f.yaml")
    return document.convert(Sample)


def test_text_stays_as_it_was_typed():
    assert read("name: 007\nitems: [NO, 1.50, +233240000089, 2026-01-01, true]") == Sample(
        "007", items=["NO", "1.50", "+233240000089", "2026-01-01", "true"]
    )


@pytest.mark.parametrize(
    ("typed", "value"),
    [
        ("5", 5),
        ("-5.0", -5.0),
        ("50_000", 50000),
        ("1e3", 1000.0),
        ("true", True),
        ("'5'", "5"),
        ("NO", "NO"),
        ("0244000001", "0244000001"),
        ("+233240000089", "+233240000089"),
        ("0x10", "0x10"),
        (".nan", ".nan"),
        ("1e999", "1e999"),
        ("2026-01-01", "2026-01-01"),
    ],
)
def test_an_untyped_value_is_a_number_only_if_nothing_is_lost(typed, value):
    found = read(f"name: a\nfree:\n  x: {typed}").free["x"]
    assert (found, type(found)) == (value, type(value))


def test_a_union_takes_the_member_that_fits():
    assert [read(f"name: a\nmark: {text}").mark for text in ("last", "true", "no")] == ["last", True, False]
    assert [read(f"name: a\neither: {text}").either for text in ("12", "{size: 1}")] == ["12", Inner(1)]


def test_aliases_and_merges_are_expanded():
    free = read("name: a\nfree:\n  base: &b {x: 1, y: 2}\n  other: {<<: *b, y: 3}").free
    assert free["other"] == {"x": 1, "y": 3}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name: a\n\ncolor: red", "f.yaml:3: unknown key 'color'; did you mean colour?"),
        ("name: a\neither:\n  sise: 1", "f.yaml:3: unknown key 'sise'; did you mean size?"),
        ("flag: true", "f.yaml:1: name is missing"),
        ("name: a\nname: b", "f.yaml:2: 'name' is given twice"),
        ("name:", "f.yaml:1: name has no value"),
        ("name: a\nshare: 1,5", "f.yaml:2: share must be a number, not '1,5'"),
        ("name: a\ncolour: green", "f.yaml:2: colour must be one of blue, red"),
        ("name: a\nitems:\n- b\n- [c]", "f.yaml:4: each item of items must be text"),
        ("name: a\nshare: '40'", "share must be a number, not '40'; remove the quotes"),
        ("name:\xa0a\nflag: true", "line 1 has a no-break space"),
        ("- name: a", "f.yaml:1: the document must be a map"),
        ("name: a\nfree:\n\tx: 1", "indent with spaces"),
        ("name: a ? b : c", "f.yaml:1: not valid YAML"),
        ("name: ! negated", "f.yaml:1: YAML misreads a value that starts with !"),
        ("name: !negated && other", "put quotes around"),
        ("name: !(one || other)", "put quotes around"),
        ('name: "a\\0b"', "holds a NUL"),
        ("name: a\x00", "f.yaml:1: not valid YAML"),
        ("name: a\nfree: &loop {x: *loop}", "nested more than"),
        ("name: a\nfree: &loop {<<: *loop}", "nested more than"),
        ("name: a\nfree: {x: " + "[" * 100 + "]" * 100 + "}", "nested more than"),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_is_reported_with_its_place(text, message):
    with pytest.raises(YamlError) as refusal:
        read(text)
    assert message in str(refusal.value)


def test_aliases_cannot_expand_without_bound():
    levels = "\n".join(f"  l{n + 1}: &l{n + 1} [{', '.join([f'*l{n}'] * 10)}]" for n in range(12))
    with pytest.raises(YamlError, match="more than 100,000 values"):
        read(f"name: a\nfree:\n  l0: &l0 [[]]\n{levels}")


def test_a_file_from_windows_reads_like_any_other(tmp_path):
    path = tmp_path / "f.yaml"
    path.write_bytes(b"\xef\xbb\xbf---\r\nname: a\r\n---\r\n# nothing\r\n---\r\nname: b\r\n---\r\n")
    assert [document.convert(Sample).name for document in read_documents(path)] == ["a", "b"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("name: é".encode("latin-1"), "save it as UTF-8"),
        (b"#" * (MAX_BYTES + 1), "split it"),
        (None, "No such"),
    ],
    ids=["encoding", "size", "missing"],
)
def test_an_unreadable_file_is_named(tmp_path, content, message):
    path = tmp_path / "f.yaml"
    if content:
        path.write_bytes(content)
    with pytest.raises(YamlError, match=f"f.yaml: .*{message}"):
        read_documents(path)
