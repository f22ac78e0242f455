import asyncio
import random
from datetime import UTC, datetime, timedelta

import pytest

from speculapro.base.errors import UserError
from speculapro.workspace import registry
from speculapro.workspace.parties.book import PartyBook, Update
from speculapro.workspace.parties.lookup import PartyCache, load_party_book, look_up
from speculapro.workspace.parties.party_file import read_party_file
from speculapro.workspace.parties.party_import import import_parties
from speculapro.workspace.rules import warm_up
from tests.support.books import START, payment

WORKSPACE = registry.define("acme", currency="GHS")
FULL = """external_id,risk_rating,kyc_level,opened_at,designations,attributes.job,attributes.income:number
c-1,High,Tier1,2020-05-17,PEP; sanctioned 2001-01-01..2001-12-31,007,"1,200.50"
"""


def load(book, text, name="parties.csv"):
    return book.cli("parties", "import", book.file(name, text)).stderr


def read(tmp_path, text, **options):
    (tmp_path / "parties").write_text(text)
    return read_party_file(tmp_path / "parties", WORKSPACE, **options)


def test_a_placeholder_dates_from_its_earliest_record(book):
    shop = book.counterparty("0240000089")
    parties = book.look_up(payment(minutes=5, account="a-1", counterparty=shop), payment(minutes=3))
    assert parties["customer"]["c-1"].known_since == START + timedelta(minutes=3)
    assert parties["account"]["a-1"].is_placeholder
    assert list(parties["counterparty"]) == [shop.fingerprint]

    assert book.look_up(payment(minutes=-60))["customer"]["c-1"].known_since == START - timedelta(hours=1)
    book.parties = PartyCache()
    assert book.look_up(payment(minutes=9))["customer"]["c-1"].known_since == START - timedelta(hours=1)


def test_an_import_fills_in_a_placeholder_for_the_very_next_batch(book):
    book.look_up(payment())
    assert "0 new, 1 placeholders filled in" in load(book, FULL)
    party = book.look_up(payment())["customer"]["c-1"]
    assert (party.is_placeholder, party.risk_rating, party.kyc_level) == (False, "high", "tier1")
    assert (party.known_since, party.designations) == (datetime(2020, 5, 17, tzinfo=UTC), ["pep"])
    assert party.attributes == {"job": "007", "income": 1200.5}
    assert "1 unchanged" in load(book, FULL)


def test_an_absent_column_stays_and_an_empty_cell_clears(book):
    load(book, FULL)
    load(book, "external_id,designations,attributes.job\nc-1,,\n")
    load(book, '{"external_id": "c-1", "kyc_level": 2, "attributes": {"score": 0.5}}\n', "parties.jsonl")
    party = book.look_up(payment())["customer"]["c-1"]
    assert (party.risk_rating, party.kyc_level, party.designations) == ("high", "2", [])
    assert party.attributes == {"income": 1200.5, "score": 0.5}
    last = book.rows("audit", "list", "--action", "party")[-1]
    assert (last["before"]["c-1"]["kyc_level"], last["after"]["c-1"]["kyc_level"]) == ("tier1", "2")


def test_a_cached_designation_starts_and_ends_on_time(new_book):
    book = new_book(timezone="Africa/Lagos")
    load(book, "external_id,designations\nc-1,pep 2030-01-01..2030-01-01\n")
    start, tick = datetime(2029, 12, 31, 23, tzinfo=UTC), timedelta(seconds=1)
    end = start + timedelta(days=1)
    times = (start - tick, start, end - tick, end)
    found = [book.look_up(payment(), now=now)["customer"]["c-1"].designations for now in times]
    assert found == [[], ["pep"], ["pep"], []]
    [listed] = book.rows("parties", "list")[0]["designations"]
    assert "1 unchanged" in load(book, f"external_id,designations\nc-1,{listed}\n")


def test_a_counterparty_imported_by_identifier_covers_every_name_unless_one_is_imported_too(book):
    load(
        book, "counterparty_identifier,counterparty_name,risk_rating\n0240000089,,high\n0240000089,Shop,low\n"
    )
    others = [
        book.counterparty("+233240000089", "mtn", "Anyone"),
        book.counterparty("+233240000089", "mtn", "SHOP"),
        book.counterparty("+233240000088", "mtn", "Shop"),
    ]
    found = book.look_up(*(payment(counterparty=other) for other in others))["counterparty"]
    assert [found[other.fingerprint].risk_rating for other in others] == ["high", "low", ""]


