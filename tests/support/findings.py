"""Stored payments in every shape, and the hits that a real search makes of them."""

from datetime import timedelta
from decimal import Decimal
from itertools import count

from speculapro.detection import stored
from speculapro.detection.findings import new_hits
from speculapro.detection.search import Search
from speculapro.detection.snapshot import empty_snapshot
from speculapro.detection.timetable import Stretch
from speculapro.records.model import Counterparty, Place, StoredRecord
from speculapro.roles.persist import writer
from speculapro.rules.query import Limits
from tests.support.books import START, payment

_OFFSETS = count()  # they alone say which of two records came first
HOSTILE = '</text><script>alert("x")</script>\u202e\x1b[31m'
RULES = """
{id: ring, description: Money comes back, schedule: 1h, lookback: 7d, params: {most: 20},
 pattern: {shape: cycle, type: ring, max_hops: params.most}}
---
{id: chain, schedule: 1h, lookback: 7d, pattern: {shape: chain, type: chain, max_hops: 20}}
---
{id: gather, schedule: 1h, lookback: 7d, pattern: {shape: gather_scatter, type: gather}}
---
{id: scatter, schedule: 1h, lookback: 7d, pattern: {shape: scatter_gather, type: scatter}}
---
id: query
description: A query that looks like a pattern
schedule: 1h
lookback: 7d
sql: |
  SELECT 'customer' AS subject_type, 'a' AS subject, ['ring-0', 'swap'] AS external_ids,
         'cycle' AS pattern, '<b>' AS hit, {'n': [1, NULL]} AS "<i>"
  UNION ALL SELECT 'customer', 'idle', [], NULL, '', NULL
"""


def transfer(external_id, payer, payee, amount, minutes, **fields):
    """Its type is the start of its ID. A party that is not one of ours is given as a Counterparty."""
    is_in = isinstance(payer, Counterparty) or fields.get("direction") == "in"
    own, other = (payee, payer) if is_in else (payer, payee)
    return payment(
        external_id,
        amount * 100,
        minutes=minutes,
        customer=own,
        counterparty=other
        if isinstance(other, Counterparty)
        else Counterparty(f"f-{other}", other, customer=other),
        original_amount=Decimal(amount),
        **{"direction": "in" if is_in else "out", "type": external_id.partition("-")[0]} | fields,
    )


def walk(name, parties, amount=5000):
    hops = range(len(parties) - 1)
    return [transfer(f"{name}-{n}", parties[n], parties[n + 1], amount - 100 * n, 60 * n) for n in hops]


def every_shape(book):
    bank = book.counterparty("0200", name=HOSTILE)
    payers = [
        book.counterparty(f"055{n}", name=name) for n, name in enumerate(["محمد عبد الله", "W" * 90, ""])
    ]
    return [
        *walk("ring", ["a", "b", bank, "c", "a"]),
        *walk("chain", [f"link-{n}" for n in range(10)]),
        *(transfer(f"gather-{n}", payers[n % 3], "hub", 1000 + n, n) for n in range(4)),
        *(transfer(f"gather-out-{n}", "hub", f"payee-{n}", 200 + n, 60 + n) for n in range(15)),
        *(transfer(f"scatter-{n}", "source", f"mule-{n}", 1000 * (n + 1), n) for n in range(4)),
        *(transfer(f"scatter-on-{n}", f"mule-{n}", bank, 950 * (n + 1), 30 + n) for n in range(4)),
        payment("swap", 0, minutes=5, customer="a", direction="event", type="sim_swap"),
    ]


def store(book, records):
    async def write():
        batch = [StoredRecord(each, Place("topic", 0, next(_OFFSETS))) for each in records]
        await writer.add_months(book.system, batch)
        async with book.system.transaction():
            assert not (await writer.write(book.system, book.workspace, batch)).conflicts

    book.run(write())


def search(book):
    """Records the hits of the deployed rules, and gives them by their subjects and rules."""
    setup, until, hits = book.setup(), START + timedelta(days=2), []
    with empty_snapshot(book.workspace, Limits().memory_mb) as snapshot:
        schedules = [running.rule.schedule for running in setup.rules]
        system = book.by("speculapro_system")
        book.run(stored.fill(system, snapshot, START - timedelta(days=1), until, schedules))
        searching = Search(snapshot, Limits())
        for running in setup.rules:
            for part in searching.run(running.rule, [Stretch(START - timedelta(days=1), [until])]):
                assert not part.error, part.error
                hits += new_hits(setup, running, part.findings, set())
    book.record(*hits)
    return {(hit["subject"], hit["rule"]): hit for hit in book.rows("hits", "list")}
