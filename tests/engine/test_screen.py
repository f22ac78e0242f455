import pytest

from tests.support.books import payment
from tests.workspace.test_screening import load

RULE = """
id: pay.listed
scope: counterparty
params: {threshold: 0.8}
when: screen(counterparty.name, "un") >= params.threshold
tests:
  - name: A listed payee, and another
    watchlists: {un: [Tsatsu Dzisah]}
    records:
      - {counterparty: {name: DZISAH Tsatsu}, hit: true}
      - {counterparty: {name: Kofi Mensah}}
      - {}
"""
LIST = "id,name,aliases,dob\nX-1,Tsatsu Dzisah,Kodjo Gbeho,1961\n"


def pay(book, external_id, name="Kojo Gbeho", identifier="w-1"):
    other = book.counterparty(identifier, "", name)
    return book.evaluate(payment(external_id, direction="out", counterparty=other)).hits


def close(book, disposition):
    [alert] = book.rows("alerts", "list", "--status", "open")
    book.cli("alerts", "close", alert["id"], "--disposition", disposition, "--reason", "looked")
    return alert["id"]


def test_a_hit_keeps_the_entry_and_says_why(book):
    load(book, LIST)
    book.deploy(RULE)
    assert (pay(book, "t-1"), pay(book, "t-2", "Kofi Mensah")) == (1, 0)
    load(book, "id,name\nX-2,Zorro Quixote\n")
    assert pay(book, "t-3") == 0
    [alert] = book.rows("alerts", "list")
    [story] = book.rows("alerts", "show", alert["id"])[0]["story"]
    match = story["newest"]["inputs"]['match of screen(counterparty.name, "un")']
    assert (match["entry"], match["listed_as"], match["birth_dates"]) == ("X-1", "Kodjo Gbeho", ["1961"])
    assert story["reason"]["checks"][0]["what"] == "the screening score of the counterparty's name"
    assert "an alias of “Tsatsu Dzisah”, entry X-1 of the list “un”" in story["reason"]["sentence"]
    assert "entry X-1" in book.cli("hits", "explain", story["newest"]["id"]).stdout


def test_a_cleared_match_stays_cleared_until_either_side_changes(book):
    load(book, LIST)
    book.deploy(RULE)
    pay(book, "t-1")
    close(book, "inconclusive")
    assert pay(book, "t-2") == 1
    cleared = close(book, "false_positive")
    load(book, f"{LIST}X-2,Zorro Quixote,,\n")
    assert pay(book, "t-3") == 0
    book.cli("alerts", "reopen", cleared, "--reason", "new facts")
    assert pay(book, "t-4") == 1
    close(book, "false_positive")
    assert (pay(book, "t-5"), pay(book, "t-6", identifier="w-2"), pay(book, "t-7", "Kodjo Gbeho")) == (
        0,
        1,
        1,
    )
    load(book, LIST.replace("1961", "1962"))
    assert pay(book, "t-8") == 1


def test_reopening_a_case_withdraws_its_clearing_though_there_is_a_newer_alert(book):
    load(book, LIST)
    book.deploy(RULE)
    pay(book, "t-1")
    case = book.cli("cases", "open", "--alert", book.rows("alerts", "list")[0]["id"]).stdout.strip()
    book.cli("cases", "close", case, "--disposition", "false_positive", "--reason", "another man")
    assert (pay(book, "t-2"), pay(book, "t-3", "Tsatsu Dzisah")) == (0, 1)
    book.cli("cases", "reopen", case, "--reason", "it is him")
    assert pay(book, "t-4") == 1


def test_a_cleared_match_does_not_hide_the_next_best(book):
    load(book, LIST)
    book.deploy(RULE)
    pay(book, "t-1", "Kodjo Gbeho")
    close(book, "false_positive")
    load(book, f"{LIST}X-2,Kodjo Gbehoo,,\n")
    assert pay(book, "t-2", "Kodjo Gbeho") == 1
    assert "X-2" in str(book.rows("hits", "list")[-1]["inputs"])


def test_without_its_list_a_rule_fails_visibly_and_its_list_cannot_be_removed(book):
    book.deploy(RULE)
    assert pay(book, "t-1") == 0
    [rule] = book.rows("rules", "list")
    assert "has not been imported" in rule["last_error"] and "screening list un" in rule["notes"][0]
    load(book, LIST)
    assert "pay.listed" in book.refused("screening", "remove", "un")


@pytest.mark.parametrize(
    ("when", "cause"),
    [
        ("screen(counterparty.name) > 0.8", "takes a name, a list"),
        ('screen(txn.amount, "un") > 0.8', "takes a name, a list"),
        ("screen(counterparty.name, txn.type) > 0.8", "in quotes"),
        ('screen(counterparty.name, "a b") > 0.8', "no screening list can be called"),
        ('["a"].exists(n, screen(n, "un") > 0.8)', "loop"),
    ],
)
def test_a_wrong_use_is_refused_when_it_is_saved(book, when, cause):
    assert cause in book.refused("rules", "apply", book.file("r.yaml", f"id: r\nwhen: |\n  {when}"))


def test_stories_and_backtests_screen(book):
    rule = book.file("rule.yaml", RULE)
    book.cli("rules", "test", rule, scoped=False)
    rows = "external_id,occurred_at,customer_external_id,direction,type,amount,counterparty_name\n"
    rows += "t-1,2026-03-01T10:00:00Z,c-1,out,transfer,5,Kodjo Gbeho\n"
    words = ("backtest", book.file("p.csv", rows), "--rules", rule, "--currency", "GHS")
    assert len(book.rows(*words, "--watchlist", f"un={book.file('un.csv', LIST)}", scoped=False)) == 1
    assert "has not been imported" in book.invoke(*words, scoped=False).stderr
