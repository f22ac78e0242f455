"""Approved, time-limited exceptions: a party's hits are recorded but raise no alert."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from uuid import UUID, uuid4

import msgspec

from speculapro.base.errors import (
    Action,
    Conflict,
    Forbidden,
    NotFound,
    UsageError,
    require_filter_in,
    require_one_of,
    with_fields,
)
from speculapro.base.text import checked_text
from speculapro.base.times import parse_time
from speculapro.records.entities import ENTITIES, PARTY_KINDS
from speculapro.records.fingerprint import identifier_key
from speculapro.records.model import Record, Workspace
from speculapro.records.wallets import reference_in
from speculapro.services.postgres import rows
from speculapro.services.postgres.connect import Connection
from speculapro.services.postgres.listing import Listing
from speculapro.services.postgres.sql import load_queries
from speculapro.workspace import audit
from speculapro.workspace.access import four_eyes
from speculapro.workspace.access.requester import Requester
from speculapro.workspace.registry import changing_setup
from speculapro.workspace.rules import deployment, rule_versions

SQL = load_queries(__file__)
STATUSES = ("pending", "scheduled", "active", "expired", "revoked")


class Suppression(msgspec.Struct, frozen=True, kw_only=True):
    id: UUID
    status: str  # when it was read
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
    created_at: datetime | None = None
    author_is_verified: bool = False


class SuppressionFilter(msgspec.Struct, kw_only=True):
    id: UUID | None = None
    status: str | None = None
    party_type: str | None = None
    party: str | None = None
    rule: str | None = None
    is_approved: bool | None = None  # and neither expired nor revoked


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

    def covering(self, record: Record, rule_id: str, now: datetime, wallet: str = "") -> UUID | None:
        """One that also covers decisions goes first. `wallet` is the subject, if it is the counterparty."""
        return self._first(self._parties_of(record, wallet), rule_id, now) if self._by_party else None

    def covering_subject(
        self, kind: str, name: str, rule_id: str, now: datetime, wallets: bool
    ) -> UUID | None:
        """For a hit on several parties' payments, which a suppression of one of the others must not hide."""
        as_counterparty = identifier_key(name, self._country)
        parties = {"customer": name, "account": name, "counterparty": as_counterparty}
        return self._first(parties.items() if wallets else [(kind, parties[kind])], rule_id, now)

    def _first(self, parties: Iterable[tuple[str, str]], rule_id: str, now: datetime) -> UUID | None:
        found = None
        for party in parties:
            for each in self._by_party.get(party, ()):
                if each.rule in (None, rule_id) and each.starts_at <= now < each.expires_at:
                    if not each.alerts_only:
                        return each.id
                    found = found or each.id
        return found

    def _parties_of(self, record: Record, wallet: str) -> Iterator[tuple[str, str]]:
        if wallet:
            yield from (("customer", wallet), ("account", wallet))
        for kind in PARTY_KINDS:
            if kind == "counterparty" and record.counterparty:  # under whatever name
                yield kind, identifier_key(record.counterparty.identifier, self._country)
            else:
                yield kind, ENTITIES[kind].reference(record)


async def load_approved(conn: Connection, workspace: Workspace) -> Suppressions:
    approved = list_suppressions(Requester(conn, workspace), SuppressionFilter(is_approved=True))
    return Suppressions([each async for each in approved], workspace.country)


def list_suppressions(by: Requester, wanted: SuppressionFilter) -> Listing[Suppression]:
    require_filter_in(STATUSES, status=wanted.status)
    require_filter_in(PARTY_KINDS, party_type=wanted.party_type)
    if wanted.party is not None:
        wanted = msgspec.structs.replace(wanted, party=reference_in(by.workspace, wanted.party))
    is_approved = "(status IN ('scheduled', 'active')) = %(is_approved)s"
    return by.listing(Suppression, SQL["select"], ("created_at", "id"), wanted, is_approved=is_approved)


