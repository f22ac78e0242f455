"""Goes by the catalogue, so a table added later is held to the same rules."""

from contextlib import suppress

import psycopg
import pytest
from psycopg.errors import InsufficientPrivilege
from psycopg.types.json import Json

from speculapro.workspace import counts
from speculapro.workspace.access import sessions
from tests.support.books import hit_on, payment
from tests.support.database import ALL_ROWS, dba_url

# These hold nothing of any workspace.
SHARED_BY_ALL = {"schema_migrations", "installation", "progress", "worker_reports"}
RULES = """
id: pair
features: {n: {entity: account_counterparty, agg: count, window: 1h}}
when: features.n >= 0
---
id: broken
when: txn.attributes.absent == 1
"""
TABLES = """
SELECT relname, relrowsecurity AND (relforcerowsecurity OR relname = 'workspaces'),
       has_any_column_privilege('speculapro_app', oid, 'SELECT, INSERT, UPDATE')
       OR has_table_privilege('speculapro_app', oid, 'DELETE, TRUNCATE')
FROM pg_class WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'p', 'v', 'm')
"""
STORED_COLUMNS = """
SELECT string_agg(quote_ident(attname), ', ') FROM pg_attribute
WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
"""
POLICIES = """
SELECT tablename, qual, with_check FROM pg_policies WHERE roles && '{public,speculapro_app}'
AND (cmd, qual) <> ('SELECT', format('( SELECT owns(%L::regclass) AS owns)', tablename))
"""


def fill(book):
    book.deploy(RULES)
    book.cli("lists", "add", "watched", "x")
    book.cli("rates", "set", "USD", "15")
    book.cli("suppressions", "create", "--customer", "c-9", "--until", "1d", "--reason", "known")
    book.evaluate(payment())
    book.record(hit_on(payment("t-2"), records=[payment("t-2"), payment("t-3")]))
    case = book.cli("cases", "open", "--customer", "c-1").stdout.strip()
    book.cli("cases", "attach", case, book.file("letter.txt", "Dear Sir"))
    book.cli("users", "add", "ama@bank.example", "--role", "analyst", "--no-password")
    book.run(sessions.sign_in_vouched(book.system, "ama@bank.example", "1", sessions.Limits(60, 60)))
    book.run(counts.fold(book.system))
    book.record(hit_on(payment("t-4")))


def session(book, login):
    return psycopg.connect(book.url(login), autocommit=True)


def reachable_tables(admin):
    return {name: secured for name, secured, granted in admin.execute(TABLES) if granted}


def test_every_table_that_the_application_role_can_reach_admits_only_its_workspace(book):
    with session(book, ALL_ROWS) as admin:
        tables = reachable_tables(admin)
        policies = admin.execute(POLICIES).fetchall()
    assert {name for name, secured in tables.items() if not secured} == SHARED_BY_ALL
    assert {name for name, *_ in policies} >= tables.keys() - SHARED_BY_ALL
    assert {tuple(terms) for _, *terms in policies} == {
        ("(workspace_id = current_workspace())", None),
        ("(id = current_workspace())", None),
    }


def test_the_application_role_cannot_see_or_change_another_workspace(new_book):
    ours, theirs = new_book(), new_book()
    fill(theirs)
    tried = set()
    with session(ours, ALL_ROWS) as admin, session(ours, "speculapro_app") as app:
        for table in reachable_tables(admin).keys() - SHARED_BY_ALL:
            column = "id" if table == "workspaces" else "workspace_id"
            where = f"WHERE {column} = '{theirs.workspace.id}'"
            read = f"SELECT to_json(t) FROM {table} t {where}"
            if not (before := admin.execute(read).fetchall()):
                continue
            tried.add(table)
            changeable = "generation = 9" if table == "workspaces" else f"{column} = {column}"
            changeable = "revoked_at = now()" if table == "suppressions" else changeable
            for setting in ("", str(ours.workspace.id)):
                app.execute("SELECT set_config('speculapro.workspace_id', %s, false)", [setting])
                for statement in (
                    read,
                    f"UPDATE {table} SET {changeable} {where}",
                    f"DELETE FROM {table} {where}",
                ):
                    with suppress(InsufficientPrivilege):
                        assert app.execute(statement).rowcount == 0, statement
                [(stored,)] = admin.execute(STORED_COLUMNS, [table]).fetchall()
                row = f"SELECT {stored} FROM json_populate_record(NULL::{table}, %s)"
                copy = f"({stored}) OVERRIDING SYSTEM VALUE {row}"
                with pytest.raises(InsufficientPrivilege):
                    app.execute(f"INSERT INTO {table} {copy}", [Json(before[0][0])])
            assert admin.execute(read).fetchall() == before
    assert tried >= {
        *("workspaces", "audit_log", "rules", "rule_versions", "rule_approvals", "rule_errors"),
        *("declared_tallies", "lists", "list_items", "parties", "rates", "suppressions"),
        *("subjects", "hits", "alerts", "cases", "case_events", "feed", "hit_transactions"),
        *("users", "sessions", "attachments", "counts", "count_changes"),
    }


def test_commands_keep_to_their_workspace_even_for_a_login_that_sees_all(new_book):
    ours, theirs = new_book(), new_book()
    fill(theirs)
    for noun in ("rules", "lists", "parties", "rates", "suppressions", "hits", "alerts", "cases"):
        assert theirs.rows(noun, "list")
        assert ours.rows(noun, "list", login="speculapro_system") == []
    [alert] = theirs.rows("alerts", "list")
    assert "has no alert" in ours.refused("alerts", "show", alert["id"], login="speculapro_system")


@pytest.mark.parametrize(
    "table", ["audit_log", "case_events", "rule_versions", "rule_approvals", "attachments"]
)
def test_history_is_append_only_for_everyone(book, table):
    for login in ("speculapro_app", "speculapro_system", "speculapro_owner", None):
        with psycopg.connect(book.url(login) if login else dba_url(book.admin_url), autocommit=True) as conn:
            for statement in ("UPDATE {} SET login = 'x'", "DELETE FROM {}", "TRUNCATE {} CASCADE"):
                with pytest.raises(InsufficientPrivilege):
                    conn.execute(statement.format(table))


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE workspaces SET currency = 'USD'",
        "UPDATE workspaces SET four_eyes = false",
        "UPDATE suppressions SET expires_at = 'infinity'",
        "UPDATE hits SET features = '{}'",
        "DELETE FROM hits",
        "DELETE FROM alerts",
        "UPDATE feed SET data = '{}'",
        "DELETE FROM feed",
        "UPDATE hit_transactions SET amount_minor = 0",
    ],
)
def test_neither_role_can_rewrite_what_must_last(book, statement):
    for login in ("speculapro_app", "speculapro_system"):
        with session(book, login) as conn, pytest.raises(InsufficientPrivilege):
            conn.execute(statement)
