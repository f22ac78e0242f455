"""Checks the settings and every service, and names the remedy for what is wrong. Changes nothing."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable

import msgspec
import psycopg

from speculapro.base.errors import UserError
from speculapro.base.roles import GROUP_OF, READERS
from speculapro.base.settings import Settings
from speculapro.base.telemetry.log import describe
from speculapro.consumer import reports
from speculapro.consumer.rollback import RedisBehind, require_caught_up
from speculapro.consumer.topic_guard import can_read, refuse_compacted
from speculapro.deliveries import webhooks
from speculapro.engine.presence import was_emptied
from speculapro.features.kernel.cells import COMPILED
from speculapro.features.store import FeatureStore
from speculapro.operations.status import describe_waiting, read_status
from speculapro.removal import pending as removal
from speculapro.services.kafka.admin import Admin
from speculapro.services.postgres.connect import Connection, bypasses_security, connect, require_system_role
from speculapro.services.postgres.migrate import check_hash_key, require_current
from speculapro.services.postgres.sql import load_queries
from speculapro.services.redis import REDIS_ERRORS, RedisClient
from speculapro.workspace import registry
from speculapro.workspace.access.oidc import provider_for
from speculapro.workspace.rules import deployment, schedules
from speculapro.workspace.screening import pending

SQL = load_queries(__file__)
_KAFKA_TIMEOUT_S = 5.0
_CHECK_TIMEOUT_S = 20.0
_DEFERRED_TOO_LONG_S = 5.0
_DAY_MS = 86_400_000


class Finding(msgspec.Struct, frozen=True):
    check: str
    result: str  # ok, warn, fail or skip
    detail: str


Verdicts = AsyncIterator[tuple[str, str]]  # result and detail


async def examine(settings: Settings) -> list[Finding]:
    checks: list[tuple[str, Callable[[Settings], Verdicts], set[str]]] = [
        ("settings", _settings, set()),
        ("postgres", _postgres, set()),
        ("backups", _backups, {"postgres"}),
        ("redis", _redis, set()),
        ("kafka", _kafka, set()),
        ("kernel", _kernel, set()),
        ("workspaces", _workspaces, {"postgres", "redis"}),
        ("workers", _workers, {"postgres", "kafka"}),
        ("tallies", _tallies, {"postgres", "redis", "kafka"}),
        ("schedules", _schedules, {"postgres"}),
        ("screening", _screening, {"postgres"}),
        ("removal", _removal, {"postgres"}),
        ("deliveries", _deliveries, {"postgres"}),
        ("console", _console, {"postgres"}),
    ]
    findings: list[Finding] = []
    for name, check, needs in checks:
        if failed := needs & {finding.check for finding in findings if finding.result == "fail"}:
            findings.append(Finding(name, "skip", f"needs {' and '.join(sorted(failed))}"))
        else:
            findings += await _run(name, check(settings))
    return findings


async def _run(name: str, verdicts: Verdicts) -> list[Finding]:
    found = []
    try:
        async with asyncio.timeout(_CHECK_TIMEOUT_S):
            async for result, detail in verdicts:
                found.append(Finding(name, result, detail))
    except UserError as error:
        found.append(Finding(name, "fail", str(error).removeprefix("config: ")))
    except psycopg.Error as error:
        cause = str(error).strip().partition("\n")[0]
        found.append(Finding(name, "fail", f"{cause}; check that PostgreSQL is running, and SP_DB_*URL"))
    except TimeoutError:
        found.append(
            Finding(name, "fail", f"no answer in {_CHECK_TIMEOUT_S:g} s; check the server and network")
        )
    except REDIS_ERRORS as error:
        found.append(Finding(name, "fail", f"{describe(error)}; check that Redis is running, and SP_REDIS_*"))
    return found


async def _settings(settings: Settings) -> Verdicts:
    for warning in settings.warnings:
        yield "warn", warning
    settings.require()
    yield "ok", "everything that a worker needs is set"


async def _postgres(settings: Settings) -> Verdicts:
    settings.require("SP_DB_URL")
    async with await connect(settings.db_system_url) as conn:
        await require_system_role(conn)
        await require_current(conn)
        if settings.hash_key:
            async with conn.transaction(force_rollback=True):
                await check_hash_key(conn, settings.hash_key)
        yield (
            "ok",
            f"version {conn.info.server_version // 10000}, schema current, workers use {conn.info.user}",
        )
        for (grant,) in await (await conn.execute(SQL["missing_grants"])).fetchall():
            yield "fail", f"workers lack a privilege; run GRANT {grant} TO {conn.info.user}"
        for (name,) in await (await conn.execute(SQL["durability_off"])).fetchall():
            yield "warn", f"{name} is off, so a crash can lose hits or count records twice; turn it on"
        [(used, limit)] = await (await conn.execute(SQL["connections"])).fetchall()
        if used + settings.stream_workers > limit * 0.9:
            yield "warn", f"{used} of {limit} connections are in use; raise max_connections"
    async with await connect(settings.db_url) as conn:
        if await bypasses_security(conn):
            yield "warn", f"{conn.info.user} bypasses row-level security; set SP_DB_URL to speculapro_app"


async def _backups(settings: Settings) -> Verdicts:
    if not settings.db_backup_url:
        return
    async with await connect(settings.db_backup_url) as conn:
        login = conn.info.user
        if not await bypasses_security(conn):
            yield "fail", f"row-level security hides rows from pg_dump; run ALTER ROLE {login} BYPASSRLS"
        elif unreadable := await (await conn.execute(SQL["unreadable"])).fetchone():
            yield "fail", f"pg_dump cannot read {unreadable[0]}; run GRANT pg_read_all_data TO {login}"
        else:
            yield "ok", f"{login} can read every row"


async def _redis(settings: Settings) -> Verdicts:
    settings.require("SP_REDIS_URL")
    redis = RedisClient(settings.redis)
    try:
        await redis.ping()
        await FeatureStore(redis, settings.replay_ttl_s).lease()
        yield "ok", f"{settings.redis.mode}, answering"
        for warning in await redis.warnings():
            yield "warn", warning
    finally:
        await redis.close()


async def _kafka(settings: Settings) -> Verdicts:
    admin = Admin(settings, _KAFKA_TIMEOUT_S)
    cluster, topic = admin.cluster(), admin.topic(settings.topic)
    admin.topic(settings.dead_letter_topic)
    unchecked = [refuse_compacted(admin, name) for name in (topic.name, settings.dead_letter_topic)]
    for refusal in {can_read(settings, group_of(settings)) for group_of in GROUP_OF.values()} - {""}:
        yield "fail", refusal
    yield "ok", f"{topic.name} has {topic.partitions} partitions, replication {topic.replicas}"
    if settings.stream_workers > topic.partitions:
        yield "warn", f"{settings.stream_workers} workers outnumber the partitions; lower SP_STREAM_WORKERS"
    if cluster.is_builtin:
        yield "warn", "the built-in broker keeps 5 MiB a partition, in memory; use Apache Kafka in production"
        return
    if topic.replicas == 1:
        yield "warn", "one copy of each record is lost with its broker; replicate the topic"
    for reason in filter(None, unchecked):
        yield "warn", reason
    if not unchecked[0] and 0 <= admin.retention_ms(topic.name) < _DAY_MS:
        yield "warn", "retention is under a day, and a longer outage loses records; raise retention.ms"


async def _kernel(settings: Settings) -> Verdicts:
    if COMPILED:
        yield "ok", "compiled"
    else:
        yield "warn", "on the slow path; install a C compiler and Python's headers, then reinstall speculapro"


async def _workspaces(settings: Settings) -> Verdicts:
    redis = RedisClient(settings.redis)
    store = FeatureStore(redis, settings.replay_ttl_s)
    try:
        async with await connect(settings.db_system_url) as conn:
            workspaces = await registry.list_workspaces(conn)
            if not workspaces:
                yield (
                    "warn",
                    "there is none, so every record is unreadable; run `speculapro workspace create`",
                )
            for workspace in workspaces:
                name, rules = workspace.name, len(await deployment.load_running(conn, workspace))
                for failure in await deployment.load_failures(conn, workspace):
                    yield "fail", failure
                if await was_emptied(conn, store, workspace):
                    yield "fail", f"Redis has lost the tallies of {name}; run `speculapro rebuild -w {name}`"
                elif not rules:
                    yield "warn", f"{name} runs no rules; see `speculapro rules install` and `rules apply`"
                else:
                    yield "ok", f"{name} runs {rules} rules"
    finally:
        await redis.close()


async def _workers(settings: Settings) -> Verdicts:
    admin = Admin(settings, _KAFKA_TIMEOUT_S)
    async with await connect(settings.db_system_url) as conn:
        for role in READERS:
            status = await read_status(conn, admin, settings, role)
            if errors := {worker.error for worker in status.workers} - {""}:
                yield "fail", f"{role} is stuck on {min(errors)}; it goes on by itself once that is put right"
            elif status.workers:
                yield "ok", f"{role}: {len(status.workers)} running, lag {status.lag}"
            else:
                yield (
                    "warn",
                    f"{role}: none running, lag {status.lag}; run `speculapro-supervisor --role {role}`",
                )
            if status.lost:
                yield "fail", f"Kafka deleted {status.lost} records before {role} read them; send them again"
            if inexact := sum(worker.inexact for worker in status.workers):
                yield (
                    "warn",
                    f"{inexact} transactions came too late for exact values since the workers started;"
                    " their hits say so; `speculapro backtest -w NAME --since TIME` finds missed ones",
                )
            for waiting in status.deferred:
                if waiting.age_s > _DEFERRED_TOO_LONG_S:
                    yield "warn", describe_waiting(waiting)


async def _tallies(settings: Settings) -> Verdicts:
    topic = Admin(settings, _KAFKA_TIMEOUT_S).topic(settings.topic)
    redis = RedisClient(settings.redis)
    try:
        async with await connect(settings.db_system_url) as conn:
            await require_caught_up(conn, FeatureStore(redis, settings.replay_ttl_s), topic.identity)
        yield "ok", "Redis is not behind PostgreSQL"
    except RedisBehind as error:
        yield "fail", f"{error}; it does so by itself while `speculapro-supervisor --role stream` runs"
    finally:
        await redis.close()


async def _schedules(settings: Settings) -> Verdicts:
    async with await connect(settings.db_system_url) as conn:
        standings = await schedules.of_all_workspaces(conn)
        running = {role: len(await reports.recent(conn, role)) for role in ("worker", "persist")}
    if not standings:
        yield "ok", "no scheduled rule is deployed"
        return
    for role, harm in (("worker", "are not run"), ("persist", "see no new records")):
        if not running[role]:
            yield "warn", f"scheduled rules {harm}; run `speculapro-supervisor --role {role}`"
    if all(running.values()):
        yield "ok", f"{running['worker']} running, for {len(standings)} scheduled rules"
    for each in standings:
        if each.error or each.missed_since or (each.has_worker and each.overdue_s > schedules.OVERDUE_S):
            yield (
                "fail" if each.error else "warn",
                f"{each.workspace}: {each.rule}: {'; '.join(each.notes())}",
            )


def _screening(settings: Settings) -> Verdicts:
    return _waiting_work(
        settings,
        pending.waiting,
        pending.OVERDUE_S,
        unattended="customers of {} are not screened",
        late="customers of {} have waited over an hour",
        idle="no customer waits to be screened",
    )


def _removal(settings: Settings) -> Verdicts:
    return _waiting_work(
        settings,
        removal.waiting,
        removal.OVERDUE_S,
        unattended="retention or an erasure is due in {}",
        late="retention or an erasure has been due for a day in {}",
        idle="no erasure or pass of retention is due",
    )


async def _waiting_work(
    settings: Settings,
    find: Callable[[Connection], Awaitable[list[pending.Waiting]]],
    overdue_s: float,
    *,
    unattended: str,
    late: str,
    idle: str,
) -> Verdicts:
    """Of work that the worker role does in turns. `{}` stands for the workspaces' names."""
    async with await connect(settings.db_system_url) as conn:
        waiting, workers = await find(conn), await reports.recent(conn, "worker")
    if waiting and not workers:
        names = ", ".join(each.workspace for each in waiting)
        yield "warn", f"{unattended.format(names)}; run `speculapro-supervisor --role worker`"
    elif names := ", ".join(each.workspace for each in waiting if each.age_s > overdue_s):
        yield "warn", f"{late.format(names)}; see the worker's log"
    else:
        yield "ok", "under way" if waiting else idle


