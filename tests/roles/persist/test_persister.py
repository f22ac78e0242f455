"""The persist role and its dead letters."""

import asyncio
import json
import random
import time
from datetime import UTC, datetime

import msgspec
import pytest

from speculapro.base.errors import UserError
from speculapro.records.identity import digest_of
from speculapro.records.normalise import Normaliser
from speculapro.records.wire import parse
from speculapro.roles.persist import writer
from speculapro.services.kafka.producer import Publisher
from speculapro.services.postgres.connect import connect
from speculapro.workspace import registry
from speculapro.workspace.stored_records import Place, StoredRecord, stored_records
from tests.support.pipeline import command, create_workspace, drain, invoke, listing, payment, send, sql
from tests.support.stack import eventually, fresh_name
from tests.support.writers import addressed, keep_only_content, running, traffic

pytestmark = [pytest.mark.kafka, pytest.mark.slow]

AWKWARD = {
    "external_id": 't"\\,{}\té\U0001f4b8 NULL',
    "occurred_at": "1970-01-01T00:00:00.000001Z",
    "amount": "0.000000000000000001",
    "currency": "BTC",
    "base_amount": "9999999999999.99",
    "status": "reversal",
    "reverses": "\\N",
    "ip": "not an address",
    "location": {"lat": 0, "lon": 0},
    "counterparty": {"name": "O'Brien; DROP TABLE records"},
    "attributes": {"large": 1e20, "whole": 2.0, "count": 2, "nested": {"list": [True, "é"]}},
    "backfill": True,
}


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with running(tmp_path_factory, "stream", "persist") as stack:
        yield stack


def read_back(stack, name: str, since=None):
    async def read():
        async with await connect(stack.settings.db_url) as conn:
            workspace = await registry.find(conn, name)
            return workspace, [r async for page in stored_records(conn, workspace, since) for r in page]

    drain(stack, "persist")
    return asyncio.run(read())


def publish(stack, *values: bytes | None) -> None:
    publisher = Publisher(stack.settings)
    for value in values:
        publisher.publish(b"key", value)
    publisher.flush()
    drain(stack, "persist")


def letters(stack, *options: str) -> list[tuple]:
    found = listing(stack, "dead-letters", "list", *options)
    return sorted((letter["external_id"], letter["reason"], letter["status"]) for letter in found)


def test_every_record_is_stored_once_and_reads_back_as_it_was(stack):
    name, started_ms = create_workspace(stack), time.time() * 1000
    sent = addressed(name, [*traffic(seed=1, count=400), payment("", "") | AWKWARD])
    send(stack, sent + sent[:50])
    workspace, stored = read_back(stack, name)
    normaliser = Normaliser(workspace, stack.settings.hash_key)
    expected = {r["external_id"]: normaliser.record(parse(json.dumps(r).encode()), 2**42) for r in sent}
    assert len(stored) == len(expected)
    assert [record.occurred_at for record in stored] == sorted(r.occurred_at for r in expected.values())
    for record in stored:
        assert started_ms - 1 <= record.received_ms <= time.time() * 1000
        assert repr(msgspec.structs.replace(record, received_ms=2**42)) == repr(expected[record.external_id])
    assert read_back(stack, name, datetime(2000, 1, 1, tzinfo=UTC))[1] == stored[1:]
    keep_only_content(stack, name)
    send(stack, sent)  # each is now compared with its stored row
    drain(stack, "persist")
    assert letters(stack, "-w", name) == []
    assert "phone-" not in str(sql(stack, "SELECT r::text FROM records r"))
    persister = stack.roles["persist"]
    eventually(lambda: persister.total("speculapro_records_stored_total", workspace=name) == len(stored))


@pytest.mark.parametrize("has_full_digests", [True, False])
def test_a_known_id_with_other_details_is_a_dead_letter(stack, has_full_digests):
    name = create_workspace(stack)
    changes = {
        "amount": {"amount": "11"},
        "customer": {"customer_external_id": "c-2"},
        "account": {"account_external_id": "a-2"},
        "counterparty": {"counterparty": {"identifier": "shop"}},
        "spelling": {"amount": 10},
        "status": {"status": "failed", "occurred_at": "2026-03-04T00:00:00Z"},
        "status and type": {"status": "failed", "type": "transfer"},
        "status and party": {"status": "failed", "account_external_id": "a-2"},
        "time": {"occurred_at": "2026-03-04T00:00:00Z"},
        "device": {"device_fingerprint": "phone"},
        "direction": {"direction": "out", "amount": "99"},
    }
    send(stack, [payment(name, key) for key in changes])
    _, first = read_back(stack, name)
    if not has_full_digests:
        keep_only_content(stack, name)
    send(stack, [payment(name, key) | change for key, change in changes.items()])
    send(stack, [payment(name, "at once"), payment(name, "at once", amount="12")])
    _, stored = read_back(stack, name)
    assert all(record in stored for record in first)
    assert sorted((r.external_id, r.amount_minor) for r in stored if r not in first) == [
        ("at once", 1000),
        ("direction", 9900),
        ("status", 1000),
        ("status and type", 1000),
    ]
    conflicts = [
        "account",
        "amount",
        "at once",
        "counterparty",
        "customer",
        "device",
        "status and party",
        "time",
    ]
    assert letters(stack, "-w", name) == [(key, "conflict", "conflict") for key in conflicts]
    assert "8 that conflict" in str(invoke(stack, "dead-letters", "retry", "-w", name).exception)


