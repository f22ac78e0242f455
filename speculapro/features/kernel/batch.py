"""Turns records into rows, and gathers the journals that they touch."""

from typing import Any

import cython
import msgspec
from xxhash import xxh3_64_digest, xxh3_128_digest

from speculapro.features.kernel.reading import read_journals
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
        HOUR_SHIFT,
        KIND_MASK,
        PLACEHOLDER,
        SETS_PROFILE,
        STATUS_SHIFT,
        TAIL_BYTES,
        TAIL_MARKER,
        WITHDRAWAL,
        WORD_BYTES,
    )
    from speculapro.features.kernel.measures import JournalKind, Posting
    from speculapro.features.kernel.profile import profile_inputs
    from speculapro.features.kernel.rows import party_hash, tail_row
    from speculapro.features.kernel.words import octets, prefix_of, words

DEVICE = cython.declare(cython.Py_ssize_t, ALWAYS_TALLIED.index("device"))  # which the profile remembers

_encode = msgspec.msgpack.Encoder(order="deterministic").encode


class Append(msgspec.Struct, gc=False):
    digests: list[bytes]
    rows: list[bytes]  # of each digest's journal, joined
    markers: list[bytes]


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
def _digest(salt: bytes, name: str) -> bytes:
    return xxh3_128_digest(salt + name.encode()) if name else b""


@cython.cfunc
def _tag_of(digest: bytes) -> cython.Py_ssize_t:
    """As `keys.tag_of`, without a call into Python."""
    return octets(digest)[15] & 15


@cython.cclass
class JournalBatch:
    _kinds: list[JournalKind]
    _timezone: str
    _events_set_profile: cython.bint
    _lease: cython.ulonglong
    _is_shared: list[bool]  # for each kind
    _scratch: bytearray
    _by_digest: dict[bytes, Journal]
    journals = cython.declare(list, visibility="readonly")  # by tag
    _recalled: list[list[bytes]]  # by tag, the markers of records that were counted before

    def __init__(
        self, journal_kinds: list[JournalKind], workspace: Workspace, lease: int, shared: tuple[str, ...] = ()
    ) -> None:
        """Only the rows of `shared` entities carry their records' turns."""
        self._is_shared = [kind.entity in shared for kind in journal_kinds]
        self._kinds = journal_kinds
        self._timezone = workspace.timezone
        self._events_set_profile = workspace.events_set_profile
        self._lease = lease
        self._scratch = bytearray(TAIL_BYTES)
        self._by_digest = {}
        self.journals = [[] for _ in TAGS]
        self._recalled = [[] for _ in TAGS]

    def add(
        self, record: Record, identity: bytes, reading: Reading | None, append: cython.bint, turn: bytes = b""
    ) -> None:
        """Count the record if `append`, and read it if it has a `reading`. `turn` is from `pack_turn`."""
        kind: JournalKind
        digests = [_digest(kind.salt, kind.reference(record)) for kind in self._kinds]
        time_ms: cython.longlong = record.occurred_ms
        received_ms: cython.longlong = record.received_ms
        clock_s: cython.ulonglong = (max(0, min(time_ms, received_ms)) + 999) // 1000
        time_s: cython.longlong = time_ms // 1000
        local = local_minute(self._timezone, time_ms // 60000)
        hour: cython.ulonglong = local.hour
        own_traits: cython.ulonglong = traits_of(record.direction, record.status, record.type, record.channel)
        amount: cython.ulonglong = record.amount_minor
        adjusts: cython.bint = type(record) is Adjustment
        named: cython.ulonglong = 0
        if adjusts:
            adjustment: Any = record
            own_traits |= cython.cast(cython.ulonglong, ADJUSTS | adjustment.kind << STATUS_SHIFT)
            named = (
                0 if adjustment.goes_ahead or own_traits & KIND_MASK == WITHDRAWAL else amount_mark(amount)
            )
            amount = adjustment.by_minor
        is_update: cython.bint = record.update
        sets_profile: cython.bint = self._events_set_profile and record.direction == "event"
        number: cython.Py_ssize_t
        for number in range(len(digests)):
            digest: bytes = digests[number]
            if not digest:
                continue
            kind = self._kinds[number]
            traits: cython.ulonglong = own_traits | hour << HOUR_SHIFT if kind.keeps_hours else own_traits
            if kind.matches is not None and not kind.matches(record):
                if adjusts:
                    continue
                traits |= cython.cast(cython.ulonglong, PLACEHOLDER)
            if sets_profile and kind.keeps_profile:
                traits |= cython.cast(cython.ulonglong, SETS_PROFILE)
            party: bytes = (
                b"" if adjusts and own_traits & KIND_MASK != WITHDRAWAL else _other_party(kind, digests)
            )
            row: bytes = tail_row(
                self._scratch,
                words(identity)[0] ^ words(digest)[0],
                self._lease,
                clock_s,
                traits,
                time_s,
                party_hash(party) if party else named,
                amount,
                profile_inputs(record, digests[DEVICE], sets_profile) if kind.keeps_profile else b"",
                turn if self._is_shared[number] else b"",
            )
            if not append:
                self._recalled[_tag_of(digest)].append(prefix_of(row, WORD_BYTES))
            if append or reading is not None:
                posting: Posting = Posting(row, reading, local)
                posting.time_s, posting.hour, posting.is_update = time_s, hour, is_update
                self._journal(digest, kind).post(posting, append)

    @cython.cfunc
    def _journal(self, digest: bytes, kind: JournalKind) -> Journal:
        journal = self._by_digest.get(digest)
        if journal is None:
            journal = self._by_digest[digest] = Journal(digest, kind)
            self.journals[_tag_of(digest)].append(journal)
        return journal

    def appends(self, tag: int, most_rows: cython.Py_ssize_t) -> list[Append]:
        """The tag's new rows, in runs of at most `most_rows`."""
        runs: list[Append] = []
        room: cython.Py_ssize_t = 0
        journal: Journal
        row: bytes
        for journal in self.journals[tag]:
            rows: list[bytes] = journal.new_rows
            while rows:
                if not room:
                    runs.append(Append([], [], []))
                    room = most_rows
                run, taken, rows = runs[-1], rows[:room], rows[room:]
                run.digests.append(journal.digest)
                run.rows.append(b"".join(taken))
                markers: list[bytes] = run.markers
                for row in taken:
                    markers.append(prefix_of(row, WORD_BYTES))
                room -= len(taken)
        return runs

    def markers(self, tag: int, shared: set[int]) -> tuple[list[bytes], list[bytes]]:
        """The tag's markers: of the records that we alone wrote, and of the rest.

        `shared` has the first words of the identities that another writer has touched.
        """
        alone: list[bytes] = []
        others: list[bytes] = self._recalled[tag].copy()
        journal: Journal
        row: bytes
        for journal in self.journals[tag]:
            for row in journal.new_rows:
                is_shared = shared and (words(row)[TAIL_MARKER] ^ words(journal.digest)[0]) in shared
                (others if is_shared else alone).append(prefix_of(row, WORD_BYTES))
        return alone, others

    def read(self) -> int:
        return read_journals(list(self._by_digest.values()))


@cython.cfunc
def _other_party(kind: JournalKind, digests: list[bytes]) -> bytes:
    """Whom a distinct count counts."""
    position: cython.Py_ssize_t
    for position in kind.distinct_of:
        if digests[position]:
            return digests[position]
    return b""
