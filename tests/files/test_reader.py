import random
from contextlib import closing
from datetime import date
from decimal import Decimal

import msgspec
import pytest

from speculapro.base.ledger import Ledger
from speculapro.files.ordering import in_time_order
from speculapro.files.reader import SAMPLE_ROWS, Accepted, Reject, Watcher
from speculapro.files.seen_ids import SeenIds
from speculapro.records.rates import Rate, Rates
from speculapro.records.wire import parse
from tests.records.samples import decode, payload, workspace
from tests.support.commands import refused

HEADER = "occurred_at,customer_external_id,direction,type,amount"
ROW = "2026-03-03,c-1,in,cash_in,"
CONSTANTS = "fields:\n  occurred_at: {value: 2026-03-03}\n  type: {value: transfer}\n"
STATEMENT = CONSTANTS + "  customer_external_id: {value: c-1}\n"
EVERYTHING = {
    "counterparty": {"identifier": "+233240000089", "provider": "mtn", "name": "Shop"},
    "location": {"lat": 5.6, "lon": -0.19},
    "attributes": {"agentId": "ag-7", "score": 0.5, "tags": [1.5, "x"], "n": 3},
    "device_fingerprint": "f00d",
    "ip": "203.0.113.7",
    "status": "pending",
    "amount": 1.005,
    "backfill": True,
}


def timeless(record):
    return msgspec.structs.replace(record, received_ms=0)


def money(rows):
    return [
        row.reason if isinstance(row, Reject) else (row.record.direction, row.record.amount_minor)
        for row in rows
    ]


def ids(rows):
    return [row.record.external_id for row in rows]


# Past the first rows, a line in the topic's own format is decoded by a shorter way.
FIRST_OR_LATER = pytest.mark.parametrize("earlier", [[payload()], [payload()] * 1000], ids=["first", "later"])


@FIRST_OR_LATER
def test_a_line_of_json_means_what_it_means_on_the_topic(read, earlier):
    messages = [payload(**EVERYTHING), payload(direction="event", amount=...), payload(**EVERYTHING, x=1)]
    rows = read(b"\n".join(earlier + messages).decode(), messages=True)
    for row, message in zip(rows[-3:], messages, strict=True):
        assert timeless(row.record) == timeless(decode(message)) == timeless(decode(row.message))


@FIRST_OR_LATER
def test_json_may_spell_fields_as_a_table_does_and_its_rejects_keep_their_values(read, earlier):
    lines = [payload(counterparty_name="A"), payload(counterparty={"Name": "A"}), payload(country="Ghana")]
    *_, flat, capital, bad = read(b"\n".join(earlier + lines).decode())
    assert flat.record.counterparty.name == capital.record.counterparty.name == "A"
    assert (bad.values["country"], bad.values["amount"]) == ("Ghana", "950.00")


def test_csv_columns_are_the_records_fields_flattened(read):
    text = (
        f"external_id,{HEADER},Counterparty Name,lat,lon,attributes.agentId,ATTRIBUTES.ZONE\n"
        "t-1,2026-03-03 20:05,c-1,in,cash_in,950.00,Shop,5.6,-0.19,007,n\n"
    )
    (row,) = read(text, within=workspace(timezone="Asia/Kolkata"))
    attributes = {"agentId": "007", "zone": "n"}
    same = payload(counterparty={"name": "Shop"}, location=EVERYTHING["location"], attributes=attributes)
    assert timeless(row.record) == timeless(decode(same))


def test_a_mapping_renames_joins_maps_and_types(read):
    mapping = """
        date_format: day_first
        timezone: Europe/Prague
        decimal_mark: ","
        fields:
          external_id: {columns: [branch, no], join: "-"}
          occurred_at: {columns: [Day, Time]}
          customer_external_id: {value: 007}
          direction: {column: dc, values: {C: in, D: out}}
          type: {column: code, values: {1: cash_in}, otherwise: other, default: interest}
          status: {value: ""}
          amount: sum
          attributes.balance: {column: bal, type: number}
          attributes.n: {column: no, type: integer}
          attributes.vip: {column: vip, type: boolean}
    """
    text = "branch;no;day;time;dc;code;sum;bal;vip;status\n" + "".join(
        f"B;{n};03/04/2026;9:30;c;{code};1.234;2,5;Yes;Posted\n" for n, code in enumerate(["1", "9", ""])
    )
    records = [row.record for row in read(text, mapping)]
    assert [record.type for record in records] == ["cash_in", "other", "interest"]
    last = records[-1]
    assert (last.external_id, last.customer, last.direction, last.amount_minor) == (
        "B-2",
        "007",
        "in",
        123400,
    )
    assert last.occurred_at.isoformat() == "2026-04-03T07:30:00+00:00"
    assert repr(last.attributes) == "{'balance': 2.5, 'n': 2, 'vip': True}"


