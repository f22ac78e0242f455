"""One row a rule: what runs, what it has done lately, and why it might see less than it should."""

from datetime import datetime
from itertools import pairwise
from typing import Any

import msgspec

from speculapro.base.times import parse_time
from speculapro.services.postgres import rows
from speculapro.services.postgres.sql import load_queries
from speculapro.workspace.access.requester import Requester
from speculapro.workspace.reference import lists
from speculapro.workspace.rules import deployment, rule_versions, warm_up
from speculapro.workspace.rules.activity import Activity, Day, activity_since, hits_by_day, start_of_days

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


async def cautions(by: Requester) -> dict[str, tuple[datetime | None, list[str]]]:
    """By running rule: until when it is warming up, and a sentence for each thing that blinds it."""
    running, unloadable = await deployment.load_deployed_in_thread(by)
    warming = await warm_up.warming_up(by.conn, by.workspace, running)
    filled = {each.name for each in await lists.summaries(by) if each.items}
    found: dict[str, tuple[datetime | None, list[str]]] = {}
    for rule_id in dict.fromkeys(each.rule.id for each in running):
        versions = [each for each in running if each.rule.id == rule_id]
        cold = [item for each in versions for item in warming.get((rule_id, each.version), {}).items()]
        until = max((at for _, at in cold), default=None)
        notes = [f"warming up until {until:%Y-%m-%d %H:%M}Z; `speculapro rebuild` fills it"] if until else []
        empty = {name for each in versions for name in each.rule.lists} - filled
        found[rule_id] = until, notes + [f"list {name} is empty" for name in sorted(empty)]
    for each in unloadable:
        found.setdefault(each.rule, (None, []))[1].append(each.message)
    return found


async def summarise(by: Requester, since: datetime | None = None) -> list[RuleSummary]:
    """Every rule, with its hits and errors since then, or in the last 30 days by UTC."""
    since = parse_time("since", since.isoformat(), by.workspace.timezone) if since else None
    activity, blind = await activity_since(by, since or start_of_days(RECENT_DAYS)), await cautions(by)
    return [
        _summary(row, activity.get(row["rule"]) or Activity(row["rule"]), *blind.get(row["rule"], (None, [])))
        for row in await by.fetch_all(rows.untyped, SQL["rules"])
    ]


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


def _summary(
    row: dict[str, Any], activity: Activity, until: datetime | None, notes: list[str]
) -> RuleSummary:
    document = msgspec.json.decode(row.pop("document"))
    if row["awaits_approval"]:
        notes.append(f"version {row['latest']} awaits approval")
    if row["disable_asked_by"]:
        notes.append(f"{row['disable_asked_by']} asks to disable it")
    deployed = "running" if row["active"] else "shadow" if row["shadow"] else "saved"
    decided = activity.alerts_decided
    return RuleSummary(
        **row | msgspec.structs.asdict(activity),
        **{key: document.get(key, "") for key in ("severity", "action", "description")},
        status=deployed if row["enabled"] else "disabled",
        true_positive_share=activity.true_positives / decided if decided else None,
        warming_up_until=until,
        notes=notes,
    )
