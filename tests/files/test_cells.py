from datetime import UTC, datetime
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from speculapro.files.cells.convention import Ambiguous
from speculapro.files.cells.numbers import NumberColumn
from speculapro.files.cells.text import as_reference
from speculapro.files.cells.times import TimeColumn
from speculapro.records.wire import Unreadable

SEEDED = settings(derandomize=True, deadline=None, max_examples=200)


def numbers(*cells, mark="", currency=""):
    column = NumberColumn(mark)
    column.survey(cells)
    return [column.read(cell, "amount", currency) for cell in cells]


def times(*cells, date_format="", timezone="UTC"):
    column = TimeColumn(timezone, date_format)
    column.survey(cells)
    return [column.read(cell, "at").replace(tzinfo=None).isoformat(" ") for cell in cells]


@pytest.mark.parametrize(
    ("cell", "number"),
    [
        *(
            (cell, "1234.5")
            for cell in ("1,234.50", "1.234,50", "1 234,5", "1\u202f234,50 €", "1\u2019234.50", "$1,234.50")
        ),
        *((cell, "1234.5") for cell in ("GHS1234.5", "Rs. 1,234.50", "+1234.5", "1234.50 CR", "1.2345E+3")),
        *(
            (cell, "-20")
            for cell in ("(20.00)", "20-", "\u221220", "-$20", "$-20", "($20)", "20.00DR", "'-20")
        ),
        ("12,34,567.5", "1234567.5"),
        ("1.234.567", "1234567"),
        ("0,125", "0.125"),
        ("1234,567", "1234.567"),
        (".5", "0.5"),
        ("1.0E7", "10000000"),
        ("IDR 20", "20"),
        ("20 CRC", "20"),
    ],
)
def test_number_spellings(cell, number):
    assert numbers(cell) == [Decimal(number)]


@pytest.mark.parametrize(
    "cell",
    [
        "5k",
        "5 M",
        "5%",
        "about 5",
        "1,2,3",
        "12 34",
        "1.234,567.8",
        "--5",
        "(5",
        "inf",
        ".",
        "1.23457E+11",
        "5²",
    ],
)
def test_what_is_not_plainly_a_number_is_refused(cell):
    with pytest.raises(Unreadable, match="is not a number"):
        numbers(cell)


@pytest.mark.parametrize("cells", [["1,234"], ["1.234", "950"], ["1,234", "1.5", "2,5"]])
def test_a_lone_group_of_three_digits_is_ambiguous(cells):
    with pytest.raises(Ambiguous, match="could be") as doubt:
        numbers(*cells)
    assert "decimal_mark" in doubt.value.setting


def test_the_column_or_the_mapping_settles_the_decimal_mark():
    assert numbers("1,234", "9.50")[0] == numbers("1,234", mark=".")[0] == 1234
    assert numbers("1,234", "9,50")[0] == numbers("1,234", mark=",")[0] == Decimal("1.234")
    with pytest.raises(Unreadable, match="decimal_mark"):
        numbers("9.50", mark=",")


def test_a_symbol_must_stand_for_the_rows_currency():
    assert numbers("$5", "CAD 6", currency="CAD") == [5, 6]
    with pytest.raises(Unreadable, match="not in GHS"):
        numbers("€5", currency="GHS")


@SEEDED
@given(
    st.lists(st.tuples(st.integers(-(10**9), 10**9), st.integers(0, 4)), min_size=1, max_size=4),
    st.sampled_from([(".", ","), (",", "."), (",", " "), (".", "'"), (".", ""), (",", "")]),
)
def test_a_column_of_numbers_is_read_rightly_or_called_ambiguous(parts, style):
    values = [Decimal(digits).scaleb(-places) for digits, places in parts]
    cells = [f"{value:,f}".translate({ord("."): style[0], ord(","): style[1]}) for value in values]
    assert numbers(*cells, mark=style[0]) == values
    try:
        assert numbers(*cells) == values
    except Ambiguous:
        assert all(places in (0, 3) for _, places in parts)


@pytest.mark.parametrize(
    "cell",
    [
        *("2026-03-14T14:35:00Z", "2026-03-14 14:35", "2026-03-14 15:35:00+01", "2026-03-14 14:35:00 UTC"),
        *("14/03/2026 14:35", "3/14/26 2:35 PM", "14.3.2026, 14:35:00", "2026/03/14 14:35", "20260314143500"),
        *("14-Mar-26 14:35", "Saturday, March 14th, 2026 at 2:35 p.m.", "Sat, 14 Mar 2026 09:35:00 -0500"),
        *("14MAR2026:14:35:00", "20260314T143500Z", "1773498900", "1773498900000", "2026-03-14 02:35 pm"),
    ],
)
def test_time_spellings(cell):
    assert times(cell) == ["2026-03-14 14:35:00"]


