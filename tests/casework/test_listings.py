"""A page costs the same however long the listing is, under row-level security too."""

import psycopg

from speculapro.casework.alerts import AlertFilter, list_alerts
from speculapro.casework.cases import CaseFilter, list_cases
from speculapro.casework.hits import HitFilter, list_hits
from speculapro.workspace.audit import EntryFilter, list_entries
from speculapro.workspace.parties.party_import import PartyFilter, list_parties
from tests.support.books import hit_on, payment
from tests.support.plans import explaining, rows_read

SUBJECTS, PER_BATCH = 3000, 20
FILL = """
UPDATE alerts SET status = 'closed' WHERE workspace_id = %(id)s AND subject NOT LIKE '%%00';
INSERT INTO cases (workspace_id, id, subject_type, subject, subject_name, status, priority, sla_due_at)
SELECT workspace_id, id, subject_type, subject, subject_name, status, severity, now()
FROM alerts WHERE workspace_id = %(id)s;
INSERT INTO audit_log (workspace_id, actor, os_user, host, action, target, reason)
SELECT workspace_id, '', '', '', 'x', subject, '' FROM alerts WHERE workspace_id = %(id)s;
INSERT INTO parties SELECT workspace_id, subject_type, subject FROM alerts WHERE workspace_id = %(id)s;
ANALYZE alerts, cases, hits, audit_log, parties
"""


def test_pages_and_narrow_filters_read_few_rows(lone_book):
    book = lone_book
    hits = [
        hit_on(payment(f"t-{n}", customer=f"c-{n}"), "rare" if n % 999 == 0 else "r") for n in range(SUBJECTS)
    ]
    hits[7].subject_name = "Ama"
    for start in range(0, SUBJECTS, PER_BATCH):
        book.record(*hits[start : start + PER_BATCH])
    with psycopg.connect(book.admin_url, cursor_factory=psycopg.ClientCursor) as admin:
        admin.execute(FILL, {"id": book.workspace.id})

    by = book.by()
    alert = book.run(list_alerts(by, AlertFilter(subject="c-9")).first())
    common = [{}, {"subject": "c-9"}, {"subject": "Ama"}]
    listings = [
        *(list_alerts(by, AlertFilter(**each)) for each in [*common, {"status": "open"}, {"id": alert.id}]),
        *(list_cases(by, CaseFilter(**each)) for each in [*common, {"status": "open"}]),
        *(list_hits(by, HitFilter(**each)) for each in [*common, {"rule": "rare"}, {"alert": alert.id}]),
        list_hits(by, HitFilter(external_id="t-9")),
        list_hits(by, HitFilter(since=alert.opened_at)),
        *(list_entries(by, EntryFilter(target=target)) for target in (None, "c-9")),
        list_parties(by, PartyFilter(kind="customer")),
    ]
    for listing in listings:
        with explaining(by.conn) as plans:
            for backwards in (False, True):
                page = book.run(listing.page(5, backwards=backwards))
                assert page.items, listing.filters
                book.run(listing.page(5, page.next, backwards=backwards))
        assert 0 < max(map(rows_read, plans)) <= 3 * PER_BATCH, listing.filters
