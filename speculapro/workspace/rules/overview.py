"""One row a rule: what runs, what it has done lately, and why it might see less than it should."""

import asyncio
from datetime import datetime
from itertools import groupby, pairwise
from typing import Any

import msgspec

from speculapro.base.times import parse_time
from speculapro.rules import blind
from speculapro.rules.definition import RunningRule
from speculapro.rules.traits import Traits
from speculapro.services.postgres import rows
from speculapro.services.postgres.sql import load_queries
from speculapro.workspace.access.requester import Requester
from speculapro.workspace.reference import lists
from speculapro.workspace.rules import deployment, rule_versions, schedules, warm_up
from speculapro.workspace.rules.activity import Activity, Day, activity_since, hits_by_day, start_of_days
from speculapro.workspace.screening import loading

SQL = load_queries(__file__)
RECENT_DAYS = 30


class RuleSummary(msgspec.Struct, kw_only=True):
    rule: str
    status: str  # running, shadow, disabled or saved
    enabled: bool
    active: int | None
    shadow: int | None
    latest: int
    severity: str
    action: str
    description: str
    hits: int
    shadow_hits: int
    errors: int
    last_error: str | None
    warming_up_until: datetime | None
    notes: list[str]
    alerts_decided: int  # closed alerts that hold the rule, of all time, without the duplicates
    true_positives: int
    true_positive_share: float | None
    awaits_approval: bool  # its latest version
    disable_asked_by: str | None
    lacks: list[str]  # why it cannot hit on records like the stored ones; empty if it can
    # Of a scheduled rule: its active version's, or else its shadow's.
    schedule: str | None
    lookback: str | None
    last_run_at: datetime | None = None
    last_run_seconds: float | None = None
    last_run_error: str | None = None
    last_run_cut_short: list[str] = []
    next_run_at: datetime | None = None


class VersionSummary(msgspec.Struct, kw_only=True):
    version: int
    slot: str | None
    created_at: datetime
    author: str
    approved_at: datetime | None
    approver: str | None
    changed: list[str]
    reason: str
    pack: str | None
    rule: str


class RuleDetail(RuleSummary, kw_only=True):
    versions: list[VersionSummary]
    days: list[Day]


class Cautions(msgspec.Struct):
    """Why a running rule may see less than it should."""

    warming_up_until: datetime | None = None
    lacks: list[str] = []
    notes: list[str] = []  # all of it, in words


async def summarise_versions(by: Requester, rule: str) -> list[VersionSummary]:
    """A rule's versions, oldest first, and what each changed."""
    state = await deployment.find(by, rule)
    return [
        msgspec.convert(
            msgspec.structs.asdict(version)
            | {
                "slot": state.slot_of(version.version),
                "changed": rule_versions.changed_keys(before, version),
            },
            VersionSummary,
        )
        for before, version in pairwise([None, *await rule_versions.history(by, state.rule)])
        if version
    ]


async def summarise_version(by: Requester, rule: str, version: int | None = None) -> VersionSummary:
    """By default the latest."""
    found = await deployment.find_version(by, rule, version)
    return (await summarise_versions(by, rule))[found.version - 1]


async def traits_and_lists(by: Requester) -> tuple[Traits, set[str]]:
    """What the stored records and parties have, and the lists that have items."""
    traits = Traits(tuple(row.values()) for row in await by.fetch_all(rows.untyped, SQL["traits"]))
    return traits, {each.name for each in await lists.summaries(by) if each.items}


