import json
from datetime import UTC, datetime
from decimal import Decimal
from fractions import Fraction

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from speculapro.base.errors import UsageError
from speculapro.records.money import exponent, to_major
from speculapro.records.wire import KINDS, Unreadable, Wire, encode, parse
from tests.records.samples import MESSAGE, RECEIVED_MS, decode, payload, record, workspace

OPTIONAL = [field.name for field in msgspec.structs.fields(Wire) if field.name not in MESSAGE]
FULL = {
    "occurred_at": "2026-03-03T20:05:00.123456+05:30",
    "account_external_id": " a-1 ",
    "direction": "IN",
    "type": "Cash_In",
    "channel": "MoMo",
    "status": "Reversal",
    "reverses": "t-0",
    "amount": 60.5,
    "currency": "usd",
    "base_amount": "950.00",
    "counterparty": {"identifier": "+233240000089", "provider": "mtn", "name": "Example Shop"},
    "device_fingerprint": "f00d",
    "ip": "203.0.113.7",
    "country": "gh",
    "location": {"lat": 5.6, "lon": 0},
    "attributes": {"agent_id": "ag-7", "tags": [1, {"a": None}]},
    "backfill": True,
    "unknown": {"is": "ignored"},
}


def nested(depth):
    return {"a": nested(depth - 1)} if depth else 1


def test_every_field_reaches_its_normal_form():
    found = record(**FULL)
    assert found.occurred_at == datetime(2026, 3, 3, 14, 35, 0, 123456, UTC)
    assert found.occurred_at.tzinfo is UTC
    assert (found.occurred_ms, found.received_ms) == (RECEIVED_MS + 123, RECEIVED_MS)
    assert (found.external_id, found.customer, found.account) == ("t-1", "c-1", "a-1")
    assert (found.direction, found.type, found.channel) == ("in", "cash_in", "momo")
    assert (found.status, found.reverses, found.backfill) == ("reversal", "t-0", True)
    assert (found.amount_minor, found.original_amount, found.currency) == (95000, Decimal("60.5"), "USD")
    assert (found.counterparty.identifier, found.counterparty.name) == ("+233240000089", "Example Shop")
    assert (found.network, found.country, found.location) == ("203.0.113.0/24", "GH", (5.6, 0.0))
    assert found.attributes == FULL["attributes"]
    assert found.device and "f00d" not in repr(found)


def test_a_record_survives_being_encoded_again():
    assert decode(encode(parse(payload(**FULL)))) == record(**FULL)


@pytest.mark.parametrize("blank", [None, "", " \t"])
def test_blank_optional_values_are_absent(blank):
    assert record(**dict.fromkeys(OPTIONAL, blank)) == record()
    inner = {
        "counterparty": {"identifier": blank, "provider": "mtn", "name": blank},
        "location": {"lat": blank, "lon": blank},
        "attributes": {"agent_id": blank},
    }
    assert record(**inner) == record()


def test_whole_numbers_are_taken_as_references():
    found = record(external_id=12, customer_external_id=10**30, counterparty={"identifier": 77}, amount=0.1)
    assert (found.external_id, found.customer, found.counterparty.identifier) == ("12", str(10**30), "77")
    assert found.amount_minor == 10


def test_the_senders_workspace_stands_in_only_for_a_missing_tenant():
    assert parse(payload(tenant=...), "mine").tenant == "mine"
    assert parse(payload(), "mine").tenant == "acme"


def test_an_event_has_no_money_and_no_counterparty():
    event = record(direction="event", type="SIM_swap", status="failed", counterparty={"name": "x"})
    assert (event.type, event.status, event.amount_minor, event.counterparty) == (
        "sim_swap",
        "completed",
        0,
        None,
    )


@pytest.mark.parametrize(
    ("amount", "currency", "minor"),
    [
        ("0.125", "GHS", 12),
        ("0.135", "GHS", 14),
        (2.675, "GHS", 268),
        ("0.12500000000000000000000000000001", "GHS", 13),
        ("2.5", "JPY", 2),
        ("1.2345", "KWD", 1234),
        ("-0.00", "GHS", 0),
        ("1e13", "GHS", 10**15),
    ],
)
def test_amounts_round_half_to_even_at_the_currencys_exponent(amount, currency, minor):
    base = workspace(currency=currency, exponent=exponent(currency))
    assert decode(payload(amount=amount), base).amount_minor == minor


