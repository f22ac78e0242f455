import pytest

from speculapro.files.mapping import load_mapping
from speculapro.files.reader import read_records
from tests.records.samples import workspace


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
