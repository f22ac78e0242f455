"""A workspace's payments and parties in DuckDB. Runs, stories and backtests all search one of these."""

import csv
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import msgspec
import numpy as np
from msgspec.structs import asdict

from speculapro.records.entities import PARTY_KINDS
from speculapro.records.lifecycle import Payment, Payments
from speculapro.records.model import Counterparty, Record, Workspace
from speculapro.rules import query
from speculapro.services.postgres.sql import as_json, load_queries
from speculapro.workspace.parties.book import KnownParty

SQL = load_queries(__file__)
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MILLISECOND = timedelta(milliseconds=1)
_TABLES = load_queries(query.__file__)
_encode_lines = msgspec.json.Encoder().encode_lines
_decode = msgspec.json.Decoder(Record).decode


class _Reduced(Record, kw_only=True):
    gross_minor: int


def ms_of(moment: datetime) -> int:
    return (moment - EPOCH) // MILLISECOND


class Snapshot:
    """Add records and parties, call `finish`, and then search it."""

    # For records that were added with only what patterns follow: the rest of those with some IDs.
    fetch_details: Callable[[set[str]], list[dict[str, Any]]] | None = None

    def __init__(self, workspace: Workspace, folder: Path, memory_mb: int) -> None:
        self.workspace = workspace
        self.folder = folder
        config: dict[str, Any] = {"memory_limit": f"{memory_mb}MiB", "temp_directory": str(folder / "spill")}
        self.db = duckdb.connect(config=config | {"autoinstall_known_extensions": False})
        self.db.execute("SET enable_progress_bar = false; CREATE SCHEMA stored")
        self.db.execute(_TABLES["records"] + _TABLES["parties"] + SQL["macros"])
        self._arrived = folder / "arrived.jsonl"
        self._settled = folder / "settled.jsonl"
        self._reversed_ids: set[str] = set()

    def add_arrived(self, records: Sequence[Record]) -> None:
        """As they came: with their updates, reversals, duplicates and conflicts."""
        self._reversed_ids.update(each.reverses for each in records if each.status == "reversal")
        _append(self._arrived, records)

    def add_payments(self, versions: Iterable[Record]) -> None:
        """Every record of some payments, in the order of arrival."""
        _append(self._settled, list(map(_as_it_stands, Payments(versions).by_identity.values())))

    def add_first_records(self, columns: Mapping[str, str], path: Path) -> None:
        self.db.execute(SQL["add_csv"], {"path": str(path), "columns": columns})

    def complete(self, path: Path) -> None:
        """The file has the identities of payments that are pending no more."""
        self.db.execute(SQL["complete"], {"path": str(path)})

    def forget(self, external_ids: list[str]) -> None:
        self.db.execute(SQL["forget_ids"], {"ids": as_json(external_ids)})

    def add_parties(self, parties: Iterable[KnownParty]) -> None:
        with (path := self.folder / "parties.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_ALL).writerows(
                (kind, ref, seen and ms_of(seen), details and msgspec.json.encode(details).decode())
                for kind, ref, seen, details in parties
            )
        self.add_parties_csv(path)

    def add_parties_csv(self, path: Path) -> None:
        self.db.execute(SQL["add_parties"], {"path": str(path)})

    def finish(self, *, for_sql: bool) -> None:
        if self._arrived.exists():
            self._settle_arrived()
        if self._settled.exists():
            self.db.execute(SQL["add_json"], {"path": str(self._settled)})
        for kind in PARTY_KINDS if for_sql else ["customer"] * self.workspace.wallets:
            self.db.execute(SQL["add_placeholders"].replace("{kind}", kind), {"kind": kind})
        if self.workspace.wallets:
            self.db.execute(SQL["link_wallets"])

    def _settle_arrived(self) -> None:
        path = {"path": str(self._arrived)}
        self.db.execute(SQL["add_json"], path)
        self.db.execute(SQL["changed_ids"], {"reversed": as_json(self._reversed_ids)})
        self.db.execute(SQL["forget"])
        found, records = self.db.execute(SQL["changing"], path), []
        lines = (row for page in iter(lambda: found.fetchmany(10_000), []) for row in page)
        for _, own in groupby(lines, itemgetter(0)):
            records += [_decode(line) for _, line in own]
            if len(records) > 10_000:
                self.add_payments(records)
                records = []
        self.add_payments(records)

    def count_records(self) -> int:
        return int(self.db.execute("SELECT count(*) FROM stored.records").fetchall()[0][0])

    def file(self) -> Path:
        """The same tables, for a rule's own process to open."""
        if not (path := self.folder / "snapshot.duckdb").exists():
            quoted = str(path).replace("'", "''")
            self.db.execute(f"ATTACH '{quoted}' AS copied")
            # In order of time, so that a query skips what is outside its lookback.
            self.db.execute("CREATE TABLE copied.records AS FROM stored.records ORDER BY occurred_ms, rowid")
            self.db.execute("CREATE TABLE copied.parties AS FROM stored.parties; DETACH copied")
        return path

    def records_at(self, rows: Iterable[int]) -> dict[int, Record]:
        self.db.register("wanted", {"row": np.fromiter(rows, np.int64)})
        return self._records("at_rows")

    def twins(self, pairs: Iterable[tuple[int, int]]) -> dict[int, str]:
        """For the rows of transfers whose two records have an ID each, the other record's."""
        both = np.array([pair for pair in pairs if min(pair) >= 0], np.int64).reshape(-1, 2)
        self.db.register("wanted", {"row": both.ravel(), "twin": both[:, ::-1].ravel()})
        return dict(self.db.execute(SQL["twins"]).fetchall())

    def records_called(self, external_ids: set[str]) -> Iterable[Record]:
        return self._records("called", ids=as_json(external_ids)).values() if external_ids else ()

    def counterparties(self, fingerprints: set[str]) -> dict[str, Counterparty]:
        found = self.db.execute(SQL["counterparties"], {"refs": as_json(fingerprints)}).fetchall()
        return {row[0]: Counterparty(*row) for row in found}

    def owners_of(self, accounts: set[str]) -> dict[str, str]:
        return dict(self.db.execute(SQL["owners"], {"refs": as_json(accounts)}).fetchall())

    def _records(self, name: str, **params: object) -> dict[int, Record]:
        found = self.db.execute(SQL[name], params)
        names = [column[0] for column in found.description[1:]]
        rows = {number: dict(zip(names, values, strict=True)) for number, *values in found.fetchall()}
        bare = {(it["external_id"], it["direction"]): it for it in rows.values() if not it["original_amount"]}
        for details in self.fetch_details({each for each, _ in bare}) if self.fetch_details and bare else ():
            bare.get((details["external_id"], details["direction"]), {}).update(details)
        return {number: _record(row) for number, row in rows.items()}


