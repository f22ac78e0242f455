"""Turns a story, as written under `tests`, into records and what each must do."""

import re
from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta
from typing import Any
from uuid import uuid4
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import msgspec

from speculapro.base.errors import Invalid
from speculapro.base.yaml_file import Document, Keys
from speculapro.names.entries import Entry
from speculapro.records.entities import PARTY_KINDS
from speculapro.records.model import Record, Workspace
from speculapro.records.money import exponent
from speculapro.records.normalise import Normaliser
from speculapro.records.party import Party
from speculapro.records.wallets import listed_in, reference_in
from speculapro.records.wire import Unreadable, parse
from speculapro.rules.schema import WrittenParty, WrittenStory

MAX_RECORDS = 10_000
_DEFAULTS = {
    "customer_external_id": "c-1",
    "direction": "out",
    "type": "transfer",
    "amount": "100",
}
_UNIT_S = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_SPAN_PART = r"([0-9]{1,6}) *([dhms]) *"


class Step(msgspec.Struct, frozen=True):
    record: Record
    hit: bool
    features: dict[str, float | list[float]]
    place: str  # file:line


class Story(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    workspace: Workspace  # its own, so that it starts from empty tallies
    steps: tuple[Step, ...]
    params: dict[str, Any]
    lists: dict[str, frozenset[str]]
    watchlists: dict[str, list[Entry]]
    parties: dict[str, Party]  # by kind; a missing one is a placeholder
    customers: dict[str, Party]  # by reference

    def told_of(self, kind: str, ref: str) -> Party | None:
        return (kind == "customer" and self.customers.get(ref)) or self.parties.get(kind)


def read_story(written: WrittenStory, document: Document, index: int) -> Story:
    keys: Keys = ("tests", index)
    if not written.records:
        raise document.error((*keys, "records"), "a story needs at least one record")
    try:
        workspace, start = _workspace(written), _start(written)
        known = {kind: getattr(written, kind) for kind in PARTY_KINDS}
        parties = {kind: _party(party, start) for kind, party in known.items() if party}
        customers = {reference_in(workspace, ref): _party(it, start) for ref, it in written.customers.items()}
    except (Invalid, OverflowError) as error:
        raise document.error(keys, str(error)) from None
    script = _Script(written, workspace, start)
    steps: list[Step] = []
    for position, line in enumerate(written.records):
        place = document.place(*keys, "records", position)
        try:
            steps += script.steps(msgspec.to_builtins(line), place)
        except (Invalid, Unreadable, OverflowError) as error:
            raise Invalid(f"{place}: {error}") from None
    return Story(
        name=written.name,
        workspace=workspace,
        steps=tuple(steps),
        params=written.params,
        lists={name: listed_in(workspace, items) for name, items in written.lists.items()},
        watchlists={
            name: [Entry(entry=str(number), name=each) for number, each in enumerate(names, 1)]
            for name, names in written.watchlists.items()
        },
        parties=parties,
        customers=customers,
    )


class _Script:
    """Keeps the story's clock as its lines are read."""

    def __init__(self, story: WrittenStory, workspace: Workspace, start: datetime) -> None:
        account = {} if story.wallets else {"account_external_id": "a-1"}
        self._defaults = _DEFAULTS | account | msgspec.to_builtins(story.defaults)
        self._normaliser = Normaliser(workspace, b"story")
        self._start = self._now = start
        self._count = 0

    def steps(self, line: dict[str, Any], place: str) -> Iterator[Step]:
        keys = self._defaults | line
        if keys["direction"].lower() == "event":
            keys = {key: keys[key] for key in keys if key in line or key not in ("amount", "counterparty")}
        if isinstance(keys.get("counterparty"), str):
            keys["counterparty"] = {"identifier": keys["counterparty"]}
        repeat, every = keys.pop("repeat", 1), _span("every", keys.pop("every", "1m"))
        hit, features = keys.pop("hit", False), keys.pop("features", {})
        if not 1 <= repeat <= MAX_RECORDS - self._count:
            raise Invalid(f"repeat must be at least 1, and a story has at most {MAX_RECORDS:,} records")
        first = self._start + _span("at", keys.pop("at")) if "at" in keys else self._now
        for number in range(1, repeat + 1):
            self._now = first + every * (number - 1)
            last = number == repeat
            record = self._record(_numbered(keys, str(number)))
            yield Step(record, last if hit == "last" else hit, features if last else {}, place)

    def _record(self, keys: dict[str, Any]) -> Record:
        self._count += 1
        wire = {"external_id": f"t-{self._count}", "occurred_at": self._now} | keys
        received_ms = int(self._now.timestamp() * 1000)
        return self._normaliser.record(parse(msgspec.json.encode(wire), "story"), received_ms)


def _numbered(value: Any, number: str) -> Any:
    if isinstance(value, dict):
        return {key: _numbered(inner, number) for key, inner in value.items()}
    return value.replace("{n}", number) if isinstance(value, str) else value


def _span(key: str, text: str) -> timedelta:
    if not re.fullmatch(rf"0|[-+]?({_SPAN_PART})+", text):
        raise Invalid(f"{key} {text!r} is not a span of time like 90m, 1d2h or -30d")
    seconds = sum(int(number) * _UNIT_S[unit] for number, unit in re.findall(_SPAN_PART, text))
    return timedelta(seconds=-seconds if text.startswith("-") else seconds)


def _workspace(story: WrittenStory) -> Workspace:
    if story.wallets and not story.country:
        raise Invalid("wallets needs country, such as GH, to read local phone numbers")
    identity = uuid4()
    return Workspace(
        id=identity,
        name=f"story-{identity.hex}",
        currency=story.currency.upper(),
        exponent=exponent(story.currency),
        timezone=story.timezone,
        country=story.country.upper(),
        wallets=story.wallets,
        events_set_profile=story.events_set_profile,
    )


def _start(story: WrittenStory) -> datetime:
    try:
        zone = ZoneInfo(story.timezone)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise Invalid(f"timezone {story.timezone!r} is not a name like Africa/Accra") from None
    try:
        start = datetime.fromisoformat(story.start)
    except ValueError:
        raise Invalid(f"start {story.start!r} is not a time like 2026-01-05T12:00:00") from None
    return start.replace(tzinfo=start.tzinfo or zone).astimezone(UTC)


def _party(written: WrittenParty, start: datetime) -> Party:
    try:
        birth_date = written.birth_date and date.fromisoformat(written.birth_date).isoformat()
    except ValueError:
        raise Invalid(f"birth_date {written.birth_date!r} is not a date like 1990-03-04") from None
    return Party(
        known_since=start - timedelta(days=written.age_days),
        is_placeholder=False,
        name=written.name,
        segment=written.segment.lower(),
        birth_date=birth_date,
        nationality=written.nationality.upper(),
        risk_rating=written.risk_rating.lower(),
        kyc_level=written.kyc_level.lower(),
        designations=sorted(name.lower() for name in written.designations),
        attributes=written.attributes,
    )
