"""Each layout, byte for byte. Users' Redis holds these bytes: add a layout, and never edit a stored one."""

import json
import os
import re
import struct
import subprocess
import sys
from pathlib import Path
from uuid import UUID

import pytest
import zstandard
from redis.crc import key_slot
from xxhash import xxh3_128_digest

from speculapro.features.definitions import Where, define
from speculapro.features.kernel.journal import Limits
from speculapro.features.keys import LAYOUT_VERSION, TAGS, tag_of
from speculapro.features.plan import Plan
from tests.features import recount
from tests.features.harness import new_workspace, record
from tests.support.deployment import ROOT

STORED = [Path(__file__).with_name(f"stored_v{number}.json") for number in range(1, LAYOUT_VERSION + 1)]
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


def contents(client):
    """Everything but the keys that only pace the ring."""
    found = {}
    for key in client.keys(PLAN.keys.pattern):
        if client.type(key) == b"hash":
            found[key.hex()] = {field.hex(): value.hex() for field, value in client.hgetall(key).items()}
        elif not key.endswith((b":turned", b":swept")):
            found[key.hex()] = client.get(key).hex()
    return found


def uncompressed(stored):
    """Another version of Zstandard may pack the same sheet otherwise."""
    if isinstance(stored, dict):
        return {key: uncompressed(value) for key, value in stored.items()}
    is_sheet = stored.startswith("00" * 8 + zstandard.FRAME_HEADER.hex())
    return zstandard.decompress(bytes.fromhex(stored)[8:]) if is_sheet else stored


def write_records(new_writer, monkeypatch):
    """They leave pages, packed rows, tails, sheets both open and released, and a record's own entry."""
    names = iter(range(9))
    monkeypatch.setattr("speculapro.features.sheets.os.urandom", lambda size: bytes([next(names)]) * size)
    eager, packing = (new_writer(limits=Limits(tail_rows=2, raw_rows=rows)) for rows in (3, 99))
    eager.run(eager.store.apply(PLAN, RECORDS[:4], LEASE))
    packing.run(packing.store.apply(PLAN, RECORDS[4:7], LEASE))
    packing.run(packing.store.apply(PLAN, RECORDS[7:8], LEASE, settle_later=True))
    packing.run(packing.store.settle())
    eager.release(PLAN, RECORDS[:4])


@pytest.fixture(autouse=True)
def _empty(writer):
    writer.run(writer.store.drop(PLAN.workspace))


def test_the_same_records_are_stored_as_the_same_bytes(new_writer, client, monkeypatch):
    write_records(new_writer, monkeypatch)
    assert uncompressed(contents(client)) == uncompressed(json.loads(STORED[-1].read_text()))


def test_a_packed_record_keeps_its_fields_in_their_places():
    packed = """external_id direction type occurred_at occurred_ms received_ms customer account channel status
        reverses amount_minor original_amount currency counterparty device ip network country location
        attributes backfill update""".split()  # noqa: SIM905
    assert list(RECORDS[0].__struct_fields__[: len(packed)]) == packed


@pytest.mark.parametrize("stored", STORED, ids=lambda path: path.stem)
def test_stored_bytes_give_their_history_and_snapshots(writer, client, stored):
    for key, value in json.loads(stored.read_text()).items():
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
def test_the_kernels_as_plain_python_store_read_and_order_the_same():
    uncompiled = (
        "import sys, pytest, importlib.machinery as m\n"
        "import speculapro.features.kernel as features, speculapro.consumer.kernel as consumer\n"
        "for [folder] in (features.__path__, consumer.__path__):\n"
        "    sys.path_importer_cache[folder] = m.FileFinder(folder, (m.SourceFileLoader, ['.py']))\n"
        "from speculapro.features.kernel.cells import COMPILED\n"
        "sys.exit(COMPILED or pytest.main(sys.argv[1:]))"
    )
    chosen = "stored or packing or taking_turns or changes_no_distinct or 1970 or full_profile"
    chosen += " or sole_writer or test_ordering"
    folders = [str(STORED[0].parent), str(STORED[0].parents[1] / "consumer")]
    command = [sys.executable, "-c", uncompiled, "-q", *folders, "-k", chosen]
    result = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | {"SP_TEST_EXAMPLES": "10"}
    )
    assert result.returncode == 0, result.stdout + result.stderr
