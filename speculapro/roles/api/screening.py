"""Before a payment is published: finds those that must be refused, or that have been answered before."""

import msgspec

from speculapro.records.identity import Digest, Match, compare
from speculapro.records.model import Workspace
from speculapro.roles.api.answers import Decision
from speculapro.roles.api.backend import Backend
from speculapro.roles.api.batching import Pending
from speculapro.roles.api.payment import conflict, duplicate
from speculapro.services.postgres.connect import Connection
from speculapro.services.postgres.sql import as_json, load_queries
from speculapro.web import waiting
from speculapro.workspace.access.keys import Caller
from speculapro.workspace.parties.lookup import Imports
from speculapro.workspace.stored_records import Known, complete_digests

SQL = load_queries(__file__)
_decode_decision = msgspec.json.Decoder(Decision).decode


async def screen(backend: Backend, caller: Caller, batch: Pending) -> None:
    """Settles each payment with a refusal, its earlier answer, or None. Writes nothing to Redis."""
    payments, deadline = list(batch), max(payment.deadline for payment in batch)
    records, assumed = [each.record for each in payments], backend.workspaces[caller].workspace
    # Both servers are asked at once. What PostgreSQL knows holds even if Redis never answers.
    asking_redis = waiting.start(backend.store.conflicts(assumed, records), deadline)
    async with backend.session(caller) as conn:
        workspace, imports = await _recall(backend, conn, caller, batch)
        if not batch:
            return
        prepared = await backend.workspaces.prepared(conn, caller)
    differing = await (asking_redis if workspace == assumed else backend.store.conflicts(workspace, records))
    for payment, differs in zip(payments, differing, strict=True):
        if differs and payment in batch:
            # Where PostgreSQL has found it the same, it was counted at another rate.
            batch.settle(payment, duplicate() if payment.is_on_topic else conflict())
    if passed := list(batch):
        looking_up = backend.look_up(caller, prepared, [each.record for each in passed], imports)
        parties = waiting.start(looking_up, deadline)
        for payment in passed:
            payment.parties, payment.party_kinds = parties, prepared.evaluator.realtime_party_kinds
            batch.settle(payment, None)


async def _recall(
    backend: Backend, conn: Connection, caller: Caller, batch: Pending
) -> tuple[Workspace, Imports]:
    payments = list(batch)
    identities = as_json([payment.identity for payment in payments])
    params = {"workspace": caller.workspace_id, "digest": caller.digest, "identities": identities}
    rows = await (await conn.execute(SQL["recall"], params)).fetchall()
    workspace = await backend.at_generation(conn, caller, rows[0][0] if rows else None)
    stored = {
        payment.identity: Known(Digest(*row[9:13]), row[4])
        for payment, row in zip(payments, rows, strict=True)
        if row[4] is not None
    }
    await complete_digests(conn, workspace, [payment.record for payment in payments], stored)
    for payment, row in zip(payments, rows, strict=True):
        answer, known = row[3], stored.get(payment.identity)
        if (first := _first(Digest(*row[5:9]) if answer else None, known and known.digest)) is None:
            continue
        payment.is_on_topic, payment.is_answered = True, bool(answer)
        payment.was_blocked = row[13]
        if compare(first, payment.digest) is not Match.REPEAT:
            batch.settle(payment, conflict())
        elif answer:
            batch.settle(payment, _decode_decision(answer))
        elif known and payment.record.received_ms > known.received_ms + backend.remembered_ms:
            batch.settle(payment, duplicate())
    return workspace, Imports(*rows[0][1:3])


def _first(decided: Digest | None, stored: Digest | None) -> Digest | None:
    """The payment that was decided on. If its digest has only `content`, the stored record has the rest."""
    if decided and stored and decided == Digest(stored.content):
        return stored
    return decided or stored
