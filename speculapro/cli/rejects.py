"""The file of rejected rows. Once corrected, it can be imported with the same mapping."""

import csv
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import IO

import msgspec

from speculapro.base.errors import Invalid
from speculapro.cli.output import json_line, safe_text
from speculapro.files.reader import Reject
from speculapro.files.tables.model import REJECT_COLUMNS

_encode = msgspec.json.Encoder(decimal_format="number").encode
_decode = msgspec.json.Decoder(dict[str, object], float_hook=str).decode


@contextmanager
def rejects_file(path: Path) -> Iterator[Callable[[Reject], object]]:
    """Gives a function that writes one reject: to CSV if the name ends in .csv, otherwise to JSON Lines."""
    with _naming(path):
        file = path.open("w", encoding="utf-8", newline="")
    # The header of a CSV file is known only after the last row.
    with tempfile.TemporaryFile() as lines:

        def keep(reject: Reject) -> None:
            with _naming(path):
                lines.write(_line(reject))

        try:
            yield keep
        finally:
            with _naming(path), file:
                lines.seek(0)
                if path.suffix.lower() == ".csv":
                    _write_csv(lines, file)
                else:
                    file.writelines(map(bytes.decode, lines))


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Invalid(f"{path}: {error.strerror}") from None


def _line(reject: Reject) -> bytes:
    why = dict(zip(REJECT_COLUMNS, (safe_text(reject.file), reject.line, reject.reason), strict=True))
    try:
        return _encode(why | reject.values | why) + b"\n"
    except RecursionError:
        return _encode(why) + b"\n"


def _write_csv(lines: IO[bytes], file: IO[str]) -> None:
    columns = dict.fromkeys(chain(REJECT_COLUMNS, chain.from_iterable(map(_decode, lines))))
    lines.seek(0)
    writer = csv.writer(file)
    writer.writerow(map(_cell, columns))
    for row in map(_decode, lines):
        writer.writerow(_cell(row.get(column, "")) for column in columns)


def _cell(value: object) -> str:
    text = value if isinstance(value, str) else json_line(value)
    # The apostrophe keeps a spreadsheet from running a formula, and the reader drops it again.
    return "'" + text if text.startswith(("=", "+", "-", "@")) else text
