"""Whoever owns the tables, the functions that run as their owner find every workspace's rows."""

import psycopg

from speculapro.workspace.access import keys, sessions, users
from tests.support.database import as_dba, dba_url, fetch
from tests.support.stack import fresh_name

LOOKUPS = """
SELECT (SELECT count(*) FROM live_api_keys()), workspace_of_key(%s), workspaces_of_session(%s),
    workspaces_of_user('ama@bank.example'), (SELECT size FROM deferred_work())
"""


def test_a_new_owner_hides_no_key_user_session_or_deferred_work(lone_book):
    book, heir = lone_book, fresh_name()
    book.run(keys.create(book.by()))
    book.run(users.add(book.by(), "ama@bank.example", ["analyst"], no_password=True))
    book.run(sessions.sign_in_vouched(book.system, "ama@bank.example", "1", sessions.Limits(60, 60)))
    deferring = "INSERT INTO deferred (workspace_id, kind, size, work) VALUES (%s, 'hits', 7, '')"
    fetch(book.admin_url, deferring, book.workspace.id)
    [digests] = fetch(book.admin_url, "SELECT k.digest, s.digest FROM api_keys k, sessions s")
    as_dba(book.admin_url, f"CREATE ROLE {heir} LOGIN")
    # REASSIGN OWNED also takes the server's other databases, so it is never committed.
    with psycopg.connect(dba_url(book.admin_url)) as conn, conn.transaction(force_rollback=True):
        conn.execute(f"REASSIGN OWNED BY speculapro_owner TO {heir}; SET LOCAL ROLE speculapro_app")
        assert conn.execute(LOOKUPS, digests).fetchall() == [(1, *[book.workspace.name] * 3, 7)]
        for table in ("api_keys", "users", "sessions", "deferred"):
            assert conn.execute(f"SELECT count(*) FROM {table}").fetchone() == (0,)


def test_no_policy_names_a_role(book):
    """Use `let_owner_read`, and not `TO CURRENT_USER`."""
    naming = "SELECT tablename, policyname FROM pg_policies WHERE roles <> '{public}'"
    assert fetch(book.admin_url, naming) == []
