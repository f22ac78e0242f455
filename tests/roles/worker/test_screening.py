from datetime import UTC, datetime, timedelta

import pytest

from speculapro.detection import screening
from speculapro.workspace.access.requester import Requester
from tests.support.books import payment
from tests.support.stack import eventually
from tests.workspace.party_records import load as load_parties
from tests.workspace.party_records import store
from tests.workspace.test_screening import load

LIST = "id,name,dob\nX-1,MOHAMMED IBRAHIM ALHASSAN,1970\nX-2,Tsatsu Dzisah,\n"
HEADER = "kind,external_id,name,birth_date,designations\n"
LISTED, SANCTIONED = "screening.listed_customer", "screening.newly_sanctioned"


def work(bank):
    return bank.run(screening.take_turn(screening.Order(bank.url("speculapro_system"), bank.workspace.name)))


def customers(bank, *rows):
    load_parties(bank, HEADER + "".join(f"customer,{row}\n" for row in rows))


def test_the_worker_screens_customers_when_a_list_or_a_customer_changes(bank):
    customers(bank, "c-1,AL-HASSAN MOHAMMED IBRAHIM,1970-05-06,", "c-2,Kofi Mensah,,", "c-3,,,")
    with bank.worker(2):
        load(bank, LIST)
        eventually(lambda: bank.hits(LISTED) == ["c-1"])
        customers(bank, "c-2,Tsatsu Dzisa,,")
        eventually(lambda: bank.hits(LISTED) == ["c-1", "c-2"])
        [state] = eventually(lambda: [it for it in bank.rows("screening", "lists") if not it["due_since"]])
    assert (state["screened"], state["nameless"]) == (2, 1)
    alert = bank.rows("alerts", "list", "--rule", LISTED)[0]
    shown = " ".join(bank.cli("alerts", "show", alert["id"]).stdout.split())
    assert "entry X-1 of the list “un”" in shown and "the year of birth agrees" in shown
    bank.cli("hits", "explain", bank.rows("hits", "list")[0]["id"])


def test_a_cleared_match_stays_cleared_until_either_side_changes(bank):
    def clear():
        [alert] = bank.rows("alerts", "list", "--status", "open")
        bank.cli("alerts", "close", alert["id"], "--disposition", "false_positive", "--reason", "another man")

    customers(bank, "c-1,Tsatsu Dzisah,,")
    load(bank, LIST)
    assert work(bank) == 1
    clear()
    load(bank, f"{LIST}X-3,Zorro Quixote,\n")
    customers(bank, "c-1,Tsatsu Dzisah,,pep")
    assert work(bank) == 0
    customers(bank, "c-1,Tsatsu Dzisah,1980-01-01,pep")
    assert work(bank) == 1
    clear()
    load(bank, LIST.replace("Dzisah,", "Dzisah,1980"))
    assert work(bank) == 1


@pytest.mark.parametrize(("disposition", "again"), [("true_positive", 1), ("false_positive", 0)])
def test_an_entry_that_is_listed_again_raises_another_alert_unless_cleared(bank, disposition, again):
    customers(bank, "c-1,Tsatsu Dzisah,,")
    load(bank, LIST)
    work(bank)
    [alert] = bank.rows("alerts", "list")
    bank.cli("alerts", "close", alert["id"], "--disposition", disposition, "--reason", "looked")
    load(bank, LIST.partition("X-2")[0])
    load(bank, LIST)
    assert work(bank) == again


def test_a_designation_that_is_postponed_is_looked_at_on_its_new_day(bank):
    for day in ("2100-01-03", "2100-01-09"):
        customers(bank, f"c-1,,,sanctioned {day}..")
    assert ("2100-01-09",) in bank.sql(
        "DELETE FROM screening_queue WHERE workspace_id = %(workspace)s RETURNING due_at::date::text"
    )


def test_a_pass_that_is_cut_short_or_overtaken_by_an_import_misses_nobody(bank, monkeypatch):
    monkeypatch.setattr(screening, "_PARTIES_AT_ONCE", 2)
    customers(bank, "c-0,Zorro Quixote,,", *(f"c-{n},Tsatsu Dzisah,," for n in range(1, 6)))
    work(bank)
    load(bank, LIST)
    steps = screening.Screening(Requester(bank.system, bank.workspace))
    assert bank.run(steps.step()) and bank.hits(LISTED) == ["c-1"]
    load(bank, f"{LIST}X-3,Zorro Quixote,\n")
    assert work(bank) == 5
    assert bank.rows("screening", "lists")[0]["screened"] == 6


def test_a_lower_threshold_screens_again(bank):
    customers(bank, "c-1,Mohammed Ibrahim,,")
    load(bank, LIST)
    assert work(bank) == 0
    bank.cli("screening", "set", "un", "--threshold", "0.7")
    assert work(bank) == 1


def test_a_new_sanctioned_designation_raises_one_alert_when_it_comes_into_force(bank):
    tomorrow = f"{datetime.now(UTC) + timedelta(2):%Y-%m-%d}"
    customers(bank, "c-1,,,sanctioned", "c-2,,,pep", f"c-3,,,sanctioned {tomorrow}..")
    customers(bank, "c-4,,,sanctioned 2020-01-01..2020-02-01")
    assert work(bank) == 1
    customers(bank, "c-1,Kofi Mensah,,sanctioned; pep", f"c-3,,,sanctioned {tomorrow}..")
    assert work(bank) == 0
    [(later,)] = bank.sql("SELECT due_at::date::text FROM screening_queue WHERE workspace_id = %(workspace)s")
    assert later == tomorrow
    [alert] = bank.rows("alerts", "list", "--rule", SANCTIONED)
    assert (alert["subject"], alert["severity"]) == ("c-1", "critical")
    assert "was designated as sanctioned" in bank.cli("alerts", "show", alert["id"]).stdout
    customers(bank, "c-1,,,")
    customers(bank, "c-1,,,sanctioned")
    assert work(bank) == 1


@pytest.mark.parametrize(("identifier", "alerts"), [("w-1", 1), ("w-2", 0)])
def test_a_sanctioned_counterparty_raises_one_only_if_it_has_been_dealt_with(bank, identifier, alerts):
    store(bank, payment(counterparty=bank.counterparty("w-1", "mtn", "Kodjo Gbeho")))
    load_parties(bank, f"kind,external_id,designations\ncounterparty,{identifier},sanctioned\n")
    assert work(bank) == alerts
    assert [each["subject_name"] for each in bank.rows("alerts", "list")] == ["w-1"] * alerts