@contextmanager
def empty_snapshot(workspace: Workspace, memory_mb: int) -> Iterator[Snapshot]:
    with TemporaryDirectory(prefix="speculapro-search-") as folder:
        snapshot = Snapshot(workspace, Path(folder), memory_mb)
        with snapshot.db:
            yield snapshot


def _append(path: Path, records: Sequence[Record]) -> None:
    if records:
        with path.open("ab") as file:
            file.write(_encode_lines(records))


def _as_it_stands(payment: Payment) -> Record:
    record = payment.as_it_stands()
    if payment.money is None or payment.net_minor is None:
        return record
    return _Reduced(**asdict(record), gross_minor=payment.money.amount_minor)


def _record(row: dict[str, Any]) -> Record:
    """With what a hit keeps of it."""
    text: dict[str, Any] = {name: value or "" for name, value in row.items()}
    other = [text[f"counterparty{part}"] for part in ("", "_identifier", "_provider", "_name", "_customer")]
    return Record(
        **{name: text[name] for name in ("external_id", "direction", "type", "status", "customer")},
        **{name: text[name] for name in ("account", "channel", "currency", "device")},
        occurred_at=EPOCH + row["occurred_ms"] * MILLISECOND,
        occurred_ms=row["occurred_ms"],
        received_ms=0,
        amount_minor=row["amount_minor"],
        original_amount=Decimal(row["original_amount"]),
        counterparty=Counterparty(*other) if any(other) else None,
        backfill=row["backfill"],
    )
