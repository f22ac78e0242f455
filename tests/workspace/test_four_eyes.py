import itertools
from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace

from speculapro.base.errors import Forbidden
from speculapro.rules.files import load_rules
from speculapro.workspace import suppressions
from speculapro.workspace.access.requester import Actor
from speculapro.workspace.rules import controls, deployment

POOL = "speculapro_app"
AMA, KOFI = Actor("ama@bank.example", is_verified=True), Actor("kofi@bank.example", is_verified=True)
PAIRS = [  # two askers, and whether they are known to be two people
    ((POOL, AMA), (POOL, KOFI), True),
    ((POOL, AMA), (POOL, AMA), False),
    ((POOL, AMA), ("alice", AMA), False),
    ((POOL, AMA), ("bob", Actor("zed")), False),
    ((POOL, AMA), ("alice", Actor("AMA@bank.example")), False),
    ((POOL, AMA), (POOL, Actor("anyone")), False),
    (("alice", Actor("root")), ("bob", Actor("root")), True),
    (("alice", Actor("alice")), ("alice", Actor("bob")), False),
]


async def approve_a_rule(first, second, rules):
    await deployment.apply(first, rules)
    await controls.approve(second, "r")


async def disable_a_rule(first, second, rules):
    await deployment.apply(first, rules)
    assert (await controls.disable(first, "r")).enabled
    assert not (await controls.disable(second, "r")).enabled


async def approve_a_suppression(first, second, rules):
    first = replace(first, actor=replace(first.actor, reason="known customer"))
    made = await suppressions.create(first, "customer", "c-1", expires_at=datetime.now(UTC) + timedelta(1))
    assert (await suppressions.approve(second, str(made.id))).status == "active"


@pytest.mark.parametrize("deed", [approve_a_rule, disable_a_rule, approve_a_suppression])
@pytest.mark.parametrize(("one", "other", "are_two"), PAIRS)
def test_four_eyes_compares_people_whichever_way_they_come(new_book, deed, one, other, are_two):
    for askers in itertools.permutations([one, other]):
        book = new_book(four_eyes=True)
        rules = load_rules([book.file("r.yaml", "id: r\nwhen: txn.amount > 0.0")])
        work = deed(*(book.by(*asker) for asker in askers), rules)
        if are_two:
            book.run(work)
        else:
            with pytest.raises(Forbidden, match="second person"):
                book.run(work)