def test_a_sign_gives_the_direction(read):
    text, mapping = "sum,way\n-1.50,out\n2,out\n", STATEMENT + "  signed_amount: sum\n"
    assert money(read(text, mapping)) == [("out", 150), ("in", 200)]
    assert money(read(text, "positive: out\n" + mapping)) == [("in", 150), ("out", 200)]
    assert money(read(text, mapping + "  direction: way\n"))[1] == "direction: is out, but the amount says in"


def test_debit_and_credit_columns_give_the_direction(read):
    text = "d,c,x\n-1,,\n0.00,2,\n-3,0,\n4,,\n,-5,\n-6,7,\n,,x\n"
    found = money(read(text, STATEMENT + "  debit: d\n  credit: c\n"))
    assert found[:3] == [("out", 100), ("in", 200), ("out", 300)]
    for reason, words in zip(found[3:], ["opposite sign", "is negative", "both", "neither"], strict=True):
        assert words in reason


def test_a_transfer_is_an_out_and_an_in_with_one_id(read):
    mapping = CONSTANTS + "  sender: from\n  receiver: to\n  receiver_account: iban\n  sender_name: name\n"
    text = "from,to,iban,name,amount,ip\na,b,b-1,Shop,5,10.0.0.1\na,a,,,6,\n,b,,Shop,7,\n,,,,8,\n"
    rows = read(text, mapping, messages=True)
    assert money(rows)[:4] == [("out", 500), ("in", 500), ("internal", 600), ("in", 700)]
    assert "neither a sender nor a receiver" in rows[4].reason
    sent, received = rows[0].record, rows[1].record
    assert sent.external_id == received.external_id == parse(rows[1].message).external_id
    assert (sent.customer, sent.account, sent.counterparty.identifier, sent.ip) == (
        "a",
        "",
        "b-1",
        "10.0.0.1",
    )
    assert (received.customer, received.account, received.ip) == ("b", "b-1", "")
    assert (received.counterparty.identifier, received.counterparty.name) == ("a", "Shop")


def test_half_a_transfer_is_never_accepted(read):
    (row,) = read(f"from,to,amount\na,{'b' * 300},5\n", CONSTANTS + "  sender: from\n  receiver: to\n")
    assert "longer than 256" in row.reason


def test_derived_ids_survive_saving_again_and_overlapping_exports(read):
    first = ids(read(f"{HEADER}\n{ROW}5\n{ROW}6\n{ROW}5\n{ROW}5\n"))
    assert len(set(first)) == 4
    assert first[0] == "b74984d1d042f2a9fdd1fced"  # stored, so it must never change
    again = "3 March 2026;c-1;IN;Cash_In;5,00\n" * 3
    assert ids(read(f"{HEADER.replace(',', ';')}\n{again}")) == [first[0], *first[2:]]


def test_an_id_that_comes_again_is_a_repeat_or_a_reject(read):
    with closing(SeenIds()) as seen:
        rows = read(f"{HEADER},external_id\n{ROW}5,a\n{ROW}5.0,a\n{ROW}6,a\n{ROW}7,\n", seen=seen)
    assert [row.is_repeat for row in rows[:2]] == [False, True]
    assert rows[2].reason.startswith("external_id: 'a' is another payment's, at ")
    assert "data:2; " in rows[2].reason
    assert rows[3].reason == "external_id: is required"


def test_other_currencies_convert_at_the_days_rate(read):
    rates = Rates([Rate("USD", date(2026, 3, 1), Decimal(15))])
    rows = read(f"{HEADER},currency\n{ROW}$2,USD\n{ROW}2,EUR\n{ROW}2,\n", rates=rates)
    assert money(rows)[::2] == [("in", 3000), ("in", 200)]
    assert "no rate from EUR" in rows[1].reason


def test_three_decimals_are_no_doubt_in_a_currency_that_has_them(read):
    assert money(read(f"{HEADER}\n{ROW}1.500\n", within=workspace(currency="KWD", exponent=3))) == [
        ("in", 1500)
    ]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (f'{ROW}"1,234"', r":3: amount: '1,234' could be 1234 or 1.234; set `decimal_mark"),
        (
            "03/04/2026,c,in,x,1",
            ":3: occurred_at: '03/04/2026' could be 3 April 2026 or 4 March 2026; set `date_f",
        ),
    ],
)
def test_an_ambiguous_file_names_the_key_that_settles_it(read, row, message):
    with refused(message):
        read(f"{HEADER}\n{ROW}5\n{row}\n")


