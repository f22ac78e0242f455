"""Carries out an erasure, in one transaction. It needs the system role."""

import asyncio
import time
from contextlib import aclosing
from uuid import UUID

import msgspec

from speculapro.base.errors import Conflict, Unavailable
from speculapro.base.settings import RedisSettings
from speculapro.casework.subjects import lock_subjects
from speculapro.records.lifecycle import payment_id_of
from speculapro.removal import erasures
from speculapro.removal.copies import Copies, holding
from speculapro.removal.footprint import Footprint
from speculapro.removal.periods import show_retention
from speculapro.removal.stored_rows import StoredRows, named
from speculapro.removal.tallies import Tallies
from speculapro.services.postgres import rows
from speculapro.services.postgres.sql import as_json, load_queries
from speculapro.services.redis import RedisClient
from speculapro.workspace import audit, registry, stored_records
from speculapro.workspace.access.requester import Actor, Requester
from speculapro.workspace.reference import lists

SQL = load_queries(__file__)
_CATCH_UP_S = 10.0
_REMAINS = (
    "Kafka keeps their records, dead letters and alert events until each topic's retention removes them.",
    "Backups, workspace exports and Redis's own files keep what they had until they are replaced."
    " After restoring an earlier backup, erase them again.",
    "Text that has only a part of their name, or an unusual spelling of their number, keeps it.",
    "Webhook receivers, and files that people have downloaded, keep what they were given.",
)


class Busy(Unavailable):
    """Something under way would bring the customer back."""


async def carry_out(system: Requester, redis: RedisSettings, id: UUID) -> erasures.Erasure:
    """It ends done or refused, or else this raises and it still waits."""
    await system.execute(SQL["count_attempt"], id=id, step=1)
    unread = await _await_workers(system)
    client = RedisClient(redis)
    try:
        async with system.transaction():
            for request in await system.fetch_all(rows.untyped, SQL["take"], id=id):
                await _erase(system, client, id, unread, **request)
    except Busy:
        await system.execute(SQL["count_attempt"], id=id, step=-1)
        raise
    except Conflict as refusal:
        await system.execute(SQL["refuse"], id=id, error=str(refusal))
    finally:
        await client.close()
    return await erasures.show_erasure(system, id)


async def note_failure(system: Requester, id: UUID, error: str) -> None:
    await system.execute(SQL["note_failure"], id=id, error=error)


async def _await_workers(by: Requester) -> int:
    """Until the stream and the persister have both read what either has now. Gives how many are left."""
    deadline, goal = time.monotonic() + _CATCH_UP_S, None
    while True:
        found = await by.fetch_all(rows.untyped, SQL["progress"])
        goal = goal or {each["partition"]: each["ahead"] for each in found}
        left = sum(max(0, goal.get(each["partition"], 0) - each["behind"]) for each in found)
        if not left or time.monotonic() > deadline:
            return int(left)
        await asyncio.sleep(0.1)


async def _erase(
    system: Requester, redis: RedisClient, id: UUID, unread: int, customer: str, reason: str, **asker: object
) -> None:
    # 1. Keep out whatever would write of them meanwhile.
    if not await system.execute(SQL["exclude_rebuild"]):
        raise Busy("the workspace is being rebuilt")
    by = msgspec.structs.replace(system, workspace=await registry.find(system.conn, system.workspace.name))
    who = await Footprint(by, customer).complete()
    await lock_subjects(by, who.subjects)
    await erasures.refuse_if_kept(by, who)
    await _require_quiet(by, who)
    # 2. Learn from their records what only those can tell.
    tallies, payments = Tallies(by, who, spares_shared=unread > 0), dict[str, str]()
    await tallies.start()
    shared = set[str]()
    async with aclosing(stored_records.select(by.conn, by.workspace, SQL["own"], who.params)) as pages:
        async for page in pages:
            records = [each.record for each in page]
            await tallies.note(records)
            payments |= {each.external_id: payment_id_of(each) for each in records}
            shared |= {payment_id_of(each) for each in records if who.counts_for_others(each)}
    # 3. PostgreSQL, and then Redis. If the commit fails, the next attempt finds the same keys.
    stored = StoredRows(by, who.params)
    copies = Copies(stored, who, {own for own, payment in payments.items() if payment in shared})
    await copies.erase()
    remains = await _remains(by, who, copies, unread)
    removed = named(stored.removed) | {"journals": await tallies.erase(redis)}
    # 4. Tell the workers, and say so without naming anyone.
    await by.execute(SQL["advance"])
    for name, count in copies.lists.items():
        await by.execute(lists.SQL["advance"], name=name, growth=-count)
    outcome = {"removed": removed, "changed": named(stored.changed)}
    await stored.rewrite(
        "erasures",
        "customer, reason",
        "t.customer = %(customer)s",
        lambda row: {"customer": None, "reason": who.loosely.json_without(row["reason"])},
    )
    await by.execute(
        SQL["finish"], id=id, remains=remains, **{name: as_json(it) for name, it in outcome.items()}
    )
    actor = msgspec.convert(asker | {"reason": who.loosely.without(reason)}, Actor)
    await audit.record(
        msgspec.structs.replace(by, actor=actor), "party.erase", id, after=outcome | {"remains": remains}
    )


async def _require_quiet(by: Requester, who: Footprint) -> None:
    if any(await by.fetch_all(lambda is_running: is_running, SQL["hold_schedules"])):
        raise Busy("a scheduled rule is running")
    if await by.execute(SQL["backtests"]):
        raise Busy("a backtest is running")
    waiting = await by.fetch_all(lambda work: work, SQL["deferred"].format(holding("work")), **who.params)
    if any(who.loosely.are_in(work.decode()) for work in waiting):
        raise Busy("hits or rules for their payments are waiting for the stream")


async def _remains(by: Requester, who: Footprint, copies: Copies, unread: int) -> list[str]:
    found = list(_REMAINS)
    archive = (await show_retention(by)).archive
    found.append(f"Retention's archives{f' in {archive}' if archive else ', if any,'} are not changed.")
    if unread:
        found.append(
            f"The stream or the persister has {unread:,} records to read. If any is theirs, erase them again."
        )
    if who.fingerprints:
        found.append(
            "Other customers' payments to them keep a hash of their number, since those customers' features"
            " count it. Someone who knows the number can recognise it."
        )
    if who.is_ambiguous:
        found.append(
            "A reference or a name of theirs is too short to tell, or is another party's too. It stays in"
            " lists and in text that is not about them."
        )
    if files := await by.execute(SQL["packed_attachments"]):
        found.append(
            f"Other cases' attachments that are not text, such as scans, could not be searched: {files:,}."
        )
    names = sorted({who.loosely.without(each["name"]) for each in await copies.unchangeable()})
    return found + [f"The text of {name} mentions them, and cannot be changed." for name in names]