@pytest.mark.parametrize("capacity", [5, 1000])
def test_the_database_and_a_backtests_book_give_the_same_parties(book, capacity):
    rng = random.Random(capacity)
    text = "kind,external_id,kyc_level,opened_at\ncustomer,3,a,\naccount,3,b,2020-01-01\ncounterparty,3,c,\n"
    load(book, text)
    in_memory = PartyBook(book.workspace, read_party_file(book.directory / "parties.csv", book.workspace))
    book.parties = PartyCache(capacity)
    for _ in range(20):
        records = [
            payment(
                minutes=rng.randrange(1000),
                customer=str(rng.randrange(9)),
                account=rng.choice(["", str(rng.randrange(9))]),
                counterparty=rng.choice(
                    [None, book.counterparty(str(rng.randrange(5)), name=rng.choice("ab"))]
                ),
            )
            for _ in range(6)
        ]
        live = book.look_up(*records)
        for other in (in_memory, book.run(load_party_book(book.system, book.workspace))):
            assert other.look_up(records) == live


def test_workers_and_an_import_that_meet_the_same_new_parties_do_not_deadlock(book):
    refs = [f"{prefix}{n}" for prefix in ("a", "B", "é", "_") for n in range(600)]
    updates = [Update("customer", ref, {"risk_rating": "high"}) for ref in reversed(refs)]
    tasks = [import_parties(book.by(), updates)]
    for seed in range(3):
        records = [payment(customer=ref, minutes=seed) for ref in random.Random(seed).sample(refs, len(refs))]
        tasks.append(look_up(book.connect("speculapro_system"), book.workspace, records))

    async def race():
        await asyncio.gather(*tasks)

    book.run(race())
    stored = [(row["risk_rating"], row["first_seen_at"]) for row in book.rows("parties", "list")]
    assert stored == [("high", "2026-03-03T14:00:00Z")] * len(refs)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffParties\n\nExternal ID;Risk Rating;Opened At;Designations\r\n"
        "c-1; HIGH ;17.05.2020;pep ..2030-01-01\r\n",
        "customer_external_id\trisk_rating\topened_at\tdesignations\n"
        "c-1\thigh\t17 May 2020\tPEP ..2030-01-01;\n",
        '{"kind": "Customer", "external_id": "c-1", "risk_rating": "high", "opened_at": "2020-05-17",'
        ' "designations": [{"name": "pep", "from": null, "until": "2030-01-01"}]}',
    ],
)
def test_a_party_file_reads_the_same_however_it_was_saved(tmp_path, text):
    clean = "external_id,risk_rating,opened_at,designations\nc-1,high,2020-05-17,pep ..2030-01-01\n"
    assert read(tmp_path, text) == read(tmp_path, clean)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,risk_rating\n1,high", "no column external_id"),
        ("external_id,Designation\n1,pep", "did you mean designations"),
        ("external_id,kind\n1,person", ":2: kind"),
        ("external_id,risk_rating\n,high", ":2: .*is required"),
        ("external_id,risk_rating\n1,high\n1,low", ":3: line 2"),
        ("external_id,opened_at\n1,03/04/2026", ":2: .*could be"),
        ("external_id,birth_date\n1,23/11/65", "write the year in full"),
        ("external_id\n1\n```", ":3: .*names nobody"),
        ("external_id,opened_at\n1,soon", ":2: opened_at"),
        ("external_id,designations\n1,pep 2026-01-01", "is not like"),
        ("external_id,designations\n1,pep 2026-02-01..2026-01-01", "ends before"),
        ("external_id,designations\n1,pep 2026-02-30..", "not a date"),
        ("external_id,attributes.a:money\n1,5", "number or boolean"),
        ('{"external_id": "a\\u0000"}', ":1: external_id"),
        ('{"external_id": "a", "attributes": {"b": 1e999}}', "not finite"),
        ('{"external_id": "a", "designations": [{"name": "pep", "to": "2020-01-01"}]}', "from and until"),
        ('{"external_id": "a", "designations": {"name": "pep"}}', "designations"),
    ],
)
def test_a_party_file_that_would_be_misread_is_refused(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, text + "\n")


def test_a_column_that_is_not_read_is_named(tmp_path):
    notes = []
    read(tmp_path, "external_id,branch\n1,retail\n", on_note=notes.append)
    assert "ignored branch" in notes[0]


MAPPING = """
date_format: day_first
skip: {Status: closed}
fields:
  external_id: {column: MSISDN, type: phone}
  name: {columns: [First Name, Surname]}
  segment: {column: Profile, values: {SUB: person, AGT: agent}}
  birth_date: DOB
  designations: {column: PEP, values: {"Y": pep, "N": ""}}
  kyc_level: {column: Tier, optional: true}
  attributes.till: {column: Till, type: integer}
"""
EXPORT = """MSISDN,First Name,Surname,Profile,DOB,PEP,Nationality,Till,Status,Branch
0240000071,Abena,Ofori,AGT,03/04/1984,Y,gh,12,active,Ho
0240000072,Yaw,Asare,SUB,,N,NA,,active,Ho
0240000073,Esi,Quaye,SUB,never,N,GH,,closed,Ho
"""