@pytest.mark.parametrize(
    "cell",
    [
        *("2026-02-30", "March 2026", "14:35", "2026-03-14 14.35", "2026-03-14+01:00", "930101", "46095"),
        *(
            "2026-03-14 14:35 EST",
            "14/03/2026 14:35 PM",
            "9999-12-31",
            "14 Marzipan 2026",
            "14/03/2026 25:00",
        ),
    ],
)
def test_what_is_not_plainly_a_time_is_refused(cell):
    with pytest.raises(Unreadable):
        times(cell)


@pytest.mark.parametrize(
    "cells",
    [["03/04/2026"], ["13/04/26"], ["03/04/2026", "2026-04-13"], ["03.04.2026", "13.04.2026", "04.13.2026"]],
)
def test_an_order_that_the_column_does_not_settle_is_ambiguous(cells):
    with pytest.raises(Ambiguous) as doubt:
        times(*cells)
    assert "date_format: day_first" in doubt.value.setting


def test_the_column_or_the_mapping_settles_the_order():
    april, march = "2026-04-03 00:00:00", "2026-03-04 00:00:00"
    assert times("03/04/2026", "13/04/2026")[0] == times("03.04.2026")[0] == april
    assert times("03/04/2026", "04/13/2026")[0] == times("03/04/2026", date_format="month_first")[0] == march


def test_a_later_date_in_another_order_is_refused():
    column = TimeColumn("UTC")
    column.survey(["13/04/2026"])
    with pytest.raises(Unreadable, match="another order"):
        column.read("04/13/2026", "at")


@pytest.mark.parametrize(
    ("date_format", "cell", "expected"),
    [
        ("%y%m%d", 930101, "1993-01-01 05:00:00"),
        ("%y%m%d", "1993-01-01", "1993-01-01 05:00:00"),
        ("days since 1899-12-30", "46095.6076388889", "2026-03-14 18:35:00"),
        ("seconds since 1970-01-01T00:00Z", "86400", "1970-01-02 00:00:00"),
        ("", "2026-11-01 01:30", "2026-11-01 05:30:00"),
        ("", "2026-11-01 01:30+00:00", "2026-11-01 01:30:00"),
    ],
)
def test_formats_and_the_time_zone(date_format, cell, expected):
    assert times(cell, date_format=date_format, timezone="America/New_York") == [expected]


def test_a_compact_date_that_lost_its_leading_zero_is_refused():
    with pytest.raises(Unreadable, match="date_format"):
        times("50101", date_format="%y%m%d")


@SEEDED
@given(
    st.lists(st.integers(10**9, 2 * 10**9), min_size=1, max_size=3),
    st.sampled_from(["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%m-%d-%y", "%y/%m/%d", "%Y.%m.%d", "%d %B %Y"]),
    st.sampled_from([" %H:%M:%S", " %I:%M:%S %p"]),
)
def test_a_column_of_times_is_read_rightly_or_called_ambiguous(seconds, day, clock):
    moments = [datetime.fromtimestamp(each, UTC) for each in seconds]
    cells = [moment.strftime(day + clock) for moment in moments]
    expected = [f"{moment:%Y-%m-%d %H:%M:%S}" for moment in moments]
    assert times(*cells, date_format=day + clock) == expected
    try:
        assert times(*cells) == expected
    except Ambiguous:
        assert "%y" in day or all(moment.day <= 12 for moment in moments)


@pytest.mark.parametrize("cell", ["2.3324E+11", "2,3324E+11", "#REF!", Decimal("1.23456789012346e+17")])
def test_a_reference_that_a_spreadsheet_damaged_is_refused(cell):
    with pytest.raises(Unreadable, match="damaged by a spreadsheet"):
        as_reference(cell, "id")


@pytest.mark.parametrize(
    ("cell", "text"), [('="007"', "007"), ("'+233", "+233"), (Decimal("12.0"), "12"), ("1e10", "1e10")]
)
def test_references_keep_their_digits(cell, text):
    assert as_reference(cell, "id") == text
