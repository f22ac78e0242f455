import asyncio
import shutil

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from speculapro.base.errors import ConfigError
from speculapro.servers.postgres import start_postgres
from speculapro.services.postgres.connect import bypasses_security, connect, require_system_role
from speculapro.services.postgres.migrate import MIGRATIONS, check_hash_key, migrate, pending, require_current
from speculapro.workspace import registry
from speculapro.workspace.access.requester import Actor
from tests.support.books import empty_database
from tests.support.database import admit_tests, as_dba, dba_url

ALL = sorted(path.stem for path in MIGRATIONS.glob("*.sql"))


async def using(url, work, *args, **options):
    async with await connect(url) as conn:
        return await work(conn, *args, **options)


def on(url, work, *args, **options):
    return asyncio.run(using(url, work, *args, **options))


def test_racing_migrations_apply_each_file_once(postgres_url):
    url = empty_database(postgres_url)
    with pytest.raises(ConfigError, match="run `speculapro migrate`"):
        on(url, require_current)

    async def race():
        return await asyncio.gather(*(using(url, migrate) for _ in range(3)))

    assert sorted(asyncio.run(race())) == [[], [], ALL]
    on(make_conninfo(url, user="speculapro_app"), require_current)


def test_an_upgrade_is_all_or_nothing_and_the_older_release_then_refuses(postgres_url, tmp_path):
    url, later = empty_database(postgres_url), shutil.copytree(MIGRATIONS, tmp_path / "later")
    on(url, migrate)
    (later / "9998_good.sql").write_text("CREATE TABLE added ();")
    (later / "9999_bad.sql").write_text("SELECT 1 / 0;")
    with pytest.raises(psycopg.errors.DivisionByZero):
        on(url, migrate, later)
    assert on(url, pending, later) == ["9998_good", "9999_bad"]

    (later / "9999_bad.sql").unlink()
    assert on(url, migrate, later) == ["9998_good"]
    with pytest.raises(ConfigError, match="newer than this release"):
        on(url, require_current)


def test_an_owner_who_is_not_a_superuser_can_migrate_and_the_application_role_cannot(postgres_url):
    url = empty_database(postgres_url)
    as_app = make_conninfo(url, user="speculapro_app")
    with pytest.raises(ConfigError, match="SP_DB_ADMIN_URL"):
        on(as_app, migrate)

    assert on(url, migrate) == ALL
    created = on(as_app, registry.create, Actor("a"), registry.define("acme", currency="GHS"))
    assert on(as_app, registry.find, "acme") == created

    on(as_app, check_hash_key, b"first")
    on(as_app, check_hash_key, b"first")
    with pytest.raises(ConfigError, match="SP_HASH_KEY"):
        on(as_app, check_hash_key, b"second")


def test_a_superuser_creates_the_roles_that_are_missing_and_an_owner_is_told_to(tmp_path):
    with start_postgres(tmp_path, durable=False) as server:
        as_dba(admit_tests(server).url, "DROP ROLE speculapro_app, speculapro_system")
        with pytest.raises(ConfigError, match="once the roles exist"):
            on(server.url, migrate)
        assert on(dba_url(server.url), migrate) == ALL
        on(server.env["SP_DB_SYSTEM_URL"], require_system_role)
        assert not on(server.env["SP_DB_URL"], bypasses_security)


def test_a_database_that_cannot_hold_every_name_is_refused(postgres_url):
    with pytest.raises(ConfigError, match="encoding is LATIN1"):
        on(empty_database(postgres_url, "ENCODING 'LATIN1' TEMPLATE template0"), migrate)
