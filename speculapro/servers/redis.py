"""A private Valkey or Redis on loopback: standalone, behind Sentinel, or as a cluster."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import redis

from speculapro.servers import programs
from speculapro.servers.process import HOST, Launch, free_port, wait_until
from speculapro.servers.server import Manifest, Server, unused

_MASTER = "speculapro"
_CLUSTER_NODES = 3
_SLOTS = 16_384
_FLAVOURS = {  # name: (what --version prints, title, cache folder, conda-forge requirement)
    "valkey": (r"erver v=(\d+)", "Valkey", "valkey-9", "valkey-server 9.*"),
    "redis": (r"Redis server v=(\d+)", "Redis", "redis-7", "redis-server 7.*"),
}

# Journals are mostly hashes, which do not compress, and their log grows much faster than they do.
_CHEAP_REWRITES = ("rdbcompression no", "auto-aof-rewrite-min-size 1gb")

Node = tuple[str, int, list[str]]  # name, port, lines of configuration


class RedisServer(Server):
    """`pids` lists the first primary, then the replica and the Sentinel, or the other primaries."""

    name = "redis"

    @property
    def url(self) -> str:
        """Of a standalone server."""
        return self.env["SP_REDIS_URL"]

    def _finish_starting(self) -> None:
        addresses = self.env.get("SP_REDIS_ADDRS", "").split(",")
        if self.kind == "sentinel":
            _wait(lambda: _can_fail_over(addresses[0]), "Sentinel to find the replica")
        elif self.kind == "cluster":
            _form_cluster(addresses)


def start_redis(
    directory: Path,
    mode: str = "standalone",
    flavour: str | None = None,
    persistent: bool = True,
    *,
    tied: bool = True,
) -> RedisServer:
    """With no `flavour` ("valkey" or "redis"), whichever is on PATH, else Valkey."""
    directory = directory.absolute()
    nodes, env = {"standalone": _standalone, "sentinel": _sentinel, "cluster": _cluster}[mode]()
    launches = configure(directory, nodes, flavour, persistent)
    server = RedisServer(directory, Manifest(mode, {"SP_REDIS_MODE": mode, **env}, launches), tied=tied)
    return server.start_new()


def configure(
    directory: Path, nodes: list[Node], flavour: str | None = None, persistent: bool = True
) -> list[Launch]:
    program, data = _program(flavour), unused(directory / "redis")
    return [_configure(data, program, node, persistent) for node in nodes]


def _program(flavour: str | None) -> Path:
    for name in [flavour] if flavour else _FLAVOURS:
        if found := programs.on_path(f"{name}-server", _FLAVOURS[name][0], 7):
            return found
    name = flavour or "valkey"
    _, title, folder, requirement = _FLAVOURS[name]
    return programs.from_conda_forge(folder, title, requirement) / f"{name}-server"


def _configure(data: Path, program: Path, node: Node, persistent: bool) -> Launch:
    name, port, lines = node
    home = data / name
    home.mkdir(parents=True, mode=0o700)
    argv = [str(program), "./server.conf"]
    if name == "redis-sentinel":
        argv.append("--sentinel")
        ready_text = "+monitor"
    else:
        lines = [*lines, 'save ""', f"appendonly {'yes' if persistent else 'no'}", *_CHEAP_REWRITES]
        ready_text = "Ready to accept connections"
    (home / "server.conf").write_text("\n".join([f"bind {HOST}", f"port {port}", *lines, ""]))
    return Launch(name=name, argv=argv, cwd=str(home), ready_text=ready_text)


def _standalone() -> tuple[list[Node], dict[str, str]]:
    port = free_port()
    return [("redis", port, [])], {"SP_REDIS_URL": f"redis://{HOST}:{port}/0"}


def _sentinel() -> tuple[list[Node], dict[str, str]]:
    primary, replica, sentinel = free_port(), free_port(), free_port()
    watch = [
        f"sentinel monitor {_MASTER} {HOST} {primary} 1",
        f"sentinel down-after-milliseconds {_MASTER} 2000",
        f"sentinel failover-timeout {_MASTER} 5000",
        f"sentinel known-replica {_MASTER} {HOST} {replica}",
    ]
    sync_at_once = "repl-diskless-sync-delay 0"
    nodes = [
        ("redis", primary, [sync_at_once]),
        ("redis-replica", replica, [sync_at_once, f"replicaof {HOST} {primary}"]),
        ("redis-sentinel", sentinel, watch),
    ]
    return nodes, {"SP_REDIS_ADDRS": f"{HOST}:{sentinel}", "SP_REDIS_SENTINEL_MASTER": _MASTER}


def _cluster() -> tuple[list[Node], dict[str, str]]:
    nodes = [
        (
            f"redis-{n + 1}" if n else "redis",
            free_port(),
            ["cluster-enabled yes", f"cluster-port {free_port()}"],
        )
        for n in range(_CLUSTER_NODES)
    ]
    return nodes, {"SP_REDIS_ADDRS": ",".join(f"{HOST}:{port}" for _, port, _ in nodes)}


def _ask(address: str, *command: str | int) -> Any:
    with redis.Redis.from_url(f"redis://{address}", decode_responses=True, protocol=2) as client:
        return client.execute_command(*command)


def _wait(condition: Callable[[], bool], what: str) -> None:
    def holds() -> bool:
        with suppress(redis.RedisError):
            return condition()
        return False

    wait_until(holds, what)


def _can_fail_over(sentinel: str) -> bool:
    replicas = _ask(sentinel, "SENTINEL REPLICAS", _MASTER)
    states = [
        each if isinstance(each, dict) else dict(zip(each[::2], each[1::2], strict=True)) for each in replicas
    ]
    return any(
        state["flags"] == "slave"
        and _ask(f"{HOST}:{state['port']}", "INFO", "replication").get("master_link_status") == "up"
        and state["runid"]
        for state in states
    )


def _form_cluster(addresses: list[str]) -> None:
    def info(address: str) -> dict[str, str]:
        return dict(_ask(address, "CLUSTER INFO"))

    if int(info(addresses[0])["cluster_slots_assigned"]) == 0:
        edges = [_SLOTS * n // len(addresses) for n in range(len(addresses) + 1)]
        for n, address in enumerate(addresses):
            _ask(address, "CLUSTER", "SET-CONFIG-EPOCH", n + 1)
            _ask(address, "CLUSTER", "ADDSLOTSRANGE", edges[n], edges[n + 1] - 1)
        for n, address in enumerate(addresses):
            bus_port = _ask(address, "CONFIG GET", "cluster-port")["cluster-port"]
            for other in addresses[n + 1 :]:
                _ask(other, "CLUSTER", "MEET", *address.split(":"), bus_port)
    _wait(lambda: all(info(each)["cluster_state"] == "ok" for each in addresses), "the cluster to form")