async def _deliveries(settings: Settings) -> Verdicts:
    async with await connect(settings.db_system_url) as conn:
        backlogs, workers = await webhooks.backlogs(conn), await reports.recent(conn, "worker")
    if settings.alerts_topic:
        Admin(settings, _KAFKA_TIMEOUT_S).topic(settings.alerts_topic)
    if (backlogs or settings.alerts_topic) and not workers:
        yield "warn", "events are not sent; run `speculapro-supervisor --role worker`"
    elif not any(each.is_in_trouble for each in backlogs):
        yield "ok", "no event is late" if backlogs else "there is no webhook"
    for each in (each for each in backlogs if each.is_in_trouble):
        remedy = f"see `speculapro webhooks list -w {each.workspace}`"
        yield "fail" if each.given_up else "warn", f"events of {each.workspace} have not arrived; {remedy}"


async def _console(settings: Settings) -> Verdicts:
    console = settings.console
    async with await connect(settings.db_system_url) as conn:
        workers = await reports.recent(conn, "console")
        [(users,)] = await (await conn.execute(SQL["users"])).fetchall()
    if workers:
        yield "ok", f"{len(workers)} running, for {users} users"
    else:
        yield "warn", "none running; run `speculapro-supervisor --role console`"
    if workers and not users:
        yield "warn", "nobody can sign in; run `speculapro users add`"
    if console.addr[0] not in ("127.0.0.1", "::1", "localhost") and not console.url.startswith("https:"):
        yield (
            "warn",
            "passwords would cross the network in clear; put a TLS proxy in front, and set SP_CONSOLE_URL",
        )
    if provider := provider_for(console):
        await provider.check()
        yield "ok", f"{console.oidc_issuer} answers as an OpenID Connect provider"
