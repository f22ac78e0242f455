"""Takes transactions and account events to the topic."""

from functools import partial
from itertools import compress

from speculapro.base.errors import UserError
from speculapro.records.identity import identity_of
from speculapro.records.lifecycle import Verdict
from speculapro.records.model import Record
from speculapro.roles.api.answers import Duplicate, Receipt
from speculapro.roles.api.backend import OUTAGES, Backend, cause_of, unavailable
from speculapro.roles.api.bodies import Submitted
from speculapro.roles.api.workspaces import NotLoaded
from speculapro.web import waiting
from speculapro.workspace.access.keys import Caller
from speculapro.workspace.stored_payments import StoredPayments, find_payments

STEP_LIMIT_S = 5.0
_REDIS_LIMIT_S = 0.5


async def accept(backend: Backend, caller: Caller, sent: list[Submitted]) -> Receipt:
    # Without PostgreSQL a stored record could be counted again, so its failure refuses the request.
    deadline = waiting.now() + STEP_LIMIT_S
    stored = await waiting.finish_by(_stored_payments(backend, caller, sent), deadline)
    new, duplicates, repeats = _sift(sent, stored, backend.remembered_ms)
    lifting = await _may_lift_blocks(backend, caller, repeats) if repeats else []
    messages = [each.message for each in (*lifting, *new)]
    try:
        await backend.outbox.make_room(messages)
        failure = await backend.outbox.send(messages)
    except UserError as error:
        failure = str(error)
    if failure:
        backend.warn(caller, "api: Kafka did not confirm", err=failure)
        raise unavailable("Kafka did not confirm the records")
    events = [each.record for each in new if each.record.direction == "event" and not each.record.backfill]
    applied = not events or await _try_to_apply(backend, caller, events)
    return Receipt(len(new), len(duplicates), duplicates, degraded=not applied)


async def _stored_payments(backend: Backend, caller: Caller, sent: list[Submitted]) -> StoredPayments:
    async with backend.session(caller) as conn:
        workspace = await backend.confirm(conn, caller)
        return await find_payments(conn, workspace, [each.record for each in sent])


def _sift(
    sent: list[Submitted], stored: StoredPayments, remembered_ms: float
) -> tuple[list[Submitted], list[Duplicate], list[Submitted]]:
    """The last are repeats of completed payments that have no stored update, and that Redis still knows."""
    new, duplicates, repeats = [], [], []
    for index, each in enumerate(sent):
        identity, verdict = identity_of(each.record), stored.take(each.record)
        if verdict.is_new:
            new.append(each)
            continue
        duplicates.append(Duplicate(index, *identity, differs=verdict is Verdict.CONFLICT))
        known = stored.known.get(identity) if verdict is Verdict.DUPLICATE else None
        is_recent = known and each.record.received_ms <= known.received_ms + remembered_ms
        if known and is_recent and each.record.status == "completed" and not known.is_updated:
            repeats.append(each)
    return new, duplicates, repeats


async def _may_lift_blocks(backend: Backend, caller: Caller, repeats: list[Submitted]) -> list[Submitted]:
    """PostgreSQL may not have heard of a block yet. If there was none, the workers pass these over."""
    asking = backend.store.were_adjusted(
        backend.workspaces[caller].workspace, [each.record for each in repeats]
    )
    try:
        return list(compress(repeats, await waiting.finish_by(asking, waiting.now() + _REDIS_LIMIT_S)))
    except OUTAGES:
        return repeats


async def _try_to_apply(backend: Backend, caller: Caller, events: list[Record]) -> bool:
    """Kafka has them already, so the stream applies any that this does not."""
    try:
        await waiting.finish_by(_apply(backend, caller, events), waiting.now() + STEP_LIMIT_S)
    except (*OUTAGES, NotLoaded) as error:
        backend.note_degraded(caller, cause_of(error), error)
        return False
    return True


async def _apply(backend: Backend, caller: Caller, events: list[Record]) -> None:
    # The stream may have counted them by now, but remembers that for longer than this can take.
    async with backend.session(caller) as conn:
        await backend.confirm(conn, caller)
    await backend.with_setup(caller, partial(backend.read, caller, events, count=True))
