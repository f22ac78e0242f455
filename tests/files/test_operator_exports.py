"""Files with a sender and a receiver on each row, and the mapping keys that pick rows."""

from contextlib import closing
from pathlib import Path

import pytest

from speculapro.files.reader import Reject
from speculapro.files.seen_ids import SeenIds
from speculapro.records.wire import parse
from tests.records.samples import workspace
from tests.support.commands import refused

GHANA = workspace(country="GH")
EXAMPLE = (Path(__file__).parents[2] / "config" / "mappings" / "mobile-money.yaml").read_text()
REPORT = """Payments of 3 March
TRANS_ID,TRANS_DATE,TRANS_TYPE,STATUS,FROM_MSISDN,TO_MSISDN,AGENT_ID,AMOUNT,FEE,ORIG_TRANS_ID,IMEI
T1,03/03/2026 08:00:00,CASH IN,SUCCESSFUL,0540000700,233550000011,K9,"2,400.00",0.00,,861000000000007
T2,03/03/2026 08:10:00,P2P,SUCCESSFUL,550000011,+233 55 000 0012,,90.00,0.70,,861000000000011
T3,03/03/2026 08:20:00,BILL PAY,FAILED,0550000012,WATER,,35.00,0.00,,861000000000012
T4,03/03/2026 08:30:00,P2P,SUCCESSFUL,0270000555,0550000012,,15.00,0.00,,861000000000555
T5,03/03/2026 08:40:00,REVERSAL,FAILED,0550000012,0550000011,,90.00,0.00,T2,
T6,03/03/2026 08:50:00,Reversal,SUCCESSFUL,0550000012,0550000011,,90.00,0.00,T2,
Total,"2,720.00"
"""
TRANSFERS = (
    "fields: {sender: from, receiver: to, occurred_at: {value: 2026-03-03}, type: {value: transfer}}\n"
)
PAYMENTS = (
    "fields: {customer_external_id: {value: c}, occurred_at: {value: 2026-03-03}, "
    "type: {value: transfer}, direction: {value: out}}\n"
)


def sides(rows):
    return [
        row.reason
        if isinstance(row, Reject)
        else (row.record.customer, row.record.direction, row.record.counterparty.customer)
        for row in rows
    ]


@pytest.mark.parametrize("wallets", [False, True])
def test_the_example_mapping_reads_an_operators_report(read, heard, wallets):
    rows = read(REPORT, EXAMPLE, workspace(country="GH", wallets=wallets), watcher=heard)
    records = [row.record for row in rows]
    agent, first, second = "+233540000700", "+233550000011", "+233550000012"
    assert [
        (r.external_id, r.customer, r.direction, r.type, r.status, r.amount_minor, r.counterparty.customer)
        for r in records
    ] == [
        ("T1", agent, "out", "cash_in", "completed", 240000, first),
        ("T1", first, "in", "cash_in", "completed", 240000, agent),
        ("T2", first, "out", "transfer", "completed", 9000, second),
        ("T2", second, "in", "transfer", "completed", 9000, first),
        ("T3", second, "out", "bill", "failed", 3500, ""),
        ("T4", second, "in", "transfer", "completed", 1500, ""),
        ("T6", second, "out", "reversal", "reversal", 9000, first),
        ("T6", first, "in", "reversal", "reversal", 9000, second),
    ]
    assert [bool(record.device) for record in records[:6]] == [True, False, True, False, True, False]
    assert (records[1].attributes, records[-1].reverses) == ({"agent_id": "K9", "fee": 0.0}, "T2")
    assert heard.rows_left_out == 2
    assert sorted(heard.notes) == [
        "data: the header is line 2; what stands above it was not read",
        "data:7: 1 row left out, as a reversal that is pending or has failed undoes nothing",
        "data:9: 1 row left out by `skip`",
    ]


@pytest.mark.parametrize(
    ("ours", "expected"),
    [
        ("both", [("a", "out", "b"), ("b", "in", "a")]),
        ("sender", [("a", "out", "")]),
        ("receiver", [("b", "in", "")]),
        ("imported", [("b", "in", "")]),
        ("{matches: '^a'}", [("a", "out", "")]),
    ],
)
def test_ours_says_which_sides_are_customers_and_leaves_a_derived_id_alone(read, heard, ours, expected):
    text = "from,to,amount\na,b,5\n"
    rows = read(text, f"ours: {ours}\n{TRANSFERS}", imported=lambda: ["b"], watcher=heard, messages=True)
    assert (sides(rows), heard.notes) == (expected, [])
    assert (parse(rows[0].message).counterparty.customer_external_id or "") == expected[0][2]
    assert {row.record.external_id for row in rows} == {read(text, TRANSFERS)[0].record.external_id}