def test_a_mapping_says_which_column_is_which(book):
    load(book, "external_id,kyc_level,designations\n+233240000072,tier2,pep\n")
    flags = ("--mapping", book.file("mapping.yaml", MAPPING))
    said = book.cli("parties", "import", book.file("export.csv", EXPORT), *flags).stderr
    assert "skipped 1 row" in said
    assert "ignored branch;" in said
    columns = (
        "ref",
        "name",
        "segment",
        "birth_date",
        "nationality",
        "kyc_level",
        "designations",
        "attributes",
    )
    assert [[row[key] for key in columns] for row in book.rows("parties", "list")] == [
        ["+233240000071", "Abena Ofori", "agent", "1984-04-03", "GH", "", ["pep"], {"till": 12}],
        ["+233240000072", "Yaw Asare", "person", None, "NA", "tier2", [], {}],
    ]


def test_a_mapping_reads_a_bare_list_by_position(tmp_path):
    (mapping := tmp_path / "mapping").write_text(
        "{header: false, fields: {external_id: 2, designations: {value: pep}}}"
    )
    clean = read(tmp_path, "external_id,designations\nc-1,pep\nc-2,pep\n")
    assert read(tmp_path, "x,c-1\ny,c-2\n", mapping=mapping) == clean


@pytest.mark.parametrize(
    ("mapping", "message"),
    [
        ("fields: {external_id: Wallet}", "no column wallet"),
        ("fields: {external_id: id, amount: id}", "unknown field 'amount'"),
        ("{fees: {id: x}, fields: {external_id: id}}", "fees is for a file of payments"),
        ("fields: {external_id: id, attributes.n: {column: id, type: integer}}", "not a whole number"),
    ],
)
def test_a_mapping_that_does_not_fit_is_refused(tmp_path, mapping, message):
    (tmp_path / "mapping").write_text(mapping)
    with pytest.raises(UserError, match=message):
        read(tmp_path, "id\n1.5\n", mapping=tmp_path / "mapping")


def test_attributes_named_like_the_fields_stay_attributes(tmp_path):
    [update] = read(tmp_path, "external_id,attributes.name,attributes.segment\nc-1,Ama,Retail\n")
    assert (update.fields, update.attributes) == ({}, {"name": "Ama", "segment": "Retail"})


def test_a_total_is_no_customer_and_doubtful_values_are_named(tmp_path):
    notes, header = [], "external_id,nationality,designations,attributes.due:number\n"
    updates = read(tmp_path, header + "c-1,Ghanaian,yes,5\nTotal,,,5\n", on_note=notes.append)
    assert [each.ref for each in updates] == ["c-1"]
    for note, words in zip(notes, ("line 3 is a total", "'GHANAIAN' is not", "is 'yes'"), strict=True):
        assert words in note
    assert len(read(tmp_path, header + "c-1,,,5\nTotal,FR,,5\n")) == 2


def test_words_read_the_same_however_they_were_typed(tmp_path):
    header = "external_id,name,segment,kyc_level\n"
    clean = read(tmp_path, header + "c-1,Ab\xe9na Ofori,caf\xe9,2\nc-2,,,3\n")
    assert read(tmp_path, header + "c-1,Abe\u0301na\xa0 Ofori,CAFE\u0301,2.0\nc-2,,,\uff13\n") == clean


def test_a_code_that_a_mapping_lacks_and_a_reference_saved_as_a_number_are_named(tmp_path):
    (mapping := tmp_path / "mapping").write_text("fields: {segment: {values: {AGT: agent}}}")
    notes = []
    read(tmp_path, "external_id,segment\n1,AGT\n2.0,AGT.\n", mapping=mapping, on_note=notes.append)
    for note, words in zip(
        notes, ("line 3: segment 'AGT.' is not among", "line 3: '2.0' was saved"), strict=True
    ):
        assert words in note


def test_an_import_that_changes_what_a_feature_reads_warns_and_restarts_its_warm_up(book):
    book.deploy("""
id: t.cards
features:
  uses: {by: customer.attributes.card, agg: count, window: 1h}
when: features.uses > 3
""")

    def warns_and_warms(row):
        features = book.setup().rules[0].rule.features.values()
        book.run(warm_up.mark_warm(book.system, book.workspace, features))
        said = load(book, f"customer_external_id,attributes.card,attributes.job\n{row}\n")
        return "old details in t.cards" in said, bool(book.rows("rules", "list")[0]["warming_up_until"])

    book.look_up(payment())
    assert warns_and_warms("c-2,A,cook") == (False, False)
    assert warns_and_warms("c-1,A,cook") == (True, True)
    assert warns_and_warms("c-1,A,baker") == (False, False)
    assert warns_and_warms("c-1,B,baker") == (True, True)