def test_unreadable_records_are_moved_aside_with_their_reason(stack):
    name = create_workspace(stack)
    bad = [
        payment(name, "nul", type="a\0b"),
        payment(name, "future", occurred_at="2999-01-01T00:00:00Z"),
        payment(name, "dollars", currency="USD", device_fingerprint="secret-device"),
        payment(name, "absent", amount=None),
    ]
    others = (None, b"\xff\x00", b"[" * 50_000, b"x" * 999_900)
    publish(stack, *others, *(json.dumps(record).encode() for record in [*bad, payment(name, "good")]))
    assert [record.external_id for record in read_back(stack, name)[1]] == ["good"]
    assert [letter[:2] for letter in letters(stack, "-w", name)] == [
        ("absent", "missing"),
        ("dollars", "no_rate"),
        ("future", "future"),
        ("nul", "invalid"),
    ]
    assert len([letter for letter in letters(stack) if letter[0] == ""]) == len(others)
    table = command(stack, "dead-letters", "list", "--kind", "no_rate")
    assert "base_amount: is required" in table
    assert "secret-device" not in table
    persister = stack.roles["persist"]
    assert 'msg="persist: dead letter"' in persister.log()
    eventually(lambda: persister.total("speculapro_dead_letters_total", reason="future") == 1)


@pytest.mark.slow
def test_a_letter_can_be_retried_once_its_workspace_exists(stack):
    name = fresh_name()
    send(stack, [payment(name, "t-1"), payment(name, "t-2")])
    drain(stack, "persist")
    assert "2 that are still unreadable" in str(invoke(stack, "dead-letters", "retry", "-w", name).exception)
    command(stack, "workspace", "create", name, "--currency", "GHS")
    first, second = listing(stack, "dead-letters", "list", "-w", name)
    assert (first["reason"], first["status"]) == ("unknown_workspace", "ready")
    command(stack, "dead-letters", "retry", second["id"])
    assert [record.external_id for record in read_back(stack, name)[1]] == ["t-2"]
    assert "Sent 1 again" in invoke(stack, "dead-letters", "retry", "-w", name).stderr
    assert len(read_back(stack, name)[1]) == 2
    assert "Sent 0 again" in invoke(stack, "dead-letters", "retry", "-w", name).stderr
    assert letters(stack, "-w", name) == []
    assert {letter[2] for letter in letters(stack, "-w", name, "--all")} == {"resolved"}
    assert isinstance(invoke(stack, "dead-letters", "retry", "99:99").exception, UserError)
    assert listing(stack, "audit", "list", "-w", name)[-1]["action"] == "dead_letters.retry"


@pytest.mark.parametrize(
    ("month", "removal"),
    [
        ("2019-01", "DROP TABLE records_2019_01"),
        ("2019-02", "ALTER TABLE records DETACH PARTITION records_2019_02"),
    ],
)
def test_a_removed_month_keeps_its_ids_and_takes_late_records(stack, tmp_path, month, removal):
    name, when = create_workspace(stack), {"occurred_at": f"{month}-01T00:00:00Z"}
    send(stack, [payment(name, "old", **when), payment(name, "kept")])
    drain(stack, "persist")
    sql(stack, removal)
    keep_only_content(stack, name)
    send(stack, [payment(name, "old", **when), payment(name, "late", **when)])
    assert [record.external_id for record in read_back(stack, name)[1]] == ["late", "kept"]
    file = tmp_path / "again.jsonl"
    file.write_text(json.dumps(payment(name, "old", **when)) + "\n")
    [summary] = listing(stack, "ingest", file, "-w", name)
    assert (summary["sent"], summary["duplicates"]) == (0, 1)


def test_two_workers_that_meet_on_the_same_ids_store_each_once(stack):
    name = create_workspace(stack)

    async def store(seed: int) -> int:
        async with await connect(stack.settings.db_system_url) as conn:
            workspace, rng, new = await registry.find(conn, name), random.Random(seed), 0
            normaliser = Normaliser(workspace, stack.settings.hash_key)
            for turn in range(5):
                sent = (
                    payment(name, f"{turn}-{n}", occurred_at=f"201{turn}-05-05T00:00:00Z") for n in range(300)
                )
                records = [normaliser.record(parse(json.dumps(each).encode()), 2**42) for each in sent]
                batch = [StoredRecord(record, Place("topic", seed, 0)) for record in rng.sample(records, 300)]
                await writer.add_months(conn, batch)
                async with conn.transaction():
                    new += (await writer.write(conn, workspace, batch)).new
            return new

    async def race() -> list[int]:
        return await asyncio.gather(store(1), store(2))

    assert sum(asyncio.run(race())) == len(read_back(stack, name)[1]) == 1500


def test_the_stored_digest_never_changes():
    workspace = registry.define("acme", currency="GHS")
    sent = payment("acme", "t-1", account_external_id="a-1", counterparty={"identifier": "shop"})
    record = Normaliser(workspace, b"k" * 16).record(parse(json.dumps(sent).encode()), 2**42)
    assert digest_of(record) == (2586395959942136583, "cash_in", "completed", 4325056777705622833)
