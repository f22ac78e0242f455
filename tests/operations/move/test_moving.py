"""Export, import and deletion, with PostgreSQL and Redis but no workers."""

import asyncio
import json
import re
import shutil
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta
from functools import partial
from hashlib import sha256
from unittest.mock import ANY
from uuid import uuid4

import psycopg
import pytest
from msgspec.structs import replace
from redis import Redis

from speculapro.base.errors import UserError
from speculapro.casework import feed
from speculapro.consumer.decoding import Normalisers
from speculapro.detection import planning
from speculapro.features.keys import Keys
from speculapro.operations.move import deleting, exporting
from speculapro.operations.move.folder import Folder
from speculapro.operations.move.importing import import_workspace
from speculapro.records.fingerprint import device_key
from speculapro.records.model import Place, StoredRecord
from speculapro.records.normalise import clock_ms
from speculapro.roles.persist import writer
from speculapro.services.postgres.connect import connect
from speculapro.workspace import counts, registry
from speculapro.workspace.access import sessions
from speculapro.workspace.access.requester import Actor
from speculapro.workspace.stored_records import filled_in
from tests.support.books import Book, hit_on, payment
from tests.support.installation import Installation
from tests.support.pipeline import invoke
from tests.workspace import party_records

RULES = """
id: busy
features: {n: {entity: account_counterparty, agg: count, window: 1h}}
when: features.n >= 0
"""
AWKWARD = 'tab\t, line\n, \\. and \\N, "é" 😀'
RECORDS = 40


class Interrupted(Exception):
    pass


def fill(book: Book) -> None:
    book.deploy(RULES)
    book.cli("lists", "add", "watched", "x")
    book.cli("keys", "create")
    book.cli("users", "add", "ama@bank.example", "--role", "analyst", "--no-password")
    book.run(sessions.sign_in_vouched(book.system, "ama@bank.example", "1", sessions.Limits(60, 60)))
    facts = {"attributes": {"note": AWKWARD, "large": 1e20}, "location": (0.1 + 0.2, 1 / 3), "device": "d"}
    records = [payment(f"t-{n}", minutes=n * 3000, **facts) for n in range(RECORDS)]
    store(book, *records)
    book.evaluate(records[0])
    case = book.cli("cases", "open", "--customer", "c-1").stdout.strip()
    book.cli("cases", "attach", case, book.file("letter.txt", AWKWARD))
    book.run(feed.read_feed(book.by()))
    book.run(counts.fold(book.system))
    book.record(hit_on(records[1], records=records[1:3]))


def store(book: Book, *records) -> None:
    placed = [
        StoredRecord(replace(record, received_ms=clock_ms()), Place("topic", 0, offset))
        for offset, record in enumerate(records)
    ]
    book.run(writer.add_months(book.system, placed))
    book.run(writer.write(book.system, book.workspace, placed))


def refusal(site: Installation, *args, **env: str) -> str:
    error = invoke(site, *args, env=env).exception
    assert isinstance(error, UserError), repr(error)
    return str(error)


def stop_at(step: str, at: int = 1):
    def report(now: str, done: int, _total: int | None) -> None:
        if now == step and done >= at:
            raise Interrupted

    return report


def keys_of(site: Installation, workspace) -> set[bytes]:
    with Redis.from_url(site.settings.redis.url) as redis:
        return set(redis.scan_iter(f"*{workspace.id.hex}*", count=10_000))


def lasting(contents: dict) -> dict:
    """Without what a move is meant to change."""
    changing = {
        "workspaces": {"generation", "wrapped_device_key", "setup_revision", "parties_revision"},
        "records": {"stored_by"},
        "declared_tallies": {"empty_at"},
    }
    return {
        table: sorted(
            json.dumps({name: value for name, value in row.items() if name not in changing.get(table, ())})
            for row in rows
            if row.get("action") != "workspace.import"
        )
        for table, rows in contents.items()
        if table not in ("sessions", "written_generations")
    }


@pytest.fixture(scope="module")
def new_site(postgres_url, redis_url, tmp_path_factory):
    return partial(Installation, postgres_url, tmp_path_factory.mktemp("site"), SP_REDIS_URL=redis_url)


@pytest.fixture(scope="module")
def source(new_site):
    """With a filled workspace in `book`, and its export in `folder`."""
    site = new_site()
    with asyncio.Runner() as runner, closing(Book(site.all_rows_url, site.directory, runner)) as site.book:
        site.workspace, site.folder = site.book.workspace, site.directory / "export"
        fill(site.book)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(exporting, "PIECE_BYTES", 5000)
            site.said("workspace", "export", site.folder, "-w", site.workspace.name, "--force")
        site.exported = site.contents(site.workspace.id)
        yield site