@settings(derandomize=True, deadline=None)
@given(st.integers(0, 10**18), st.integers(5, 12))
def test_minor_units_equal_exact_arithmetic(digits, places):
    minor = record(amount=f"{digits}e-{places}").amount_minor
    assert minor == round(Fraction(digits, 10**places) * 100)
    assert Fraction(to_major(minor, 2)) == Fraction(minor, 100)


def test_a_base_currency_must_have_minor_units_in_iso_4217():
    with pytest.raises(UsageError, match="ISO 4217"):
        exponent("XAU")


@pytest.mark.parametrize(
    ("ip", "network"),
    [
        ("2001:DB8:7:1::5", "2001:db8:7::/48"),
        ("::ffff:203.0.113.9", "203.0.113.0/24"),
        ("fe80::1%eth0", "fe80::/48"),
        ("unknown", ""),
        ("203.0.113.é", ""),
    ],
)
def test_networks(ip, network):
    assert record(ip=ip).network == network


def test_an_integer_beyond_64_bits_is_kept_as_text():
    assert record(attributes={"sim": 2**63, "n": 2**63 - 1}).attributes == {"sim": str(2**63), "n": 2**63 - 1}


def test_values_at_the_limits_are_readable():
    found = record(external_id="😀" * 256, occurred_at="2026-03-04T14:35:00Z", attributes=nested(16))
    assert (len(found.external_id), found.attributes) == (256, nested(16))


@pytest.mark.parametrize(
    ("message", "field", "kind"),
    [
        *((payload(**{name: blank}), name, "missing") for name in MESSAGE for blank in (..., None, " ")),
        (b"", "", "malformed"),
        (b"[]", "", "malformed"),
        (payload()[:-9], "", "malformed"),
        (payload().replace(b"c-1", b"\xff"), "", "malformed"),
        (payload(type="\ud800"), "", "malformed"),
        (payload(attributes={"x": float("nan")}), "", "malformed"),
        (payload()[:-1] + b', "x": ' + b"[" * 100_000, "", "limit"),
        (payload(attributes={"x": "y" * 300_000}), "", "limit"),
        (payload(attributes=nested(17)), "attributes", "limit"),
        (payload(attributes={"x": [{"\0": 1}]}), "attributes", "invalid"),
        (payload(tenant="a\0"), "tenant", "invalid"),
        (payload(counterparty={"name": "a\0"}), "counterparty.name", "invalid"),
        (payload(counterparty="Shop"), "counterparty", "invalid"),
        (payload(external_id="x" * 257), "external_id", "limit"),
        (payload(occurred_at="2026-03-03T14:35:00"), "occurred_at", "invalid"),
        (payload(occurred_at="1969-12-31T23:59:59Z"), "occurred_at", "invalid"),
        (payload(occurred_at="2026-03-04T14:35:01Z"), "occurred_at", "future"),
        (payload(direction="credit"), "direction", "invalid"),
        (payload(status="done"), "status", "invalid"),
        *(
            (payload(amount=bad), "amount", "invalid")
            for bad in ("-1", "NaN", "sNaN", "Infinity", "1,5", True)
        ),
        *(
            (payload(amount=bad), "amount", "limit")
            for bad in ("10000000000000.01", "1e999999999", "1e-99999")
        ),
        (payload(currency="USD"), "base_amount", "no_rate"),
        (payload(currency="$"), "currency", "invalid"),
        (payload(country="Ghana"), "country", "invalid"),
        (payload(location={"lat": 91, "lon": 0}), "location", "invalid"),
        (payload(location={"lat": 5}), "location", "missing"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unreadable_record_names_its_field_and_kind(message, field, kind):
    with pytest.raises(Unreadable) as refused:
        decode(message)
    assert (refused.value.field, refused.value.kind) == (field, kind)


SCALARS = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(),
    st.text("\0 a1.-+eé:%"),
    st.datetimes().map(lambda moment: moment.isoformat() + "+14:00"),
)
VALUES = SCALARS | st.dictionaries(st.sampled_from(["name", "identifier", "lat", "lon", "\0"]), SCALARS)


@settings(derandomize=True, deadline=None, max_examples=400)
@given(st.dictionaries(st.sampled_from([*MESSAGE, *OPTIONAL]), VALUES, max_size=2))
def test_any_json_is_either_storable_or_unreadable(changes):
    try:
        found = record(**changes)
    except Unreadable as error:
        assert error.kind in KINDS
        assert "\0" not in str(error)
    else:
        assert "\\u0000" not in json.dumps(msgspec.to_builtins(found), allow_nan=False)
        assert 0 <= found.amount_minor <= 10**15
