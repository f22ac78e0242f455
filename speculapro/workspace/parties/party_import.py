"""Stores what a file says of parties, and shows what is stored."""

from collections.abc import Iterable, Iterator
from datetime import UTC, date, datetime
from itertools import groupby
from typing import Any

import msgspec

from speculapro.base.errors import Field, Invalid, Message, UsageError, require_filter_in, with_fields
from speculapro.cel.printer import field_path
from speculapro.features.definitions import Feature
from speculapro.features.expressions import key_of
from speculapro.records.entities import PARTY_KINDS
from speculapro.services.postgres.listing import Listing
from speculapro.services.postgres.sql import as_json, load_queries
from speculapro.workspace import audit
from speculapro.workspace.access.requester import Requester
from speculapro.workspace.parties.book import Details, Update
from speculapro.workspace.parties.designations import spelled
from speculapro.workspace.parties.lookup import read_stored
from speculapro.workspace.rules import deployment, warm_up
from speculapro.workspace.screening import pending

SQL = load_queries(__file__)
_PARTIES_PER_STEP = 2000


class ListedParty(msgspec.Struct, kw_only=True):
    kind: str
    ref: str
    name: str
    is_placeholder: bool
    risk_rating: str
    kyc_level: str
    opened_at: datetime | None
    designations: list[str]
    attributes: dict[str, Any]
    first_seen_at: datetime | None
    segment: str
    birth_date: date | None
    nationality: str
    designation_sources: dict[str, list[str]]  # by designation, for those that a named source gave


class PartyFilter(msgspec.Struct, kw_only=True):
    kind: str | None = None


class Imported(msgspec.Struct):
    new: int = 0
    filled_in: int = 0  # placeholders until now
    changed: int = 0
    unchanged: int = 0
    lifted: dict[str, int] = {}  # how many parties lost each designation that was in force, or was to be
    unlisted: int = 0  # parties that the file lacks, and that keep this source's designations
    held_by_others: int = 0  # parties that the file clears, and that keep another source's designations
    stale_rules: list[str] = []  # with a feature that counted records under details that have now changed


async def import_parties(by: Requester, updates: Iterable[Update], *, replace: bool = False) -> Imported:
    """All or none, of one source. `replace` also lifts its designations from parties that are left out."""
    by.require("write_rules")
    counts, updates, changed = Imported(), list(updates), set[str]()
    source = next((each.source for each in updates if "designations" in each.fields), None)
    if replace and source is None:
        raise Invalid(Field("replace"), " needs a file with at least one party, and with designations")
    if replace and not source:
        raise UsageError(*with_fields("{replace} needs {source}, to say whose designations to lift"))
    async with by.transaction():
        await by.execute(SQL["take_turn"])
        unlisted = await _unlisted(by, source, updates) if source else []
        counts.unlisted = 0 if replace else len(unlisted)
        # The order in which workers lock the same rows.
        ordered = sorted(updates + unlisted * replace, key=lambda update: (update.kind, update.ref))
        for kind, group in groupby(ordered, lambda update: update.kind):
            of_kind = list(group)
            for start in range(0, len(of_kind), _PARTIES_PER_STEP):
                changed |= await _store(by, kind, of_kind[start : start + _PARTIES_PER_STEP], counts)
        if counts.unchanged < len(ordered):
            has_counterparties = any(update.kind == "counterparty" for update in ordered)
            await by.execute(SQL["advance"], has_counterparties=has_counterparties)
        if changed:
            counts.stale_rules = await _restart_readers(by, changed)
    return counts


async def _restart_readers(by: Requester, changed: set[str]) -> list[str]:
    """The features that read these details warm up again. Gives their rules."""
    running, _ = await deployment.load_deployed_in_thread(by)
    stale = [
        (each.rule.id, feature)
        for each in running
        for feature in each.rule.features.values()
        if feature.party_kinds and _reads_any(feature, changed, by.workspace.wallets)
    ]
    await warm_up.restart(by.conn, by.workspace, (feature for _, feature in stale))
    return sorted({rule for rule, _ in stale})


def _reads_any(feature: Feature, changed: set[str], wallets: bool) -> bool:
    for path in (path for each in (*feature.by, feature.of) if each for path in each.reads):
        kind, _, field = path.partition(".")
        if kind in PARTY_KINDS and path != "counterparty.name":
            # One party can be read with the details of another that is the same person.
            kinds = PARTY_KINDS if wallets or kind == "counterparty" else (kind,)
            if any(f"{each}.{field}" in changed for each in kinds):
                return True
    return False


