"""Approved, time-limited exceptions: a party's hits are recorded but raise no alert."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from uuid import UUID, uuid4

import msgspec

from speculapro.base.errors import UsageError, UserError
from speculapro.records.entities import ENTITIES, PARTY_KINDS
from speculapro.records.fingerprint import identifier_key
from speculapro.records.model import Record, Workspace
from speculapro.services.postgres import rows
from speculapro.services.postgres.connect import Connection, workspace_transaction
from speculapro.services.postgres.sql import load_queries
from speculapro.workspace import audit
from speculapro.workspace.access import four_eyes
from speculapro.workspace.access.requester import Actor
from speculapro.workspace.registry import changing_setup
from speculapro.workspace.rules import deployment, rule_versions

SQL = load_queries(__file__)


class Suppression(msgspec.Struct, frozen=True, kw_only=True):
    id: UUID
    status: str  # pending, scheduled, active, expired or revoked, when it was read
    party_type: str
    party: str
    rule: str | None
    starts_at: datetime
    expires_at: datetime
    reason: str
    author: str
    author_login: str
    approver: str | None
    approved_at: datetime | None
    revoked_at: datetime | None
    alerts_only: bool = False  # its hits keep their say in real-time decisions


class Suppressions:
    """The approved suppressions of a workspace, by party."""

    def __init__(self, approved: Iterable[Suppression] = (), country: str = "") -> None:
        self._country = country
        self._by_party: dict[tuple[str, str], list[Suppression]] = defaultdict(list)
        self.ids: set[UUID] = set()
        self.alerts_only: set[UUID] = set()
        for each in approved:
            ref = identifier_key(each.party, country) if each.party_type == "counterparty" else each.party
            self._by_party[each.party_type, ref].append(each)
            self.ids.add(each.id)
            if each.alerts_only:
                self.alerts_only.add(each.id)

    def covering(self, record: Record, rule_id: str, now: datetime) -> UUID | None:
        """One that also covers decisions goes before one that covers only alerts."""
        found = None
        if self._by_party:
            for party in self._parties_of(record):
                for each in self._by_party.get(party, ()):
                    if each.rule in (None, rule_id) and each.starts_at <= now < each.expires_at:
                        if not each.alerts_only:
                            return each.id
                        found = found or each.id
        return found

    def _parties_of(self, record: Record) -> Iterator[tuple[str, str]]:
        for kind in PARTY_KINDS:
            if kind == "counterparty" and record.counterparty:  # under whatever name
                yield kind, identifier_key(record.counterparty.identifier, self._country)
            else:
                yield kind, ENTITIES[kind].reference(record)


async def load_approved(conn: Connection, workspace: Workspace) -> Suppressions:
    return Suppressions(await _select(conn, workspace, statuses=["scheduled", "active"]), workspace.country)


async def list_suppressions(conn: Connection, workspace: Workspace, status: str | None) -> list[Suppression]:
    return await _select(conn, workspace, statuses=[status] if status else None)


async def deciding_rules(conn: Connection, workspace: Workspace, rule_id: str | None) -> dict[str, str]:
    """The action of each active rule, or of the one named, that can change a real-time decision."""
    documents = {
        version.rule: version.document
        for version, shadow in await rule_versions.deployed(conn, workspace)
        if not shadow and rule_id in (None, version.rule)
    }
    if rule_id and not documents:  # it may be deployed, or enabled again, while the suppression lasts
        documents[rule_id] = (await rule_versions.history(conn, workspace, rule_id))[-1].document
    return {
        rule: document["action"]
        for rule, document in documents.items()
        if document.get("realtime") and document.get("action") in ("block", "review", "allow")
    }


async def create(
    conn: Connection,
    workspace: Workspace,
    actor: Actor,
    party: tuple[str, str],
    *,
    expires_at: datetime,
    starts_at: datetime | None = None,
    rule: str | None = None,
    alerts_only: bool = False,
) -> UUID:
    """It has no effect until someone else approves it."""
    party_type, ref = party
    now = datetime.now(UTC)
    starts_at = starts_at or now
    if expires_at <= max(now, starts_at):
        raise UsageError("--until must be in the future, and later than --from")
    if party_type == "counterparty" and not identifier_key(ref, workspace.country):
        raise UsageError(f"{ref!r} has no letter or digit, so it identifies no counterparty")
    terms = {"party_type": party_type, "party": ref, "rule": rule, "alerts_only": alerts_only}
    period = {"starts_at": starts_at, "expires_at": expires_at}
    new_id = uuid4()
    async with workspace_transaction(conn, workspace.id):
        if rule:
            await deployment.find(conn, workspace, rule)
        origin = {"id": new_id, "author": actor.name, "reason": actor.reason}
        await rows.execute(conn, workspace.id, SQL["create"], **terms, **period, **origin)
        await audit.record(conn, workspace, actor, "suppression.create", new_id, after=terms | period)
    return new_id


async def approve(conn: Connection, workspace: Workspace, actor: Actor, id_text: str | UUID) -> Suppression:
    async with changing_setup(conn, workspace):
        before = await _find(conn, workspace, id_text)
        if before.status != "pending":
            raise UserError(f"suppression {before.id} is {before.status}, not waiting for approval")
        if workspace.four_eyes:
            await four_eyes.require_second_login(conn, before.author_login, "created this suppression")
        elif actor.name.casefold() == before.author.casefold():
            raise UserError(f"{before.author!r} created this suppression, so someone else must approve it")
        await rows.execute(conn, workspace.id, SQL["approve"], id=before.id, approver=actor.name)
        return await _audited(conn, workspace, actor, "suppression.approve", before)


async def revoke(conn: Connection, workspace: Workspace, actor: Actor, id_text: str | UUID) -> Suppression:
    async with changing_setup(conn, workspace):
        before = await _find(conn, workspace, id_text)
        if before.status in ("revoked", "expired"):
            raise UserError(f"suppression {before.id} is already {before.status}")
        await rows.execute(conn, workspace.id, SQL["revoke"], id=before.id)
        return await _audited(conn, workspace, actor, "suppression.revoke", before)


async def _audited(
    conn: Connection, workspace: Workspace, actor: Actor, action: str, before: Suppression
) -> Suppression:
    after = await _find(conn, workspace, before.id)
    statuses = {"status": before.status}, {"status": after.status}
    await audit.record(conn, workspace, actor, action, before.id, *statuses)
    return after


async def _find(conn: Connection, workspace: Workspace, id_text: str | UUID) -> Suppression:
    wanted = rows.parse_id(id_text, "suppression")
    if found := await _select(conn, workspace, only=wanted):
        return found[0]
    raise UserError(f"{workspace.name} has no suppression {wanted}; see `speculapro suppressions list`")


async def _select(
    conn: Connection, workspace: Workspace, *, only: UUID | None = None, statuses: list[str] | None = None
) -> list[Suppression]:
    return await rows.fetch_all(conn, workspace.id, Suppression, SQL["select"], id=only, statuses=statuses)
