from datetime import UTC, datetime, timedelta

import pytest

from speculapro.features.definitions import define
from speculapro.rules.files import load_pack, pack_names
from speculapro.workspace.rules.warm_up import complete_at, mark_warm
from tests.support.books import payment

BANDED = """
id: banded
params: {low: %s}
features:
  n: {entity: customer, agg: count, window: 7d, where: txn.amount > params.low}
when: features.n > 3
"""


def big(limit) -> str:
    return f"id: big\nparams: {{limit: {limit}}}\nwhen: txn.amount > params.limit"


def running(book):
    return [(each.rule.id, each.version, each.shadow) for each in book.setup().rules]


def test_a_version_runs_only_once_approved_and_deployed(book):
    book.cli("rules", "apply", book.file("big.yaml", big(1.0)))
    assert "not approved" in book.refused("rules", "deploy", "big")
    book.cli("rules", "approve", "big")
    assert running(book) == []
    book.cli("rules", "deploy", "big")
    assert running(book) == [("big", 1, False)]
    actions = [entry["action"] for entry in book.rows("audit", "list", "--target", "big")]
    assert actions == ["rule.save", "rule.approve", "rule.deploy"]


def test_an_unchanged_file_makes_no_version_and_no_audit_entry(book):
    book.deploy(big(5.0))
    entries = book.rows("audit", "list")
    assert "unchanged" in book.deploy(f"# a comment\nseverity: medium\n{big(5.00)}\n").stderr
    book.deploy(book.cli("rules", "show", "big").stdout)
    assert book.rows("audit", "list") == entries

    book.deploy(big(5))  # an int is another type than a double
    history = book.rows("rules", "history", "big")
    assert [(row["slot"], row["changed"]) for row in history] == [(None, []), ("active", ["params.limit"])]


def test_one_bad_rule_saves_none(book):
    path = book.file("two.yaml", big(1.0) + "\n---\nid: bad\nwhen: txn.amout > 1.0")
    assert "amount" in book.refused("rules", "apply", path, "--deploy")
    assert book.rows("rules", "list") == []


def test_a_shadow_runs_beside_the_active_version_until_promoted_and_can_be_rolled_back(book):
    book.deploy(big(500.0))
    book.deploy(big(50.0), "--shadow")
    assert running(book) == [("big", 1, False), ("big", 2, True)]
    assert book.evaluate(payment()).alerts == 0
    assert "own shadow" in book.refused("rules", "deploy", "big", "--version", 1, "--shadow")

    book.cli("rules", "deploy", "big")
    assert running(book) == [("big", 2, False)]
    book.cli("rules", "deploy", "big", "--version", 1)
    assert "version 1 unchanged" in book.deploy(big(500.0)).stderr
    book.cli("rules", "deploy", "big", "--shadow")
    book.cli("rules", "stop-shadow", "big")
    assert running(book) == [("big", 1, False)]
    assert "no version 9" in book.refused("rules", "deploy", "big", "--version", 9)
    assert "did you mean big?" in book.refused("rules", "disable", "bigg")


def test_a_disabled_rule_stays_off_until_enabled(book):
    book.deploy(big(1.0))
    book.cli("rules", "disable", "big")
    assert "disabled" in book.deploy(big(2.0)).stderr
    assert running(book) == []
    book.cli("rules", "enable", "big")
    assert running(book) == [("big", 2, False)]


def test_four_eyes_goes_by_database_login_and_not_by_claim(new_book):
    book = new_book(four_eyes=True)
    apply = ("rules", "apply", book.file("big.yaml", big(1.0)), "--deploy")
    assert "second person" in book.refused(*apply, login="alice")
    assert "second person" in book.refused("rules", "approve", "big", "--as", "bob", login="alice")
    assert running(book) == []
    book.cli("rules", "approve", "big", login="bob")
    book.cli(*apply, login="alice")

    for claim in ("alice", "bob"):
        assert "second person" in book.refused("rules", "disable", "big", "--as", claim, login="alice")
    assert running(book) == [("big", 1, False)]
    assert book.rows("rules", "list")[0]["notes"] == ["alice asks to disable it"]
    book.cli("rules", "disable", "big", login="bob")
    assert running(book) == []

    book.cli("rules", "enable", "big", login="bob")
    assert "second person" in book.refused("rules", "disable", "big", login="bob")


def test_the_list_tells_a_blind_rule_from_a_quiet_one(book):
    blind, listed = (
        "id: blind\nwhen: txn.attributes.absent == 1",
        "id: listed\nwhen: txn.country in lists.risky",
    )
    book.deploy("\n---\n".join((big(1.0), blind, listed)))
    book.deploy(big(2.0), "--shadow")
    book.evaluate(payment("t-1"), payment("t-2"))
    book.evaluate(payment("t-3"))

    rules = {row["rule"]: row for row in book.rows("rules", "list")}
    counts = {rule: (row["hits"], row["shadow_hits"], row["errors"]) for rule, row in rules.items()}
    assert counts == {"big": (3, 3, 0), "blind": (0, 0, 3), "listed": (0, 0, 0)}
    assert "absent" in rules["blind"]["last_error"]
    assert rules["listed"]["notes"] == ["list risky is empty"]
    assert {(row["hits"], row["errors"]) for row in book.rows("rules", "list", "--since", "2999-01-01")} == {
        (0, 0)
    }