async def deciding_rules(by: Requester, rule_id: str | None) -> dict[str, str]:
    """The action of each active rule, or of the one named, that can change a real-time decision."""
    documents = {
        version.rule: version.document
        for version, shadow in await rule_versions.deployed(by.conn, by.workspace)
        if not shadow and rule_id in (None, version.rule)
    }
    if rule_id and not documents:  # it may be deployed, or enabled again, while the suppression lasts
        documents[rule_id] = (await rule_versions.history(by, rule_id))[-1].document
    return {
        rule: document["action"]
        for rule, document in documents.items()
        if document.get("realtime") and document.get("action") in ("block", "review", "allow")
    }


async def create(
    by: Requester,
    party_type: str,
    party: str,
    *,
    expires_at: datetime,
    starts_at: datetime | None = None,
    rule: str | None = None,
    alerts_only: bool = False,
) -> Suppression:
    """It has no effect until someone else approves it."""
    by.require("casework")
    require_one_of(PARTY_KINDS, party_type=party_type)
    ref = reference_in(by.workspace, checked_text("party", party))
    rule = (await deployment.find(by, rule)).rule if rule else None
    by.require_reason()
    now = datetime.now(UTC)
    starts_at = parse_time("from", (starts_at or now).isoformat(), by.workspace.timezone)
    expires_at = parse_time("until", expires_at.isoformat(), by.workspace.timezone)
    if expires_at <= max(now, starts_at):
        raise UsageError(*with_fields("{until} must be in the future, and later than {from}"))
    if party_type == "counterparty" and not identifier_key(ref, by.workspace.country):
        raise UsageError(f"{ref!r} has no letter or digit, so it identifies no counterparty")
    terms = {"party_type": party_type, "party": ref, "rule": rule, "alerts_only": alerts_only}
    period = {"starts_at": starts_at, "expires_at": expires_at}
    new_id = uuid4()
    async with by.transaction():
        origin = {"id": new_id, **msgspec.structs.asdict(by.actor)}
        await by.execute(SQL["create"], **terms, **period, **origin)
        await audit.record(by, "suppression.create", new_id, after=terms | period)
    return await show_suppression(by, str(new_id))


async def approve(by: Requester, id: str) -> Suppression:
    """Approve someone else's suppression."""
    by.require("approve")
    async with changing_setup(by):
        before = await show_suppression(by, id)
        if before.status != "pending":
            raise Conflict(f"suppression {before.id} is {before.status}, not waiting for approval")
        author = four_eyes.Person(before.author, before.author_login, before.author_is_verified)
        if by.workspace.four_eyes:
            await four_eyes.require_second_person(by, author, "created this suppression")
        elif author.has_name(by.actor.name):
            raise Forbidden(f"{before.author!r} created this suppression, so someone else must approve it")
        await by.execute(SQL["approve"], id=before.id, approver=by.actor.name)
        return await _audited(by, "suppression.approve", before)


async def revoke(by: Requester, id: str) -> Suppression:
    """End a suppression now, or turn down one that waits for approval."""
    by.require("casework")
    async with changing_setup(by):
        before = await show_suppression(by, id)
        if before.status in ("revoked", "expired"):
            raise Conflict(f"suppression {before.id} is already {before.status}")
        await by.execute(SQL["revoke"], id=before.id)
        return await _audited(by, "suppression.revoke", before)


async def _audited(by: Requester, action: str, before: Suppression) -> Suppression:
    after = await show_suppression(by, str(before.id))
    statuses = {"status": before.status}, {"status": after.status}
    await audit.record(by, action, before.id, *statuses)
    return after


async def show_suppression(by: Requester, id: str) -> Suppression:
    wanted = await rows.find_id(by.conn, by.workspace.id, "suppressions", "suppression", id)
    if found := await list_suppressions(by, SuppressionFilter(id=wanted)).first():
        return found
    raise NotFound(f"{by.workspace.name} has no suppression {wanted}; see ", Action("suppressions list"))
