"""A rule's versions, which never change, and their approvals."""

from datetime import UTC, datetime
from typing import Any

import msgspec

from speculapro.base.errors import Action, Conflict, Forbidden, NotFound
from speculapro.records.model import Workspace
from speculapro.rules.built_in import built_in, is_built_in
from speculapro.rules.definition import RULE_FORMAT, Rule, from_stored
from speculapro.services.postgres import rows
from speculapro.services.postgres.connect import Connection
from speculapro.services.postgres.sql import load_queries
from speculapro.workspace import audit
from speculapro.workspace.access import four_eyes
from speculapro.workspace.access.requester import SYSTEM, Requester

SQL = load_queries(__file__)


class Version(msgspec.Struct, frozen=True, kw_only=True):
    rule: str
    version: int
    format: int
    canonical: str
    author: str
    author_login: str
    created_at: datetime
    reason: str
    approver: str | None
    approved_at: datetime | None
    author_is_verified: bool
    pack: str | None  # that it was installed from, as the pack then was

    @property
    def document(self) -> dict[str, Any]:
        document: dict[str, Any] = msgspec.json.decode(self.canonical)
        return document

    @property
    def saved_by(self) -> four_eyes.Person:
        return four_eyes.Person(self.author, self.author_login, self.author_is_verified)

    def load(self) -> Rule:
        if is_built_in(self.rule, self.version):
            return built_in(self.rule)
        if self.format > RULE_FORMAT:
            raise Conflict(
                f"{self.rule} version {self.version} was saved by a later release; upgrade speculapro"
            )
        return from_stored(self.canonical)


async def history(by: Requester, rule_id: str) -> list[Version]:
    """Oldest first."""
    return await by.fetch_all(Version, SQL["select"], rule=rule_id, version=None)


async def every_version(by: Requester) -> list[Version]:
    return await by.fetch_all(Version, SQL["select"], rule=None, version=None)


async def find_version(conn: Connection, workspace: Workspace, rule_id: str, version: int) -> Version:
    if is_built_in(rule_id, version):
        return _built_in_version(rule_id, version)
    if found := await rows.fetch_all(
        conn, workspace.id, Version, SQL["select"], rule=rule_id, version=version
    ):
        return found[0]
    raise NotFound(f"{rule_id} has no version {version}; see ", Action("rules history", (rule_id,)))


def _built_in_version(rule_id: str, version: int) -> Version:
    return Version(
        rule=rule_id,
        version=version,
        format=RULE_FORMAT,
        canonical=built_in(rule_id).canonical,
        author=SYSTEM.name,
        author_login="",
        created_at=datetime.fromtimestamp(0, UTC),
        reason="",
        approver=None,
        approved_at=None,
        author_is_verified=False,
        pack=None,
    )


async def deployed(conn: Connection, workspace: Workspace) -> list[tuple[Version, bool]]:
    """The versions in the slots of enabled rules, each with whether it is the shadow."""

    def pair(shadow: bool, **version: Any) -> tuple[Version, bool]:
        return Version(**version), shadow

    return await rows.fetch_all(conn, workspace.id, pair, SQL["deployed"])


async def load_version(conn: Connection, workspace: Workspace, rule_id: str, version: int) -> Rule:
    return (await find_version(conn, workspace, rule_id, version)).load()


async def add_version(by: Requester, rule: Rule, latest: Version | None, pack: str | None) -> Version:
    """Call inside `changing_setup`, which keeps two people from taking one number."""
    number = latest.version + 1 if latest else 1
    await by.execute(
        SQL["add"],
        rule=rule.id,
        version=number,
        format=RULE_FORMAT,
        document=rule.canonical,
        pack=pack,
        **msgspec.structs.asdict(by.actor),
    )
    if rule.source:
        await by.execute(SQL["keep_source"], rule=rule.id, version=number, text=rule.source)
    before = {"version": latest.version, **latest.document} if latest else None
    after = {"version": number, **rule.document}
    await audit.record(by, "rule.save", rule.id, before, after)
    return await find_version(by.conn, by.workspace, rule.id, number)


async def source_of(by: Requester, version: Version) -> str | None:
    """None if it was saved without one, as by an earlier release."""
    found = await by.fetch_all(rows.untyped, SQL["source"], rule=version.rule, version=version.version)
    return found[0]["text"] if found else None


async def replace_source(by: Requester, version: Version, text: str) -> None:
    """For a text that means the same, but may have other comments or stories."""
    if text != (old := await source_of(by, version)):
        await by.execute(SQL["keep_source"], rule=version.rule, version=version.version, text=text)
        states = ({"version": version.version, "text": each} for each in (old, text))
        await audit.record(by, "rule.edit_text", version.rule, *states)


async def approve(by: Requester, version: Version) -> bool:
    """False if it was approved already."""
    if version.approver is not None:
        return False
    key = {"rule": version.rule, "version": version.version}
    async with by.transaction():
        deed = f"saved {version.rule} version {version.version}"
        if by.workspace.four_eyes:
            await four_eyes.require_second_person(by, version.saved_by, deed)
        elif four_eyes.is_own_work(by, version.saved_by):
            raise Forbidden(f"{version.author!r} {deed}, so someone else must approve it")
        if not await by.execute(SQL["approve"], **key, approver=by.actor.name):
            return False
        states = ({"version": version.version, "approved": approved} for approved in (False, True))
        await audit.record(by, "rule.approve", version.rule, *states)
    return True


def changed_keys(before: Version | None, after: Version) -> list[str]:
    """What differs from one version to another, such as `when` or `params.threshold`."""
    if before is None:
        return []
    old, new = _flattened(before.document), _flattened(after.document)
    return sorted(key for key in old.keys() | new.keys() if old.get(key) != new.get(key))


def _flattened(document: dict[str, Any]) -> dict[str, bytes]:
    flat: dict[str, bytes] = {}
    for key, value in document.items():
        named = (
            {f"{key}.{name}": item for name, item in value.items()}
            if isinstance(value, dict)
            else {key: value}
        )
        flat |= {name: msgspec.json.encode(item) for name, item in named.items()}
    return flat
