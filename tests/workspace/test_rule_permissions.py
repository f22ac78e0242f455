from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pytest

from speculapro.backtest import draft_stories, jobs
from speculapro.base.errors import Forbidden, UserError
from speculapro.detection import runs
from speculapro.rules.files import load_draft
from speculapro.workspace import suppressions
from speculapro.workspace.access.permissions import ROLES
from speculapro.workspace.access.requester import Actor, Requester
from speculapro.workspace.reference import lists, rates
from speculapro.workspace.rules import controls, deployment, drafts

RULE = "id: r\nwhen: txn.amount > 0.0\n"
AUTHORS, DEPLOYERS, CASEWORKERS = {"rule_author"}, {"rule_author", "officer"}, {"analyst", "officer"}
CHANGES = [  # each with wrong inputs, which must not be looked at before the role is
    (drafts.check_draft, [""], AUTHORS),
    (drafts.save_draft, [""], AUTHORS),
    (draft_stories.test_draft, [""], AUTHORS),
    (jobs.start_backtest, ["", "x", "x"], AUTHORS),
    (jobs.cancel_backtest, [""], AUTHORS),
    (deployment.apply, [[]], AUTHORS),
    (deployment.install, [""], AUTHORS),
    (lists.add, ["", []], AUTHORS),
    (lists.remove, ["", []], AUTHORS),
    (rates.set_rate, ["", Decimal(0)], AUTHORS),
    (rates.remove_rate, ["", date.min], AUTHORS),
    (controls.approve, [""], {"officer"}),
    (controls.deploy, [""], DEPLOYERS),
    (controls.stop_shadow, [""], DEPLOYERS),
    (controls.enable, [""], DEPLOYERS),
    (controls.disable, [""], DEPLOYERS),
    (runs.ask_for_run, [""], DEPLOYERS),
    (lambda by: suppressions.create(by, "", "", expires_at=datetime.now(UTC)), [], CASEWORKERS),
    (suppressions.approve, [""], {"officer"}),
    (suppressions.revoke, [""], CASEWORKERS),
]


def signed_in(book, name, *roles):
    return Requester(book.system, book.workspace, Actor(name, "why", True, roles=frozenset(roles)))


def test_each_change_is_for_its_roles(book):
    def is_allowed(change, arguments, role):
        try:
            book.run(change(signed_in(book, "ama@bank.example", role), *arguments))
        except UserError as error:
            return not isinstance(error, Forbidden)
        return True

    for change, arguments, roles in CHANGES:
        assert {role for role in ROLES if is_allowed(change, arguments, role)} == roles, change


@pytest.mark.parametrize("signs_in", [(True, True), (True, False), (False, True)])
def test_nobody_approves_their_own_version_in_any_workspace(book, signs_in):
    author, approver = (
        signed_in(book, name, *ROLES) if is_signed_in else book.by(actor=Actor(name))
        for name, is_signed_in in zip(("ama@bank.example", "AMA@bank.example"), signs_in, strict=True)
    )
    book.run(drafts.save_draft(author, RULE))
    with pytest.raises(Forbidden, match="someone else must approve"):
        book.run(controls.approve(approver, "r"))
    [applied] = book.run(deployment.apply(approver, [load_draft(RULE)], "active"))
    assert (applied.awaits_approval, applied.slot) == (True, None)
    officer = signed_in(book, "kofi@bank.example", "officer")
    assert book.run(controls.approve(officer, "r", 1)).approver == "kofi@bank.example"
    assert book.run(controls.deploy(author, "r", 1)).status == "running"


def test_installing_approves_nothing_for_a_signed_in_author(book):
    for name in ("ama@bank.example", "esi@bank.example"):  # the second finds them saved, but is no officer
        installed = book.run(deployment.install(signed_in(book, name, "rule_author"), "limits"))
        assert {(each.awaits_approval, each.slot) for each in installed.applied} == {(True, None)}


def test_under_four_eyes_an_officer_must_agree_to_disable(new_book):
    book = new_book(four_eyes=True)
    ama, esi = (signed_in(book, name, "rule_author") for name in ("ama@bank.example", "esi@bank.example"))
    book.run(drafts.save_draft(ama, RULE))
    assert book.run(controls.disable(ama, "r")).disable_asked_by == "ama@bank.example"
    with pytest.raises(Forbidden, match="officer"):
        book.run(controls.disable(esi, "r"))
    assert not book.run(controls.disable(signed_in(book, "kofi@bank.example", "officer"), "r")).enabled


def test_a_suppression_is_found_by_its_prefix_and_not_approved_by_its_author(book):
    ama, until = signed_in(book, "ama@bank.example", "officer"), datetime.now(UTC) + timedelta(1)
    made = book.run(suppressions.create(ama, "customer", " c-1 ", expires_at=until))
    assert (made.party, made.status) == ("c-1", "pending")
    assert book.run(suppressions.show_suppression(ama, str(made.id)[:6])) == made
    with pytest.raises(Forbidden, match="someone else"):
        book.run(suppressions.approve(ama, str(made.id)))
