"""The `SP_*` settings: where they come from, their defaults, and what each may hold."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path
from typing import TypedDict

from speculapro.base.errors import ConfigError
from speculapro.base.settings.names import DEFAULTS, KNOWN_NAMES, SECRETS
from speculapro.base.settings.reader import (
    Address,
    Network,
    SettingsReader,
    parse_duration_s,
    read_env_file,
    unknown_names,
)

__all__ = [
    "DEFAULTS",
    "KNOWN_NAMES",
    "MAX_WORKERS",
    "SECRETS",
    "Address",
    "ConsoleSettings",
    "KafkaSettings",
    "Network",
    "RedisSettings",
    "Settings",
    "from_mapping",
    "load",
    "parse_duration_s",
    "read_env_file",
]

LOCAL_ENV_FILE = Path(".speculapro/env")

MAX_WORKERS = 1024


@dataclass(frozen=True)
class RedisSettings:
    url: str = field(default="", repr=False)
    mode: str = "standalone"
    addrs: tuple[Address, ...] = ()
    sentinel_master: str = ""
    sentinel_username: str = ""
    sentinel_password: str = field(default="", repr=False)
    username: str = ""
    password: str = field(default="", repr=False)
    tls: bool = False
    tls_ca_file: str = ""
    tls_cert_file: str = ""
    tls_key_file: str = ""


@dataclass(frozen=True, kw_only=True)
class KafkaSettings:
    brokers: str
    group_protocol: str
    session_timeout_s: float
    tls: bool
    tls_ca_file: str
    tls_cert_file: str
    tls_key_file: str
    sasl_mechanism: str
    sasl_username: str
    sasl_password: str = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class ConsoleSettings:
    addr: Address
    url: str  # where people reach it, if that is known
    session_idle_s: float
    session_max_s: float
    oidc_issuer: str
    oidc_client_id: str
    oidc_client_secret: str = field(repr=False)
    oidc_trust_email: bool


@dataclass(frozen=True, kw_only=True)
class Settings:
    db_url: str = field(repr=False)
    db_system_url: str = field(repr=False)
    db_admin_url: str = field(repr=False)
    db_backup_url: str = field(repr=False)
    hash_key: bytes = field(repr=False)
    kafka: KafkaSettings
    redis: RedisSettings
    console: ConsoleSettings
    user_key: str = field(repr=False)
    topic: str
    dead_letter_topic: str
    alerts_topic: str
    partition_by: str
    stream_group: str
    stream_batch_max: int
    stream_batch_may_grow: bool  # past that, when it has many workspaces
    stream_workers: int
    replay_ttl_s: int
    order_wait_s: float
    gather_s: float
    settle_s: float
    persist_group: str
    worker_timeout_s: float
    stop_timeout_s: float
    metrics_addr: Address
    api_addr: Address
    log_format: str
    decision_deadline_s: float
    decision_fallback: str
    rule_time_limit_s: float
    rule_memory_mb: int
    webhook_allow: tuple[Network, ...]
    webhook_give_up_s: float
    warnings: tuple[str, ...] = ()

    def require(self, *names: str) -> None:
        """Refuse to go on without these settings. No names means all that a worker needs."""
        present = {
            "SP_DB_URL": self.db_system_url,
            "SP_KAFKA_BROKERS": self.kafka.brokers,
            "SP_REDIS_URL": self.redis.url or self.redis.addrs,
            "SP_HASH_KEY": self.hash_key,
        }
        if missing := [name for name in names or present if not present[name]]:
            raise ConfigError(f"config: {', '.join(missing)} must be set")


def load(env_file: Path | None = None) -> Settings:
    """Variables win over the file. The local stack's file is read only if nothing names a server."""
    variables = {name: value for name, value in os.environ.items() if name.startswith("SP_")}
    servers = ("SP_DB_", "SP_KAFKA_BROKERS", "SP_REDIS_")
    if env_file is None and not any(name.startswith(servers) for name in variables):
        if not LOCAL_ENV_FILE.exists():
            raise ConfigError(
                "config: no settings found; run `speculapro dev up`, pass --env-file, or set SP_* variables"
            )
        env_file = LOCAL_ENV_FILE
    from_file = read_env_file(env_file) if env_file else {}
    for name in SECRETS:
        if name in variables or f"{name}_FILE" in variables:
            from_file.pop(name, None)
            from_file.pop(f"{name}_FILE", None)
    return from_mapping(from_file | variables)


