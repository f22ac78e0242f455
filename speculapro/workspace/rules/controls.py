"""What people do with saved rules: approve, deploy, stop and restart them."""

import asyncio
from typing import get_args

from msgspec.structs import replace

from speculapro.base.errors import Action, Conflict, Field, require_one_of
from speculapro.workspace.access import four_eyes
from speculapro.workspace.access.requester import Requester
from speculapro.workspace.rules import overview, rule_versions
from speculapro.workspace.rules.deployment import Slot, changing_rules, find, find_version, store
from speculapro.workspace.rules.overview import RuleSummary, VersionSummary


async def approve(by: Requester, rule: str, version: int | None = None) -> VersionSummary:
    """Approve a version, by default the latest. Approving it again changes nothing."""
    by.require("approve")
    found = await find_version(by, rule, version)
    await rule_versions.approve(by, found)
    return await overview.summarise_version(by, rule, found.version)


async def deploy(by: Requester, rule: str, version: int | None = None, slot: Slot = "active") -> RuleSummary:
    """Put an approved version, by default the latest, in a slot."""
    by.require("deploy")
    require_one_of(get_args(Slot), slot=slot)
    async with changing_rules(by):
        state, found = await find(by, rule), await find_version(by, rule, version)
        if found.approver is None:
            approval = Action("rules approve", (rule, Field("version", found.version)))
            raise Conflict(f"{rule} version {found.version} is not approved; run ", approval)
        if slot == "shadow" and state.active == found.version:
            raise Conflict(f"{rule} version {found.version} is active, so it cannot also be its own shadow")
        await asyncio.to_thread(found.load)  # refuses a version that this release cannot run
        await store(by, "rule.deploy", state, state.with_version(found.version, slot))
    return await overview.summarise_rule(by, rule)


async def stop_shadow(by: Requester, rule: str) -> RuleSummary:
    """Empty a rule's shadow slot."""
    by.require("deploy")
    async with changing_rules(by):
        state = await find(by, rule)
        await store(by, "rule.stop_shadow", state, replace(state, shadow=None))
    return await overview.summarise_rule(by, rule)


async def enable(by: Requester, rule: str) -> RuleSummary:
    """Let a rule's deployed versions run again, and withdraw any request to disable it."""
    by.require("deploy")
    async with changing_rules(by):
        state = await find(by, rule)
        enabled = replace(state, enabled=True, disable_asked_by=None, disable_asker=None)
        await store(by, "rule.enable", state, enabled)
    return await overview.summarise_rule(by, rule)


async def disable(by: Requester, rule: str) -> RuleSummary:
    """Under four eyes the first person only asks, and the rule runs until a second one agrees."""
    by.require("deploy")
    async with changing_rules(by):
        state = await find(by, rule)
        takes_two = by.workspace.four_eyes and state.enabled
        if takes_two and state.disable_asked_by is None:
            asker = await four_eyes.person_asking(by)
            shown = asker.name if asker.is_verified else asker.login
            asked = replace(state, disable_asked_by=shown, disable_asker=asker)
            await store(by, "rule.ask_disable", state, asked)
        else:
            if takes_two:
                by.require("approve")
                first = state.disable_asker or four_eyes.Person("", state.disable_asked_by or "")
                await four_eyes.require_second_person(by, first, f"asked to disable {rule}")
            disabled = replace(state, enabled=False, disable_asked_by=None, disable_asker=None)
            await store(by, "rule.disable", state, disabled)
    return await overview.summarise_rule(by, rule)
