"""A rule's versions, which never change, and their approvals."""

from datetime import datetime
from typing import Any

import msgspec

from speculapro.base.errors import Action, Conflict, NotFound
from speculapro.records.model import Workspace
from speculapro.rules.definition import RULE_FORMAT, Rule, from_stored
from speculapro.services.postgres import rows
from speculapro.services.postgres.connect import Connection
from speculapro.services.postgres.sql import load_queries
from speculapro.workspace import audit
from speculapro.workspace.access import four_eyes
from speculapro.workspace.access.requester import Requester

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

    def load(self) -> Rule:
        if self.format > RULE_FORMAT:
            raise Conflict(
                f"{self.rule} version {self.version} was saved by a later release; upgrade speculapro"
            )
        return from_stored(self.canonical)


async def history(by: Requester, rule_id: str) -> list[Version]:
    """Oldest first."""
    return await by.fetch_all(Version, SQL["select"], rule=rule_id, version=None)


async def find_version(conn: Connection, workspace: Workspace, rule_id: str, version: int) -> Version:
    if found := await rows.fetch_all(
        conn, workspace.id, Version, SQL["select"], rule=rule_id, version=version
    ):
        return found[0]
    raise NotFound(f"{rule_id} has no version {version}; see ", Action("rules history", (rule_id,)))


async def deployed(conn: Connection, workspace: Workspace) -> list[tuple[Version, bool]]:
    """The versions in the slots of enabled rules, each with whether it is the shadow."""

    def pair(shadow: bool, **version: Any) -> tuple[Version, bool]:
        return Version(**version), shadow

    return await rows.fetch_all(conn, workspace.id, pair, SQL["deployed"])


async def load_version(conn: Connection, workspace: Workspace, rule_id: str, version: int) -> Rule:
    return (await find_version(conn, workspace, rule_id, version)).load()


async def add_version(by: Requester, rule: Rule, latest: Version | None, pack: str | None) -> Version:
    """Call inside `changing_setup`, which keeps two people from taking one number."""
    four_eyes.require_person(by)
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
    before = {"version": latest.version, **latest.document} if latest else None
    after = {"version": number, **rule.document}
    await audit.record(by, "rule.save", rule.id, before, after)
    return await find_version(by.conn, by.workspace, rule.id, number)


async def approve(by: Requester, version: Version) -> bool:
    """False if it was approved already."""
    if version.approver is not None:
        return False
    key = {"rule": version.rule, "version": version.version}
    async with by.transaction():
        if by.workspace.four_eyes:
            deed = f"saved {version.rule} version {version.version}"
            author = four_eyes.Person(version.author, version.author_login, version.author_is_verified)
            await four_eyes.require_second_person(by, author, deed)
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