@pytest.fixture(scope="module")
def empty(new_site):
    """For imports that are refused."""
    return new_site()


@pytest.fixture(autouse=True)
def _no_workers_to_wait_for(monkeypatch):
    monkeypatch.setattr(deleting, "grace_s", lambda _: 0)


def test_every_table_is_exported_or_deliberately_left_out(source):
    tables = source.sql(
        "SELECT relname FROM pg_class"
        " WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'p') AND NOT relispartition"
    )
    assert {name for (name,) in tables} - Folder(source.folder).manifest()[0].tables.keys() == {
        *("sessions", "written_generations"),
        *("schema_migrations", "installation", "progress", "passed_over", "worker_reports", "moves"),
    }


def test_every_trigger_on_insert_keeps_quiet_for_an_import(source):
    loud = source.sql(
        "SELECT tgname FROM pg_trigger WHERE NOT tgisinternal AND tgtype & 4 <> 0"
        " AND strpos(pg_get_triggerdef(oid), 'NOT is_importing()') = 0"
    )
    assert loud == [("lock_name",)]


@pytest.mark.parametrize("login", ["speculapro_app", "speculapro_system"])
def test_only_the_owner_can_keep_a_stamp(source, login):
    with psycopg.connect(source.book.url(login)) as conn:
        conn.execute(f"SET speculapro.importing = on; SET speculapro.workspace_id = '{source.workspace.id}'")
        stamped = conn.execute(
            "INSERT INTO audit_log (workspace_id, at, login, actor, os_user, host, action, target, reason)"
            " VALUES (current_workspace(), 'epoch', 'forged', '', '', '', '', '', '') RETURNING login"
        )
        assert stamped.fetchall() == [(login,)]
        conn.rollback()


def test_the_folder_is_private_and_a_finished_export_is_never_overwritten(source):
    assert stat.S_IMODE(source.folder.stat().st_mode) == 0o700
    assert {stat.S_IMODE(path.stat().st_mode) for path in source.folder.iterdir()} == {0o600}
    assert "not empty" in refusal(source, "workspace", "export", source.folder, "-w", source.workspace.name)
    assert max(source.exported["audit_log"], key=lambda entry: entry["id"])["action"] == "workspace.export"


@pytest.mark.slow
def test_an_interrupted_import_serves_nothing_and_ends_with_every_row_as_it_was(source, new_site, request):
    target, workspace = new_site(), source.workspace
    # Another workspace's writer, in the middle of a transaction. A lock that would stop it would time out.
    neighbour = psycopg.connect(target.all_rows_url)
    request.addfinalizer(neighbour.close)
    target.sql(f"ALTER DATABASE {neighbour.info.dbname} SET lock_timeout = '5s'")
    neighbour.execute(f"LOCK {', '.join(source.exported)} IN ROW EXCLUSIVE MODE")
    for step in (stop_at("Files stored", 3), stop_at("Records counted")):
        with pytest.raises(Interrupted):
            asyncio.run(import_workspace(target.settings, Actor(), source.folder, report=step))
        assert target.sql("SELECT 1 FROM workspaces UNION ALL SELECT 1 FROM api_keys") == []
    assert "is being imported" in refusal(target, "alerts", "list", "-w", workspace.name)
    assert "is being imported" in refusal(target, "workspace", "create", workspace.name, "--currency", "GHS")

    assert f"from {RECORDS} records" in target.said("workspace", "import", source.folder)
    assert "already been imported" in target.said("workspace", "import", source.folder)
    moved = target.contents(workspace.id)
    assert lasting(moved) == lasting(source.exported)
    assert moved.keys() >= {
        "attachments",
        "counts",
        "count_changes",
        "party_terms",
        "traits",
        "hit_transactions",
    }
    assert "sessions" in source.exported.keys() - moved.keys()

    key = device_key(source.settings.hash_key, workspace)
    assert device_key(target.settings.hash_key, found_in(target, workspace.name)) == key
    assert key.hex() not in json.dumps([moved, source.exported])

    case = moved["cases"][0]["id"]
    target.said("cases", "attach", case, source.book.file("later.txt", "More"), "-w", workspace.name)
    for table in ("audit_log", "case_events", "feed"):
        newest, highest = (
            target.sql(f"SELECT id FROM {table} ORDER BY {order} DESC LIMIT 1") for order in ("at", "id")
        )
        assert newest == highest > [(max(row["id"] for row in moved[table]),)]


