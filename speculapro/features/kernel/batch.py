"""Turns records into rows, and gathers the journals that they touch."""

from collections.abc import Sequence
from typing import Any

import cython
import msgspec
from xxhash import xxh3_64_digest, xxh3_128_digest

from speculapro.features.expressions import share
from speculapro.features.kernel.cells import fill_values
from speculapro.features.kernel.rows import traits_of
from speculapro.features.keys import TAGS
from speculapro.features.readings import Reading
from speculapro.features.windows import local_minute
from speculapro.records.entities import ALWAYS_TALLIED
from speculapro.records.lifecycle import Adjustment
from speculapro.records.model import Record, Workspace

if not cython.compiled:  # otherwise setup.py and the .pxd file supply them
    from speculapro.features.kernel.adjustments import amount_mark
    from speculapro.features.kernel.journal import Journal
    from speculapro.features.kernel.layout import (
        ADJUSTS,
        DIGEST_WORDS,
        HOUR_SHIFT,
        KIND_MASK,
        PLACEHOLDER,
        SETS_PROFILE,
        STATUS_SHIFT,
        WITHDRAWAL,
        WORD_BYTES,
    )
    from speculapro.features.kernel.measures import JournalKind, Measure, Posting
    from speculapro.features.kernel.posted import Posted
    from speculapro.features.kernel.profile import payment_inputs, profile_inputs
    from speculapro.features.kernel.rows import party_hash, write_tail_row
    from speculapro.features.kernel.words import bytes_of, copy_words, octets, words

DEVICE = cython.declare(cython.Py_ssize_t, ALWAYS_TALLIED.index("device"))  # which the profile remembers

_encode = msgspec.msgpack.Encoder(order="deterministic").encode


def identities_of(salt: bytes, records: list[Record]) -> list[bytes]:
    """Each update and adjustment of a payment has its own."""
    names = [
        f"{each.direction}\0{each.external_id}\0{each.update}"
        if each.update
        else f"{each.direction}\0{each.external_id}"
        for each in records
    ]
    return [xxh3_128_digest(salt + name.encode()) for name in names]


def content_of(record: Record) -> bytes:
    """Tells a record sent again from a different one under the same identity."""
    other = record.counterparty.fingerprint if record.counterparty else ""
    facts = (
        record.occurred_ms, record.amount_minor, record.type, record.channel, record.status,
        record.customer, record.account, other, record.device,
        record.currency, record.country, record.network, record.location, record.attributes,
    )  # fmt: skip
    return xxh3_64_digest(_encode(facts))


@cython.cfunc
def _tag_of(digest: bytes) -> cython.Py_ssize_t:
    """As `keys.tag_of`, without a call into Python."""
    return octets(digest)[15] & 15


def _width_of(kind: JournalKind) -> int:
    return len(kind.measures)


