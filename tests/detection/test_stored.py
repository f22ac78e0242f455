"""What a run reads from PostgreSQL is what a backtest makes of the same records."""

import asyncio
import random

import pytest

from speculapro.detection import stored
from speculapro.detection.search import Search
from speculapro.detection.snapshot import empty_snapshot
from speculapro.detection.timetable import Stretch
from speculapro.rules.query import Limits
from speculapro.services.postgres.connect import connect
from speculapro.workspace import registry
from speculapro.workspace.access.requester import Requester
from tests.detection.graphs import HOUR, START, rule, search_of
from tests.records.samples import decode, payload
from tests.support.pipeline import command, drain, payment, send
from tests.support.stack import fresh_name

pytestmark = [pytest.mark.slow, pytest.mark.kafka]

WALLETS = [f"024000000{n}" for n in range(8)]
AWKWARD = ['a,"b"', "back\\slash", "\\N", "ɛ 名", "NULL", " x"]
EVERY_ROW = """
SELECT 'customer' AS subject_type, customer AS subject, [external_id] AS external_ids, direction AS key, *
FROM transactions"""
RULES = [
    rule(
        pattern={"shape": "cycle", "min_hops": 2, "max_hops": 3, "within": "12h", "keeps": 0.5}, lookback="2d"
    ),
    rule(
        pattern={"shape": "gather_scatter", "min_in": 2, "min_out": 1, "within": "12h", "type": "transfer"},
        lookback="2d",
    ),
    rule(sql=EVERY_ROW, lookback="2d", statuses=["completed", "pending", "failed"]),
]


def traffic(rng, tenant):
    """Some payments are made before the lookback, and change inside it."""
    for number in range(300):
        payer, payee = rng.sample(WALLETS, 2)
        hour, first = (
            rng.randrange(90),
            rng.choice(["completed", "completed", "pending", "pending", "failed"]),
        )
        sent = payment(tenant, f"{rng.choice(AWKWARD)}{number}", payer, direction="out", status=first)
        sent |= {"type": rng.choice(["transfer", "transfer", "loan"]), "amount": str(rng.randint(50, 150))}
        sent |= {
            "counterparty": {"identifier": rng.choice([payee, payee, "shop"]), "name": rng.choice(AWKWARD)}
        }
        sent |= {"attributes": {"note": "two\nlines"}, "location": {"lat": 5.6, "lon": -0.2}}
        yield sent | {"occurred_at": (START + hour * HOUR).isoformat()}
        if rng.random() < 0.3:
            received = {
                "direction": "in",
                "customer_external_id": payee,
                "counterparty": {"identifier": payer},
            }
            yield sent | received | {"occurred_at": (START + hour * HOUR).isoformat()}
        for later in range(rng.choice([0, 0, 1, 1, 2, 3])):
            hour += rng.choice([0, 1, 30])
            change = rng.choice(
                [
                    {"status": "completed"},
                    {"status": "completed"},
                    {"status": "completed", "amount": "77"},
                    {"status": "failed"},
                    {"status": "reversal"},
                    {"status": "reversal", "amount": "20", "external_id": f"r{number}-{later}"},
                ]
            )
            named = {"reverses": sent["external_id"].strip()} if "external_id" in change else {}
            yield sent | change | named | {"occurred_at": (START + hour * HOUR).isoformat()}


def found(search, each, stretch):
    [part] = search.run(each, [stretch])
    assert not part.error and len(part.findings) > 3
    return sorted(part.findings, key=lambda it: (it.subject, [r.external_id for r in it.records]))


def test_payments_that_change_stand_as_they_do_in_a_backtest(stack):
    name = fresh_name()
    command(stack, "workspace", "create", name, "--currency", "GHS", "--country", "GH", "--wallets")
    send(stack, messages := list(traffic(random.Random(1), name)))
    with stack.supervisor("persist"):
        drain(stack, "persist")
    stretch = Stretch(START + 40 * HOUR, [START + 88 * HOUR])

    async def compare():
        async with await connect(stack.settings.db_system_url) as conn:
            by = Requester(conn, await registry.find(conn, name))
            records = [decode(payload(**each), by.workspace) for each in messages]
            with search_of(records, within=by.workspace) as backtest:
                for each in RULES:
                    with empty_snapshot(by.workspace, 256) as snapshot:
                        await stored.fill(by, snapshot, START + 28 * HOUR, stretch.until, [each.schedule])
                        assert found(Search(snapshot, Limits()), each, stretch) == found(
                            backtest, each, stretch
                        )

    asyncio.run(compare())
