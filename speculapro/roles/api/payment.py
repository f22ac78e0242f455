"""A request for a decision, on its way through the API's steps."""

import asyncio
from dataclasses import dataclass, field

from speculapro.engine.prepared import Prepared
from speculapro.records.hit import Hit
from speculapro.records.identity import Digest, Identity
from speculapro.records.model import Record
from speculapro.records.party import Parties
from speculapro.roles.api.answers import Decision
from speculapro.web.problems import Fault, Refusal

# None means "go on". An exception is a result like any other, since nobody may be waiting for it any more.
Result = Decision | Exception | None


@dataclass(slots=True, eq=False)
class Payment:
    record: Record
    identity: Identity
    digest: Digest
    deadline: float
    is_on_topic: bool = False  # PostgreSQL knows it, so it needs no publishing
    is_answered: bool = False  # PostgreSQL has its answer
    was_blocked: bool = False  # it may have been, by an answer that PostgreSQL does not have
    parties: asyncio.Future[Parties] | None = None  # looked up while Kafka is confirming
    party_kinds: object = None  # those that `parties` covers
    counted_with: Prepared | None = None  # once it is in the tallies
    decision: Decision | None = None  # of the rules, even if a later step fails
    unsaved_hits: list[Hit] = field(default_factory=list)


def conflict() -> Refusal:
    return _taken(
        "conflict", "was used for a payment with other details; a new status goes to /v1/transactions"
    )


def duplicate() -> Refusal:
    return _taken("duplicate", "is already counted, and can no longer be decided on")


def _taken(code: str, reason: str) -> Refusal:
    return Refusal(409, code, f"external_id: {reason}", faults=[Fault(reason, "external_id")])