def test_without_ours_both_sides_are_customers_and_a_note_says_so(read, heard):
    assert sides(read("from,to,amount\na,b,5\n", TRANSFERS, watcher=heard)) == [
        ("a", "out", "b"),
        ("b", "in", "a"),
    ]
    assert "set `ours`" in heard.only_note


@pytest.mark.parametrize(
    "ours", ["{matches: '^055'}", "{matches: '^23355'}", "{matches: '^\\+23355'}", "imported"]
)
def test_ours_knows_a_phone_number_in_any_spelling(read, ours):
    spellings = ["0550000011", "550000011", "233550000011", "+233 55 000 0011"]
    text = "from,to,amount\n" + "".join(f"{each},0270000055,5\n" for each in spellings)
    rows = read(text, f"ours: {ours}\n{TRANSFERS}", GHANA, imported=lambda: ["055 000 0011"])
    customers = ["055 000 0011"] * 4 if ours == "imported" else spellings
    assert sides(rows) == [(each, "out", "") for each in customers]


def test_ours_says_when_it_lacks_the_country_for_that(read, heard):
    read("from,to,amount\n0550000011,x,5\n", f"ours: {{matches: '^055'}}\n{TRANSFERS}", watcher=heard)
    assert "no country" in heard.only_note


def test_a_wallet_that_pays_itself_in_another_spelling_is_internal(read):
    rows = read(
        "from,to,amount\n0550000011,233550000011,5\n", TRANSFERS, workspace(country="GH", wallets=True)
    )
    assert [row.record.direction for row in rows] == ["internal"]


def test_a_row_that_is_nobodys_is_rejected_or_counted(read, heard):
    text, mapping = "from,to,amount\nx,y,5\n,y,6\n", "ours: {matches: ^a}\n" + TRANSFERS
    assert ["`neither_ours: skip`" in row.reason for row in read(text, mapping)] == [True, True]
    assert read(text, "neither_ours: skip\n" + mapping, watcher=heard) == []
    assert heard.only_note == "data:2: the first of 2 rows left out, as neither side is ours"
    assert heard.rows_left_out == 2


def test_each_side_may_have_attributes_of_its_own_from_columns_that_a_file_may_lack(read):
    own = "sender_attributes.left: {column: s, type: number}, "
    own += "receiver_attributes.left: {column: r, optional: true}"
    mapping = TRANSFERS.replace("}}", f"}}, {own}}}")
    rows = read("from,to,amount,s,r,attributes.via\na,b,5,0,9,app\n", mapping)
    assert [row.record.attributes for row in rows] == [
        {"via": "app", "left": 0.0},
        {"via": "app", "left": "9"},
    ]
    assert [row.record.attributes for row in read("from,to,amount,s\na,b,5,0\n", mapping)] == [
        {"left": 0.0},
        {},
    ]


def test_ours_imported_needs_an_import(read):
    with refused("no customer is imported; .*parties import.*--parties"):
        read("from,to,amount\na,b,5\n", "ours: imported\n" + TRANSFERS)


def test_a_pattern_that_would_backtrack_for_ever_ends(read):
    (row,) = read(f"from,to,amount\n{'a' * 200}!,aa,5\n", "ours: {matches: '^(a+)+$'}\n" + TRANSFERS)
    assert row.record.customer == "aa"


def test_type_phone_leaves_what_is_no_number_and_needs_a_country(read):
    mapping = PAYMENTS.replace("}}", "}, counterparty_identifier: {column: to, type: phone}}")
    text = "to,amount\n055 000 0011,1\n23355***0011,1\nWATER,1\n2.3355E+11,1\n"
    *good, damaged = read(text, mapping, GHANA)
    assert [row.record.counterparty.identifier for row in good] == ["+233550000011", "23355***0011", "WATER"]
    assert "damaged by a spreadsheet" in damaged.reason
    with refused("needs to know the country; give --country"):
        read(text, mapping)


