import json
import os
import signal
import stat

import psycopg
import pytest
import redis

from speculapro.base.errors import UsageError, UserError
from speculapro.dev.stack import Stack
from speculapro.services.kafka.admin import Admin
from tests.support.stack import eventually, is_running, speculapro

SERVERS = ("postgres", "redis", "kafka")


def pids(directory):
    return {name: int((directory / f"{name}.pid").read_text()) for name in SERVERS}


@pytest.fixture
def project(tmp_path):
    """A folder to run commands in. Stacks made by `dev up` outlive it, so this ends any."""
    yield tmp_path
    Stack(tmp_path / ".speculapro").delete()


@pytest.mark.slow
def test_a_stack_from_up_to_delete(project):
    def run(*args, **options):
        return speculapro(*args, cwd=project, **options)

    directory = project / ".speculapro"
    run("dev", "up")
    first, env = pids(directory), (directory / "env").read_text()
    assert all(map(is_running, first.values()))
    assert stat.S_IMODE((directory / "env").stat().st_mode) == 0o600
    run("workspace", "create", "acme", "--currency", "GHS")

    run("dev", "up")
    assert pids(directory) == first

    run("dev", "stop", "postgres")
    assert not is_running(first["postgres"])
    assert run("workspace", "list", check=False).returncode == 1
    run("dev", "start", "postgres")

    os.kill(first["redis"], signal.SIGKILL)
    eventually(lambda: not is_running(first["redis"]))
    run("dev", "start", "redis")
    assert redis.Redis.from_url(Stack(directory).env["SP_REDIS_URL"]).ping()

    running = pids(directory)
    run("dev", "down")
    assert not any(map(is_running, running.values()))

    run("dev", "up")
    assert (directory / "env").read_text() == env
    assert json.loads(run("workspace", "list", "--format", "jsonl").stdout)["name"] == "acme"

    running, data = pids(directory), (directory / "postgres").resolve()
    run("dev", "down", "--delete")
    assert not any(map(is_running, running.values()))
    assert list(project.iterdir()) == []
    assert not data.exists()


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["sentinel", "cluster"])
def test_doctor_passes_on_each_kind_of_redis_and_down_ends_every_node(project, mode):
    speculapro("dev", "up", "--redis", mode, cwd=project)
    assert f"{mode}, answering" in speculapro("doctor", cwd=project).stdout
    nodes = [int(path.read_text()) for path in project.glob(".speculapro/redis*.pid")]
    assert list(map(is_running, nodes)) == [True] * 3
    speculapro("dev", "down", cwd=project)
    assert not any(map(is_running, nodes))


@pytest.mark.kafka
def test_the_stack_is_migrated_and_reached_by_the_ordinary_logins(stack):
    settings = stack.settings
    settings.require()
    assert Admin(settings).topic(settings.topic).partitions == 64
    bypassing = {
        "SP_DB_URL": False,
        "SP_DB_SYSTEM_URL": True,
        "SP_DB_ADMIN_URL": False,
        "SP_DB_BACKUP_URL": True,
    }
    assert {name for name in stack.env if name.startswith("SP_DB_")} == bypassing.keys()
    for name, bypasses in bypassing.items():
        with psycopg.connect(stack.env[name]) as conn:
            powers = conn.execute("select rolsuper, rolbypassrls from pg_roles where rolname = current_user")
            assert powers.fetchone() == (False, bypasses)


def test_a_failed_start_stops_and_removes_what_it_began(tmp_path):
    (tmp_path / "redis").mkdir()
    with pytest.raises(UserError, match="redis is in the way"):
        Stack(tmp_path).up(durable=False)
    assert {path.name for path in tmp_path.iterdir()} == {"redis", "lock"}


def test_someone_else_s_env_file_is_neither_migrated_nor_deleted(tmp_path):
    (tmp_path / "env").write_text("SP_HASH_KEY=theirs\n")
    with pytest.raises(UsageError, match="is not a local stack's"):
        Stack(tmp_path).up()
    Stack(tmp_path).delete()
    assert (tmp_path / "env").read_text() == "SP_HASH_KEY=theirs\n"


def test_someone_else_s_json_file_is_not_taken_for_a_server(tmp_path):
    (tmp_path / "redis.json").write_text('{"port": 1}')
    with pytest.raises(UserError, match="does not describe a local server"):
        Stack(tmp_path)


def test_up_migrates_its_own_servers_whatever_the_env_file_has_come_to_name(new_stack):
    stack = new_stack(kafka="builtin")
    nowhere = f"postgresql://nobody@/none?host={stack.directory}"
    stack.env_file.write_text(f"{stack.env_file.read_text()}SP_DB_ADMIN_URL={nowhere}\n")
    running = pids(stack.directory)
    Stack(stack.directory).up()
    assert pids(stack.directory) == running
    with pytest.raises(UsageError, match="has --redis standalone"):
        Stack(stack.directory).up(redis="cluster")


def test_without_a_stack_stop_says_so_and_down_has_nothing_to_do(project):
    stopped = speculapro("dev", "stop", "redis", cwd=project, check=False)
    assert (stopped.returncode, "run `speculapro dev up`" in stopped.stderr) == (1, True)
    speculapro("dev", "down", cwd=project)
    assert list(project.iterdir()) == []
