"""What the API answers. The OpenAPI document is generated from these types."""

from typing import Annotated, Any, Literal
from uuid import UUID

import msgspec
from msgspec import Meta

from speculapro.engine.evaluator import Outcome
from speculapro.records.hit import Value
from speculapro.web import problems
from speculapro.web.problems import Refusal

MAX_BODY_BYTES = 4 * 1024 * 1024
MAX_RECORDS = 1000

Cause = Literal["postgres", "redis", "deadline", "tallies_lost", "rule_error", "error"]
_BY_STRICTNESS = ("allow", "review", "block")


class Duplicate(msgspec.Struct):
    """A record that was passed over, because its identity is stored or came earlier in the request."""

    index: int
    external_id: str
    direction: str
    differs: Annotated[bool, Meta(description="It is another payment than the first, and needs its own ID.")]


class Receipt(msgspec.Struct):
    """Kafka has every accepted record."""

    accepted: int
    duplicates: int
    duplicate_records: list[Duplicate]
    degraded: Annotated[
        bool, Meta(description="Account events could not be applied at once; the stream will apply them.")
    ] = False


class Reason(msgspec.Struct):
    """A real-time rule that the payment hit."""

    id: Annotated[UUID, Meta(description="The ID under which the stream records this hit.")]
    rule: str
    version: int
    action: str
    severity: str
    score: int
    features: dict[str, Value]
    inputs: dict[str, Any]


class Decision(msgspec.Struct):
    """What to do with a payment, and why."""

    external_id: str
    decision: Annotated[str, Meta(extra_json_schema={"enum": list(_BY_STRICTNESS)})]
    score: Annotated[int, Meta(description="The sum of the hits' scores.")]
    hits: list[Reason]
    degraded: bool = False
    degraded_reason: Cause | None = None
    skipped_rules: Annotated[list[str], Meta(description="Rules that failed, and so had no say.")] = []

    def at_least(self, fallback: str, cause: Cause) -> "Decision":
        """Degraded, and no milder than the fall-back. No missing rule could outweigh an `allow` hit."""
        is_allowed = any(hit.action == "allow" for hit in self.hits)
        decision = "allow" if is_allowed else max(self.decision, fallback, key=_BY_STRICTNESS.index)
        return msgspec.structs.replace(self, decision=decision, degraded=True, degraded_reason=cause)


class Problem(problems.Problem):
    """Why a request was refused."""

    answer: Annotated[
        Decision | None, Meta(description="The decision, if only its delivery to Kafka failed.")
    ] = None


def unauthorised() -> Refusal:
    return Refusal(
        401,
        "unauthorized",
        "send `Authorization: Bearer KEY`, with a live key from `speculapro keys create`"
        " that is not a user's",
    )


def too_large() -> Refusal:
    return Refusal(413, "too_large", f"the body is over {MAX_BODY_BYTES >> 20} MiB; send it in parts")


def decision_from(external_id: str, outcome: Outcome) -> Decision:
    """The strongest action decides, unless a rule allows. Shadow and suppressed hits have no say."""
    reasons = [
        Reason(hit.id, hit.rule, hit.version, hit.action, hit.severity, hit.score, hit.features, hit.inputs)
        for hit in outcome.hits
        if hit.has_say
    ]
    actions = {reason.action for reason in reasons}
    decision = next((action for action in ("allow", "block", "review") if action in actions), "allow")
    reasons.sort(key=lambda reason: (reason.action != decision, -reason.score, reason.rule))
    skipped = sorted({error.rule for error in outcome.errors if not error.shadow})
    return Decision(
        external_id, decision, sum(each.score for each in reasons), reasons, skipped_rules=skipped
    )
