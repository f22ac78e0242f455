"""What `ingest` and `backtest` show while they read files: progress, bad rows, and a dry run."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from itertools import islice
from pathlib import Path
from typing import Any, Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from speculapro.base.errors import UsageError, UserError
from speculapro.cli.output import note, print_rows
from speculapro.cli.rejects import rejects_file
from speculapro.files.identities import SeenIds
from speculapro.files.mapping import load_mapping
from speculapro.files.reader import Accepted, Reject, Watcher, read_records
from speculapro.records.model import Workspace
from speculapro.records.money import to_major
from speculapro.records.rates import Rates

REJECTS_SHOWN = 20
ROWS_SHOWN = 10

_PREVIEW = (
    *("line", "external_id", "occurred_at", "customer", "account", "direction", "type", "channel", "status"),
    *("reverses", "amount", "currency", "base_amount", "counterparty", "device", "ip", "country", "location"),
    "attributes",
)


class Intake(Watcher):
    """A context manager. Bad rows are reported and counted, and the good ones go on."""

    def __init__(self, paths: Sequence[Path], mapping_path: Path | None, rejects_path: Path | None) -> None:
        if rejects_path and rejects_path.exists():
            for path in (*paths, mapping_path):
                if path and path.exists() and path.samefile(rejects_path):
                    raise UsageError(f"--rejects would overwrite {path}; choose another name")
        self._paths = paths
        self._mapping = load_mapping(mapping_path)
        self._rejects_path = rejects_path
        self._unread: dict[str, list[str]] = {}
        self._bytes = 0
        self.records = 0
        self.repeated = 0
        self.rejected = 0
        self.minor_by_direction: Counter[str] = Counter()

    def __enter__(self) -> Self:
        console = Console(stderr=True)
        self._progress = Progress(
            TextColumn("{task.description}"),
            BarColumn(),
            TaskProgressColumn(),
            TimeElapsedColumn(),
            console=console,
            transient=True,
            redirect_stdout=False,
            disable=not console.is_terminal,
        )
        sized = all(path.is_file() for path in self._paths)
        total = sum(path.stat().st_size for path in self._paths) if sized else None
        self._task = self._progress.add_task("reading", total=total)
        self._stack = ExitStack()
        self._keep_reject = self._rejects_path and self._stack.enter_context(rejects_file(self._rejects_path))
        self._stack.callback(self._progress.stop)
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def rows(
        self, workspace: Workspace, rates: Rates | None, hash_key: bytes, **options: Any
    ) -> Iterator[Accepted]:
        """The records of every file, each identity once. `options` are those of `read_records`."""
        with closing(SeenIds(several_files=len(self._paths) > 1)) as seen, self._progress:
            for path in self._paths:
                for row in read_records(
                    path, workspace, self._mapping, rates, hash_key, watcher=self, seen=seen, **options
                ):
                    if isinstance(row, Reject):
                        self._reject(row)
                    elif row.is_repeat:
                        self.repeated += 1
                    else:
                        self.records += 1
                        self.minor_by_direction[row.record.direction] += row.record.amount_minor
                        yield row

    def take_back(self, row: list[Accepted], reason: str) -> None:
        """Reject a row after all. `self.records` stays, as it measures the second pass."""
        for each in row:
            self.minor_by_direction[each.record.direction] -= each.record.amount_minor
        self._reject(row[0].rejected(reason))

    def counted(self, rows: Iterable[Accepted], verb: str) -> Iterator[Accepted]:
        """Progress for a second pass, as after sorting."""
        for count, row in enumerate(rows):
            if count % 2000 == 0:
                self._progress.start()
                self._progress.update(self._task, description=verb, total=self.records, completed=count)
            yield row
        self._progress.stop()

    def totals(self, workspace: Workspace) -> dict[str, object]:
        """Of every record read, in the base currency."""
        return {
            f"total_{direction}": to_major(self.minor_by_direction[direction], workspace.exponent)
            for direction in ("in", "out", "internal")
        } | {"currency": workspace.currency}

    def dry_run(self, rows: Iterator[Accepted], workspace: Workspace, output_format: str) -> None:
        """Check every row, and show how the first ones were read."""
        shown = [_preview(row, workspace) for row in islice(rows, ROWS_SHOWN)]
        for _ in rows:
            pass
        filled = [column for column in _PREVIEW if any(row[column] is not None for row in shown)]
        print_rows(shown, _PREVIEW, output_format, filled)
        for file, columns in self._unread.items():
            note(f"{file}: columns not read: {', '.join(columns)}")
        sums = ", ".join(f"{name} {value}" for name, value in self.totals(workspace).items())
        counts = f"{self.records:,} records, {self.repeated:,} repeated, {self.rejected:,} rejected"
        note(f"dry run: {counts}; {sums}")

    def raise_if_rejected(self) -> None:
        if self.rejected:
            where = f"see {self._rejects_path}" if self._rejects_path else "--rejects FILE keeps them"
            raise UserError(
                f"{self.rejected:,} {'row was' if self.rejected == 1 else 'rows were'} rejected; {where}"
            )

    def bytes_read(self, count: int) -> None:
        self._bytes += count
        self._progress.update(self._task, completed=self._bytes, description=f"read {self.records:,} records")

    def note(self, message: str) -> None:
        note(message)

    def unread_columns(self, file: str, columns: list[str]) -> None:
        if columns:
            self._unread[file] = columns

    def _reject(self, reject: Reject) -> None:
        self.rejected += 1
        if self.rejected <= REJECTS_SHOWN:
            note(str(reject))
        elif self.rejected == REJECTS_SHOWN + 1:
            note("further bad rows are counted, but not shown")
        if self._keep_reject:
            self._keep_reject(reject)


def _preview(row: Accepted, workspace: Workspace) -> dict[str, object]:
    record = row.record
    shown: dict[str, object] = {name: getattr(record, name, None) or None for name in _PREVIEW}
    shown["line"] = row.line
    if record.direction != "event":
        shown["amount"] = record.original_amount
        shown["base_amount"] = to_major(record.amount_minor, workspace.exponent)
    if other := record.counterparty:
        parts = {"identifier": other.identifier, "provider": other.provider, "name": other.name}
        shown["counterparty"] = {name: text for name, text in parts.items() if text}
    return shown
