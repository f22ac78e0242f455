"""Checks and saves a rule that is being edited. Reading one takes a while, so a thread does it."""

import asyncio
import re

import msgspec

from speculapro.base.errors import Invalid
from speculapro.rules.definition import Rule
from speculapro.rules.files import DRAFT, load_draft
from speculapro.workspace.access.requester import Requester
from speculapro.workspace.rules import deployment, overview, rule_versions
from speculapro.workspace.rules.overview import VersionSummary

_PLACE = re.compile(rf"{DRAFT}(?::([0-9]+))?: ")


class Problem(msgspec.Struct):
    line: int
    message: str  # a condition's goes on for two more lines: the condition, and a caret under the fault


class CheckedDraft(msgspec.Struct):
    rule: str | None  # None if there is a problem
    stories: int
    problems: list[Problem]


class SavedDraft(VersionSummary, kw_only=True):
    is_new: bool  # False if no more than its comments or stories changed


def as_problem(message: str) -> Problem:
    """From a message that starts with its place in a draft."""
    place = _PLACE.match(message)
    return Problem(int(place[1] or 1), message[place.end() :]) if place else Problem(1, message)


async def read_draft(text: str) -> Rule:
    try:
        return await asyncio.to_thread(load_draft, text)
    except Invalid as error:
        problem = as_problem(str(error))
        raise Invalid(f"line {problem.line}: {problem.message}") from None


async def check_draft(by: Requester, text: str) -> CheckedDraft:
    """Check a rule's keys, features, condition and stories, as far as the first problem."""
    by.require("write_rules")
    try:
        rule = await asyncio.to_thread(load_draft, text)
    except Invalid as error:
        return CheckedDraft(None, 0, [as_problem(str(error))])
    return CheckedDraft(rule.id, len(rule.tests), [])


async def save_draft(by: Requester, text: str) -> SavedDraft:
    """Save a rule as a new version, or as the new text of the version that it equals."""
    by.require("write_rules")
    rule = await read_draft(text)
    async with by.transaction():
        [applied] = await deployment.apply(by, [rule])
        version = await deployment.find_version(by, rule.id, applied.version)
        await rule_versions.replace_source(by, version, rule.source)
    saved = await overview.summarise_version(by, applied.rule, applied.version)
    return SavedDraft(**msgspec.structs.asdict(saved), is_new=applied.is_new)
