"""One party can be stored as several kinds. This finds them, and joins what is known of each. No I/O."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from functools import lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from speculapro.records.fingerprint import fingerprint
from speculapro.records.model import Counterparty, Record, Workspace
from speculapro.records.party import Parties, Party, counterparty_key
from speculapro.records.wallets import is_wallet, possible_customer

NEVER_SEEN = datetime.max.replace(tzinfo=UTC)
_ALWAYS = datetime.min.replace(tzinfo=UTC)
_RATINGS = {"low": 1, "medium": 2, "high": 3}

_fingerprint = lru_cache(65536)(fingerprint)

PartyKey = tuple[str, str]  # its kind and its reference
Sighted = tuple[datetime, Party]  # with the time of its first record


class Link(NamedTuple):
    own: PartyKey
    key: str  # under which rules find the whole
    others: list[PartyKey]


def links_of(
    workspace: Workspace, records: Sequence[Record], found: Parties, has_counterparties: bool
) -> list[Link]:
    """`has_counterparties` says that some have been imported."""
    links = []
    if "counterparty" in found:
        others = {c for r in records if (c := r.counterparty) and (c.customer or workspace.wallets)}
        for other in others:
            if same := behind_counterparty(workspace, other, has_counterparties):
                links.append(Link(("counterparty", other.fingerprint), counterparty_key(other), same))
    if workspace.wallets:
        for kind in ("customer", "account"):
            for ref in found.get(kind, ()):
                if same := same_wallet(workspace, kind, ref, has_counterparties):
                    links.append(Link((kind, ref), ref, same))
    return links


def behind_counterparty(
    workspace: Workspace, other: Counterparty, has_counterparties: bool = True
) -> list[PartyKey]:
    """The customer that it may be comes first. Naming one hides nothing that is known of its number."""
    if not (ref := possible_customer(workspace, other)):
        return []
    same = [("customer", ref), *same_wallet(workspace, "customer", ref, has_counterparties)]
    if other.identifier != ref and is_wallet(workspace, other.identifier):
        same += [("customer", other.identifier), ("account", other.identifier)]
    return same


def same_wallet(workspace: Workspace, kind: str, ref: str, has_counterparties: bool = True) -> list[PartyKey]:
    """What else a customer or an account is, if its reference is a wallet's number."""
    if not is_wallet(workspace, ref):
        return []
    twin = ("account" if kind == "customer" else "customer", ref)
    return [twin, ("counterparty", _fingerprint(workspace, ref))] if has_counterparties else [twin]


def join(
    workspace: Workspace, found: Parties, links: list[Link], known: Mapping[PartyKey, Sighted]
) -> Parties:
    """Puts each link's whole party in `found`. `known` has the others that the links name."""
    wholes = []
    for (kind, ref), key, others in links:
        whole = found[kind][ref]
        for other in others:
            # Having been paid, perhaps while it was on another network, does not make a wallet older.
            if other[0] != "counterparty" or not known[other][1].is_placeholder:
                whole = joined(workspace, whole, known[other][1])
        if kind == "counterparty" and workspace.wallets:
            first_seen, customer = known[others[0]]
            whole = replace(whole, customer_since=first_seen if customer.is_placeholder else _ALWAYS)
        wholes.append((kind, key, whole))
    for kind, key, whole in wholes:
        found[kind][key] = whole
    return found


def joined(workspace: Workspace, own: Party, other: Party) -> Party:
    """Every designation and the higher rating. Otherwise `other` only fills in what `own` lacks."""
    if workspace.wallets and other.known_since < own.known_since:
        own = replace(own, known_since=other.known_since)
    if other.is_placeholder:
        return own
    whole = replace(
        own,
        name=own.name or other.name,
        segment=own.segment or other.segment,
        birth_date=own.birth_date or other.birth_date,
        nationality=own.nationality or other.nationality,
        risk_rating=higher_rating(own.risk_rating, other.risk_rating),
        designations=sorted({*own.designations, *other.designations}),
    )
    if workspace.wallets:
        whole.is_placeholder = False
        whole.kyc_level = own.kyc_level or other.kyc_level
        whole.attributes = other.attributes | own.attributes
    return whole


def higher_rating(own: str, other: str) -> str:
    """A word of the user's own, such as prohibited, is never hidden by one of the usual three."""
    return max(own, other, key=lambda rating: _RATINGS.get(rating, len(_RATINGS) + 1) if rating else 0)
