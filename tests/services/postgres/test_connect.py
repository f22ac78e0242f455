import psycopg
import pytest

from speculapro.base.errors import ConfigError
from speculapro.services.postgres.connect import connect, open_pool, require_system_role
from tests.support.database import as_dba


def test_only_a_login_that_bypasses_row_security_may_run_workers(book):
    book.run(require_system_role(book.system))
    as_dba(book.admin_url, "CREATE ROLE mere_member LOGIN IN ROLE speculapro_system")
    for login in ("speculapro_app", "mere_member"):
        with pytest.raises(ConfigError, match="database role cannot bypass row-level security"):
            book.run(require_system_role(book.connect(login)))


def test_a_malformed_url_is_refused_without_quoting_its_password(book):
    with pytest.raises(ConfigError) as refusal:
        book.run(connect("postgresql://user:hunter%zz@127.0.0.1/db"))
    assert "hunter" not in str(refusal.value)


def test_a_bad_login_is_named_by_pools_and_commands(book):
    with pytest.raises(psycopg.OperationalError, match="nobody_here"):
        book.run(open_pool(book.url("nobody_here")))
    message = book.refused("alerts", "list", login="nobody_here")
    assert "nobody_here" in message
    assert "\n" not in message


def test_a_pool_replaces_a_connection_that_the_server_dropped(book):
    async def scenario():
        async with await open_pool(book.url("speculapro_system")) as pool:
            with pytest.raises(psycopg.OperationalError):
                async with pool.connection() as conn:
                    await conn.execute("SELECT pg_terminate_backend(pg_backend_pid())")
            async with pool.connection() as conn:
                return await (await conn.execute("SHOW timezone")).fetchone()

    assert book.run(scenario()) == ("UTC",)
