"""Stories and backtests in child processes, as a console worker runs them."""

import asyncio
import subprocess
import sys
import tempfile
from datetime import UTC, date, datetime

import msgspec
import psutil
import pytest
from msgspec.structs import replace

from speculapro.backtest import draft_stories, jobs
from speculapro.base.errors import Conflict, NotFound, Unavailable, UsageError
from speculapro.roles.persist import writer
from speculapro.workspace.stored_records import Place, StoredRecord
from tests.support.books import book, new_book, payment  # noqa: F401
from tests.support.database import ALL_ROWS
from tests.support.stack import eventually, is_running

RULE = """\
id: r
features: {n: {entity: customer, agg: count, window: 1d}}
when: features.n >= 3 && !(customer.external_id in lists.trusted)
"""
LARGE = """\
id: large
params:
  least: 200.0  # Chosen by the board
  most: 2000.0
set_by_law: [most]
when: txn.amount >= params.least && txn.amount < params.most
"""
STORIES = """\
tests:
  - name: right
    records: [{repeat: 3, hit: last}]
  - name: wrong
    records:
      - {amount: 1}
      - {amount: 1, hit: true}
"""
CONSOLE = """
import asyncio, os
from speculapro.backtest import jobs
from speculapro.services.postgres.connect import connect
from speculapro.workspace import registry
from speculapro.workspace.access.requester import Requester

async def main(url=os.environ["SP_DB_URL"]):
    conn = await connect(url)
    await jobs.start_backtest(Requester(conn, await registry.find(conn, input())), url)
    await asyncio.Event().wait()

asyncio.run(main())
"""


class Console:
    def __init__(self, book, scratch):  # noqa: F811
        self.book, self.by, self.scratch = book, book.by(), scratch
        self.url = jobs.DatabaseUrl(book.url("speculapro_app"))
        self._earlier = set(psutil.Process().children(recursive=True))

    def start(self, **options):
        return str(self.book.run(jobs.start_backtest(self.by, self.url, **options)).id)

    def show(self, job):
        return self.book.run(jobs.show_backtest(self.by, job))

    def until(self, condition):
        """The event loop runs meanwhile."""
        return eventually(lambda: self.book.run(asyncio.sleep(0.01)) or condition())

    def ended(self, job):
        self.until(lambda: self.show(job).status != "running")
        return self.show(job)

    def children(self):
        return [each for each in psutil.Process().children() if each not in self._earlier]

    def is_clear(self):
        return not self.children() and not list(self.scratch.iterdir())

    def hold_up_jobs(self):
        """Until the test ends, they wait to count the records."""
        self.book.run(self.book.connect(ALL_ROWS).execute("BEGIN; LOCK records"))


@pytest.fixture
def console(book, tmp_path, monkeypatch):  # noqa: F811
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    book.deploy(RULE)
    yield (made := Console(book, scratch))
    book.run(jobs.stop_own_backtests())
    made.until(made.is_clear)


def store(book, count, make=lambda n: payment(f"t-{n}", minutes=n)):  # noqa: F811
    records = [StoredRecord(make(n), Place("topic", 0, n)) for n in range(count)]

    async def write():
        await writer.add_months(book.system, records)
        async with book.system.transaction():
            await writer.write(book.system, book.workspace, records)

    book.run(write())


def figures(lines):
    return [(line.name, line.hits, line.alerts, line.errors) for line in lines]


def test_a_drafts_stories_fail_at_their_line(console):
    right, wrong = console.book.run(draft_stories.test_draft(console.by, RULE + STORIES))
    assert (right.story, right.passed, wrong.passed) == ("right", True, False)
    assert [(each.line, each.message) for each in wrong.failures] == [
        (10, "record 2 should hit and did not (n = 2)")
    ]
    assert console.is_clear()


def test_stories_that_take_too_long_are_stopped(console, monkeypatch):
    monkeypatch.setattr(draft_stories, "TIMEOUT_S", 0.05)
    with pytest.raises(Unavailable, match="stopped after"):
        console.book.run(draft_stories.test_draft(console.by, RULE + STORIES))
    assert console.is_clear()


def test_a_job_leaves_its_summary_and_report(console, new_book, tmp_path):  # noqa: F811
    store(console.book, 5)
    running = console.start()
    draft = console.start(text=RULE.replace("id: r", "id: s"), since=datetime(2026, 3, 3, 14, 3, tzinfo=UTC))
    job = console.ended(running)
    assert (job.status, job.records_done, job.records_total, job.error) == ("done", 5, 5, None)
    assert (figures(job.lines), job.cautions) == ([("r", 3, 1, 0)], ["These lists are empty: trusted."])
    assert figures(console.ended(draft).lines) == [("s", 2, 1, 0)]
    assert [row["id"] for row in console.book.rows("rules", "backtests", "--rule", "s")] == [draft]
    console.book.cli("rules", "backtests", running[:8], "--report", tmp_path / "report.html")
    assert "</html>" in (tmp_path / "report.html").read_text()
    with pytest.raises(NotFound, match="rules backtests"):
        console.book.run(jobs.backtest_report(new_book().by(), running[:8]))


