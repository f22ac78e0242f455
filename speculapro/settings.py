"""The `SP_*` settings: where they come from, their defaults, and what each may hold."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import TypedDict

from speculapro.errors import ConfigError

LOCAL_ENV_FILE = Path(".speculapro/env")

DEFAULTS = {
    "SP_DB_URL": "",
    "SP_DB_SYSTEM_URL": "",
    "SP_DB_ADMIN_URL": "",
    "SP_HASH_KEY": "",
    "SP_KAFKA_BROKERS": "",
    "SP_KAFKA_TOPIC": "sp.txn.ingested",
    "SP_KAFKA_DEAD_LETTER_TOPIC": "sp.txn.dead",
    "SP_KAFKA_PARTITION_BY": "customer",
    "SP_KAFKA_GROUP_PROTOCOL": "classic",
    "SP_KAFKA_SESSION_TIMEOUT": "10s",
    "SP_KAFKA_TLS": "false",
    "SP_KAFKA_TLS_CA_FILE": "",
    "SP_KAFKA_TLS_CERT_FILE": "",
    "SP_KAFKA_TLS_KEY_FILE": "",
    "SP_KAFKA_SASL_MECHANISM": "",
    "SP_KAFKA_SASL_USERNAME": "",
    "SP_KAFKA_SASL_PASSWORD": "",
    "SP_REDIS_URL": "",
    "SP_REDIS_MODE": "standalone",
    "SP_REDIS_ADDRS": "",
    "SP_REDIS_SENTINEL_MASTER": "",
    "SP_REDIS_SENTINEL_PASSWORD": "",
    "SP_REDIS_USERNAME": "",
    "SP_REDIS_PASSWORD": "",
    "SP_REDIS_TLS": "false",
    "SP_REDIS_TLS_CA_FILE": "",
    "SP_REDIS_TLS_CERT_FILE": "",
    "SP_REDIS_TLS_KEY_FILE": "",
    "SP_STREAM_GROUP": "speculapro-stream",
    "SP_STREAM_BATCH_MAX": "2000",
    "SP_STREAM_WORKERS": "4",
    "SP_STREAM_REPLAY_TTL": "30m",
    "SP_PERSIST_GROUP": "speculapro-persist",
    "SP_WORKER_TIMEOUT": "60s",
    "SP_STOP_TIMEOUT": "30s",
    "SP_METRICS_ADDR": "127.0.0.1:9464",
    "SP_API_ADDR": "127.0.0.1:8080",
    "SP_DECISION_DEADLINE": "250ms",
    "SP_DECISION_FALLBACK": "review",
    "SP_LOG_FORMAT": "logfmt",
}

# Each can be read from the file named by <NAME>_FILE, and is never quoted in a message.
SECRETS = (
    "SP_DB_URL",
    "SP_DB_SYSTEM_URL",
    "SP_DB_ADMIN_URL",
    "SP_HASH_KEY",
    "SP_KAFKA_SASL_PASSWORD",
    "SP_REDIS_URL",
    "SP_REDIS_PASSWORD",
    "SP_REDIS_SENTINEL_PASSWORD",
)
KNOWN_NAMES = (*DEFAULTS, *(f"{name}_FILE" for name in SECRETS), "SP_CACHE_DIR")
MAX_WORKERS = 1024

_UNIT_S = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_DURATION_PART = r"(\d{1,9}(?:\.\d+)?)(ms|s|m|h|d)"

Address = tuple[str, int]


@dataclass(frozen=True)
class RedisSettings:
    url: str = field(default="", repr=False)
    mode: str = "standalone"
    addrs: tuple[Address, ...] = ()
    sentinel_master: str = ""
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
class Settings:
    db_url: str = field(repr=False)
    db_system_url: str = field(repr=False)
    db_admin_url: str = field(repr=False)
    hash_key: bytes = field(repr=False)
    kafka: KafkaSettings
    redis: RedisSettings
    topic: str
    dead_letter_topic: str
    partition_by: str
    stream_group: str
    stream_batch_max: int
    stream_workers: int
    replay_ttl_s: int
    persist_group: str
    worker_timeout_s: float
    stop_timeout_s: float
    metrics_addr: Address
    api_addr: Address
    log_format: str
    decision_deadline_s: float
    decision_fallback: str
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


def read_env_file(path: Path) -> dict[str, str]:
    from dotenv.parser import parse_stream

    try:
        with path.open(encoding="utf-8-sig") as stream:
            bindings = list(parse_stream(stream))
    except OSError as error:
        raise ConfigError(f"config: cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ConfigError(f"config: {path} is not UTF-8 text; save it as UTF-8") from None
    values = {}
    for key, value, (text, line), malformed in bindings:
        if malformed or (key is not None and value is None) or "\0" in text:
            line += text[: len(text) - len(text.lstrip())].count("\n")
            raise ConfigError(f"config: {path}:{line}: expected NAME=value")
        if key is not None and value is not None:
            values[key] = value
    return values


def from_mapping(env: Mapping[str, str]) -> Settings:
    read = _Reader(env)
    db_url, system_url = read.database_url("SP_DB_URL"), read.database_url("SP_DB_SYSTEM_URL")
    settings = Settings(
        db_url=db_url or system_url,
        db_system_url=system_url or db_url,
        db_admin_url=read.database_url("SP_DB_ADMIN_URL") or system_url or db_url,
        hash_key=read.text("SP_HASH_KEY").encode(),
        kafka=_kafka(read),
        redis=_redis(read),
        topic=read.topic("SP_KAFKA_TOPIC"),
        dead_letter_topic=read.topic("SP_KAFKA_DEAD_LETTER_TOPIC"),
        partition_by=read.choice("SP_KAFKA_PARTITION_BY", "customer", "account"),
        stream_group=read.text("SP_STREAM_GROUP"),
        stream_batch_max=read.integer("SP_STREAM_BATCH_MAX", 1, 50_000),
        stream_workers=read.integer("SP_STREAM_WORKERS", 1, MAX_WORKERS),
        replay_ttl_s=int(read.duration_s("SP_STREAM_REPLAY_TTL", "1m", "30d")),
        persist_group=read.text("SP_PERSIST_GROUP"),
        worker_timeout_s=read.duration_s("SP_WORKER_TIMEOUT", "5s", "1h"),
        stop_timeout_s=read.duration_s("SP_STOP_TIMEOUT", "1s", "1h"),
        metrics_addr=_address("SP_METRICS_ADDR", read.text("SP_METRICS_ADDR")),
        api_addr=_address("SP_API_ADDR", read.text("SP_API_ADDR")),
        log_format=read.choice("SP_LOG_FORMAT", "logfmt", "json"),
        decision_deadline_s=read.duration_s("SP_DECISION_DEADLINE", "1ms", "30s"),
        decision_fallback=read.choice("SP_DECISION_FALLBACK", "allow", "review", "block"),
        warnings=_unknown_names(env),
    )
    if 0 < len(settings.hash_key) < 16:
        raise ConfigError("config: SP_HASH_KEY must be at least 16 characters; try `openssl rand -hex 32`")
    if settings.stream_group == settings.persist_group:
        raise ConfigError("config: SP_STREAM_GROUP and SP_PERSIST_GROUP must differ")
    if settings.topic == settings.dead_letter_topic:
        raise ConfigError("config: SP_KAFKA_TOPIC and SP_KAFKA_DEAD_LETTER_TOPIC must differ")
    return settings


def parse_duration_s(text: str) -> float | None:
    """Seconds in `250ms`, `30m` or `1h30m`; None if it is not a duration."""
    text = text.lower().replace(" ", "")
    if not re.fullmatch(f"(?:{_DURATION_PART})+", text):
        return None
    return sum(float(number) * _UNIT_S[unit] for number, unit in re.findall(_DURATION_PART, text))


class _Reader:
    def __init__(self, env: Mapping[str, str]) -> None:
        self._env = env

    def text(self, name: str) -> str:
        value = self._env.get(name, "").strip()
        path = self._env.get(f"{name}_FILE", "").strip() if name in SECRETS else ""
        if not path:
            return value or DEFAULTS[name]
        if value:
            raise ConfigError(f"config: set {name} or {name}_FILE, not both")
        try:
            return Path(path).read_text(encoding="utf-8-sig").strip()
        except OSError as error:
            raise ConfigError(f"config: {name}_FILE: cannot read {path}: {error.strerror}") from None
        except UnicodeDecodeError:
            raise ConfigError(f"config: {name}_FILE: {path} is not UTF-8 text") from None

    def refusal(self, name: str, must: str) -> ConfigError:
        got = "" if name in SECRETS else f", got {_shown(self.text(name))}"
        return ConfigError(f"config: {name} must be {must}{got}")

    def choice(self, name: str, *choices: str) -> str:
        for choice in choices:
            if self.text(name).lower() == choice.lower():
                return choice
        raise self.refusal(name, "one of " + ", ".join(filter(None, choices)))

    def flag(self, name: str) -> bool:
        return self.choice(name, "true", "false", "yes", "no", "1", "0") in ("true", "yes", "1")

    def integer(self, name: str, least: int, most: int) -> int:
        if not re.fullmatch(r"\d{1,9}", self.text(name)) or not least <= int(self.text(name)) <= most:
            raise self.refusal(name, f"a whole number from {least} to {most}")
        return int(self.text(name))

    def duration_s(self, name: str, least: str, most: str) -> float:
        seconds = parse_duration_s(self.text(name))
        if seconds is None:
            raise self.refusal(name, f"a duration with its unit, such as {DEFAULTS[name]}")
        if seconds < (parse_duration_s(least) or 0):
            raise self.refusal(name, f"at least {least}")
        if seconds > (parse_duration_s(most) or 0):
            raise self.refusal(name, f"at most {most}")
        return seconds

    def file(self, name: str) -> str:
        path = self.text(name)
        if path and not os.access(path, os.R_OK):
            raise self.refusal(name, "a readable file")
        return path

    def topic(self, name: str) -> str:
        if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", self.text(name)):
            raise self.refusal(name, "made of letters, digits, dots, dashes and underscores")
        return self.text(name)

    def database_url(self, name: str) -> str:
        url = self.text(name)
        if url and not re.match(r"postgres(ql)?://|\w+ *=", url):
            raise self.refusal(name, "a URL such as postgresql://user:password@host/database")
        return url

    def addresses(self, name: str) -> tuple[Address, ...]:
        return tuple(_address(name, part) for part in self.text(name).replace(",", " ").split())


def _shown(value: str) -> str:
    return value[:80] if value.isprintable() else repr(value[:80])


def _address(name: str, text: str) -> Address:
    match = re.fullmatch(r"(?:\[([0-9A-Fa-f:.]+)\]|([\w.-]*)):(\d{1,5})", text)
    if not match or int(match[3]) > 65535:
        # What comes before an @ may be a password.
        raise ConfigError(f"config: {name} must be host:port, got {_shown(text.rpartition('@')[2])}")
    return match[1] or match[2], int(match[3])


def _kafka(read: _Reader) -> KafkaSettings:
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


def _redis(read: _Reader) -> RedisSettings:
    url = read.text("SP_REDIS_URL")
    if url and not url.startswith(("redis://", "rediss://", "unix://")):
        raise read.refusal("SP_REDIS_URL", "a URL that starts with redis://, rediss:// or unix://")
    redis = RedisSettings(
        url=url,
        mode=read.choice("SP_REDIS_MODE", "standalone", "sentinel", "cluster"),
        addrs=read.addresses("SP_REDIS_ADDRS"),
        sentinel_master=read.text("SP_REDIS_SENTINEL_MASTER"),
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


class _Tls(TypedDict):
    tls: bool
    tls_ca_file: str
    tls_cert_file: str
    tls_key_file: str


def _tls(read: _Reader, prefix: str, implied: bool = False) -> _Tls:
    enabled = read.flag(f"{prefix}_TLS") or implied
    ca, cert, key = (read.file(f"{prefix}_TLS_{part}_FILE") for part in ("CA", "CERT", "KEY"))
    if (ca or cert or key) and not enabled:
        raise ConfigError(f"config: the {prefix}_TLS_* files need {prefix}_TLS=true")
    return _Tls(tls=enabled, tls_ca_file=ca, tls_cert_file=cert, tls_key_file=key)


def _unknown_names(env: Mapping[str, str]) -> tuple[str, ...]:
    warnings = []
    for name in env:
        if name.upper().startswith("SP_") and name not in KNOWN_NAMES and not name.startswith("SP_TEST_"):
            hint = "".join(f"; did you mean {n}?" for n in get_close_matches(name.upper(), KNOWN_NAMES, 1))
            warnings.append(f"{_shown(name)} is not a setting{hint}")
    return tuple(warnings)
