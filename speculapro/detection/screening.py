"""Screens customers against the lists, and raises alerts for new designations. A worker's child runs it."""

import time
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any
from uuid import UUID

import msgspec

from speculapro.base.errors import Conflict
from speculapro.casework.case_actions import whose_alerts
from speculapro.casework.record import record_hits
from speculapro.cel.inputs import MATCH_OF
from speculapro.detection.serving import serve_on_postgres
from speculapro.engine.hits import derived_id
from speculapro.names.entries import MAX_NAME_CHARS
from speculapro.names.watchlist import Watchlist
from speculapro.records.hit import Hit
from speculapro.rules import built_in
from speculapro.services.postgres import rows
from speculapro.services.postgres.connect import connect
from speculapro.services.postgres.sql import load_queries
from speculapro.workspace import registry
from speculapro.workspace.access.requester import Requester
from speculapro.workspace.parties.book import Details
from speculapro.workspace.parties.names import counterparties_with, known_parties
from speculapro.workspace.screening import loading

SQL = load_queries(__file__)
_PARTIES_AT_ONCE = 1000
_TURN_S = 60  # after which other workspaces get theirs


class Order(msgspec.Struct):
    db_url: str
    workspace: str


class Screening:
    """Each step is one transaction, with its hits and its progress, so a kill loses and repeats nothing."""

    def __init__(self, by: Requester) -> None:
        self._by = by
        self._loaded: dict[str, Watchlist] = {}  # held, so that the next step need not build them again
        self.hits = 0

    async def step(self) -> bool:
        """False if nothing was left to do. Changed parties come before a list's pass."""
        by = self._by
        async with by.transaction():
            changed = await by.fetch_all(rows.untyped, SQL["take_changed"], most=_PARTIES_AT_ONCE)
            states = {each["name"]: each for each in await by.fetch_all(rows.untyped, SQL["lists"])}
            due = [each for each in states.values() if each["due_since"]]
            if not (changed or due):
                return False
            loaded = self._loaded = await loading.load(by.conn, by.workspace, states)
            hits: list[Hit] = []
            for row in changed:
                details = msgspec.convert(row["details"] or {}, Details)
                if row["is_designation"]:
                    hits += await self._designated(row["id"], row["kind"], row["ref"], details)
                else:
                    for name, listed in loaded.items():
                        hits += await self._listed(row["ref"], details, listed, states[name]["threshold"])
            if not changed and (listed_now := loaded.get(due[0]["name"])):
                hits = await self._pass_on(due[0], listed_now)
            if hits:
                about = {"ids": [hit.id for hit in hits], "subjects": [hit.subject for hit in hits]}
                expired = set(await by.fetch_all(lambda id: id, SQL["expired"], **about))
                hits = [hit for hit in hits if hit.id not in expired]
            self.hits += (await record_hits(by.conn, by.workspace, hits)).hits
        return True

    async def _pass_on(self, state: dict[str, Any], listed: Watchlist) -> list[Hit]:
        def customer(ref: str, details: Any) -> tuple[str, Details]:
            return ref, msgspec.convert(details or {}, Details)

        by, hits = self._by, list[Hit]()
        customers = await by.fetch_all(customer, SQL["customers"], **state, most=_PARTIES_AT_ONCE)
        for ref, details in customers:
            hits += await self._listed(ref, details, listed, state["threshold"])
        named = sum(bool(details.names) for _, details in customers)
        await by.execute(
            SQL["advance"],
            **state,
            last=customers[-1][0] if customers else "",
            named=named,
            nameless=len(customers) - named,
            has_ended=len(customers) < _PARTIES_AT_ONCE,
        )
        return hits

    async def _listed(self, ref: str, details: Details, listed: Watchlist, threshold: float) -> list[Hit]:
        """A hit's ID comes from its match's mark, so it comes once each time that its entry is listed."""
        born = details.birth_date.isoformat() if details.birth_date else ""
        found = {
            match.entry: match
            for name in reversed(details.names)
            for match in listed.matches(f"customer {ref}", name[:MAX_NAME_CHARS], born, threshold)
        }
        if not found:
            return []
        hits, params = [], {"list": listed.name, "entries": [*found]}
        added = dict(
            await self._by.fetch_all(lambda entry, added_at: (entry, added_at), SQL["added"], **params)
        )
        for match in sorted(found.values(), key=lambda each: each.score):  # an alert tells of its newest hit
            inputs = {"customer.name": match.query, "customer.birth_date": born, "threshold": threshold}
            inputs |= {f"{MATCH_OF}the name": msgspec.to_builtins(match)}
            if match.entry in added:  # or else it has just been removed
                key = f"{match.mark} {added[match.entry].timestamp()}"
                hits.append(self._hit(built_in.LISTED_CUSTOMER, key, ("customer", ref, ref), inputs))
        return hits

    async def _designated(self, change: UUID, kind: str, ref: str, details: Details) -> list[Hit]:
        now = datetime.now(UTC)
        in_force = [it for it in details.designations if it.name == built_in.SANCTIONED and it.in_force(now)]
        if not in_force:
            return []
        newest = max(in_force, key=lambda each: each.starts_at or now)
        inputs = {"source": newest.source, "from": newest.starts_at, "until": newest.ends_at}
        return [
            self._hit(built_in.NEWLY_SANCTIONED, f"{change} {each}", each, msgspec.to_builtins(inputs))
            for each in await self._subjects(kind, ref)
        ]

    async def _subjects(self, kind: str, ref: str) -> list[tuple[str, str, str]]:
        """A counterparty that nobody has dealt with gives an analyst nothing to look at."""
        by = self._by
        if kind != "counterparty":
            with suppress(Conflict):  # a wallet's account without one owner stands for itself
                kind, ref = await whose_alerts(by, kind, ref)
            return [(kind, ref, ref)]
        [party] = await known_parties(by, [(kind, ref)])
        if by.workspace.wallets and await known_parties(by, [("customer", party.identifier)]):
            return [("customer", party.identifier, party.identifier)]
        same = (
            [party]
            if party.given or not party.identifier
            else await counterparties_with(by, party.identifier)
        )
        return [
            (kind, each.ref, each.identifier or each.display_name)
            for each in same
            if each.given or each.first_seen_at
        ]

    def _hit(self, rule_id: str, key: str, subject: tuple[str, str, str], inputs: dict[str, Any]) -> Hit:
        rule = built_in.built_in(rule_id)
        return Hit(
            id=derived_id(self._by.workspace.id, f"{rule_id} {key}".encode()),
            records=[],
            occurred_at=datetime.now(UTC),
            rule=rule_id,
            version=built_in.VERSION,
            severity=rule.severity,
            action=rule.action,
            score=rule.score,
            shadow=False,
            subject_type=subject[0],
            subject=subject[1],
            subject_name=subject[2],
            features={},
            inputs=inputs,
        )


async def take_turn(order: Order) -> int | None:
    """Returns the number of new hits, or None if another worker has the workspace in hand."""
    async with await connect(order.db_url) as conn:
        by = Requester(conn, await registry.find(conn, order.workspace))
        # If this host dies, the server would otherwise keep the lock for hours.
        await conn.execute(
            "SET idle_in_transaction_session_timeout = '5min'; SET idle_session_timeout = '1min'"
        )
        if not await by.execute(SQL["take_turn"]):
            return None
        screening, until = Screening(by), time.monotonic() + _TURN_S
        while await screening.step() and time.monotonic() < until:
            pass
        return screening.hits


if __name__ == "__main__":
    serve_on_postgres(Order, take_turn)