@pytest.mark.slow
def test_a_job_takes_an_end_sweeps_labels_and_a_budget_as_the_command_does(console, tmp_path):
    book = console.book  # noqa: F811
    book.deploy(LARGE)
    store(
        book,
        2_200,
        lambda n: payment(f"t-{n}", (n % 10 + 1) * 100_00, minutes=min(n, 120) * 720, customer=f"c-{n % 10}"),
    )
    until, sweeps = datetime(2026, 4, 25, tzinfo=UTC), ["large.least=100,900", "large.most=950,2000"]
    terms = {"until": until, "together": True, "alert_budget": 700.0}
    job = console.ended(console.start(sweep=["\r\n".join(sweeps)], bad_customers=["c-0", "c-9"], **terms))
    found = job.summary
    assert (job.error, job.until, found.period.last) == (None, until, date(2026, 4, 24))
    assert [case.customer for case in found.scoring.largest_missed] == ["c-0"]
    assert [line.alerts for line in found.sweeps[0].lines] == [9, 10, 1, 2]
    [proposed] = found.proposal.texts
    assert "# Chosen by the board" in proposed.text and "least: 950.0" in proposed.text
    hits = book.run(book.run(jobs.backtest_hits(console.by, str(job.id))).page(1000)).items
    assert (len(hits), hits[0].subject, str(hits[0].amount)) == (found.total.hits, "c-1", "200.00")

    labels, written = book.file("bad.csv", "customer,bad\nc-0,1\nc-9,1\n"), tmp_path / "summary.json"
    book.cli(
        *(
            "backtest",
            "--until",
            until.isoformat(),
            "--together",
            "--alert-budget",
            "700",
            "--out",
            tmp_path / "out",
        ),
        *(f"--sweep={each}" for each in sweeps),
        *("--labels", labels, "--label", "bad", "--summary", written),
    )
    by_command = msgspec.json.decode(written.read_bytes(), type=type(found))
    assert replace(by_command, cautions=[]) == replace(found, cautions=[])
    assert (tmp_path / "out" / "large.yaml").read_text() == proposed.text


@pytest.mark.parametrize(
    "terms",
    [{"sweep": ["r.limit=1"]}, {"together": True}, {"alert_budget": -1.0}, {"sweep": ["r.n=1"] * 11}],
)
def test_mistaken_terms_start_no_job(console, terms):
    with pytest.raises(UsageError):
        console.start(**terms)
    assert not console.children()


def test_two_run_at_once_and_a_cancelled_or_killed_one_gives_up_its_place(console):
    console.hold_up_jobs()
    killed = console.start(rule="r", version=1)
    [victim] = console.until(console.children)
    assert console.url not in " ".join(victim.cmdline())
    cancelled = console.start()
    with pytest.raises(Conflict, match="running already"):
        console.start()
    victim.kill()
    assert "ended early" in console.ended(killed).error
    assert console.book.run(jobs.cancel_backtest(console.by, cancelled)).status == "cancelled"
    console.until(console.is_clear)
    for refused in (jobs.cancel_backtest, jobs.backtest_report):
        with pytest.raises(Conflict):
            console.book.run(refused(console.by, cancelled))
    last = console.start()
    console.until(console.children)
    console.book.run(jobs.stop_own_backtests())
    assert console.show(last).status == "failed"


@pytest.mark.slow
def test_a_job_ends_with_its_parent_and_is_shown_as_failed(console):
    store(console.book, 50_000)
    env = psutil.Process().environ() | {"SP_DB_URL": console.url, "TMPDIR": str(console.scratch)}
    with subprocess.Popen([sys.executable, "-c", CONSOLE], stdin=subprocess.PIPE, env=env) as parent:
        try:
            parent.stdin.write(f"{console.book.workspace.name}\n".encode())
            parent.stdin.close()
            eventually(lambda: any(row["records_total"] for row in console.book.rows("rules", "backtests")))
            family = psutil.Process(parent.pid).children(recursive=True)
        finally:
            parent.kill()
    eventually(lambda: not any(is_running(each.pid) for each in family))
    assert len(family) > 1 and console.is_clear()
    a_minute_passes = "UPDATE backtests SET alive_until = alive_until - %s WHERE workspace_id = %s"
    console.book.run(
        console.book.system.execute(a_minute_passes, [jobs.MAX_SILENCE, console.book.workspace.id])
    )
    [row] = console.book.rows("rules", "backtests")
    assert row["status"] == "failed" and "process stopped" in row["error"]
