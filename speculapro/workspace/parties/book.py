"""How imported details and first sightings make the parties that rules read. No I/O."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import UTC, date, datetime
from operator import attrgetter
from typing import Any

import msgspec

from speculapro.records.entities import ENTITIES, PARTY_KINDS
from speculapro.records.fingerprint import fingerprint
from speculapro.records.model import Counterparty, Record, Workspace
from speculapro.records.party import Parties, Party
from speculapro.workspace.parties.links import NEVER_SEEN, Sighted, join, links_of

# Shared by every placeholder, to keep them small. Rules never change a party.
_NO_DESIGNATIONS: list[str] = []
_NO_ATTRIBUTES: dict[str, Any] = {}


class Designation(msgspec.Struct, frozen=True, omit_defaults=True):
    name: str
    starts_at: datetime | None = None
    ends_at: datetime | None = None
    source: str = ""  # the import that gave it, if that had a name

    def in_force(self, now: datetime) -> bool:
        return (self.starts_at or now) <= now and (self.ends_at is None or now < self.ends_at)


class Details(msgspec.Struct, kw_only=True, omit_defaults=True):
    """What has been imported about a party."""

    label: str = ""  # a counterparty as the file named it; its reference is a fingerprint
    name: str = ""
    segment: str = ""
    birth_date: date | None = None
    nationality: str = ""
    risk_rating: str = ""
    kyc_level: str = ""
    opened_at: datetime | None = None
    designations: list[Designation] = []
    attributes: dict[str, Any] = {}

    @property
    def names(self) -> list[str]:
        """Before parties had a name, files gave it as an attribute."""
        given = (self.name, self.attributes.get("name"), self.attributes.get("full_name"))
        return list(dict.fromkeys(each for each in given if each and isinstance(each, str)))

    def next_change(self, now: datetime) -> datetime | None:
        """When a designation next starts or ends."""
        times = (time for each in self.designations for time in (each.starts_at, each.ends_at))
        return min((time for time in times if time and time > now), default=None)


KnownParty = tuple[str, str, datetime | None, Details | None]  # kind, reference, first sighting, details


class Update(msgspec.Struct):
    """What a file says of a party: only the fields that it has. An attribute of None is removed."""

    kind: str
    ref: str
    fields: dict[str, Any] = {}
    attributes: dict[str, Any] = {}
    source: str = ""  # whose designations it replaces

    def applied_to(self, details: Details | None) -> Details:
        details, fields = details or Details(), self.fields
        if "designations" in fields:
            kept = [each for each in details.designations if each.source != self.source]
            given = [msgspec.structs.replace(each, source=self.source) for each in fields["designations"]]
            fields = fields | {"designations": sorted(kept + given, key=attrgetter("source"))}
        merged = details.attributes | self.attributes
        attributes = {name: value for name, value in merged.items() if value is not None}
        return msgspec.structs.replace(details, **fields, attributes=attributes)


def make_party(details: Details | None, first_seen: datetime, now: datetime) -> Party:
    if details is None:
        return Party(known_since=first_seen, designations=_NO_DESIGNATIONS, attributes=_NO_ATTRIBUTES)
    in_force = sorted({each.name for each in details.designations if each.in_force(now)})
    return Party(
        known_since=details.opened_at or first_seen,
        is_placeholder=False,
        name=details.name,
        segment=details.segment,
        birth_date=details.birth_date.isoformat() if details.birth_date else "",
        nationality=details.nationality,
        risk_rating=details.risk_rating,
        kyc_level=details.kyc_level,
        designations=in_force or _NO_DESIGNATIONS,
        attributes=details.attributes or _NO_ATTRIBUTES,
    )


def sightings(
    records: Sequence[Record], kinds: Iterable[str] = PARTY_KINDS
) -> dict[str, dict[str, datetime]]:
    """For each kind, the references in these records and the earliest time of each."""
    latest_first = sorted(records, key=attrgetter("occurred_ms"), reverse=True)
    times = [record.occurred_at for record in latest_first]
    seen = {
        kind: dict(zip(map(ENTITIES[kind].reference, latest_first), times, strict=True)) for kind in kinds
    }
    for references in seen.values():
        references.pop("", None)
    return seen


def broader_refs(workspace: Workspace, counterparty: Counterparty) -> list[str]:
    """A counterparty imported without a name or provider stands for all that share what it does give."""
    if not counterparty.identifier:
        return []
    shapes = ((counterparty.provider, ""), ("", counterparty.name), ("", ""))
    refs = dict.fromkeys(fingerprint(workspace, counterparty.identifier, *shape) for shape in shapes)
    return [ref for ref in refs if ref and ref != counterparty.fingerprint]


def most_specific(imported: Iterable[Details | None]) -> Details | None:
    """Of a counterparty's own row and its broader ones. No row hides what a named source says of it."""
    rows = filter(None, imported)
    first = next(rows, None)
    if first and (named := [each for broader in rows for each in broader.designations if each.source]):
        return msgspec.structs.replace(first, designations=list(dict.fromkeys(first.designations + named)))
    return first


