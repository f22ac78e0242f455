import json

import pytest

from speculapro.records.identity import Digest, Match, compare, digest_of
from speculapro.records.normalise import Normaliser
from speculapro.records.wire import parse
from speculapro.workspace import registry
from tests.support.pipeline import payment

FIRST = payment("acme", "t-1", currency="USD", base_amount="150", attributes={"a": 1, "b": {"x": 1, "y": 2}})
PAYMENT = [
    {"amount": "11"},
    {"currency": "EUR"},
    {"customer_external_id": "c-2"},
    {"account_external_id": "a-2"},
    {"counterparty": {"identifier": "shop"}},
    {"type": "transfer"},
]
DETAILS = [
    {"channel": "card"},
    {"occurred_at": "2026-03-04T00:35:00Z"},
    {"device_fingerprint": "phone"},
    {"country": "NG"},
    {"ip": "203.0.113.7"},
    {"location": {"lat": 5, "lon": 0}},
    {"attributes": {"a": 2}},
    {"reverses": "t-0"},
]
NO_CHANGE = [
    {"amount": 10},
    {"base_amount": "160"},
    {"backfill": True},
    {"occurred_at": "2026-03-03T15:35:00+01:00"},
    {"attributes": {"b": {"y": 2, "x": 1}, "a": 1}},
]


def digest(**change) -> Digest:
    normaliser = Normaliser(registry.define("acme", currency="GHS"), b"k" * 16)
    return digest_of(normaliser.record(parse(json.dumps(FIRST | change).encode()), 2**42))


@pytest.mark.parametrize(
    ("changes", "with_the_same_status", "with_another"),
    [
        (PAYMENT, Match.CONFLICT, Match.CONFLICT),
        (DETAILS, Match.CONFLICT, Match.OTHER_STATUS),
        (NO_CHANGE, Match.REPEAT, Match.OTHER_STATUS),
    ],
)
def test_what_makes_a_record_the_same_payment(changes, with_the_same_status, with_another):
    for change in changes:
        assert compare(digest(), digest(**change)) is with_the_same_status, change
        assert compare(digest(), digest(**change, status="failed")) is with_another, change


def test_a_digest_with_only_content_compares_the_amount_and_the_parties():
    first = Digest(digest().content)
    assert compare(first, digest(channel="card")) is Match.REPEAT
    assert compare(first, digest(amount="11")) is Match.CONFLICT