def found_in(site: Installation, name: str):
    async def find():
        async with await connect(site.settings.db_url) as conn:
            return await registry.find(conn, name)

    return asyncio.run(find())


def cut(path):
    path.write_bytes(path.read_bytes()[:-5])


def rewrite(path, change, *, reseal=True):
    manifest = json.loads(path.read_text())
    change(manifest)
    path.write_text(json.dumps(manifest))
    if reseal:
        path.with_suffix(".sha256").write_text(sha256(path.read_bytes()).hexdigest())


def edit(change, **options):
    return "manifest.json", partial(rewrite, change=change, **options)


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("records.000001.zst", cut, "records.000001.zst does not match its digest"),
        ("users.000000.zst", lambda path: path.unlink(), "cannot read .*users.000000.zst"),
        ("device-key.000000.zst", cut, "device-key.000000.zst does not match"),
        ("manifest.sha256", lambda path: path.unlink(), "cannot read .*manifest.sha256"),
        (
            *edit(lambda m: m["tables"]["hits"].update(rows=0, files=[]), reseal=False),
            "manifest.json does not match",
        ),
        (*edit(lambda m: m.update(format=2, tables=None)), "has format 2"),
        (*edit(lambda m: m.pop("id")), "not an export's manifest"),
        (*edit(lambda m: m["migrations"].append("9999_later")), "9999_later; upgrade this installation"),
        (*edit(lambda m: m["migrations"].pop()), "before migration .* spare database"),
        (*edit(lambda m: m["tables"].pop("rates")), "tables differ .*: rates"),
    ],
)
def test_a_damaged_export_is_refused_before_anything_is_stored(
    source, empty, tmp_path, name, damage, message
):
    folder = shutil.copytree(source.folder, tmp_path / "copy")
    damage(folder / name)
    assert re.search(message, refusal(empty, "workspace", "import", folder))
    assert empty.sql("SELECT 1 FROM moves UNION ALL SELECT 1 FROM records") == []


@pytest.mark.slow
def test_a_count_that_is_off_serves_nothing_and_delete_clears_what_was_loaded(source, new_site, tmp_path):
    folder, target = shutil.copytree(source.folder, tmp_path / "copy"), new_site()
    rewrite(folder / "manifest.json", lambda manifest: manifest["tables"]["records"]["files"].pop())
    assert f"the manifest says {RECORDS}" in refusal(target, "workspace", "import", folder)
    assert "workspaces" not in target.contents(source.workspace.id)
    assert "another export" in refusal(target, "workspace", "import", source.folder)
    target.said("workspace", "delete", source.workspace.name, "--yes")
    assert target.contents(source.workspace.id) == {}


def test_import_and_delete_refuse_the_wrong_login_and_the_wrong_installation(source):
    name, system = source.workspace.name, {"SP_DB_ADMIN_URL": source.env["SP_DB_SYSTEM_URL"]}
    assert "does not own the tables" in refusal(source, "workspace", "delete", name, "--yes", **system)
    assert "add --yes" in refusal(source, "workspace", "delete", name)
    assert "no workspace" in refusal(source, "workspace", "delete", "other", "--yes")
    assert "already exists here" in refusal(source, "workspace", "import", source.folder)
    assert "SP_HASH_KEY is not" in refusal(source, "workspace", "import", source.folder, SP_HASH_KEY="k" * 32)


@pytest.fixture
def book(source):
    """A neighbour of the exported workspace."""
    with asyncio.Runner() as runner, closing(Book(source.all_rows_url, source.directory, runner)) as book:
        yield book


@pytest.mark.slow
def test_an_export_is_of_one_instant_and_says_what_came_later(source, book, empty, tmp_path):
    store(book, payment("t-1"))
    export = partial(
        exporting.export_workspace, source.settings, Actor(), book.workspace.name, tmp_path, force=True
    )
    with pytest.raises(Interrupted):
        asyncio.run(export(report=stop_at("Rows exported")))
    assert "did not finish" in refusal(empty, "workspace", "import", tmp_path)

    def store_another(step, *_):
        if step == "Rows exported":
            ThreadPoolExecutor(1).submit(store, book, payment("t-2")).result()

    manifest, _ = asyncio.run(export(report=store_another))
    assert (manifest.tables["records"].rows, manifest.tables["record_ids"].rows) == (1, 1)
    assert manifest.cautions[-1].endswith("the export may lack its newest records (1)")


