"""Files without names for their columns, fillers, odd signs and local spellings."""

from contextlib import closing
from datetime import date
from decimal import Decimal

import openpyxl
import pytest

from speculapro.cli.intake import TerminalIntake
from speculapro.cli.rejects import rejects_file
from speculapro.files.mapping import load_mapping
from speculapro.files.reader import Reject, read_records
from speculapro.files.seen_ids import SeenIds
from speculapro.records.rates import Rate, Rates
from tests.files.test_reader import FIRST_OR_LATER, HEADER, ROW, STATEMENT, ids, money
from tests.records.samples import payload, workspace
from tests.support.commands import refused

BY_NUMBER = (
    "fields: {occurred_at: 1, customer_external_id: 2, signed_amount: 3, channel: 4, type: {value: x}}\n"
)
NO_HEADER = "header: false\n" + BY_NUMBER
DEBITS = STATEMENT + "  debit: d\n  credit: c\n"


@pytest.mark.parametrize(
    "text",
    [
        "2026-03-03,c,-7.50,atm\n2026-03-04,c,3,\n",
        "\n2026-03-03,c,-7.50,atm\n\n2026-03-04,c,3\n",
        '"03.03.2026";"c";"-7,50";"atm"\n"04.03.2026";"c";"3,00";""\n',
        "03.03.2026;Doe, J, Dr;-7,50;atm\n04.03.2026;Doe, J, Dr;3,00;\n",
        "sep=|\n2026-03-03|c|-7.50|atm|\n2026-03-04|c|3||\n",
    ],
)
def test_a_file_without_a_header_is_mapped_by_number_from_its_first_row(read, text):
    rows = read(text, NO_HEADER)
    assert (money(rows), rows[0].record.channel) == ([("out", 750), ("in", 300)], "atm")


@pytest.mark.parametrize("header", [[], [["When", "Who", "Sum", "Sum"]]])
def test_a_workbook_is_mapped_by_number(tmp_path, header):
    book = openpyxl.Workbook()
    for row in [*header, ["2026-03-03", "c", -7.5, "atm"], ["2026-03-04", "c", 3]]:
        book.active.append(row)
    book.save(tmp_path / "book.xlsx")
    (tmp_path / "m.yaml").write_text(BY_NUMBER if header else NO_HEADER)
    rows = read_records(tmp_path / "book.xlsx", workspace(), load_mapping(tmp_path / "m.yaml"))
    assert money(rows) == [("out", 750), ("in", 300)]


def test_a_column_that_is_named_twice_is_mapped_by_number(read, heard):
    text = "Day,Party,Sum,Party\n2026-03-03,a,2,b\nDay,Party,Sum,Party\n2026-03-03,,4,b\n"
    mapping = "ours: both\nfields: {occurred_at: Day, sender: 2, receiver: 4, amount: Sum, type: {value: x}}"
    assert [(row.record.customer, row.record.direction) for row in read(text, mapping)] == [
        ("a", "out"),
        ("b", "in"),
        ("b", "in"),
    ]
    with refused("two columns are called 'party'; .* by its number, 2 or 4"):
        read(text, mapping.replace("2", "Party"))


def test_a_column_that_is_called_by_a_number_keeps_its_name(read):
    rows = read("4,3,2,1\natm,-1,c,2026-03-03\n", BY_NUMBER)
    assert money(rows) == [("out", 100)]


@pytest.mark.parametrize(
    ("text", "mapping", "message"),
    [
        ("2026-03-03,c,3,atm\n2026-03-04,c,4,atm\n", BY_NUMBER, ":1: this is a row .* `header: false`"),
        ("03-Mar-26,c,3,atm\n04-Mar-26,c,4,atm\n", BY_NUMBER, ":1: this is a row .* `header: false`"),
        ("2026-03-03,c,3\n", NO_HEADER, "no column 4; it has 1, 2, 3"),
        ("2026-03-03,c,3,\n", NO_HEADER.replace("4", "Way"), "by their numbers, from 1; give one for 'way'"),
        ("2026-03-03,c,3,\n", NO_HEADER.replace("4", "0"), "no column 0"),
    ],
)
def test_numbers_that_do_not_fit_the_file_refuse_it(read, text, mapping, message):
    with refused(message):
        read(text, mapping)


@pytest.mark.parametrize("name", ["bad.csv", "bad.jsonl"])
@pytest.mark.parametrize(("header", "mapping"), [("", NO_HEADER), ("When,Who,Sum,Sum\n", BY_NUMBER)])
def test_corrected_rejects_are_read_by_the_same_mapping(read, tmp_path, name, header, mapping):
    _, bad = read(f"{header}2026-03-03,c,1,atm\n2026-03-04,c,seven,\n", mapping)
    with rejects_file(tmp_path / name) as keep:
        keep(bad)
    (row,) = read((tmp_path / name).read_text().replace("seven", "7"), mapping)
    assert (row.record.amount_minor, row.record.customer, row.record.channel) == (700, "c", "")


