"""Which version of each rule runs: the active and shadow slots, and the switch over both."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager
from difflib import get_close_matches
from typing import Literal, get_args

import msgspec
from msgspec.structs import replace

from speculapro.base.errors import Action, Field, NotFound, UsageError, UserError, require_one_of
from speculapro.base.text import checked_text
from speculapro.records.model import Workspace
from speculapro.rules.definition import RULE_FORMAT, Rule, RunningRule
from speculapro.rules.files import load_pack, packs_called
from speculapro.rules.unloadable import Unloadable, describe
from speculapro.services.postgres import rows
from speculapro.services.postgres.connect import Connection
from speculapro.services.postgres.sql import as_json, load_queries
from speculapro.workspace import audit
from speculapro.workspace.access import four_eyes
from speculapro.workspace.access.requester import Requester
from speculapro.workspace.registry import changing_setup
from speculapro.workspace.rules import rule_versions, schedules, warm_up
from speculapro.workspace.rules.rule_versions import Version

SQL = load_queries(__file__)
Slot = Literal["active", "shadow"]
MAX_VERSION = 10**9


class Deployment(msgspec.Struct, frozen=True, kw_only=True):
    rule: str
    enabled: bool
    active: int | None
    shadow: int | None
    latest: int
    severity: str | None  # of the active version
    disable_asked_by: str | None
    disable_asker: four_eyes.Person | None  # None too if only the login was kept, in `disable_asked_by`

    def slot_of(self, version: int) -> Slot | None:
        return "active" if version == self.active else "shadow" if version == self.shadow else None

    def with_version(self, version: int, slot: Slot) -> "Deployment":
        if slot == "shadow":
            return replace(self, shadow=version)
        return replace(self, active=version, shadow=None if self.shadow == version else self.shadow)


class Applied(msgspec.Struct):
    """What became of one rule of a file."""

    rule: str
    version: int
    is_new: bool
    slot: Slot | None
    enabled: bool
    awaits_approval: bool


class Installed(msgspec.Struct):
    applied: list[Applied]
    left_alone: dict[str, str]  # why, by rule


async def list_deployments(by: Requester, rule_id: str | None = None) -> list[Deployment]:
    return msgspec.convert(await by.fetch_all(rows.untyped, SQL["select"], rule=rule_id), list[Deployment])


async def find(by: Requester, rule_id: str) -> Deployment:
    if found := await list_deployments(by, checked_text("rule", rule_id, most=200)):
        return found[0]
    nearest = get_close_matches(rule_id, [each.rule for each in await list_deployments(by)], n=1)
    remedy = (f"did you mean {nearest[0]}?",) if nearest else ("see ", Action("rules list"))
    raise NotFound(f"{by.workspace.name} has no rule {rule_id!r}; ", *remedy)


async def find_version(by: Requester, rule_id: str, number: int | None = None) -> Version:
    """By default the latest."""
    if number is not None and not 1 <= number <= MAX_VERSION:
        raise UsageError(Field("version"), f" must be from 1 to {MAX_VERSION:,}")
    state = await find(by, rule_id)
    return await rule_versions.find_version(by.conn, by.workspace, state.rule, number or state.latest)


async def load_deployed(
    conn: Connection, workspace: Workspace, known: Iterable[RunningRule] = ()
) -> tuple[list[RunningRule], list[Unloadable]]:
    """The deployed versions of enabled rules: those that load, and those that do not.

    Those in `known` are not checked again. They are matched by text: a restored database reuses numbers.
    """
    return _load(await rule_versions.deployed(conn, workspace), known)


async def load_deployed_in_thread(by: Requester) -> tuple[list[RunningRule], list[Unloadable]]:
    """For a process that serves others meanwhile: a rule takes milliseconds to compile, the first time."""
    return await asyncio.to_thread(_load, await rule_versions.deployed(by.conn, by.workspace))


def _load(
    deployed: list[tuple[Version, bool]], known: Iterable[RunningRule] = ()
) -> tuple[list[RunningRule], list[Unloadable]]:
    loaded = {each.rule.canonical: each.rule for each in known}
    running, unloadable = [], []
    for version, shadow in deployed:
        try:
            rule = loaded.get(version.canonical) if version.format <= RULE_FORMAT else None
            running.append(RunningRule(rule or version.load(), version.version, shadow))
        except UserError as error:
            unloadable.append(describe(version.rule, version.version, shadow, version.document, str(error)))
    return running, unloadable


async def load_running(conn: Connection, workspace: Workspace) -> list[RunningRule]:
    return (await load_deployed(conn, workspace))[0]


async def load_failures(conn: Connection, workspace: Workspace) -> list[str]:
    """A line, with its remedy, for each deployed version that will not load."""
    return [
        f"{workspace.name} does not run {each.rule}{', so decisions fall back' if each.falls_back else ''}:"
        f" {each.message}; deploy another version, or run `speculapro rules"
        f" {'stop-shadow' if each.shadow else 'disable'} {each.rule} -w {workspace.name}`"
        for each in (await load_deployed(conn, workspace))[1]
    ]


async def apply(by: Requester, rules: Sequence[Rule], slot: Slot | None = None) -> list[Applied]:
    """Save the rules that changed, all or none. With a slot, deploy those that need no second person."""
    by.require("write_rules")
    if slot:
        by.require("deploy")
    async with changing_rules(by):
        return [await _apply_one(by, rule, slot) for rule in rules]


async def install(by: Requester, pack: str, slot: Slot = "active") -> Installed:
    """Deploy a pack's rules, or upgrade them, but for those that the workspace has changed or taken back."""
    by.require("write_rules")
    by.require("deploy")
    require_one_of(get_args(Slot), slot=slot)
    packed = [
        (name, rule) for name in packs_called(pack) for rule in await asyncio.to_thread(load_pack, name)
    ]
    installed = Installed([], {})
    async with changing_rules(by):
        for name, rule in packed:
            versions = await rule_versions.history(by, rule.id)
            if any(not version.pack and version.canonical != rule.canonical for version in versions):
                installed.left_alone[rule.id] = "this workspace has its own version"
            elif slot == "active" and versions and await _was_taken_back(by, rule, versions[-1]):
                installed.left_alone[rule.id] = f"this workspace went back from version {len(versions)}"
            else:
                installed.applied.append(await _apply_one(by, rule, slot, name))
    return installed


