"""The file of rejected rows. Once corrected, it can be imported with the same mapping."""

import csv
import tempfile
from contextlib import ExitStack
from pathlib import Path

import msgspec

from speculapro.cli.output import json_line, safe_text
from speculapro.errors import UserError
from speculapro.ingest.reader import Reject

_encode = msgspec.json.Encoder(decimal_format="number").encode
_decode = msgspec.json.Decoder(dict[str, object], float_hook=str).decode


class RejectsFile:
    """CSV if the name ends in .csv, otherwise JSON Lines."""

    def __init__(self, path: Path) -> None:
        self._stack = ExitStack()
        try:
            self._file = self._stack.enter_context(path.open("w", encoding="utf-8", newline=""))
        except OSError as error:
            raise UserError(f"{path}: {error.strerror}") from None
        self._lines = self._file
        self._columns = dict.fromkeys(("reject_file", "reject_line", "reject_reason"))
        if path.suffix.lower() == ".csv":  # its header is known only after the last row
            self._lines = self._stack.enter_context(
                tempfile.TemporaryFile("w+", encoding="utf-8", newline="")
            )

    def add(self, reject: Reject) -> None:
        why = {
            "reject_file": safe_text(reject.file),
            "reject_line": reject.line,
            "reject_reason": reject.reason,
        }
        row = why | reject.values | why
        try:
            line = _encode(row)
        except RecursionError:
            line = _encode(why)
        if self._lines is not self._file:
            self._columns.update(dict.fromkeys(row))
        self._lines.write(line.decode() + "\n")

    def close(self) -> None:
        with self._stack:
            if self._lines is not self._file:
                self._lines.seek(0)
                writer = csv.writer(self._file, lineterminator="\n")
                writer.writerow(map(_cell, self._columns))
                for row in map(_decode, self._lines):
                    writer.writerow(_cell(row.get(column, "")) for column in self._columns)


def _cell(value: object) -> str:
    text = value if isinstance(value, str) else json_line(value)
    # The apostrophe keeps a spreadsheet from running a formula, and the reader drops it again.
    return "'" + text if text.startswith(("=", "+", "-", "@")) else text