async def cautions(by: Requester) -> dict[str, Cautions]:
    """By running rule."""
    running, unloadable = await deployment.load_deployed_in_thread(by)
    warming = await warm_up.warming_up(by.conn, by.workspace, running)
    traits, filled = await traits_and_lists(by)
    screened = {name for each in running for name in each.rule.watchlists}
    imported, _ = await loading.revisions(by.conn, by.workspace, screened)

    def of_rule(versions: list[RunningRule]) -> Cautions:
        """The active version comes first, and is the one that `lacks` describes."""
        lacking = [blind.lacks(each.rule, by.workspace, traits, filled) for each in versions]
        names = {name for each in versions for name in each.rule.lists} - filled
        empty_lists = [blind.empty_list(name) for name in sorted(names)]
        notes = [_blind_note("blind", lacking[0], empty_lists)] if lacking[0] else []
        if lacking[-1] and lacking[-1] != lacking[0]:
            notes.append(_blind_note("its shadow is blind", lacking[-1], empty_lists))
        ends = [at for each in versions for at in warming.get((each.rule.id, each.version), {}).values()]
        if until := max(ends, default=None):
            notes.append(f"warming up until {until:%Y-%m-%d %H:%M}Z; `speculapro rebuild` fills it")
        absent = {name for each in versions for name in each.rule.watchlists} - imported.keys()
        notes += [f"it fails until the screening list {name} is imported" for name in sorted(absent)]
        return Cautions(until, lacking[0], notes + empty_lists)

    by_rule = groupby(running, lambda each: each.rule.id)
    found = await asyncio.to_thread(lambda: {rule: of_rule(list(versions)) for rule, versions in by_rule})
    for each in unloadable:
        found.setdefault(each.rule, Cautions()).notes.append(each.message)
    return found


def _blind_note(verdict: str, lacks: list[str], noted: list[str]) -> str:
    others = ", and ".join(clause for clause in lacks if clause not in noted)
    return f"{verdict}: {others}" if others else verdict


async def summarise(by: Requester, since: datetime | None = None) -> list[RuleSummary]:
    """Every rule, with its hits and errors since then, or in the last 30 days by UTC."""
    since = parse_time("since", since.isoformat(), by.workspace.timezone) if since else None
    activity, cautioned = await activity_since(by, since or start_of_days(RECENT_DAYS)), await cautions(by)
    summaries = {
        row["rule"]: _summary(
            row, activity.get(row["rule"], Activity(row["rule"])), cautioned.get(row["rule"], Cautions())
        )
        for row in await by.fetch_all(rows.untyped, SQL["rules"])
    }
    for standing in await schedules.standings(by):
        if summary := summaries.get(standing.rule):
            _add_standing(summary, standing)
    return list(summaries.values())


def _add_standing(summary: RuleSummary, standing: schedules.Standing) -> None:
    summary.notes += standing.notes()
    if not summary.next_run_at:
        summary.last_run_at, summary.last_run_seconds = standing.finished_at, standing.seconds
        summary.last_run_error, summary.last_run_cut_short = standing.error, standing.cut_short
        summary.next_run_at = standing.due_at


async def summarise_rule(by: Requester, rule: str) -> RuleSummary:
    state = await deployment.find(by, rule)
    return next(each for each in await summarise(by) if each.rule == state.rule)


async def show_rule(by: Requester, rule: str) -> RuleDetail:
    """A rule's summary, its versions, and its hits on each of the last 30 days."""
    summary = await summarise_rule(by, rule)
    return RuleDetail(
        **msgspec.structs.asdict(summary),
        versions=await summarise_versions(by, rule),
        days=await hits_by_day(by, summary.rule, RECENT_DAYS),
    )


def _summary(row: dict[str, Any], activity: Activity, cautions: Cautions) -> RuleSummary:
    document, notes = msgspec.json.decode(row.pop("document")), cautions.notes
    if row["awaits_approval"]:
        notes.append(f"version {row['latest']} awaits approval")
    if row["disable_asked_by"]:
        notes.append(f"{row['disable_asked_by']} asks to disable it")
    deployed = "running" if row["active"] else "shadow" if row["shadow"] else "saved"
    decided = activity.alerts_decided
    return RuleSummary(
        **row | msgspec.structs.asdict(activity),
        **{key: document.get(key, "") for key in ("severity", "action", "description")},
        schedule=document.get("schedule"),
        lookback=document.get("lookback"),
        status=deployed if row["enabled"] else "disabled",
        true_positive_share=activity.true_positives / decided if decided else None,
        warming_up_until=cautions.warming_up_until,
        lacks=cautions.lacks,
        notes=notes,
    )
