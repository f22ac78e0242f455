"""One row a rule: what runs, what it has done lately, and why it might see less than it should."""

from datetime import datetime
from itertools import pairwise

import msgspec

from speculapro.workspace.access.requester import Requester
from speculapro.workspace.reference import lists
from speculapro.workspace.rules import deployment, rule_versions, warm_up
from speculapro.workspace.rules.activity import Activity, activity_since
from speculapro.workspace.rules.deployment import Deployment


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


async def summarise_versions(by: Requester, rule_id: str) -> list[VersionSummary]:
    state = await deployment.find(by, rule_id)
    return [
        msgspec.convert(
            msgspec.structs.asdict(version)
            | {
                "slot": state.slot_of(version.version),
                "changed": rule_versions.changed_keys(before, version),
            },
            VersionSummary,
        )
        for before, version in pairwise([None, *await rule_versions.history(by, rule_id)])
        if version
    ]


async def cautions(by: Requester) -> dict[str, tuple[datetime | None, list[str]]]:
    """By running rule: until when it is warming up, and a sentence for each thing that blinds it."""
    running, unloadable = await deployment.load_deployed(by.conn, by.workspace)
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


async def summarise(by: Requester, since: datetime) -> list[RuleSummary]:
    activity, blind = await activity_since(by, since), await cautions(by)
    summaries = []
    for state in await deployment.list_deployments(by):
        versions = await rule_versions.history(by, state.rule)
        document = versions[(state.active or state.shadow or state.latest) - 1].document
        until, notes = blind.get(state.rule, (None, []))
        if versions[-1].approver is None:
            notes.append(f"version {state.latest} awaits approval")
        if state.disable_asked_by:
            notes.append(f"{state.disable_asked_by} asks to disable it")
        summaries.append(
            RuleSummary(
                **msgspec.structs.asdict(activity.get(state.rule) or Activity(state.rule)),
                **{key: getattr(state, key) for key in ("enabled", "active", "shadow", "latest")},
                **{key: document.get(key, "") for key in ("severity", "action", "description")},
                status=_status(state),
                warming_up_until=until,
                notes=notes,
            )
        )
    return summaries


def _status(state: Deployment) -> str:
    if not state.enabled:
        return "disabled"
    return "running" if state.active else "shadow" if state.shadow else "saved"