@pytest.mark.parametrize(
    ("skip", "kept"),
    [
        ("{Kind: enquiry}", [3, 4, 5]),
        ("{kind: [Enquiry, PIN]}", [4, 5]),
        ("{kind: {matches: '^P'}}", [2, 5]),
        ("{kind: ''}", [2, 3, 4]),
        ("{kind: N/A}", [2, 3, 4]),
        ("{kind: pay, amount: 2}", [2, 3, 4, 5]),
        ("[{kind: pay}, {amount: 2}]", [2, 5]),
        ("{1: pay}", [2, 3, 5]),
    ],
)
def test_skip_leaves_out_and_counts_the_rows_that_it_describes(read, heard, skip, kept):
    rows = read("kind,amount\nENQUIRY,1\nPIN,2\nPAY,3\n,4\n", f"skip: {skip}\n{PAYMENTS}", watcher=heard)
    assert ([row.line for row in rows], heard.rows_left_out) == (kept, 4 - len(kept))


def test_a_skipped_row_says_nothing_of_how_numbers_are_written(read):
    text = 'kind,amount\npay,1.50\npay,"1,200"\ntotal,"1201,5"\n'
    assert [row.record.amount_minor for row in read(text, "skip: {kind: total}\n" + PAYMENTS)] == [
        150,
        120000,
    ]


def test_skip_does_not_hide_a_row_that_is_cut_off(read):
    *_, last = read("kind,amount\npay,1\npa", "skip: {amount: ''}\n" + PAYMENTS)
    assert "cut off" in last.reason


def test_a_row_that_names_a_payment_but_is_no_reversal_gets_a_warning(read, heard):
    text = "reverses,status,amount\np1,reversal,1\np1,completed,1\nNONREF,,1\np2,,1\n"
    assert [row.record.reverses for row in read(text, PAYMENTS, watcher=heard)] == [
        "p1",
        "p1",
        "NONREF",
        "p2",
    ]
    assert heard.only_note.startswith(
        "data:3: the first of 2 rows with `reverses` but not the status reversal"
    )


def test_a_reversal_that_names_no_payment_gets_a_warning(read, heard):
    assert len(read("reverses,status,amount\n,reversal,1\nNONREF,Reversal,2\n", PAYMENTS, watcher=heard)) == 2
    assert heard.only_note.startswith("data:2: the first of 2 rows with the status reversal but no ID")


@pytest.mark.parametrize("order", [1, -1])
def test_fees_get_ids_of_their_own_and_the_payment_keeps_the_receipt(read, order):
    lines = [
        "R1,Send charge,20.00,,",
        "R1,Excise duty,3,,",
        "R1,Send,7000,,",
        "R2,Send charge,20,reversal,R1",
    ]
    text = "\n".join(["external_id,what,amount,status,reverses", *lines[::order], ""])
    with closing(SeenIds()) as seen:
        assert any("`fees`" in getattr(row, "reason", "") for row in read(text, PAYMENTS, seen=seen))
    with closing(SeenIds()) as seen:
        rows = read(text, "fees: {what: {matches: 'charge|duty'}}\n" + PAYMENTS, seen=seen)[::order]
    assert [(row.record.external_id, row.record.type, row.record.reverses) for row in rows] == [
        ("R1-fee-20", "fee", ""),
        ("R1-fee-3", "fee", ""),
        ("R1", "transfer", ""),
        ("R2-fee-20", "fee", "R1-fee-20"),
    ]


@pytest.mark.parametrize(
    ("mapping", "message"),
    [
        ("ours: sender", ":1: ours chooses between sender and receiver"),
        (TRANSFERS + "ours: us", ":2: ours must be one of both, imported, receiver, sender"),
        (TRANSFERS + "ours: {matches: '(?=0)'}", ":2: ours: RE2 refuses"),
        ("\nskip: {a: {matches: '('}}", ":2: skip: RE2 refuses"),
        ("reversals: [{}]", "reversals: name a column and its value"),
        ("fees: Charge", "fees must be a map"),
        (PAYMENTS + "skip: {knid: total}", "no column knid"),
        ("fields: {amount: {type: phone}}", "only attributes take a type, and references `phone`"),
    ],
)
def test_a_faulty_key_is_refused_with_its_place(read, mapping, message):
    with refused(message):
        read("from,to,amount\n", mapping)
