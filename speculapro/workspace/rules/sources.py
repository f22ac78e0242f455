"""Rules as text to read: a version as it was written, two versions compared, and the packs."""

import asyncio
from difflib import SequenceMatcher
from typing import Literal

import msgspec

from speculapro.base.yaml_file import dump_yaml
from speculapro.rules import blind
from speculapro.rules.definition import Rule
from speculapro.rules.files import packed_rules
from speculapro.workspace.access.requester import Requester
from speculapro.workspace.rules import deployment, overview, rule_versions
from speculapro.workspace.rules.rule_versions import Version


class Source(msgspec.Struct):
    rule: str
    version: int
    text: str
    origin: Literal["saved", "pack", "generated"]  # a generated text has no comments or stories


class DiffLine(msgspec.Struct):
    kind: Literal["same", "removed", "added"]
    old_line: int | None
    new_line: int | None
    text: str


class Diff(msgspec.Struct):
    rule: str
    old: int | None  # None when the first version is compared with nothing
    new: int
    changed: list[str]  # what differs in meaning, such as `when` or `params.threshold`
    lines: list[DiffLine]  # every line of both texts


class PackedRule(msgspec.Struct):
    pack: str
    rule: str
    severity: str
    action: str
    description: str
    is_installed: bool  # the workspace has a rule with this ID
    lacks: list[str]  # why the pack's version could not hit on records like the stored ones
    text: str


async def rule_source(by: Requester, rule: str, version: int | None = None) -> Source:
    """A version, by default the latest, with its comments and stories."""
    return await _source(by, await deployment.find_version(by, rule, version))


async def _source(by: Requester, version: Version) -> Source:
    if text := await rule_versions.source_of(by, version):
        return Source(version.rule, version.version, text, "saved")
    return await asyncio.to_thread(_stand_in, version)


def _stand_in(version: Version) -> Source:
    for rules in packed_rules().values():
        for packed in rules:
            if packed.canonical == version.canonical:
                return Source(version.rule, version.version, packed.source, "pack")
    return Source(version.rule, version.version, dump_yaml(version.document), "generated")


async def diff_versions(by: Requester, rule: str, old: int | None = None, new: int | None = None) -> Diff:
    """By default, the latest version against the one before it."""
    after = await deployment.find_version(by, rule, new)
    if old is None and after.version > 1:
        old = after.version - 1
    before = None if old is None else await deployment.find_version(by, rule, old)
    versions = [before, after] if before else [after]
    sources = [await _source(by, version) for version in versions]

    def compare() -> list[DiffLine]:
        # Against a generated text, nearly every line of a written one would differ.
        are_written = all(source.origin != "generated" for source in sources)
        texts = [each.text for each in sources] if are_written else [dump_yaml(v.document) for v in versions]
        lines = [text.removesuffix("\n").split("\n") for text in texts]
        return _diff_lines(lines[0] if before else [], lines[-1])

    changed = rule_versions.changed_keys(before, after)
    return Diff(after.rule, old, after.version, changed, await asyncio.to_thread(compare))


def _diff_lines(old: list[str], new: list[str]) -> list[DiffLine]:
    lines: list[DiffLine] = []
    for tag, old_start, old_end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
        in_old, in_new = range(old_start, old_end), range(new_start, new_end)
        if tag == "equal":
            lines += (DiffLine("same", a + 1, b + 1, new[b]) for a, b in zip(in_old, in_new, strict=True))
        else:
            lines += (DiffLine("removed", at + 1, None, old[at]) for at in in_old)
            lines += (DiffLine("added", None, at + 1, new[at]) for at in in_new)
    return lines


async def list_packs(by: Requester) -> list[PackedRule]:
    """The rules that come with SpeculaPro."""
    known = {each.rule for each in await deployment.list_deployments(by)}
    traits, filled = await overview.traits_and_lists(by)

    def listed(pack: str, rule: Rule) -> PackedRule:
        about = (rule.id, rule.severity, rule.action, rule.description)
        lacks = blind.lacks(rule, by.workspace, traits, filled)
        return PackedRule(pack, *about, rule.id in known, lacks, rule.source)

    return await asyncio.to_thread(
        lambda: [listed(pack, rule) for pack, rules in packed_rules().items() for rule in rules]
    )
