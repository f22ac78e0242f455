import pytest

from speculapro.cli.spelling import for_terminal
from speculapro.files.mapping import load_mapping
from speculapro.files.reader import Watcher, read_records
from tests.records.samples import workspace


class Heard(Watcher):
    def __init__(self, folder):
        self._folder, self.notes, self.rows_left_out = folder, [], 0

    def note(self, *message):
        self.notes.append(for_terminal(message).removeprefix(f"{self._folder}/"))

    def left_out(self, rows):
        self.rows_left_out += rows

    @property
    def only_note(self):
        (note,) = self.notes
        return note


@pytest.fixture
def heard(tmp_path):
    """A watcher that keeps what it is told."""
    return Heard(tmp_path)


@pytest.fixture
def read(tmp_path):
    """Every record and reject of a file with this text, under a mapping with that text."""

    def read(text, mapping=None, within=None, **options):
        (tmp_path / "data").write_text(text, encoding="utf-8")
        if mapping:
            (tmp_path / "mapping.yaml").write_text(mapping, encoding="utf-8")
        loaded = load_mapping(tmp_path / "mapping.yaml" if mapping else None)
        return list(
            read_records(tmp_path / "data", within or workspace(), loaded, hash_key=b"key", **options)
        )

    return read
