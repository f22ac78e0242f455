"""Reading in a process of its own."""

from functools import partial

import pytest

from speculapro.base.errors import Field, Invalid
from speculapro.files.aside import read_aside
from speculapro.files.reader import Reject, Watcher, read_records
from tests.records.samples import workspace

LINE = (
    '{"external_id": "t-%d", "occurred_at": "2026-03-02T10:00:00Z", "customer_external_id": "c-1",'
    ' "direction": "in", "type": "cash_in", "amount": "%s", "reverses": "t-0", "attributes": {"a": %s}}\n'
)


class Log(Watcher, list):
    def __bool__(self):
        return True

    def note(self, *message):
        self.append(message)

    def left_out(self, rows):
        self.append(rows)

    def take(self, rows):
        for row in rows:
            if not isinstance(row, Reject):
                row.record.received_ms = 0
            self.append(row)


@pytest.mark.parametrize("ahead", [1, 7, 1000])
def test_rows_and_notes_come_as_they_would_here(tmp_path, ahead):
    path, within = tmp_path / "r.jsonl", workspace()
    deep = "[" * 700 + "]" * 700
    path.write_text("".join(LINE % (n, n if n % 5 else "x", deep if n == 3 else 1.5) for n in range(40)))
    read = partial(read_records, path, within)
    here, aside = Log(), Log()
    here.take(read(watcher=here))
    with read_aside(lambda watcher: read(watcher=watcher), aside, ahead) as rows:
        aside.take(rows)
    for log in (here, aside):
        assert log.pop(3).line == 4  # too deep to compare
    assert aside == here
    assert len(here) == 41


def test_a_fault_of_the_file_comes_whole_and_after_the_rows_before_it():
    def read(watcher):
        yield Reject("f", 1, "bad", {})
        raise Invalid("give ", Field("mapping"))

    log = Log()
    with pytest.raises(Invalid) as raised, read_aside(read, log, 100) as rows:
        log.take(rows)
    assert (log, raised.value.message) == ([Reject("f", 1, "bad", {})], ("give ", Field("mapping")))
