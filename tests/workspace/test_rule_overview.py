from datetime import timedelta

import psycopg

from speculapro.records.model import Counterparty
from speculapro.rules.traits import MAX_VALUES, Traits
from speculapro.services.postgres.migrate import MIGRATIONS
from speculapro.workspace.parties.book import PartyBook
from speculapro.workspace.parties.party_file import read_party_file
from speculapro.workspace.rules import overview, sources
from speculapro.workspace.rules.activity import start_of_days
from tests.support.books import hit_on, payment
from tests.workspace.party_records import load, store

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


NEEDY = """
id: needy
features:
  n: {entity: account, agg: count, type: cash_out, window: 1h}
when: features.n > 1 && 'pep' in customer.designations && customer.external_id in lists.watched
"""
VARIED = [
    payment("a", channel="ussd", account="a-1", device="d", attributes={"till": 1, "é" * 300: 1e20}),
    payment("b", direction="out", status="failed", country="GH", network="10.0.0.0/24", location=(0.0, 0.0)),
    payment("c", direction="out", counterparty=Counterparty("f", "c-2", customer="c-2")),
    payment("d", direction="event", type="sim_swap"),
]
PARTIES = "customer_external_id,designations,kyc_level,segment,job\nc-1,pep,tier1,agent,cook\n"


def test_a_blind_rule_says_what_it_lacks_until_that_is_stored(book):
    def listed(field):
        return book.rows("rules", "list")[0][field]

    book.deploy(NEEDY)
    assert (listed("lacks"), listed("notes")) == ([], ["list watched is empty"])
    store(book, payment())
    assert listed("lacks") == [
        "no transaction has an account",
        "no transaction has the type cash_out",
        "no party has imported details",
        "list watched is empty",
    ]
    assert "blind: no transaction has an account, and no" in book.cli("rules", "list").stdout
    store(book, payment("t-2", type="cash_out", account="a-1"))
    load(book, "customer_external_id,kyc_level\nc-1,tier1\n")
    assert listed("notes") == ["blind: no party has the designation pep", "list watched is empty"]
    load(book, PARTIES)
    assert listed("notes") == ["blind", "list watched is empty"]
    book.cli("lists", "add", "watched", "c-1")
    assert (listed("lacks"), listed("notes")) == ([], [])
    book.deploy("id: needy\nwhen: txn.has_device\n", "--shadow")
    assert (listed("lacks"), listed("notes")) == ([], ["its shadow is blind: no transaction has a device"])


def test_the_packs_say_what_they_would_lack_before_they_are_installed(book):
    store(book, payment())
    lacks = {each.rule: each.lacks for each in book.run(sources.list_packs(book.by()))}
    assert lacks["takeover.shared_device"] == ["no transaction has a device"]
    assert lacks["structuring.split_cash_in"] == []


def test_a_status_that_only_an_update_has_counts(book):
    book.deploy("id: r\nstatuses: [failed]\nwhen: txn.amount > 0.0\n")
    store(book, payment(status="pending"))
    assert book.rows("rules", "list")[0]["lacks"] == ["no transaction has the status failed"]
    store(book, payment(status="failed"))
    assert book.rows("rules", "list")[0]["lacks"] == []


def stored_traits(book):
    return vars(book.run(overview.traits_and_lists(book.by()))[0])


def test_the_stored_traits_are_those_that_a_backtest_finds_and_a_migration_fills_in(book):
    store(book, *VARIED)
    load(book, PARTIES)
    found = Traits()
    found.add_records(VARIED)
    details = read_party_file(book.file("parties", PARTIES), book.workspace)
    found.add_parties(PartyBook(book.workspace, details).look_up(VARIED))
    assert stored_traits(book) == vars(found)

    text = (MIGRATIONS / "0040_traits.sql").read_text()
    fill = text[text.index("INSERT INTO traits SELECT") : text.index("ALTER TABLE records FORCE")]
    with psycopg.connect(book.admin_url) as conn, conn.transaction(force_rollback=True):
        conn.execute("DELETE FROM traits WHERE workspace_id = %s", [book.workspace.id])
        conn.execute(fill)
        filled = conn.execute(
            "SELECT owner, field, value FROM traits WHERE workspace_id = %s", [book.workspace.id]
        )
        assert vars(Traits(filled)) == vars(found)


def test_what_is_kept_of_records_does_not_grow_with_them(book):
    def kept(batch):
        store(book, *(payment(f"{batch}-{n}", type=f"{batch}-{n}") for n in range(200)))
        count = "SELECT count(*) FROM traits WHERE workspace_id = %s"
        return book.run(book.run(book.system.execute(count, [book.workspace.id])).fetchone())[0]

    assert [kept(batch) for batch in "abc"] == [209, MAX_VALUES + 9, MAX_VALUES + 9]
    book.deploy("id: r\nwhen: txn.type == 'c-199'\n")
    assert book.rows("rules", "list")[0]["lacks"] == []