def from_mapping(env: Mapping[str, str]) -> Settings:
    read = SettingsReader(env)
    db_url, system_url = read.database_url("SP_DB_URL"), read.database_url("SP_DB_SYSTEM_URL")
    settings = Settings(
        db_url=db_url or system_url,
        db_system_url=system_url or db_url,
        db_admin_url=read.database_url("SP_DB_ADMIN_URL") or system_url or db_url,
        db_backup_url=read.database_url("SP_DB_BACKUP_URL"),
        hash_key=read.text("SP_HASH_KEY").encode(),
        kafka=_kafka(read),
        redis=_redis(read),
        console=_console(read),
        user_key=read.text("SP_USER_KEY"),
        topic=read.topic("SP_KAFKA_TOPIC"),
        dead_letter_topic=read.topic("SP_KAFKA_DEAD_LETTER_TOPIC"),
        alerts_topic=read.topic("SP_KAFKA_ALERTS_TOPIC"),
        partition_by=read.choice("SP_KAFKA_PARTITION_BY", "customer", "account"),
        stream_group=read.text("SP_STREAM_GROUP"),
        stream_batch_max=read.integer("SP_STREAM_BATCH_MAX", 1, 50_000),
        stream_batch_may_grow=not env.get("SP_STREAM_BATCH_MAX", "").strip(),
        stream_workers=read.integer("SP_STREAM_WORKERS", 1, MAX_WORKERS),
        replay_ttl_s=int(read.duration_s("SP_STREAM_REPLAY_TTL", "1m", "30d")),
        order_wait_s=read.duration_s("SP_STREAM_ORDER_WAIT", "1s", "10m"),
        gather_s=read.duration_s("SP_STREAM_GATHER", "10ms", "1s"),
        settle_s=read.duration_s("SP_STREAM_SETTLE", "0s", "10s"),
        persist_group=read.text("SP_PERSIST_GROUP"),
        worker_timeout_s=read.duration_s("SP_WORKER_TIMEOUT", "5s", "1h"),
        stop_timeout_s=read.duration_s("SP_STOP_TIMEOUT", "1s", "1h"),
        metrics_addr=read.address("SP_METRICS_ADDR"),
        api_addr=read.address("SP_API_ADDR"),
        log_format=read.choice("SP_LOG_FORMAT", "logfmt", "json"),
        decision_deadline_s=read.duration_s("SP_DECISION_DEADLINE", "1ms", "30s"),
        decision_fallback=read.choice("SP_DECISION_FALLBACK", "allow", "review", "block"),
        rule_time_limit_s=read.duration_s("SP_RULE_TIME_LIMIT", "100ms", "1h"),
        rule_memory_mb=read.integer("SP_RULE_MEMORY_MB", 128, 1_000_000),
        webhook_allow=read.networks("SP_WEBHOOK_ALLOW"),
        webhook_give_up_s=read.duration_s("SP_WEBHOOK_GIVE_UP", "1s", "30d"),
        warnings=unknown_names(env),
    )
    if 0 < len(settings.hash_key) < 16:
        raise ConfigError("config: SP_HASH_KEY must be at least 16 characters; try `openssl rand -hex 32`")
    for ending in ("_GROUP", "_TOPIC"):
        for one, other in combinations([name for name in DEFAULTS if name.endswith(ending)], 2):
            if read.text(one) == read.text(other):
                raise ConfigError(f"config: {one} and {other} must differ")
    return settings


