"""Takes transactions and account events to the topic."""

from functools import partial

from speculapro.base.errors import UserError
from speculapro.records.identity import Digest, Identity, Match, compare, digest_of, identity_of
from speculapro.records.model import Record
from speculapro.roles.api.answers import Duplicate, Receipt
from speculapro.roles.api.backend import OUTAGES, Backend, cause_of, unavailable
from speculapro.roles.api.bodies import Submitted
from speculapro.roles.api.workspaces import NotLoaded
from speculapro.web import waiting
from speculapro.workspace.access.keys import Caller
from speculapro.workspace.stored_records import find_ids

STEP_LIMIT_S = 5.0


async def accept(backend: Backend, caller: Caller, sent: list[Submitted]) -> Receipt:
    # Without PostgreSQL a stored record could be counted again, so its failure refuses the request.
    stored = await waiting.finish_by(_stored_digests(backend, caller, sent), waiting.now() + STEP_LIMIT_S)
    new, duplicates = _sift(sent, stored)
    messages = [each.message for each in new]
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


async def _stored_digests(backend: Backend, caller: Caller, sent: list[Submitted]) -> dict[Identity, Digest]:
    async with backend.session(caller) as conn:
        workspace = await backend.confirm(conn, caller)
        known = await find_ids(conn, workspace, [each.record for each in sent])
    return {identity: first.digest for identity, first in known.items()}


def _sift(sent: list[Submitted], firsts: dict[Identity, Digest]) -> tuple[list[Submitted], list[Duplicate]]:
    new, duplicates = [], []
    for index, each in enumerate(sent):
        identity, digest = identity_of(each.record), digest_of(each.record)
        if first := firsts.get(identity):
            duplicates.append(Duplicate(index, *identity, differs=compare(first, digest) is Match.CONFLICT))
        else:
            firsts[identity] = digest
            new.append(each)
    return new, duplicates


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