def test_a_declared_tally_warms_up_from_when_its_condition_began_to_run(book):
    def until():
        return book.rows("rules", "list")[0]["warming_up_until"]

    began = datetime.now(UTC)
    assert "rebuild" in book.deploy(BANDED % 1.0).stderr
    first = until()
    assert began <= datetime.fromisoformat(first) - timedelta(days=7) <= datetime.now(UTC)
    book.deploy((BANDED % 1.0).replace("> 3", "> 4"))
    assert until() == first
    book.deploy(BANDED % 2.0)
    assert until() > first

    features = book.setup().rules[0].rule.features_in(book.workspace).values()
    book.run(mark_warm(book.system, book.workspace, features))
    assert until() is None
    book.cli("rules", "disable", "banded")
    assert "warming up" in book.cli("rules", "enable", "banded").stderr


@pytest.mark.parametrize(
    ("window", "expected"),
    [("today", "2026-01-31T18:30"), ("this_week", "2026-02-01T18:30"), ("this_month", "2026-01-31T18:30")],
)
def test_a_calendar_window_is_complete_from_its_next_local_start(window, expected):
    feature = define(entity="account_counterparty", agg="count", window=window)
    saturday_in_india = datetime(2026, 1, 30, 20, tzinfo=UTC)
    assert f"{complete_at(feature, saturday_in_india, 'Asia/Kolkata'):%Y-%m-%dT%H:%M}" == expected


def test_a_pack_is_deployed_and_a_tuned_rule_survives_installing_it_again(book):
    pack = pack_names()[0]
    ids = sorted(rule.id for rule in load_pack(pack))
    book.cli("rules", "install", pack)
    assert running(book) == [(rule, 1, False) for rule in ids]

    book.deploy(book.cli("rules", "show", ids[0]).stdout.replace("\nscore: ", "\nscore: 1"))
    assert "left alone" in book.cli("rules", "install", pack).stderr
    assert [version for _, version, _ in running(book)] == [2] + [1] * (len(ids) - 1)


def test_check_and_test_need_no_workspace_and_fail_on_a_wrong_story(book):
    story = "\ntests:\n- name: large\n  records:\n  - {amount: '9', hit: true}"
    good, bad = book.file("good.yaml", big(5.0) + story), book.file("bad.yaml", big(50.0) + story)
    assert book.cli("rules", "check", good, scoped=False).stdout == "ok  big\n"
    assert "big: large" in book.cli("rules", "test", good, scoped=False).stdout
    assert "1 of 1 stories failed" in book.refused("rules", "test", bad, scoped=False)


def test_a_shown_rule_is_safe_to_print_and_applies_as_the_same_version(book):
    params = r"""{texts: ["007", "NO", "1e3", "null", "2026-01-01", "a\e\u202e\nb", "é"], tiny: 0.00000001}"""
    book.deploy(
        f"id: odd\nparams: {params}\nwhen: |\n  txn.reverses in params.texts\n  || txn.amount < params.tiny"
    )
    shown = book.cli("rules", "show", "odd").stdout
    assert shown.replace("\n", "").isprintable()
    assert "\n  || txn.amount" in shown
    assert "unchanged" in book.deploy(shown).stderr


def test_a_newer_pack_upgrades_its_own_rules_and_no_others(book, monkeypatch):
    def release(limit):
        book.file(
            "limits.yaml",
            "\n---\n".join(big(limit).replace("big", name) for name in ("kept", "tuned", "own")),
        )

    monkeypatch.setattr("speculapro.rules.files._PACKS", book.directory)
    book.deploy(big(7.0).replace("big", "own"))
    release(1.0)
    book.cli("rules", "install", "limits")
    book.deploy(big(5.0).replace("big", "tuned"))

    release(2.0)
    told = book.cli("rules", "install", "limits", "--shadow").stderr
    assert ("tuned: left alone" in told, "own: left alone" in told) == (True, True)
    assert running(book) == [("kept", 1, False), ("kept", 2, True), ("own", 1, False), ("tuned", 2, False)]
    book.cli("rules", "install", "limits")
    assert running(book) == [("kept", 2, False), ("own", 1, False), ("tuned", 2, False)]
    origins = {
        name: [row["pack"] for row in book.rows("rules", "history", name)] for name in ("kept", "tuned")
    }
    assert origins == {"kept": ["limits", "limits"], "tuned": ["limits", None]}

    book.cli("rules", "deploy", "kept", "--version", 1)
    assert "kept: left alone, as this workspace went back" in book.cli("rules", "install", "limits").stderr
    assert running(book)[0] == ("kept", 1, False)
    book.cli("rules", "install", "limits", "--shadow")
    book.cli("rules", "install", "limits")
    assert running(book)[:2] == [("kept", 1, False), ("kept", 2, True)]
    release(3.0)
    book.cli("rules", "install", "limits", "--shadow")
    book.cli("rules", "stop-shadow", "kept")  # it was never active, so this is no going back
    book.cli("rules", "install", "limits")
    assert running(book)[0] == ("kept", 3, False)