class PartyBook:
    """A workspace's parties in memory, for backtests. It answers as `lookup.look_up` does."""

    def __init__(self, workspace: Workspace, details: Iterable[Update] = ()) -> None:
        self._workspace = workspace
        self._now = datetime.now(UTC)
        self._details: dict[str, dict[str, Details]] = {kind: {} for kind in PARTY_KINDS}
        self._first_seen: dict[str, dict[str, datetime]] = {kind: {} for kind in PARTY_KINDS}
        self._parties: dict[str, dict[str, Party]] = {kind: {} for kind in PARTY_KINDS}
        self.has_met_imported = False
        self.update(details)

    def update(self, updates: Iterable[Update]) -> None:
        """Call before the first `look_up`."""
        for each in updates:
            self._details[each.kind][each.ref] = each.applied_to(self._details[each.kind].get(each.ref))

    def add_stored(self, kind: str, ref: str, first_seen: datetime | None, details: Details | None) -> None:
        if first_seen:
            self._first_seen[kind][ref] = first_seen
        if details:
            self._details[kind][ref] = details

    def look_up(self, records: Sequence[Record], kinds: Iterable[str] = PARTY_KINDS) -> Parties:
        found = {}
        for kind, seen in sightings(records, kinds).items():
            parties, first_seen, details = self._parties[kind], self._first_seen[kind], self._details[kind]
            due = {ref: at for ref, at in seen.items() if ref not in parties or at < first_seen[ref]}
            broader = self._broader_details(records, due) if kind == "counterparty" and details else {}
            for ref, at in due.items():
                first_seen[ref] = min(at, first_seen.get(ref, at))
                parties[ref] = make_party(broader.get(ref) or details.get(ref), first_seen[ref], self._now)
                self.has_met_imported |= not parties[ref].is_placeholder
            found[kind] = {ref: parties[ref] for ref in seen}
        links = links_of(self._workspace, records, found, bool(self._details["counterparty"]))
        others = {other for link in links for other in link.others}
        return join(self._workspace, found, links, {other: self._peek(*other) for other in others})

    async def find(self, records: Sequence[Record]) -> Parties:
        """As a `LookUp`."""
        return self.look_up(records)

    def _peek(self, kind: str, ref: str) -> Sighted:
        """A party that the records need not name, and that this does not count as seen."""
        first_seen = self._first_seen[kind].get(ref, NEVER_SEEN)
        party = self._parties[kind].get(ref) or make_party(
            self._details[kind].get(ref), first_seen, self._now
        )
        self.has_met_imported |= not party.is_placeholder
        return first_seen, party

    def known(self) -> Iterator[KnownParty]:
        for kind in PARTY_KINDS:
            first_seen, details = self._first_seen[kind], self._details[kind]
            for ref in first_seen.keys() | details.keys():
                yield kind, ref, first_seen.get(ref), details.get(ref)

    def name_of(self, kind: str, ref: str) -> str:
        return details.name if (details := self._details[kind].get(ref)) else ""

    def imported_customers(self) -> Collection[str]:
        return self._details["customer"].keys()

    def _broader_details(self, records: Sequence[Record], due: Iterable[str]) -> dict[str, Details | None]:
        counterparties = {r.counterparty.fingerprint: r.counterparty for r in records if r.counterparty}
        imported = self._details["counterparty"]
        return {
            ref: most_specific(map(imported.get, (ref, *broader_refs(self._workspace, counterparties[ref]))))
            for ref in due
        }
