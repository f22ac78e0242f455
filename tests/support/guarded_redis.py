"""Redis as production has it: TLS only, no default user, and the ACLs of docs/how-to/topics.md."""

import re
from contextlib import suppress
from itertools import combinations
from pathlib import Path

import redis

from speculapro.servers.process import HOST, free_port
from speculapro.servers.redis import configure
from speculapro.servers.server import Manifest, Server
from tests.support.manual import page
from tests.support.stack import eventually
from tests.support.tls import certificate

MASTER = "speculapro"
_ON_SERVERS, _ON_SENTINELS = re.findall(r"(?m)^ACL SETUSER (.*)", page("how-to/topics.md"))
# The servers use this user with each other, and tests to act as their operator.
_OPERATOR = ["user default off", "user operator on >secret ~* &* +@all"]


class GuardedRedis(Server):
    """The first node is a primary. Behind Sentinel and in a cluster, the second is its replica."""

    name = "redis"

    def __init__(self, directory: Path, mode: str) -> None:
        self.cert, key = certificate(directory)
        self.ports = [free_port() for _ in range({"standalone": 1, "sentinel": 3, "cluster": 4}[mode])]
        tls = [f"tls-cert-file {self.cert}", f"tls-key-file {key}", f"tls-ca-cert-file {self.cert}"]
        tls += ["tls-replication yes", *_OPERATOR]
        data = [*tls, f"user {_ON_SERVERS.replace('PASSWORD', 'for-data')}", "repl-diskless-sync-delay 0"]
        data += ["masteruser operator", "masterauth secret"]
        nodes = {f"redis-{n}": [f"tls-port {port}", *data] for n, port in enumerate(self.ports)}
        env = {
            "SP_REDIS_MODE": mode,
            "SP_REDIS_TLS_CA_FILE": str(self.cert),
            "SP_REDIS_TLS_CERT_FILE": str(self.cert),
            "SP_REDIS_TLS_KEY_FILE": str(key),
        }
        self._tls = {"ssl": True, "ssl_ca_certs": self.cert, "ssl_certfile": self.cert, "ssl_keyfile": key}
        if mode == "standalone":
            env["SP_REDIS_URL"] = f"rediss://speculapro:for-data@{HOST}:{self.ports[0]}"
        else:
            env |= {"SP_REDIS_URL": "", "SP_REDIS_TLS": "true"}
            env |= {"SP_REDIS_USERNAME": "speculapro", "SP_REDIS_PASSWORD": "for-data"}
        if mode == "sentinel":
            nodes["redis-1"].append(f"replicaof {HOST} {self.ports[0]}")
            del nodes["redis-2"]
            nodes["redis-sentinel"] = [f"tls-port {self.ports[2]}", *tls, *self._watching()]
            env |= {"SP_REDIS_ADDRS": f"{HOST}:{self.ports[2]}", "SP_REDIS_SENTINEL_MASTER": MASTER}
            env |= {"SP_REDIS_SENTINEL_USERNAME": "speculapro", "SP_REDIS_SENTINEL_PASSWORD": "for-asking"}
        if mode == "cluster":
            self._bus_ports = [free_port() for _ in nodes]
            for lines, bus_port in zip(nodes.values(), self._bus_ports, strict=True):
                lines += ["cluster-enabled yes", "tls-cluster yes", f"cluster-port {bus_port}"]
                lines.append("cluster-node-timeout 3000")
            env["SP_REDIS_ADDRS"] = ",".join(f"{HOST}:{port}" for port in self.ports)
        launches = configure(directory, [(name, 0, lines) for name, lines in nodes.items()])
        super().__init__(directory, Manifest(mode, env, launches), tied=True)

    def ask(self, node: int, *command):
        """None if the node refuses, or is away."""
        login = {"username": "operator", "password": "secret", "protocol": 2, "decode_responses": True}
        with suppress(redis.RedisError), redis.Redis(HOST, self.ports[node], **login, **self._tls) as client:
            return client.execute_command(*command)

    def replication(self, node: int) -> dict:
        return self.ask(node, "INFO", "replication") or {}

    def wait_for_replica(self, primary: int, replica: int) -> None:
        """Until it has all that the primary has now."""
        written = self.replication(primary)["master_repl_offset"]

        def has_it():
            found = self.replication(replica)
            return found.get("master_link_status") == "up" and found["slave_repl_offset"] >= written

        eventually(has_it)

    def hand_over_to(self, replica: int) -> None:
        """A cluster gives a planned failover five seconds, so on a busy machine it may need asking again."""

        def has_taken_over():
            self.ask(replica, "CLUSTER", "FAILOVER")
            with suppress(AssertionError):
                return eventually(lambda: self.replication(replica).get("role") == "master", 15)

        eventually(has_taken_over)

    def _watching(self) -> list[str]:
        return [
            f"user {_ON_SENTINELS.replace('PASSWORD', 'for-asking')}",
            f"sentinel monitor {MASTER} {HOST} {self.ports[0]} 1",
            f"sentinel auth-user {MASTER} operator",
            f"sentinel auth-pass {MASTER} secret",
            f"sentinel down-after-milliseconds {MASTER} 3000",
            f"sentinel failover-timeout {MASTER} 5000",
            f"sentinel known-replica {MASTER} {HOST} {self.ports[1]}",
        ]

    def _finish_starting(self) -> None:
        if self.kind == "cluster":
            for node, slots in {0: (0, 9999), 2: (10_000, 12_999), 3: (13_000, 16_383)}.items():
                assert self.ask(node, "CLUSTER", "SET-CONFIG-EPOCH", node + 1)
                assert self.ask(node, "CLUSTER", "ADDSLOTSRANGE", *slots)
            for node, other in combinations(range(4), 2):
                assert self.ask(node, "CLUSTER", "MEET", HOST, self.ports[other], self._bus_ports[other])
            eventually(lambda: self.ask(1, "CLUSTER", "REPLICATE", self.ask(0, "CLUSTER", "MYID")))
            eventually(lambda: all(self.ask(n, "CLUSTER INFO")["cluster_state"] == "ok" for n in range(4)))
            eventually(lambda: all("slave" in str(self.ask(n, "CLUSTER", "NODES")) for n in range(4)))
        if self.kind == "sentinel":  # it promotes only a replica that it has heard from
            run_id = self.ask(1, "INFO", "server")["run_id"]
            eventually(lambda: str(run_id) in str(self.ask(2, "SENTINEL", "REPLICAS", MASTER)))
        if self.kind != "standalone":
            self.wait_for_replica(0, 1)