def _kafka(read: SettingsReader) -> KafkaSettings:
    brokers = read.addresses("SP_KAFKA_BROKERS")
    kafka = KafkaSettings(
        brokers=",".join(f"[{host}]:{port}" if ":" in host else f"{host}:{port}" for host, port in brokers),
        group_protocol=read.choice("SP_KAFKA_GROUP_PROTOCOL", "classic", "consumer"),
        session_timeout_s=read.duration_s("SP_KAFKA_SESSION_TIMEOUT", "1s", "5m"),
        **_tls(read, "SP_KAFKA"),
        sasl_mechanism=read.choice("SP_KAFKA_SASL_MECHANISM", "", "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"),
        sasl_username=read.text("SP_KAFKA_SASL_USERNAME"),
        sasl_password=read.text("SP_KAFKA_SASL_PASSWORD"),
    )
    sasl = (kafka.sasl_mechanism, kafka.sasl_username, kafka.sasl_password)
    if any(sasl) and not all(sasl):
        raise ConfigError("config: SP_KAFKA_SASL_MECHANISM, _USERNAME and _PASSWORD must be set together")
    return kafka


def _redis(read: SettingsReader) -> RedisSettings:
    url = read.redis_url("SP_REDIS_URL")
    redis = RedisSettings(
        url=url,
        mode=read.choice("SP_REDIS_MODE", "standalone", "sentinel", "cluster"),
        addrs=read.addresses("SP_REDIS_ADDRS"),
        sentinel_master=read.text("SP_REDIS_SENTINEL_MASTER"),
        sentinel_username=read.text("SP_REDIS_SENTINEL_USERNAME"),
        sentinel_password=read.text("SP_REDIS_SENTINEL_PASSWORD"),
        username=read.text("SP_REDIS_USERNAME"),
        password=read.text("SP_REDIS_PASSWORD"),
        **_tls(read, "SP_REDIS", implied=url.startswith("rediss://")),
    )
    if redis.mode == "standalone" and redis.addrs:
        raise ConfigError("config: SP_REDIS_ADDRS needs SP_REDIS_MODE=sentinel or cluster")
    if redis.mode != "standalone" and not redis.addrs:
        raise ConfigError(f"config: SP_REDIS_MODE={redis.mode} needs SP_REDIS_ADDRS")
    if redis.mode == "sentinel" and not redis.sentinel_master:
        raise ConfigError("config: SP_REDIS_MODE=sentinel needs SP_REDIS_SENTINEL_MASTER")
    return redis


def _console(read: SettingsReader) -> ConsoleSettings:
    console = ConsoleSettings(
        addr=read.address("SP_CONSOLE_ADDR"),
        url=read.origin("SP_CONSOLE_URL"),
        session_idle_s=read.duration_s("SP_SESSION_IDLE", "1s", "30d"),
        session_max_s=read.duration_s("SP_SESSION_MAX", "1s", "30d"),
        oidc_issuer=read.text("SP_OIDC_ISSUER"),
        oidc_client_id=read.text("SP_OIDC_CLIENT_ID"),
        oidc_client_secret=read.text("SP_OIDC_CLIENT_SECRET"),
        oidc_trust_email=read.flag("SP_OIDC_TRUST_EMAIL"),
    )
    oidc = (console.oidc_issuer, console.oidc_client_id, console.oidc_client_secret)
    if any(oidc) and not all((*oidc, console.url)):
        raise ConfigError(
            "config: SP_OIDC_ISSUER, _CLIENT_ID, _CLIENT_SECRET and SP_CONSOLE_URL must be set together"
        )
    return console


class _Tls(TypedDict):
    tls: bool
    tls_ca_file: str
    tls_cert_file: str
    tls_key_file: str


def _tls(read: SettingsReader, prefix: str, implied: bool = False) -> _Tls:
    enabled = read.flag(f"{prefix}_TLS") or implied
    ca, cert, key = (read.file(f"{prefix}_TLS_{part}_FILE") for part in ("CA", "CERT", "KEY"))
    if (ca or cert or key) and not enabled:
        raise ConfigError(f"config: the {prefix}_TLS_* files need {prefix}_TLS=true")
    return _Tls(tls=enabled, tls_ca_file=ca, tls_cert_file=cert, tls_key_file=key)
