import random
import re

import msgspec
import pytest

from speculapro.removal.mentions import Mentions, is_telling, is_telling_value, like_patterns

THEM = Mentions(
    ["c-17", "7654321"],
    ["Abena O'Hara & Co", "Éfua Ansah", "محمد علي", "王小明"],
    ["c-17-b", "Éfua Ansah Jr"],
)


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("see c-17, and statement_c-17.pdf", "see [erased], and statement_[erased].pdf"),
        ("c-170 ac-17 C-17 c-17-b", None),
        ("7654321.50 and 17654321", None),
        ("ÉFUA\n  ANSAH paid Éfua Ansah Jr", "[erased] paid Éfua Ansah Jr"),
        ("<n>Abena O'Hara &amp; Co</n> Abena O&#39;Hara &amp; Co", "<n>[erased]</n> [erased]"),
        ("转账给王小明的货款c-17号", "转账给[erased]的货款[erased]号"),
        ("إلى محمد علي.", "إلى [erased]."),
    ],
)
def test_only_whole_mentions_go(text, left):
    assert THEM.without(text) == (left or text)


def test_in_json_only_texts_change():
    given = b'{"a": 1e20, "b": [7654321, "to \\"c-17\\""], "c-17": 1.0}'
    assert bytes(THEM.json_without(msgspec.Raw(given))) == given.replace(b"c-17", b"[erased]")
    assert bytes(Mentions(["customer"]).json_without(msgspec.Raw(b'{"customer": 1}'))) == b'{"customer": 1}'


def test_what_could_be_anything_is_not_searched_for():
    assert not any(map(is_telling, ["1001", "Ama", "agent", "--", ""]))
    assert not any(map(is_telling_value, ["2024-01-05", "1500000", "1,250.50", "Acme Mining Ltd"]))
    assert all(map(is_telling_value, ["GHA-123456789-0", "ama@example.com", "12 Palm Street"]))


@pytest.mark.parametrize("in_bytes", [False, True])
def test_the_databases_search_misses_no_mention(in_bytes):
    rng = random.Random(5)
    for _ in range(300):
        term = " ".join("".join(rng.choices("aZ9%_\\\"&'é字-", k=rng.randint(1, 4))) for _ in range(2))
        text = f"x {rng.choice([term, term.upper(), term.replace(' ', '  ')])} y"
        assert Mentions([], [term]).are_in(text)
        stored = msgspec.json.encode(text).lower()  # its ASCII only, as PostgreSQL's "C" does
        pattern = "\0".join(like_patterns([term], in_bytes=in_bytes))
        as_regex = re.sub(
            r"\\(.)|(%)|(.)", lambda m: ".*" if m[2] else re.escape(m[1] or m[3]), pattern
        ).replace("\0", "|")
        assert re.fullmatch(as_regex, stored.decode("latin-1" if in_bytes else "utf-8"), re.DOTALL), term