async def _was_taken_back(by: Requester, rule: Rule, latest: Version) -> bool:
    if latest.canonical != rule.canonical or (await find(by, rule.id)).active == latest.version:
        return False
    deployments = audit.list_entries(by, audit.EntryFilter(action="rule.deploy", target=rule.id))
    return latest.version in [entry.before.get("active") async for entry in deployments]


async def _apply_one(by: Requester, rule: Rule, slot: Slot | None, pack: str | None = None) -> Applied:
    versions = await rule_versions.history(by, rule.id)
    same = _same_version(rule, versions, await find(by, rule.id)) if versions else None
    latest = versions[-1] if versions else None
    version = same or await rule_versions.add_version(by, rule, latest, pack)
    # Neither a pack nor a file without stories, such as `rules show` prints, displaces someone's stories.
    if same and rule.tests and not pack:
        await rule_versions.replace_source(by, same, rule.source)
    state = await find(by, rule.id)
    approved = version.approver is not None
    if slot and (approved or _may_approve_in_passing(by, version)):
        approved = await rule_versions.approve(by, version) or approved
        if state.active != version.version:
            state = await store(by, "rule.deploy", state, state.with_version(version.version, slot))
    slot = state.slot_of(version.version)
    return Applied(rule.id, version.version, same is None, slot, state.enabled, not approved)


def _may_approve_in_passing(by: Requester, version: Version) -> bool:
    return by.may("approve") and not (by.workspace.four_eyes or four_eyes.is_own_work(by, version.saved_by))


def _same_version(rule: Rule, versions: list[Version], state: Deployment) -> Version | None:
    """A file is unchanged if it equals a deployed version or the latest."""
    for number in filter(None, (state.active, state.shadow, state.latest)):
        if versions[number - 1].canonical == rule.canonical:
            return versions[number - 1]
    return None


@asynccontextmanager
async def changing_rules(by: Requester) -> AsyncIterator[None]:
    async with changing_setup(by):
        yield
        running, unloadable = await load_deployed_in_thread(by)
        await warm_up.track(by.conn, by.workspace, running)
        await schedules.track(by, running, unloadable)


async def store(by: Requester, action: str, before: Deployment, after: Deployment) -> Deployment:
    old, new = msgspec.structs.asdict(before), msgspec.structs.asdict(after)
    if changed := [key for key in new if old[key] != new[key] and key != "disable_asker"]:
        asker = after.disable_asker and as_json(after.disable_asker)
        await by.execute(SQL["store"], **new | {"disable_asker": asker})
        values = ({key: state[key] for key in changed} for state in (old, new))
        await audit.record(by, action, after.rule, *values)
    return after
