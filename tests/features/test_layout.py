"""Layout 1, byte for byte. Users' Redis holds these bytes: add a layout, never edit stored_v1.json."""

import json
import os
import re
import struct
import subprocess
import sys
from pathlib import Path
from uuid import UUID

import msgspec
import pytest
from redis.crc import key_slot
from xxhash import xxh3_128_digest

from speculapro.features.definitions import Where, define
from speculapro.features.kernel.journal import Limits
from speculapro.features.keys import TAGS, tag_of
from speculapro.features.plan import Plan
from tests.features import recount
from tests.features.harness import new_workspace, record
from tests.support.deployment import ROOT

STORED = Path(__file__).with_name("stored_v1.json")
LEASE = 2**32 - 1
FEATURES = [
    define(entity="customer", agg="stddev", window="today"),
    define(entity="account", agg="sum", window="15m", type="cash_in", channel="momo"),
    define(entity="counterparty", agg="distinct_customers", window="24h"),
    define(
        entity="device", agg="count", window="2h", where=Where("large", lambda each: each.amount_minor > 300)
    ),
    define(entity="account_counterparty", agg="max", window="7d"),
]
PLAN = Plan(new_workspace(id=UUID(int=7), timezone="Asia/Kolkata"), FEATURES)
SEEN = {"account": "a-1", "other": "p-1", "device": "d-1", "channel": "momo", "country": "GH"}
RECORDS = [
    record(0, external_id="e", direction="event", type="sim_swap"),
    *[
        record(
            7.5 * n, external_id=f"t-{n}", amount=100 * n, network="203.0.113.0/24", location=(n, 0.5), **SEEN
        )
        for n in range(1, 9)
    ],
]


def as_first_released(entry):
    """An entry without the record that it has since gained."""
    signals, values, *_ = msgspec.msgpack.decode(entry[8:])
    return entry[:8] + msgspec.msgpack.encode([signals, values])


def contents(client):
    """Everything but the keys that only pace the ring."""
    found = {}
    for key in client.keys(PLAN.keys.pattern):
        if client.type(key) == b"hash":
            first = (lambda value: value) if b":p" in key[:50] else as_first_released
            found[key.hex()] = {
                field.hex(): first(value).hex() for field, value in client.hgetall(key).items()
            }
        elif not key.endswith((b":turned", b":swept")):
            found[key.hex()] = client.get(key).hex()
    return found


def write_records(new_writer):
    writer = new_writer(limits=Limits(tail_rows=2, raw_rows=3))
    for batch in RECORDS[:5], RECORDS[5:7], RECORDS[7:8]:
        writer.run(writer.store.apply(PLAN, batch, LEASE))
    writer.release(PLAN, RECORDS[:5])


@pytest.fixture(autouse=True)
def _empty(writer):
    writer.run(writer.store.drop(PLAN.workspace))


def test_the_same_records_are_stored_as_the_same_bytes(new_writer, client):
    write_records(new_writer)
    assert contents(client) == json.loads(STORED.read_text())


def test_a_packed_record_keeps_its_fields_in_their_places():
    packed = """external_id direction type occurred_at occurred_ms received_ms customer account channel status
        reverses amount_minor original_amount currency counterparty device ip network country location
        attributes backfill update""".split()  # noqa: SIM905
    assert list(RECORDS[0].__struct_fields__[: len(packed)]) == packed


def test_stored_bytes_give_their_history_and_snapshots(writer, client):
    for key, value in json.loads(STORED.read_text()).items():
        if isinstance(value, dict):
            fields = {bytes.fromhex(field): bytes.fromhex(each) for field, each in value.items()}
            client.hset(bytes.fromhex(key), mapping=fields)
        else:
            client.set(bytes.fromhex(key), bytes.fromhex(value))
    for upto, reading in enumerate(writer.apply(PLAN, RECORDS)[1:], 2):
        expected = [recount.recount(each, RECORDS[:upto], PLAN.workspace) for each in PLAN.features]
        assert reading.values == pytest.approx(expected)
        assert reading.signals.hours_since == recount.signals(RECORDS[:upto]).hours_since
        assert reading.seen_before == (upto < len(RECORDS))


def test_the_worked_example_in_the_docs_is_what_is_stored(writer, client):
    plan = Plan(new_workspace(id=UUID(int=7)), [])
    deposit = record(
        external_id="t-1", amount=150_00, account="a-1", other="p-1", direction="out", type="transfer"
    )
    writer.run(writer.store.apply(plan, [deposit], LEASE))
    digest = xxh3_128_digest(plan.keys.salt("account") + b"a-1")
    tail = client.get(plan.keys.prefixes[tag_of(digest)] + b"t" + digest)
    page = (ROOT / "docs/explanation/feature-store.md").read_text()
    assert re.findall(r"`([0-9a-f]{8} [0-9a-f]{8})`", page) == [
        f"{high:08x} {low:08x}" for low, high in struct.iter_unpack("<II", tail)
    ]


def test_the_tags_are_spread_evenly_over_a_clusters_slots():
    assert [key_slot(tag.encode()) // 1024 for tag in TAGS] == list(range(16))


@pytest.mark.slow
def test_the_kernel_as_plain_python_stores_and_reads_the_same():
    uncompiled = (
        "import sys, pytest, importlib.machinery as m, speculapro.features.kernel as k\n"
        "finder = m.FileFinder(k.__path__[0], (m.SourceFileLoader, ['.py']))\n"
        "sys.path_importer_cache[k.__path__[0]] = finder\n"
        "from speculapro.features.kernel.words import COMPILED\n"
        "sys.exit(COMPILED or pytest.main(sys.argv[1:]))"
    )
    chosen = "stored or taking_turns or changes_no_distinct or 1970 or full_profile"
    command = [sys.executable, "-c", uncompiled, "-q", str(STORED.parent), "-k", chosen]
    result = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | {"SP_TEST_EXAMPLES": "10"}
    )
    assert result.returncode == 0, result.stdout + result.stderr