@cython.cclass
class JournalBatch:
    _kinds: list[JournalKind]
    _timezone: str
    _events_set_profile: cython.bint
    _lease: cython.ulonglong
    _is_shared: list[bool]  # for each kind
    _share: cython.ulonglong
    _shares: cython.ulonglong
    _by_name: list[dict[str, Journal]]  # for each kind
    posted = cython.declare(Posted, visibility="readonly")
    parties = cython.declare(dict, visibility="public")  # of the records, if a feature reads their details
    journals = cython.declare(list, visibility="readonly")  # by tag
    # By tag, the markers of records that were counted before.
    recalled = cython.declare(list, visibility="readonly")

    def __init__(
        self,
        journal_kinds: list[JournalKind],
        workspace: Workspace,
        lease: int,
        shared: tuple[str, ...] = (),
        share: Sequence[int] = (0, 1),
    ) -> None:
        """Only the rows of `shared` entities carry their records' turns.

        With a `share`, such as the second of three, only that part of the journals is posted to.
        """
        self._share, self._shares = share
        self._is_shared = [kind.entity in shared for kind in journal_kinds]
        self._kinds = journal_kinds
        self._timezone = workspace.timezone
        self._events_set_profile = workspace.events_set_profile
        self._lease = lease
        self.posted = Posted(sum(map(_width_of, journal_kinds)))
        self._by_name = [{} for _ in journal_kinds]
        self.parties = {}
        self.journals = [[] for _ in TAGS]
        self.recalled = [[] for _ in TAGS]

    def add(
        self, record: Record, identity: bytes, reading: Reading | None, append: cython.bint, turn: bytes = b""
    ) -> None:
        """Count the record if `append`, and read it if it has a `reading`. `turn` is from `pack_turn`."""
        kind: JournalKind
        number: cython.Py_ssize_t
        journals: list[Journal | None] = []
        for number in range(len(self._kinds)):
            kind = self._kinds[number]
            name = kind.reference(record) if kind.name_of is None else self._named(kind, record, reading)
            journals.append(self._journal(number, name) if name else None)
        time_ms: cython.longlong = record.occurred_ms
        received_ms: cython.longlong = record.received_ms
        clock_s: cython.ulonglong = (max(0, min(time_ms, received_ms)) + 999) // 1000
        time_s: cython.longlong = time_ms // 1000
        local = local_minute(self._timezone, time_ms // 60000)
        hour: cython.ulonglong = local.hour
        own_traits: cython.ulonglong = traits_of(record.direction, record.status, record.type, record.channel)
        amount: cython.ulonglong = record.amount_minor
        adjusts: cython.bint = type(record) is Adjustment
        moves_net: cython.bint = False  # such a row has no party
        names_row: cython.bint = False
        if adjusts:
            adjustment: Any = record
            own_traits |= cython.cast(cython.ulonglong, ADJUSTS | adjustment.kind << STATUS_SHIFT)
            moves_net = own_traits & KIND_MASK != WITHDRAWAL
            names_row = moves_net and not adjustment.goes_ahead
        is_update: cython.bint = record.update
        is_event: cython.bint = record.direction == "event"
        sets_profile: cython.bint = self._events_set_profile and is_event
        posted: Posted = self.posted
        posting: Posting = Posting(len(posted.postings), reading, local)
        posting.time_s, posting.hour, posting.is_update = time_s, hour, is_update
        posted.postings.append(posting)
        for number in range(len(journals)):
            journal: Journal | None = journals[number]
            if journal is None or not journal.is_ours:
                continue
            kind = journal.kind
            traits: cython.ulonglong = own_traits | hour << HOUR_SHIFT if kind.keeps_hours else own_traits
            matches: cython.bint = kind.matches is None or kind.matches(record)
            party: cython.ulonglong = 0
            row_amount: cython.ulonglong = amount
            if kind.content is None:
                party = _other_party(kind, journals)
            elif matches and (content := kind.content(record, self.parties)):
                flags: cython.ulonglong
                flags, party, row_amount = content
                traits |= flags
            else:
                matches = False
            if not matches:
                if adjusts:
                    continue
                traits |= cython.cast(cython.ulonglong, PLACEHOLDER)
            if sets_profile and kind.keeps_profile:
                traits |= cython.cast(cython.ulonglong, SETS_PROFILE)
            if moves_net:
                party = amount_mark(row_amount) if names_row else 0
                row_amount = share(row_amount, adjustment.by_minor, amount)
            device: cython.ulonglong = _party(journals[DEVICE]) if kind.keeps_profile else 0
            at: cython.Py_ssize_t = posted.next_row_at()
            end: cython.Py_ssize_t = write_tail_row(
                posted.word,
                at,
                words(identity)[0] ^ words(journal.digest)[0],
                self._lease,
                clock_s,
                traits,
                time_s,
                party,
                row_amount,
                profile_inputs(record, device, sets_profile) if kind.keeps_profile else b"",
                turn if self._is_shared[number] else b"",
            )
            if not append:
                self.recalled[_tag_of(journal.digest)].append(bytes_of(posted.word, at, at + 1))
            if append or reading is not None:
                if not journal.first:
                    self.journals[_tag_of(journal.digest)].append(journal)
                journal.post(append)
            if reading is not None and kind.keeps_profile:
                if is_event:  # its signals are those of a payment in its place
                    inputs, at = payment_inputs(record, device), posted.next_row_at()
                    end = write_tail_row(posted.word, at, 0, 0, 0, 0, time_s, 0, 0, inputs, b"")
                posting.signals_row = bytes_of(posted.word, at, end)

    @cython.cfunc
    def _named(self, kind: JournalKind, record: Record, reading: Reading | None) -> object:
        """The entity that `by` gives the record."""
        name = kind.name_of and kind.name_of(record, self.parties)
        measure: Measure
        if name is None and reading is not None:
            for measure in kind.measures:
                reading.inexact += (measure.column,)
        return name

    @cython.cfunc
    def _journal(self, number: cython.Py_ssize_t, name: str) -> Journal:
        by_name: dict[str, Journal] = self._by_name[number]
        journal: Journal | None = by_name.get(name)
        if journal is None:
            kind: JournalKind = self._kinds[number]
            journal = by_name[name] = Journal(xxh3_128_digest(kind.salt + name.encode()), kind, self.posted)
            journal.is_ours = words(journal.digest)[0] % self._shares == self._share
        return journal

    def new_rows(self, tag: int) -> bytes:
        """For each of the tag's journals that has any: its digest, their length in bytes, and the rows."""
        size: cython.Py_ssize_t = 0
        journal: Journal
        for journal in self.journals[tag]:
            size += DIGEST_WORDS + 1 + journal.new_words
        buffer = bytearray(WORD_BYTES * size)
        word: cython.p_ulonglong = words(buffer)
        at: cython.Py_ssize_t = 0
        for journal in self.journals[tag]:
            if journal.new_words:
                copy_words(words(journal.digest), 0, word, at, DIGEST_WORDS)
                word[at + DIGEST_WORDS] = WORD_BYTES * journal.new_words
                at = self.posted.copy_new_rows(journal.first, word, at + DIGEST_WORDS + 1)
        return bytes_of(word, 0, at)

    def new_markers(self, tag: int) -> bytes:
        """Of those rows."""
        size: cython.Py_ssize_t = 0
        journal: Journal
        for journal in self.journals[tag]:
            size += journal.posted_rows
        buffer = bytearray(WORD_BYTES * size)
        at: cython.Py_ssize_t = 0
        for journal in self.journals[tag]:
            at = self.posted.copy_new_markers(journal.first, words(buffer), at)
        return bytes_of(words(buffer), 0, at)

    def markers(self, tag: int, shared: set[int]) -> tuple[list[bytes], list[bytes]]:
        """The markers of the tag's new rows: of the records that we alone wrote, and of the rest.

        `shared` has the first words of the identities that another writer has touched.
        """
        alone: list[bytes] = []
        others: list[bytes] = []
        journal: Journal
        for journal in self.journals[tag]:
            buffer = bytearray(WORD_BYTES * journal.posted_rows)
            marker: cython.p_ulonglong = words(buffer)
            at: cython.Py_ssize_t
            for at in range(self.posted.copy_new_markers(journal.first, marker, 0)):
                is_shared = shared and (marker[at] ^ words(journal.digest)[0]) in shared
                (others if is_shared else alone).append(bytes_of(marker, at, at + 1))
        return alone, others

    def due(self, tag: int, enough: cython.Py_ssize_t, with_turns: cython.bint) -> list[Journal]:
        """The tag's journals whose tails are long enough to fold."""
        due = []
        journal: Journal
        for journal in self.journals[tag]:
            if journal.tail_rows >= enough and (with_turns or not journal.has_turns):
                due.append(journal)
        return due

    def fill_readings(self, zeros: list[Any]) -> None:
        """Once every journal has been read."""
        readings = []
        posting: Posting
        for posting in self.posted.postings:
            readings.append(posting.reading)
        fill_values(readings, zeros, self.posted.cells(), self.posted.listed)


@cython.cfunc
def _party(journal: Journal | None) -> cython.ulonglong:
    return 0 if journal is None else party_hash(journal.digest)


@cython.cfunc
def _other_party(kind: JournalKind, journals: list[Journal | None]) -> cython.ulonglong:
    """Whom a distinct count counts."""
    position: cython.Py_ssize_t
    for position in kind.distinct_of:
        if journals[position] is not None:
            return _party(journals[position])
    return 0
