"""The runs of scheduled rules, as people see them and ask for them."""

import asyncio
import time
from collections.abc import AsyncIterator
from datetime import UTC, datetime

import msgspec

from speculapro.base.errors import Action, Conflict, Field, Unavailable, UsageError
from speculapro.base.settings import Settings
from speculapro.detection import leases
from speculapro.detection.attempt import attempt
from speculapro.services.postgres import rows
from speculapro.services.postgres.connect import bypasses_security, connect
from speculapro.services.postgres.listing import Listing
from speculapro.services.postgres.sql import load_queries
from speculapro.workspace import audit
from speculapro.workspace.access.requester import Requester
from speculapro.workspace.rules import deployment, overview, schedules
from speculapro.workspace.rules.schedules import Run

SQL = load_queries(__file__)
_LOOK_EVERY_S = 0.2


class _Wanted(msgspec.Struct):
    rule: str
    asked_at: datetime | None = None
    after: datetime | None = None


async def list_runs(by: Requester, rule: str) -> Listing[Run]:
    """A rule's runs, oldest first."""
    return _listing(by, _Wanted((await deployment.find(by, rule)).rule))


async def ask_for_run(by: Requester, rule: str, since: datetime | None = None) -> overview.RuleSummary:
    """Have a worker run a scheduled rule now. With `since`, also as of each due time from then on."""
    await _ask(by, rule, since)
    return await overview.summarise_rule(by, rule)


async def run_now(
    by: Requester, settings: Settings, rule: str, since: datetime | None, patience_s: float
) -> AsyncIterator[Run]:
    """Asks, and gives the runs as they end. With the system role, it makes those that no worker takes."""
    wanted, held_at = await _ask(by, rule, since), time.monotonic()
    async with await connect(settings.db_system_url) as system:
        may_run = await bypasses_security(system)
        while True:
            standings = await schedules.standings(by, wanted.rule)  # first, so that no run is left unread
            async for run in _listing(by, wanted):
                wanted = msgspec.structs.replace(wanted, after=run.finished_at)
                yield run
            if not standings:
                raise await _why_not(by, wanted.rule)
            if not (waiting := [each for each in standings if each.is_asked and not each.is_put_off]):
                return
            if may_run and (claims := await leases.claim(system, by.workspace.id, wanted.rule)):
                await attempt(settings, claims)
            elif any(each.is_held for each in waiting):
                await asyncio.sleep(_LOOK_EVERY_S)
            elif time.monotonic() - held_at < patience_s:
                await asyncio.sleep(_LOOK_EVERY_S)
                continue
            else:
                raise Unavailable(
                    f"no worker took up {wanted.rule} in {patience_s:g} s, and the request stands; start"
                    " `speculapro-supervisor --role worker`, or set SP_DB_SYSTEM_URL to run it here"
                )
            held_at = time.monotonic()


def _listing(by: Requester, wanted: _Wanted) -> Listing[Run]:
    conditions = {"asked_at": "started_at >= %(asked_at)s", "after": "finished_at > %(after)s"}
    return by.listing(Run, SQL["runs"], ("finished_at", "id"), wanted, **conditions)


async def _ask(by: Requester, rule: str, since: datetime | None) -> _Wanted:
    by.require("deploy")
    rule = (await deployment.find(by, rule)).rule
    if since and since > datetime.now(UTC):
        raise UsageError(Field("since"), " is in the future; give an earlier time, or leave it out")
    async with by.transaction():
        asked = await by.fetch_all(rows.untyped, SQL["ask"], rule=rule, by=by.actor.name, since=since)
        if asked:
            await audit.record(by, "rule.run", rule, after=since and {"since": since})
            return _Wanted(rule, asked[0]["asked_at"])
    raise await _why_not(by, rule)


async def _why_not(by: Requester, rule: str) -> Conflict:
    summary = await overview.summarise_rule(by, rule)
    if not summary.schedule:
        remedy = Action("backtest", (Field("since", "TIME"),))
        return Conflict(
            f"{rule} has no schedule, as it runs on each record; to try it on the past, run ", remedy
        )
    if not summary.enabled:
        return Conflict(f"{rule} is disabled; run ", Action("rules enable", (rule,)))
    return Conflict(f"{rule} is not deployed; run ", Action("rules deploy", (rule,)))
