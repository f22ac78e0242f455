"""A private PostgreSQL on loopback, with the roles and the database that production has."""

import os
import secrets
import signal
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

import psycopg

from speculapro.servers import programs
from speculapro.servers.process import HOST, Launch, birth, free_port
from speculapro.servers.server import Manifest, Server, unused

# A superuser can run programs as the server's owner, so that login alone has a password.
_LOGINS = f"host all postgres {HOST}/32 scram-sha-256\nhost all all {HOST}/32 trust\n"
_NOT_DURABLE = {"fsync": "off", "synchronous_commit": "off", "full_page_writes": "off"}
_SET_UP = (
    "CREATE ROLE speculapro_owner LOGIN",
    "CREATE ROLE speculapro_app LOGIN",
    "CREATE ROLE speculapro_system LOGIN BYPASSRLS",
    "CREATE ROLE speculapro_backup LOGIN BYPASSRLS IN ROLE pg_read_all_data",
    "CREATE DATABASE speculapro OWNER speculapro_owner",
)


class PostgresServer(Server):
    name = "postgres"

    @property
    def url(self) -> str:
        """The owner's. On a server that an earlier release made, that is the superuser."""
        return self.env["SP_DB_ADMIN_URL"]

    @property
    def superuser_url(self) -> str:
        return self._manifest.superuser_url or self.url

    def start(self) -> Self:
        # PostgreSQL takes a zombie for a running server, and in a container nothing may ever reap it.
        lock = self.directory / "postgres" / "data" / "postmaster.pid"
        with suppress(OSError, ValueError):
            if birth(int(lock.read_text().partition("\n")[0])) is None:
                lock.unlink()
        return super().start()


def start_postgres(directory: Path, *, durable: bool = True, tied: bool = True) -> PostgresServer:
    """`durable=False` turns fsync off: commits survive the server's crash but not the machine's."""
    directory = directory.absolute()
    user = programs.NOBODY if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
    binaries = _binaries(user)
    home = _make_home(directory, user)
    port, password = free_port(), secrets.token_hex(16)
    options = {
        "listen_addresses": HOST,
        "port": port,
        "unix_socket_directories": "",
        "max_connections": 200,
        **({} if durable else _NOT_DURABLE),
    }
    launch = Launch(
        name="postgres",
        argv=[str(binaries / "postgres"), "-D", "data", *(f"--{key}={v}" for key, v in options.items())],
        cwd=str(home),
        ready_text="ready to accept connections",
        stop_signal=signal.SIGINT,  # SIGTERM would wait for every client to leave
        user=user,
    )
    login = f"postgresql://{{}}@{HOST}:{port}/speculapro"
    env = {
        "SP_DB_URL": login.format("speculapro_app"),
        "SP_DB_SYSTEM_URL": login.format("speculapro_system"),
        "SP_DB_ADMIN_URL": login.format("speculapro_owner"),
        "SP_DB_BACKUP_URL": login.format("speculapro_backup"),
    }
    manifest = Manifest("postgres", env, [launch], login.format(f"postgres:{password}"))
    server = PostgresServer(directory, manifest, tied=tied)
    with ExitStack() as undo:
        undo.enter_context(server.start_new(lambda: _initialise(binaries, home, password, user)))
        with psycopg.connect(server.superuser_url, dbname="postgres", autocommit=True) as conn:
            for statement in _SET_UP:
                conn.execute(statement)
        undo.pop_all()
    return server


def _binaries(user: int | None) -> Path:
    initdb = programs.on_path("initdb", r"\(PostgreSQL\) (\d+)", 15, user=user)
    if initdb and initdb.resolve().with_name("postgres").exists():
        return initdb.resolve().parent
    return programs.from_conda_forge("postgresql-18", "PostgreSQL", "postgresql 18.*")


def _make_home(directory: Path, user: int | None) -> Path:
    """DIRECTORY/postgres: a folder, or a link to one if the server's user cannot enter DIRECTORY."""
    home = unused(directory / "postgres")
    real = directory.resolve()
    if user is None or all(folder.stat().st_mode & 0o001 for folder in (real, *real.parents)):
        home.mkdir(mode=0o700)
    else:
        home.symlink_to(tempfile.mkdtemp(prefix="speculapro-postgres-", dir="/var/tmp"))
    if user is not None:
        os.chown(home, user, user)
    return home.resolve()


def _initialise(binaries: Path, home: Path, password: str, user: int | None) -> None:
    password_file = home / "password"
    password_file.write_text(password)
    password_file.chmod(0o644)  # inside a folder that only the server's user can enter
    options = ["-D", "data", "-U", "postgres", "--pwfile=password", "-E", "UTF8", "--locale=C", "--no-sync"]
    programs.run([str(binaries / "initdb"), *options], "cannot set up PostgreSQL", user=user, cwd=home)
    password_file.unlink()
    (home / "data" / "pg_hba.conf").write_text(_LOGINS)
