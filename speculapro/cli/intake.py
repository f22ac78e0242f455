"""What `ingest` and `backtest` show while they read files: progress, bad rows, and a dry run."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import Self

from msgspec.structs import asdict
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from speculapro.base.errors import Invalid, Phrase, UsageError
from speculapro.cli.output import note, print_rows
from speculapro.cli.rejects import rejects_file
from speculapro.cli.spelling import for_terminal
from speculapro.files.intake import Intake
from speculapro.files.reader import Accepted, Reject
from speculapro.files.remarks import Spellings
from speculapro.records.model import Workspace
from speculapro.records.money import to_major

REJECTS_SHOWN = 20
ROWS_SHOWN = 10

_PREVIEW = (
    *("line", "external_id", "occurred_at", "customer", "account", "direction", "type", "channel", "status"),
    *("reverses", "amount", "currency", "base_amount", "counterparty", "device", "ip", "country", "location"),
    "attributes",
)


class TerminalIntake(Intake):
    """A context manager."""

    def __init__(self, paths: Sequence[Path], mapping_path: Path | None, rejects_path: Path | None) -> None:
        if rejects_path and rejects_path.exists():
            for path in (*paths, mapping_path):
                if path and path.exists() and path.samefile(rejects_path):
                    raise UsageError(f"--rejects would overwrite {path}; choose another name")
        super().__init__(paths, mapping_path)
        self._rejects_path = rejects_path
        self._unread: dict[str, list[str]] = {}
        self._bytes = 0
        self.skipped = 0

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
        sized = all(path.is_file() for path in self.paths)
        total = sum(path.stat().st_size for path in self.paths) if sized else None
        self._task = self._progress.add_task("reading", total=total)
        self._stack = ExitStack()
        self._keep_reject = self._rejects_path and self._stack.enter_context(rejects_file(self._rejects_path))
        self._stack.callback(self._progress.stop)
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def counted(self, read: Iterator[Accepted | Reject], workspace: Workspace) -> Iterator[Accepted]:
        rows, spellings = super().counted(read, workspace), Spellings(workspace)
        with self._progress:
            for row in rows if not spellings.is_done else ():
                if row.record.customer not in spellings.seen and (
                    hint := spellings.hint(row.record.customer)
                ):
                    self.note(f"{row.file}:{row.line}: ", *hint)
                yield row
                if spellings.is_done:
                    break
            yield from rows

    def second_pass(self, rows: Iterable[Accepted], activity: str) -> Iterator[Accepted]:
        for count, row in enumerate(rows):
            if count % 2000 == 0:
                self._progress.start()
                self._progress.update(self._task, description=activity, total=self.records, completed=count)
            yield row
        self._progress.stop()

    def dry_run(self, rows: Iterator[Accepted], workspace: Workspace, output_format: str) -> None:
        """Check every row, and show how the first ones were read."""
        shown = [_preview(row, workspace) for row in islice(rows, ROWS_SHOWN)]
        for _ in rows:
            pass
        filled = [column for column in _PREVIEW if any(row[column] is not None for row in shown)]
        print_rows(shown, _PREVIEW, output_format, filled)
        for file, columns in self._unread.items():
            note(f"{file}: columns not read: {', '.join(columns)}")
        sums = ", ".join(f"{name} {value}" for name, value in asdict(self.totals(workspace)).items())
        counts = f"{self.records:,} records, {self.repeated:,} repeated, {self.rejected:,} rejected"
        counts += f", {self.skipped:,} skipped" if self.skipped else ""
        note(f"dry run: {counts}; {sums}")

    def raise_if_rejected(self) -> None:
        if self.rejected:
            where = f"see {self._rejects_path}" if self._rejects_path else "--rejects FILE keeps them"
            raise Invalid(
                f"{self.rejected:,} {'row was' if self.rejected == 1 else 'rows were'} rejected; {where}"
            )

    def bytes_read(self, count: int) -> None:
        self._bytes += count
        self._progress.update(self._task, completed=self._bytes, description=f"read {self.records:,} records")

    def note(self, *message: Phrase) -> None:
        note(for_terminal(message))

    def unread_columns(self, file: str, columns: list[str]) -> None:
        if columns:
            self._unread[file] = columns

    def left_out(self, rows: int) -> None:
        self.skipped += rows

    def reject(self, reject: Reject) -> None:
        super().reject(reject)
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
        parts["customer"] = other.customer
        shown["counterparty"] = {name: text for name, text in parts.items() if text}
    return shown
