"""Which version of each rule runs: the active and shadow slots, and the switch over both."""

from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager
from difflib import get_close_matches
from typing import Literal

import msgspec
from msgspec.structs import replace

from speculapro.base.errors import UserError
from speculapro.records.model import Workspace
from speculapro.rules.definition import RULE_FORMAT, Rule, RunningRule
from speculapro.rules.unloadable import Unloadable, describe
from speculapro.services.postgres import rows
from speculapro.services.postgres.connect import Connection
from speculapro.services.postgres.sql import load_queries
from speculapro.workspace import audit
from speculapro.workspace.access import four_eyes
from speculapro.workspace.access.requester import Actor
from speculapro.workspace.registry import changing_setup
from speculapro.workspace.rules import rule_versions, warm_up
from speculapro.workspace.rules.rule_versions import Version

SQL = load_queries(__file__)
Slot = Literal["active", "shadow"]


class Deployment(msgspec.Struct, frozen=True, kw_only=True):
    rule: str
    enabled: bool
    active: int | None
    shadow: int | None
    latest: int
    disable_asked_by: str | None

    def slot_of(self, version: int) -> Slot | None:
        return "active" if version == self.active else "shadow" if version == self.shadow else None


class Applied(msgspec.Struct):
    """What became of one rule of a file."""

    rule: str
    version: int
    is_new: bool
    slot: Slot | None
    enabled: bool
    awaits_approval: bool


async def list_deployments(conn: Connection, workspace: Workspace) -> list[Deployment]:
    return await rows.fetch_all(conn, workspace.id, Deployment, SQL["select"], rule=None)


async def find(conn: Connection, workspace: Workspace, rule_id: str) -> Deployment:
    if found := await rows.fetch_one(conn, workspace.id, Deployment, SQL["select"], rule=rule_id):
        return found
    nearest = get_close_matches(rule_id, [each.rule for each in await list_deployments(conn, workspace)], n=1)
    remedy = f"did you mean {nearest[0]}?" if nearest else "see `speculapro rules list`"
    raise UserError(f"{workspace.name} has no rule {rule_id!r}; {remedy}")


async def load_deployed(
    conn: Connection, workspace: Workspace, known: Iterable[RunningRule] = ()
) -> tuple[list[RunningRule], list[Unloadable]]:
    """The deployed versions of enabled rules: those that load, and those that do not.

    Those in `known` are not checked again. They are matched by text: a restored database reuses numbers.
    """
    loaded = {each.rule.canonical: each.rule for each in known}
    running, unloadable = [], []
    for version, shadow in await rule_versions.deployed(conn, workspace):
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


async def apply(
    conn: Connection, workspace: Workspace, actor: Actor, rules: Sequence[Rule], slot: Slot | None = None
) -> list[Applied]:
    """Save the rules that changed, all or none. With a slot, deploy those that need no second person."""
    async with _changing_rules(conn, workspace):
        return [await _apply_one(conn, workspace, actor, rule, slot) for rule in rules]


async def _apply_one(
    conn: Connection, workspace: Workspace, actor: Actor, rule: Rule, slot: Slot | None
) -> Applied:
    versions = await rule_versions.history(conn, workspace, rule.id)
    same = _same_version(rule, versions, await find(conn, workspace, rule.id)) if versions else None
    latest = versions[-1] if versions else None
    version = same or await rule_versions.add_version(conn, workspace, actor, rule, latest)
    state = await find(conn, workspace, rule.id)
    approved = version.approver is not None
    if slot and (approved or not workspace.four_eyes):
        approved = await rule_versions.approve(conn, workspace, actor, version) or approved
        if state.active != version.version:
            placed = _placed(state, version.version, slot)
            state = await _store(conn, workspace, actor, "rule.deploy", state, placed)
    slot = state.slot_of(version.version)
    return Applied(rule.id, version.version, same is None, slot, state.enabled, not approved)


def _same_version(rule: Rule, versions: list[Version], state: Deployment) -> Version | None:
    """A file is unchanged if it equals a deployed version or the latest."""
    for number in filter(None, (state.active, state.shadow, state.latest)):
        if versions[number - 1].canonical == rule.canonical:
            return versions[number - 1]
    return None


async def deploy(
    conn: Connection, workspace: Workspace, actor: Actor, rule_id: str, number: int | None, slot: Slot
) -> Deployment:
    """Put an approved version, by default the latest, in a slot."""
    async with _changing_rules(conn, workspace):
        state = await find(conn, workspace, rule_id)
        number = number or state.latest
        version = await rule_versions.find_version(conn, workspace, rule_id, number)
        if version.approver is None:
            raise UserError(
                f"{rule_id} version {number} is not approved;"
                f" run `speculapro rules approve {rule_id} --version {number}`"
            )
        if slot == "shadow" and state.active == number:
            raise UserError(f"{rule_id} version {number} is active, so it cannot also be its own shadow")
        version.load()  # refuses a version that this release cannot run
        return await _store(conn, workspace, actor, "rule.deploy", state, _placed(state, number, slot))


def _placed(state: Deployment, version: int, slot: Slot) -> Deployment:
    if slot == "shadow":
        return replace(state, shadow=version)
    return replace(state, active=version, shadow=None if state.shadow == version else state.shadow)


async def stop_shadow(conn: Connection, workspace: Workspace, actor: Actor, rule_id: str) -> Deployment:
    async with _changing_rules(conn, workspace):
        state = await find(conn, workspace, rule_id)
        return await _store(conn, workspace, actor, "rule.stop_shadow", state, replace(state, shadow=None))


async def enable(conn: Connection, workspace: Workspace, actor: Actor, rule_id: str) -> Deployment:
    """Also withdraws a request to disable."""
    async with _changing_rules(conn, workspace):
        state = await find(conn, workspace, rule_id)
        enabled = replace(state, enabled=True, disable_asked_by=None)
        return await _store(conn, workspace, actor, "rule.enable", state, enabled)


async def disable(conn: Connection, workspace: Workspace, actor: Actor, rule_id: str) -> Deployment:
    """Under four eyes the first login only asks, and the rule runs until a second one agrees."""
    async with _changing_rules(conn, workspace):
        state = await find(conn, workspace, rule_id)
        if workspace.four_eyes and state.enabled:
            if state.disable_asked_by is None:
                asked = replace(state, disable_asked_by=await four_eyes.current_login(conn))
                return await _store(conn, workspace, actor, "rule.ask_disable", state, asked)
            await four_eyes.require_second_login(conn, state.disable_asked_by, f"asked to disable {rule_id}")
        disabled = replace(state, enabled=False, disable_asked_by=None)
        return await _store(conn, workspace, actor, "rule.disable", state, disabled)


@asynccontextmanager
async def _changing_rules(conn: Connection, workspace: Workspace) -> AsyncIterator[None]:
    async with changing_setup(conn, workspace):
        yield
        await warm_up.track(conn, workspace, await load_running(conn, workspace))


async def _store(
    conn: Connection, workspace: Workspace, actor: Actor, action: str, before: Deployment, after: Deployment
) -> Deployment:
    old, new = msgspec.structs.asdict(before), msgspec.structs.asdict(after)
    if changed := [key for key in new if old[key] != new[key]]:
        await rows.execute(conn, workspace.id, SQL["store"], **new)
        values = ({key: state[key] for key in changed} for state in (old, new))
        await audit.record(conn, workspace, actor, action, after.rule, *values)
    return after
