import asyncio

import psycopg
import pytest

from speculapro.base.errors import UserError
from speculapro.engine.setup import SetupCache
from speculapro.workspace import registry
from speculapro.workspace.access.requester import Actor
from speculapro.workspace.parties.lookup import imports_of
from tests.support.stack import fresh_name

RULE = "id: r\nwhen: txn.amount > 1.0"


def test_a_change_is_seen_within_15_seconds(book):
    now = [0.0]
    cache = SetupCache(clock=lambda: now[0])
    before = book.run(cache.get(book.system, book.workspace.name))
    book.deploy(RULE)
    assert book.run(cache.get(book.system, book.workspace.name)) is before
    now[0] = 14.9
    assert len(book.run(cache.get(book.system, book.workspace.name)).rules) == 1


@pytest.mark.parametrize("later_s", [0, 14.9])
def test_one_query_finds_the_workspaces_that_have_changed_however_lately(book, monkeypatch, later_s):
    now, asked = [0.0], []
    cache, find = SetupCache(clock=lambda: now[0]), registry.find_with_revision
    steady, changed = fresh_name(), book.workspace.name
    book.cli("workspace", "create", steady, "--currency", "GHS", scoped=False)
    before = {name: book.run(cache.get(book.system, name)) for name in (steady, changed)}
    book.deploy(RULE)
    now[0] = later_s
    monkeypatch.setattr(
        registry, "find_with_revision", lambda conn, name: asked.append(name) or find(conn, name)
    )
    book.run(cache.refresh(book.system, [steady, changed, "nul\0"]))
    assert book.run(cache.get(book.system, steady)) is before[steady]
    assert (len(book.run(cache.get(book.system, changed)).rules), asked) == (1, [changed])


def test_one_query_gives_each_workspace_its_own_imports(book):
    defined = registry.define(fresh_name(), currency="GHS")
    other = book.run(registry.create(book.connect("speculapro_app"), Actor("a"), defined))
    with psycopg.connect(book.admin_url) as admin:
        admin.execute("UPDATE workspaces SET parties_revision = 7 WHERE id = %s", [other.id])
    found = book.run(imports_of(book.system, [book.workspace, other]))
    assert {key: each.revision for key, each in found.items()} == {book.workspace.id: 0, other.id: 7}
    assert book.run(imports_of(book.system, [])) == {}


def test_what_has_not_changed_is_not_loaded_again(book):
    book.deploy(RULE)
    book.cli("lists", "add", "steady", "a")
    book.cli("lists", "add", "busy", "a")
    first = book.setup()
    book.cli("lists", "add", "steady", "a")
    book.cli("rules", "apply", book.file("draft.yaml", RULE + "5"))
    assert book.setup() is first

    book.cli("lists", "add", "busy", "b")
    second = book.setup()
    assert second.lists == {"steady": {"a"}, "busy": {"a", "b"}}
    assert second.lists["steady"] is first.lists["steady"]
    assert second.rules[0].rule is first.rules[0].rule


def test_an_unknown_workspace_is_looked_up_again(book):
    name, app = fresh_name(), book.connect("speculapro_app")
    assert book.run(book.setups.get(app, name)) is None
    assert book.run(book.setups.get(app, "nul\0")) is None
    created = book.run(registry.create(app, Actor("a"), registry.define(name, currency="JPY")))
    assert book.run(book.setups.get(app, name)).workspace == created


@pytest.mark.parametrize("steps_back", [0, 1])
def test_a_restored_database_may_give_old_numbers_to_new_things(book, steps_back):
    book.deploy(RULE)
    book.cli("lists", "add", "watched", "before")
    book.setup()
    with psycopg.connect(book.admin_url) as restoring:
        restoring.execute("SET session_replication_role = replica")  # past the append-only triggers
        for change in (
            "rule_versions SET document = replace(document::text, '1.0', '2.0')::json WHERE workspace_id",
            "list_items SET item = 'after' WHERE workspace_id",
            f"workspaces SET setup_revision = setup_revision + {-1 if steps_back else 1} WHERE id",
        ):
            restoring.execute(f"UPDATE {change} = %s", [book.workspace.id])
    setup = book.setup()
    assert [each.rule.when for each in setup.rules] == ["txn.amount > 2.0"]
    assert not steps_back or setup.lists == {"watched": {"after"}}


def test_a_switch_of_generation_waits_for_batches_and_fences_those_that_follow(book):
    worker, rebuilder = book.connect("speculapro_system"), book.connect("speculapro_system")

    async def overlap():
        async with rebuilder.transaction():
            async with worker.transaction():
                await registry.hold_generations(worker, [book.workspace])
                switch = asyncio.create_task(registry.switch_generation(rebuilder, book.workspace))
                await book.until_blocked(rebuilder)
            await switch
            late = asyncio.create_task(registry.hold_generations(worker, [book.workspace]))
            await book.until_blocked(worker)
        await late

    assert book.setup().workspace.generation == 1
    with pytest.raises(registry.StaleSetup):
        book.run(overlap())
    assert book.setup().workspace.generation == 2


def test_a_workspace_is_created_once_with_its_facts_tidied(book):
    name = fresh_name()
    create = (
        "workspace",
        "create",
        name,
        "--currency",
        "ngn",
        "--timezone",
        "africa/lagos",
        "--country",
        "ng",
    )
    book.cli(*create, "--four-eyes", scoped=False)
    assert "already exists" in book.refused(*create, scoped=False)
    [row] = [row for row in book.rows("workspace", "list", scoped=False) if row["name"] == name]
    facts = [row[key] for key in ("currency", "timezone", "country", "four_eyes")]
    assert facts == ["NGN", "Africa/Lagos", "NG", True]
    assert "no workspace" in book.refused("alerts", "list", "-w", "absent", scoped=False)


@pytest.mark.parametrize(
    ("name", "facts", "message"),
    [
        ("a:b", {}, "cannot name"),
        ("a", {"currency": "CEDI"}, "ISO 4217"),
        ("a", {"timezone": "Europe/Londn"}, "Europe/London"),
        ("a", {"timezone": "localtime"}, "unknown time zone"),
        ("a", {"country": "UK"}, "ISO 3166"),
    ],
)
def test_facts_that_can_never_change_are_checked(name, facts, message):
    with pytest.raises(UserError, match=message):
        registry.define(name, **{"currency": "GHS"} | facts)
