"""Starting, stopping, freezing and turning back a round's own servers.

A rollback marks an instant, lets `meanwhile` pass, goes back to it, and says whether anything was lost.
"""

import os
import re
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil
import psycopg
import redis

from speculapro.base.settings import DEFAULTS, from_mapping
from speculapro.operations.migrate import TopicOptions, create_topics
from speculapro.servers.kafka import start_apache_kafka, start_builtin_kafka
from speculapro.servers.process import HOST, Process
from tests.chaos.panel import PARTITIONS
from tests.support.database import dba_url
from tests.support.stack import eventually


def start(stack, kafka: str, redis_mode: str) -> None:
    topic, dead = DEFAULTS["SP_KAFKA_TOPIC"], DEFAULTS["SP_KAFKA_DEAD_LETTER_TOPIC"]
    if kafka == "builtin":
        stack.servers["kafka"] = start_builtin_kafka(stack.directory, {topic: PARTITIONS, dead: 1})
    else:
        broker = stack.servers["kafka"] = start_apache_kafka(stack.directory)
        create_topics(from_mapping(broker.env), TopicOptions(partitions=PARTITIONS))
    stack.up(redis=redis_mode, durable=False)


def redis_ports(stack) -> dict[Process, int]:
    """Of the nodes that hold data."""
    return {
        node: int(re.search(r"(?m)^port (\d+)", Path(node.launch.cwd, "server.conf").read_text())[1])
        for node in stack.servers["redis"].processes
        if "--sentinel" not in node.launch.argv
    }


def progress(stack, database: str = "speculapro") -> dict[str, list[int]]:
    """Each role's next offsets. As a login without a password, which is much cheaper to check."""
    offsets = {role: [0] * PARTITIONS for role in ("stream", "persist")}
    with psycopg.connect(stack.settings.db_system_url, dbname=database, connect_timeout=10) as conn:
        for role, partition, offset in conn.execute("SELECT role, partition, next_offset FROM progress"):
            offsets[role][partition] = offset
    return offsets


def outage(stack, name: str, seconds: float) -> None:
    # Sentinel and the replica stay up, and may fail over.
    target = _primary(stack) if name == "redis" else stack.servers[name]
    target.stop()
    time.sleep(seconds)
    stack.start(name)


def freeze(stack, name: str, seconds: float) -> None:
    parent = psutil.Process(_primary(stack).pid if name == "redis" else stack.servers[name].pids[0])
    parent.suspend()
    children = parent.children()
    try:
        _signal(children, signal.SIGSTOP)
        time.sleep(seconds)
    finally:
        _signal([*children, parent], signal.SIGCONT)


def roll_back_postgres(stack, meanwhile: Callable[[], object]) -> bool:
    """A copy of the database takes its place, as a restore or a lagging standby would."""
    with psycopg.connect(dba_url(stack.settings.db_url), dbname="template1", autocommit=True) as conn:
        conn.execute("ALTER DATABASE speculapro ALLOW_CONNECTIONS false")
        eventually(lambda: _copy_database(conn), 60)
        conn.execute("ALTER DATABASE speculapro ALLOW_CONNECTIONS true")
        before = progress(stack, "earlier")
        meanwhile()
        lost = progress(stack) != before
        conn.execute("DROP DATABASE speculapro WITH (FORCE)")
        conn.execute("ALTER DATABASE earlier RENAME TO speculapro")
    return lost


def roll_back_redis(stack, meanwhile: Callable[[], object]) -> bool:
    if stack.servers["redis"].kind == "sentinel":
        return _fail_over(stack, meanwhile)
    node = _primary(stack)
    [journal] = Path(node.launch.cwd).glob("appendonlydir/*.incr.aof")
    size = journal.stat().st_size
    meanwhile()
    node.send(signal.SIGKILL)
    node.stop()
    lost = journal.stat().st_size > size
    os.truncate(journal, size)
    stack.start("redis")
    return lost


def _fail_over(stack, meanwhile: Callable[[], object]) -> bool:
    """The replica is cut off, and then promoted by hand. The old primary takes writes a little longer."""
    ports, old = redis_ports(stack), _primary(stack)
    [new] = set(ports) - {old}
    stack.start("redis")  # waits until Sentinel has a replica to promote
    _ask(ports[new], "CONFIG SET", "masterauth", "wrong")
    _ask(ports[old], "CLIENT KILL", "TYPE", "replica")
    before = _writes(ports[old])
    meanwhile()

    def promoted() -> bool:
        if _primary(stack) is new:
            return True
        with suppress(redis.ResponseError):  # one is under way, or Sentinel is not ready
            _ask_sentinel(stack, "FAILOVER")
        return False

    eventually(promoted, 60)
    meanwhile()
    lost = _writes(ports[old]) > before
    _ask(ports[new], "CONFIG SET", "masterauth", "")
    _ask(ports[old], "REPLICAOF", HOST, ports[new])  # as Sentinel would, ten seconds later
    for port in ports.values():
        _ask(port, "CONFIG REWRITE")  # the promotion saved the wrong password, which a restart would read
    return lost


def _primary(stack) -> Process:
    if stack.servers["redis"].kind == "standalone":
        return stack.servers["redis"].processes[0]
    port = int(_ask_sentinel(stack, "GET-MASTER-ADDR-BY-NAME")[1])
    return next(node for node, its in redis_ports(stack).items() if its == port)


def _ask_sentinel(stack, command: str):
    settings = stack.settings.redis
    return _ask(settings.addrs[0][1], "SENTINEL", command, settings.sentinel_master)


def _ask(port: int, *command):
    with redis.Redis.from_url(f"redis://{HOST}:{port}", protocol=2) as client:
        return client.execute_command(*command)


def _writes(port: int) -> int:
    return _ask(port, "INFO", "persistence")["rdb_changes_since_last_save"]


def _copy_database(conn) -> bool:
    """A template may have no sessions, and one that was starting can slip in."""
    ended = conn.execute(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = 'speculapro'"
    )
    if not ended.rowcount:
        with suppress(psycopg.errors.ObjectInUse):
            copying = "CREATE DATABASE earlier OWNER speculapro_owner TEMPLATE speculapro STRATEGY file_copy"
            return bool(conn.execute(copying))
    return False


def _signal(processes: list[psutil.Process], number: signal.Signals) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)