@pytest.mark.slow
def test_a_scheduled_rule_finds_late_just_those_records_that_it_had_not_seen(
    source, book, new_site, tmp_path
):
    store(book, payment("seen"))
    book.run(
        book.system.execute(
            "INSERT INTO schedules (workspace_id, rule_id, shadow, version, horizon, lease, lease_until)"
            " VALUES (%(id)s, 'ran', false, 1, pg_current_xact_id()::text::bigint, %(id)s, 'infinity'),"
            " (%(id)s, 'waits', false, 1, NULL, NULL, DEFAULT)",
            {"id": book.workspace.id},
        )
    )
    store(book, payment("late", minutes=5))
    name, first, second = book.workspace.name, new_site(), new_site()
    for number, (one, other) in enumerate([(source, first), (first, second)]):
        one.said("workspace", "export", tmp_path / str(number), "-w", name, "--force")
        other.said("workspace", "import", tmp_path / str(number))
    schedules = second.sql("SELECT horizon, lease, lease_until < now() FROM schedules ORDER BY rule_id")
    assert schedules == [(ANY, None, True), (None, None, True)]
    params = {"workspace": book.workspace.id, "lookback": timedelta(days=36_500), "before": datetime.now(UTC)}
    params |= {"horizon": schedules[0][0], "is_query": True, "statuses": ["completed"]}
    with psycopg.connect(second.settings.db_system_url) as conn:
        horizon, late_from, *_ = conn.execute(filled_in(planning.SQL["late"]), params).fetchone()
        assert late_from == payment(minutes=5).occurred_at
        assert (
            conn.execute(filled_in(planning.SQL["late"]), params | {"horizon": horizon}).fetchone()[1] is None
        )


@pytest.mark.slow
def test_delete_waits_for_holds_goes_on_after_an_interruption_and_spares_a_neighbour(source, book):
    fill(book)
    workspace, name, normalisers = book.workspace, book.workspace.name, Normalisers(b"key")
    assert book.run(normalisers.find(book.system, name))
    with Redis.from_url(source.settings.redis.url) as redis:
        redis.mset({Keys(each).prefixes[0] + b"present": 1 for each in (workspace, source.workspace)})
    neighbour = source.contents(source.workspace.id), keys_of(source, source.workspace)
    source.sql(
        "INSERT INTO holds (workspace_id, id, customer, reason, placed_by, placed_at)"
        " VALUES (%s, %s, 'c-1', 'a court order', 'ama', now())",
        *(workspace.id, uuid4()),
    )
    before = source.contents(workspace.id)
    assert "while it has holds" in refusal(source, "workspace", "delete", name, "--yes")
    assert source.contents(workspace.id) == before
    source.sql("UPDATE holds SET released_at = now(), released_by = 'ama'")

    with pytest.raises(Interrupted):
        asyncio.run(
            deleting.delete_workspace(source.settings, Actor("ama", "gone"), name, stop_at("Rows deleted"))
        )
    assert "is being deleted" in refusal(source, "alerts", "list", "-w", name)
    for hold in (
        registry.hold_generations,
        registry.hold_existing,
    ):  # the stream's commit, and the persister's
        with pytest.raises(registry.StaleSetup):
            book.run(hold(book.system, [workspace]))
    assert "Kafka keeps" in source.said("workspace", "delete", name, "--yes")
    assert (source.contents(workspace.id), keys_of(source, workspace)) == ({}, set())
    assert (source.contents(source.workspace.id), keys_of(source, source.workspace)) == neighbour
    assert source.sql("SELECT name, actor, reason, finished_at < now() FROM moves") == [
        (name, "ama", "gone", True)
    ]

    source.said("workspace", "create", name, "--currency", "USD")
    book.run(normalisers.refresh(book.system, [name]))
    assert book.run(normalisers.find(book.system, name)).workspace.currency == "USD"


@pytest.mark.slow
def test_a_copy_on_the_same_redis_comes_and_goes_without_touching_the_source(source, new_site):
    target, name, generations = new_site(), source.workspace.name, []
    with Redis.from_url(source.settings.redis.url) as redis:
        redis.set(key := Keys(source.workspace).prefixes[0] + b"present", 1)
        for _ in range(2):
            target.said("workspace", "import", source.folder)
            generations += target.sql("SELECT generation FROM workspaces")
            target.said("workspace", "delete", name, "--yes")
        assert redis.exists(key) and generations[0] < generations[1]


def test_delete_first_warns_of_records_that_were_stored_after_the_export(source, book, tmp_path):
    def asked() -> str:
        return invoke(source, "workspace", "delete", book.workspace.name).stderr

    source.said("workspace", "export", tmp_path / "early", "-w", book.workspace.name, "--force")
    assert "came after" not in asked()
    party_records.store(book, payment("received long before"))
    assert "1 records came after its last export" in asked()