def _differences(kind: str, old: Details, new: Details) -> Iterator[str]:
    """As a rule names them."""
    yield from (
        f"{kind}.{name}" for name in old.__struct_fields__ if getattr(old, name) != getattr(new, name)
    )
    for name in old.attributes.keys() | new.attributes.keys():
        if key_of(old.attributes.get(name)) != key_of(new.attributes.get(name)):
            yield field_path(f"{kind}.attributes", name)


async def _unlisted(by: Requester, source: str, updates: list[Update]) -> list[Update]:
    """What would lift the source's designations from the parties that its file lacks."""
    listed = {(each.kind, each.ref) for each in updates}
    designated = await by.fetch_all(lambda kind, ref: (kind, ref), SQL["designated_by"], source=source)
    return [
        Update(*party, {"designations": []}, source=source) for party in designated if party not in listed
    ]


def _standing(details: Details, now: datetime) -> set[str]:
    return {each.name for each in details.designations if not each.ends_at or now < each.ends_at}


async def _store(by: Requester, kind: str, updates: list[Update], counts: Imported) -> set[str]:
    """Gives the details that it changed, of parties that have records."""
    stored = await read_stored(by.conn, by.workspace, kind, [update.ref for update in updates])
    before, after, changed, now = {}, {}, set[str](), datetime.now(UTC)
    for update in updates:
        first_seen, old = stored.get(update.ref, (None, None))
        new = update.applied_to(old)
        counts.held_by_others += update.fields.get("designations") == [] and bool(_standing(new, now))
        if old is None:
            counts.filled_in += update.ref in stored
            counts.new += update.ref not in stored
        elif as_json(old) == as_json(new):  # as text, since to Python true and 1 are equal
            counts.unchanged += 1
            continue
        else:
            counts.changed += 1
            before[update.ref] = old
            for name in _standing(old, now) - _standing(new, now):
                counts.lifted[name] = counts.lifted.get(name, 0) + 1
        after[update.ref] = new
        if first_seen:
            changed.update(_differences(kind, old or Details(), new))
    if after:
        await by.execute(SQL["store"], kind=kind, details=as_json(after))
        await pending.note_changes(by, kind, before, after)
        await audit.record(by, "party.import", kind, before or None, after)
    return changed


def remarks(done: Imported, source: str) -> list[Message]:
    """What an import did, or left undone, that its counts do not tell."""
    said: list[Message] = []
    if lifted := ", ".join(f"{name} from {_parties(count)}" for name, count in sorted(done.lifted.items())):
        remedy = with_fields("; to keep one file from erasing another's designations, give each a {source}")
        said.append((f"lifted {lifted}",) if source else (f"warning: lifted {lifted}", *remedy))
    if done.unlisted:
        kept = f"{source} still designates {_parties(done.unlisted)} that this file lacks"
        said.append((kept, *with_fields("; if the file is its whole list, import it with {replace}")))
    if done.held_by_others:
        said.append(
            (f"another source still designates {_parties(done.held_by_others)} that this file clears",)
        )
    if done.stale_rules:
        stale = (
            f"warning: earlier records stay counted under the old details in {', '.join(done.stale_rules)}"
        )
        said.append((f"{stale}; `speculapro rebuild` counts them under the new ones",))
    return said


def _parties(count: int) -> str:
    return f"{count:,} {'party' if count == 1 else 'parties'}"


def list_parties(by: Requester, wanted: PartyFilter) -> Listing[ListedParty]:
    require_filter_in(PARTY_KINDS, kind=wanted.kind)

    def party(details: object, **columns: Any) -> ListedParty:
        return listed_party(details=msgspec.convert(details, Details | None), **columns)

    return by.listing(party, SQL["list"], ("kind", "ref"), wanted)


def listed_party(kind: str, ref: str, first_seen_at: datetime | None, details: Details | None) -> ListedParty:
    known = details or Details()
    sources: dict[str, list[str]] = {}
    for name, source in sorted({(each.name, each.source) for each in known.designations if each.source}):
        sources.setdefault(name, []).append(source)
    return ListedParty(
        kind=kind,
        ref=ref,
        name=known.name or known.label or ref,
        is_placeholder=details is None,
        risk_rating=known.risk_rating,
        kyc_level=known.kyc_level,
        opened_at=known.opened_at,
        designations=list(dict.fromkeys(map(spelled, known.designations))),
        attributes=known.attributes,
        first_seen_at=first_seen_at,
        segment=known.segment,
        birth_date=known.birth_date,
        nationality=known.nationality,
        designation_sources=sources,
    )
