"""The two logins that only tests have. The product gets those of docs/how-to/deploy.md."""

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from speculapro.servers.postgres import PostgresServer

ALL_ROWS = "all_rows"
_superusers: dict[str, str] = {}  # by port


def admit_tests(server: PostgresServer) -> PostgresServer:
    """Makes `all_rows` and `as_dba` work on this server. Safe to repeat."""
    _superusers[conninfo_to_dict(server.url)["port"]] = server.superuser_url
    if not as_dba(server.url, f"SELECT FROM pg_roles WHERE rolname = '{ALL_ROWS}'"):
        as_dba(
            server.url,
            f"CREATE ROLE {ALL_ROWS} LOGIN BYPASSRLS IN ROLE speculapro_owner;"
            f" GRANT SET ON PARAMETER session_replication_role TO {ALL_ROWS}",
        )
    return server


def all_rows(url: str) -> str:
    """The same database, for arranging and checking: an owner whom row-level security does not bind."""
    return make_conninfo(url, user=ALL_ROWS)


def dba_url(url: str) -> str:
    """The same database as the superuser: only to make roles and databases, or to break the server."""
    given = conninfo_to_dict(url)
    return make_conninfo(_superusers[given["port"]], dbname=given["dbname"])


def as_dba(url: str, query: str) -> list[tuple]:
    return fetch(dba_url(url), query)


def fetch(url: str, query: str, *params) -> list[tuple]:
    with psycopg.connect(url, autocommit=True) as conn:
        cursor = conn.execute(query, params or None)
        return cursor.fetchall() if cursor.description is not None else []