@pytest.mark.parametrize(
    "filler", ["NOTPROVIDED", "Not provided", "NONREF", "//NONREF", "UNKNOWN", "n.a.", "--"]
)
def test_a_filler_is_no_id(read, heard, filler):
    with closing(SeenIds()) as seen:
        text = f"{HEADER},external_id\n{ROW}5,{filler}\n{ROW}5,{filler}\n{ROW}5,0\n{ROW}5,NONREF-7\n"
        rows = read(text, seen=seen, watcher=heard)
    assert ids(rows) == [*ids(read(f"{HEADER}\n{ROW}5\n{ROW}5\n")), "0", "NONREF-7"]
    assert not any(row.is_repeat for row in rows)
    assert heard.only_note.startswith("data:2: the first of 2 rows with a filler")


@FIRST_OR_LATER
def test_a_filler_is_no_id_in_json(read, earlier):
    rows = read(b"\n".join([*earlier, *[payload(external_id="NONREF")] * 2]).decode())
    assert ids(rows)[-1] == ids(rows)[-2] + "-2"


@pytest.mark.parametrize("cell", ["4821003.0", '"4,821,003"', "4.821.003", "4 821 003", '"4.821.003,00"'])
def test_a_reference_that_was_saved_as_a_number_is_pointed_out_and_can_be_mended(read, heard, cell):
    text = f"{HEADER},status,reverses\n{ROW}5,reversal,{cell}\n{ROW}5,reversal,A-4.0\n{ROW}5,reversal,4.82\n"
    assert read(text, watcher=heard)[0].record.reverses == cell.strip('"')
    assert heard.only_note.endswith("if it is 4821003, map `type: digits`")
    mended = read(text, "fields: {reverses: {type: digits}}")
    assert [row.record.reverses for row in mended] == ["4821003", "A-4.0", "4.82"]


@pytest.mark.parametrize("cell", ["CASH\xa0OUT", "cash  out", "\uff23ASH OUT"])
def test_a_word_of_a_mapping_is_found_whatever_its_spaces(read, cell):
    text = f"{HEADER}\n2026-03-03,c,out,{cell},1\n"
    assert read(text, "fields: {type: {values: {Cash Out: cash_out}}}")[0].record.type == "cash_out"
    assert read(text, "skip: {type: Cash Out}") == []


@pytest.mark.parametrize("total", ["Total,,,,5", "GRAND TOTAL:,5"])
def test_a_rejected_total_names_the_key_that_leaves_it_out(read, total):
    assert "with `skip`" in read(f"{HEADER},channel\n{ROW}5,\n{total}\n")[1].reason


def test_a_filler_that_would_be_everybodys_counterparty_is_pointed_out(read, heard):
    text = f"{HEADER},counterparty_identifier\n{ROW}5,NOTPROVIDED\n"
    read(text, watcher=heard)
    remedy = heard.only_note.split("`")[1]
    assert read(text, f"fields: {{counterparty_identifier: {{{remedy}}}}}")[0].record.counterparty is None


@pytest.mark.parametrize(("odd", "usual"), [("-9", "2"), ("9", "-2"), ("9", "(2.00)"), ("9.00 CR", "2.00")])
def test_the_debit_with_the_odd_sign_is_the_one_rejected(read, odd, usual):
    first, *rest = money(read(f"d,c\n{odd},\n{usual},\n{usual},\n", DEBITS))
    assert ("write a refund as a credit" in first, rest) == (True, [("out", 200)] * 2)


def test_debits_of_both_signs_in_equal_numbers_need_a_key(read):
    text = "d,c\n-9,\n2,\n"
    with refused(":2: debit: as many .* `debit_sign: negative` or"):
        read(text, DEBITS)
    assert money(read(text, "debit_sign: positive\n" + DEBITS))[1] == ("out", 200)
    assert money(read(text, "debit_sign: negative\n" + DEBITS))[0] == ("out", 900)


@pytest.mark.parametrize("amounts", [("9.95", "12.000"), ('"9,95"', '"12,000"'), ("9.95", "GHS 12.000")])
def test_three_decimals_among_cents_may_be_thousands(read, amounts):
    good, bad = money(read(HEADER + "".join(f"\n{ROW}{amount}" for amount in amounts) + "\n"))
    assert good == ("in", 995)
    assert "has 3 decimals and GHS has 2, so it could be 12 or 12000" in bad


