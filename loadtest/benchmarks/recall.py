"""Hides the laundering patterns of IBM's AMLworld in ordinary payments, and counts those that the rules find.

    python -m loadtest.benchmarks.recall PATTERNS.csv

The file has a row for each payment, with pattern_id, pattern, timestamp, from_bank, from_account, to_bank,
to_account, amount_paid and payment_currency.
"""

import csv
import statistics
import tempfile
from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
import psycopg
from msgspec.structs import replace

from loadtest import network
from speculapro.cli.output import note, print_rows
from speculapro.rules.definition import Rule, build, from_document
from speculapro.rules.files import load_pack

SHAPE_OF = {
    "CYCLE": "cycle",
    "RANDOM": "chain",
    "GATHER-SCATTER": "gather_scatter",
    "SCATTER-GATHER": "scatter_gather",
}
LOOKBACK = "30d"
# Chosen with the data in view, to show what the search can find and what that costs.
WIDE = {
    "cycle": {"min_hops": 2, "max_hops": 12, "within": "96h", "min_amount": 25.0},
    "chain": {"min_hops": 3, "max_hops": 12, "within": "96h", "keeps": 0.8},
    "gather_scatter": {"min_in": 3, "min_out": 2, "within": "192h"},
    "scatter_gather": {"min_middle": 2, "within": "96h"},
}
_COMMON = {"min_amount": 100.0, "skip_segments": ["agent", "merchant", "biller"]}
_HITS = """
SELECT rule_id, subject, array_agg(listed.external_id) FROM hits JOIN hit_transactions listed ON hit_id = id
GROUP BY hits.id, hits.workspace_id"""


class Row(NamedTuple):
    pattern: int
    kind: str
    at: datetime
    payer: str
    payee: str
    amount: float
    currency: str


def read(path: Path) -> list[Row]:
    with path.open(encoding="utf-8", newline="") as file:
        return [
            Row(
                int(row["pattern_id"]),
                row["pattern"],
                datetime.strptime(row["timestamp"], "%Y/%m/%d %H:%M").replace(tzinfo=UTC),
                payer=f"{row['from_bank']}/{row['from_account']}",
                payee=f"{row['to_bank']}/{row['to_account']}",
                amount=float(row["amount_paid"]),
                currency=row["payment_currency"],
            )
            for row in csv.DictReader(file)
        ]


def dollars_for(rows: list[Row]) -> dict[str, float]:
    """The data gives no rates. Each is the median of what one hop pays on of the hop before it."""
    ratios = defaultdict(list)
    for one, then in pairwise(rows):
        if (one.pattern, one.payee) == (then.pattern, then.payer) and one.kind != "GATHER-SCATTER":
            ratios[then.currency].append((one.currency, one.amount / then.amount))
            ratios[one.currency].append((then.currency, then.amount / one.amount))
    rates = {"US Dollar": 1.0}
    for currency, _ in Counter(row.currency for row in rows).most_common():
        known = [rates[other] * ratio for other, ratio in ratios[currency] if other in rates]
        rates.setdefault(currency, statistics.median(known or [1.0]))
    return rates


def mixed(rows: list[Row], count: int) -> network.Payments:
    """Each of the data's accounts is one of the ordinary customers, who goes on with their own payments."""
    end, rates = max(row.at for row in rows), dollars_for(rows)
    payments = network.ordinary(count, end - min(row.at for row in rows), median=15)
    accounts = sorted({account for row in rows for account in (row.payer, row.payee)})
    chosen = np.random.default_rng(1).choice(payments.customers, len(accounts), replace=False)
    customer = dict(zip(accounts, chosen, strict=True))
    return payments.with_more(
        payer=[customer[row.payer] for row in rows],
        payee=[customer[row.payee] for row in rows],
        ms=[(end - row.at) // timedelta(milliseconds=1) for row in rows],
        minor=[max(1, round(row.amount * rates[row.currency] * 100)) for row in rows],
        type=[0] * len(rows),
        label=[row.pattern for row in rows],
    )


def is_cycle_in_time(rows: list[Row]) -> bool:
    return rows[0].payer == rows[-1].payee and all(one.at <= then.at for one, then in pairwise(rows))


def rule_sets() -> dict[str, list[Rule]]:
    """One run looks back over all of the data."""
    keys = {"schedule": "400d", "lookback": LOOKBACK}
    return {
        "pack": [build(replace(rule.written, **keys)) for rule in load_pack("network")],
        "wide": [
            from_document({"id": f"wide.{shape}", **keys, "pattern": {"shape": shape, **_COMMON, **terms}})
            for shape, terms in WIDE.items()
        ],
    }


def score(
    rule: Rule, hits: list[tuple[str, list[str]]], rows: list[Row], customers: int
) -> dict[str, object]:
    """A pattern is found if one hit holds two of its payments, and whole if one holds them all."""
    assert rule.schedule and rule.schedule.pattern
    shape, by_pattern = rule.schedule.pattern.shape, defaultdict(list)
    for row in rows:
        by_pattern[row.pattern].append(row)
    most: Counter[int] = Counter()
    rightly, others = set[str](), set[str]()
    for subject, ids in hits:
        held = Counter(int(each[1:].partition("-")[0]) for each in ids if each.startswith("L"))
        most |= held
        (rightly if max(held.values(), default=0) >= 2 else others).add(subject)
    own = {number: each for number, each in by_pattern.items() if SHAPE_OF.get(each[0].kind) == shape}
    whole = [number for number, each in own.items() if most[number] >= len(each)]
    if shape == "cycle":
        in_time = {number for number, each in own.items() if is_cycle_in_time(each)}
        note(
            f"{rule.id}: {len(in_time.intersection(whole))} of the {len(in_time)} cycles in time order, whole"
        )
    return {
        "rule": rule.id,
        "patterns": len(own),
        "found": sum(most[number] >= 2 for number in own),
        "whole": len(whole),
        "other alerts": len(others - rightly),
        "per 1,000": round(1000 * len(others - rightly) / customers, 2),
    }


@click.command(help=__doc__)
@click.argument("patterns", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--payments", "count", type=click.IntRange(50_000), default=1_000_000, show_default=True)
def main(patterns: Path, count: int) -> None:
    payments = mixed(rows := read(patterns), count)
    note(
        f"{len(payments.ms):,} payments, {payments.customers:,} customers, {payments.ms[0] / 864e5:.0f} days"
    )
    with tempfile.TemporaryDirectory() as folder, network.private_database(Path(folder)) as database:
        workspace, sets = database.store("recall", payments), rule_sets()
        for rules in sets.values():
            for run in database.run(workspace, rules).runs:
                note(f"{run.rule}: {run.hits:,} hits {run.error or ''} {'; '.join(run.cut_short)}")
        hits = defaultdict(list)
        with psycopg.connect(database.settings.db_system_url) as conn:
            for rule_id, subject, ids in conn.execute(_HITS):
                hits[rule_id].append((subject, ids))
    table = [score(rule, hits[rule.id], rows, payments.customers) for each in sets.values() for rule in each]
    print_rows(table, list(table[0]), "table")


if __name__ == "__main__":
    main()
