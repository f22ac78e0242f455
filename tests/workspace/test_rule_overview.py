from datetime import timedelta

from speculapro.workspace.rules import overview
from speculapro.workspace.rules.activity import start_of_days
from tests.support.books import hit_on, payment

RULE = "id: r\nwhen: txn.amount > 0.0\n"
COPY_HIT = """
INSERT INTO hits SELECT (jsonb_populate_record(hits, jsonb_build_object(
    'id', gen_random_uuid(), 'external_id', gen_random_uuid(), 'evaluated_at', %s::timestamptz,
    'shadow', %s, 'alert_id', NULL
))).* FROM hits WHERE workspace_id = %s LIMIT 1
"""


def test_hits_are_counted_from_any_instant_and_by_day(book):
    by, midnight = book.by(), start_of_days(3)
    book.deploy(RULE)
    book.record(hit_on(payment()))
    copies = [(hours, False) for hours in (-2000, -5, -1, 0, 1)] + [(-1, True), (30, True)]
    for hours, shadow in copies:
        book.run(
            book.system.execute(COPY_HIT, [midnight + timedelta(hours=hours), shadow, book.workspace.id])
        )
    for hours, expected in (
        (-3000, (6, 2)),
        (-5, (5, 2)),
        (-4, (4, 2)),
        (0, (3, 1)),
        (1, (2, 1)),
        (99, (0, 0)),
    ):
        [summary] = book.run(overview.summarise(by, midnight + timedelta(hours=hours)))
        assert (summary.hits, summary.shadow_hits) == expected
    detail = book.run(overview.show_rule(by, "r"))
    assert (detail.hits, len(detail.days), detail.days[-3].day) == (5, 30, midnight.date())
    assert [(day.hits, day.shadow_hits) for day in detail.days[-5:]] == [
        (0, 0),
        (2, 1),
        (2, 0),
        (0, 1),
        (1, 0),
    ]
    assert [(each.version, each.slot) for each in detail.versions] == [(1, "active")]


def test_the_share_of_true_positives_leaves_out_duplicates_and_open_alerts(book):
    book.deploy(RULE)
    book.record(*(hit_on(payment(f"t-{n}", customer=f"c-{n}")) for n in range(4)))
    assert book.rows("rules", "list")[0]["true_positive_share"] is None
    dispositions = ("true_positive", "false_positive", "duplicate")
    for alert, disposition in zip(book.rows("alerts", "list"), dispositions, strict=False):
        book.cli("alerts", "close", alert["id"], "--disposition", disposition, "--reason", "seen")
    [row] = book.rows("rules", "list")
    assert (row["alerts_decided"], row["true_positives"], row["true_positive_share"]) == (2, 1, 0.5)
    assert "1 (50%)" in book.cli("rules", "list").stdout