def test_rows_after_the_sample_are_read_by_its_conventions(read):
    rows = read(f"{HEADER}\n" + f"{ROW}0.50\n" * SAMPLE_ROWS + f'{ROW}"1,234"\n{ROW}"1,5"\n')
    assert len(rows) == SAMPLE_ROWS + 2
    assert money(rows[-2:]) == [
        ("in", 123400),
        "amount: '1,5' does not fit the decimal mark of earlier rows, '.'",
    ]


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"tenant": "other"}, "tenant: 'other' is not the workspace, acme"),
        ({"amount": "-5"}, "`signed_amount`"),
        ({"counterparty": "Shop"}, "counterparty: must be an object"),
        ({"customer_external_id": ["c"]}, "customer_external_id: must be text or a number"),
        ({"occurred_at": "2206-03-03"}, "in the future"),
        ({"attributes": {"x": "y" * 300_000}}, "larger than 256 KiB"),
    ],
)
def test_a_bad_row_is_rejected_with_its_line_and_the_rest_go_on(read, changes, reason):
    before, bad, after = read(b"\n".join([payload(), payload(**changes), payload()]).decode())
    assert (type(before), bad.line, type(after)) == (Accepted, 2, Accepted)
    assert reason in bad.reason


def test_a_backtest_takes_any_tenant_and_a_label(read):
    (row,) = read(
        payload(tenant="other", isFraud=1).decode(), any_tenant=True, label="IsFraud", messages=True
    )
    assert (parse(row.message).tenant, row.label) == ("acme", "1")


def test_a_misspelt_optional_column_is_pointed_out(read):
    watcher, notes = Watcher(), []
    watcher.note = notes.append
    read(f"{HEADER},curency,balance\n{ROW}5,USD,1\n", watcher=watcher)
    assert [note.partition(": ")[2] for note in notes] == [
        "the column 'curency' is not read; if it is currency, rename or map it"
    ]


@pytest.mark.parametrize(
    ("text", "mapping", "message"),
    [
        ("Date,Sum\n1,2\n", None, "no column occurred_at, .*; it has date, sum; .*--mapping"),
        (f"{HEADER}\n", "fields: {channel: Kanal}", "no column kanal; .*correct the mapping"),
        (f"{HEADER},Amount\n", None, "two columns are called 'amount'"),
    ],
)
def test_missing_and_doubled_columns_refuse_the_file(read, text, mapping, message):
    with refused(message):
        read(text, mapping)


@pytest.mark.parametrize(
    ("mapping", "message"),
    [
        ("\ndecimal: ','", ":2: unknown key 'decimal'; did you mean decimal_mark"),
        ("fields:\n  ammount: x", ":2: unknown field 'ammount'; did you mean amount"),
        ("timezone: Mars/Base", "unknown time zone"),
        ("encoding: base64", "unknown encoding"),
        ("separator: ';;'", "one character"),
        *(
            (f"date_format: '{bad}'", "date_format must be")
            for bad in ("DD/MM/YYYY", "%d/%M/%Y", "days since x")
        ),
        ("fields: {type: {column: a, value: b}}", "only one of"),
        ("fields: {amount: {column: a, type: number}}", "only attributes"),
        ("fields: {type: {otherwise: b}}", "without `values`"),
        ("fields: {type: {values: {a: x, A: y}}}", "differ only in case"),
        ("fields: {amount: a, signed_amount: b}", "use one of"),
        ("fields: {debit: a}", "debit needs credit"),
        ("fields: {sender: a}", "needs both"),
        ("fields: {sender: a, receiver: b, counterparty_name: c}", "comes from sender and receiver"),
        ("# nothing", "one YAML document"),
    ],
)
def test_a_faulty_mapping_is_refused_with_the_remedy(read, mapping, message):
    with refused(message):
        read(HEADER, mapping)


@pytest.mark.parametrize("run_rows", [7, 100, 300, 1000])
def test_sorting_through_disk_equals_a_stable_sort_in_memory(read, run_rows):
    days = random.Random(1).choices(range(1, 10), k=300)
    lines = [
        payload(**EVERYTHING, external_id=at, occurred_at=f"2026-02-0{day}") for at, day in enumerate(days)
    ]
    rows = read(b"\n".join(lines).decode(), messages=True)
    assert list(in_time_order(rows, run_rows)) == sorted(rows, key=lambda row: row.record.occurred_ms)


def test_a_ledger_that_spills_to_disk_equals_a_dict():
    draw, model = random.Random(1), {}
    with closing(Ledger(recent_keys=7)) as ledger:
        for step in range(2000):
            key = b"%d" % draw.randrange(300)
            assert ledger.get(key) == model.get(key)
            model[key] = b"%d" % step
            ledger.put(key, model[key])