@pytest.mark.parametrize(
    ("other", "mapping"), [("1250.500", None), ("0.125", None), ("9.9512", None), ("9.95", "decimal_mark: .")]
)
def test_three_decimals_are_read_where_the_file_or_the_mapping_shows_them_to_be_meant(read, other, mapping):
    assert money(read(f"{HEADER}\n{ROW}12.000\n{ROW}{other}\n", mapping))[0] == ("in", 1200)


def test_three_decimals_are_judged_by_each_rows_currency(read):
    text = f"{HEADER},currency,base_amount\n{ROW}9.95,,\n{ROW}1.500,KWD,60\n{ROW}1.500,XOF,30\n"
    _, dinars, francs = read(text)
    assert (dinars.record.original_amount, type(francs)) == (Decimal("1.5"), Reject)


@pytest.mark.parametrize(
    ("base", "cell", "expected"),
    [
        ("KES", "Kshs. 1,200.00", 1200),
        ("TZS", "1,200.00/=", 1200),
        ("UGX", "UShs 1 200/-", 1200),
        ("XAF", "1 200 F.CFA", 1200),
        ("NGN", "N1,200.00", 1200),
        ("ZMW", "K1200", 1200),
        ("CHF", "Fr. 1'200.-", 1200),
        ("ZMW", "12K", None),
        ("ZMW", "(12K)", None),
        ("KES", "Tshs 1200", None),
    ],
)
def test_an_amount_may_name_its_currency_as_people_do(read, base, cell, expected):
    (row,) = read(f'sum\n"{cell}"\n', STATEMENT + "  signed_amount: sum\n", workspace(currency=base))
    found = None if isinstance(row, Reject) else (row.record.direction, row.record.original_amount)
    assert found == (expected and ("in", expected))


@pytest.mark.parametrize(
    ("cell", "base_amount", "code"),
    [
        ("GH₵", "", "GHS"),
        ("Ghc", "", "GHS"),
        ("US Dollar", 9, "USD"),
        ("€", 9, "EUR"),
        ("KSH", 9, "KSH"),
        ("F CFA", 9, None),
    ],
)
def test_a_column_of_currencies_may_spell_them_where_that_leaves_no_doubt(read, cell, base_amount, code):
    (row,) = read(f"{HEADER},currency,base_amount\n{ROW}5,{cell},{base_amount}\n")
    assert (None if isinstance(row, Reject) else row.record.currency) == code


def test_a_currency_word_that_has_a_rate_stays_the_code(read):
    rates = Rates([Rate("RMB", date(2020, 1, 1), Decimal(2))])
    (row,) = read(f"{HEADER},currency\n{ROW}5,rmb\n", rates=rates)
    assert (row.record.currency, row.record.amount_minor) == ("RMB", 1000)


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("1er août 2025", "2025-08-01 00:00"),
        ("mar. 3 déc. 2024 à 14h30", "2024-12-03 14:30"),
        ("03-JUIL.-25 09:15", "2025-07-03 09:15"),
        ("3 fe\u0301vr. 2025", "2025-02-03 00:00"),
        ("segunda-feira 3 de março de 2025", "2025-03-03 00:00"),
        ("3 ene 2025", "2025-01-03 00:00"),
        ("3. März 2025", "2025-03-03 00:00"),
        ("3 Agosti 2025", "2025-08-03 00:00"),
        ("3 jui 2025", None),
    ],
)
def test_months_are_read_in_other_languages(read, cell, expected):
    (row,) = read(f"{HEADER}\n{cell},c,in,x,1\n")
    assert (None if isinstance(row, Reject) else f"{row.record.occurred_at:%Y-%m-%d %H:%M}") == expected


@pytest.mark.parametrize(("wallets", "hints"), [(False, 1), (True, 0)])
def test_one_number_as_several_customers_gets_one_hint_across_files(tmp_path, capsys, wallets, hints):
    spellings = {"a": ["0550000011", "0550000011", "c-1"], "b": ["+233550000011", "550000011", "c-2"]}
    for name, customers in spellings.items():
        (tmp_path / name).write_text(
            HEADER + "".join(f"\n2026-03-03,{each},in,{name},1" for each in customers)
        )
    with TerminalIntake([tmp_path / "a", tmp_path / "b"], None, None) as intake:
        assert len(list(intake.rows(workspace(country="GH", wallets=wallets), None, b""))) == 6
    hint = "b:2: '0550000011' and '+233550000011' are one phone number"
    said = capsys.readouterr().err
    assert (said.count(hint), said.count("--wallets")) == (hints, hints)
