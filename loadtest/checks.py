"""Whether the workers got the right answers. A fast run with a failed check counts for nothing."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import psycopg

from loadtest.messages import position_of
from loadtest.recount import EXACT_PARTIES, Recount, agrees, can_recount, in_one_partition
from loadtest.results import Check
from loadtest.tenants import Tenants
from loadtest.workload import Column, Table
from speculapro.base.telemetry import metrics
from speculapro.engine.evaluator import Evaluator
from speculapro.engine.setup import Setup
from speculapro.features.definitions import DISTINCT_AGGS, Feature
from speculapro.features.readings import Reading, Signals
from speculapro.rules.definition import Rule, RunningRule, check_when
from speculapro.workspace.parties.book import PartyBook

MAX_HITS = 5_000  # that are recounted, evenly spread
MAX_VALUES = 100_000  # recounted in the search for missing hits
PROBE_RECORDS = 500
_MUST_BE_ZERO = (
    metrics.UNREADABLE,
    metrics.LOST,
    metrics.DUPLICATES,
    metrics.RULE_ERRORS,
    metrics.RESTARTS,
)
_HITS = """
SELECT external_id, rule_id, features, alert_id IS NOT NULL FROM hits WHERE workspace_id = ANY(%s)
ORDER BY occurred_at, rule_id"""
_ALERTED_HITS = "SELECT coalesce(sum(hit_count), 0) FROM alerts WHERE workspace_id = ANY(%s)"


class StoredHit(NamedTuple):
    position: int
    rule: str
    features: dict[str, float]
    alerted: bool


def read_hits(tenants: Tenants) -> tuple[list[StoredHit], int]:
    """The hits, and how many the alerts say that they hold."""
    ids = [workspace.id for workspace in tenants.workspaces]
    with psycopg.connect(tenants.settings.db_system_url) as conn:
        hits = [StoredHit(position_of(first), *rest) for first, *rest in conn.execute(_HITS, [ids])]
        [(in_alerts,)] = conn.execute(_ALERTED_HITS, [ids])
    return hits, int(in_alerts)


def totals(
    total: Callable[[str], float], sent: int, hits: Sequence[StoredHit], in_alerts: int, in_order: bool = True
) -> Check:
    check = Check("totals add up")
    expected = {metrics.RECORDS: sent, metrics.HITS: len(hits), **dict.fromkeys(_MUST_BE_ZERO, 0)}
    for metric, wanted in expected.items():
        got = total(metric.name)
        check.expect(got == wanted, f"{metric.name} is {got:.0f}, not {wanted}")
    alerted = sum(hit.alerted for hit in hits)
    check.expect(in_alerts == alerted, f"alerts count {in_alerts} hits, but {alerted} hits name an alert")
    repeated = [pair for pair, count in Counter(hit[:2] for hit in hits).items() if count > 1]
    check.expect(not repeated, f"hits are stored twice: {repeated[:3]}")
    return check


def hit_values(recount: Recount, rules: Sequence[Rule], hits: Sequence[StoredHit]) -> Check:
    check = Check("hits' values equal a recount")
    features = {rule.id: rule.features for rule in rules}
    for hit in hits[:: _stride(len(hits), MAX_HITS)]:
        for name, feature in features[hit.rule].items():
            if _is_fixed(feature):
                _compare(check, recount, feature, hit.position, hit.features[name])
    return check


def hits_found(recount: Recount, tenants: Tenants, sent: Table, hits: Sequence[StoredHit]) -> Check:
    """Run the rules again on recounted values, for a spread of records and of those that hit."""
    check = Check("no hit is missing or extra")
    rules = [RunningRule(rule, 1) for rule in tenants.rules if _follows_from_the_records(rule)]
    evaluators = {each.id: Evaluator(Setup(each, rules)) for each in tenants.workspaces}
    most = MAX_VALUES // max(len(evaluators[tenants.workspaces[0].id].plan.features), 20)
    with_hits = np.unique([hit.position for hit in hits]).astype(np.int64)
    sample = np.union1d(*(part[:: _stride(len(part), most)] for part in (sent.position, with_hits)))
    stored = _rules_by_position(hits, {running.rule.id for running in rules})
    for plan, records in tenants.records(_money_at(recount.table, sample)) if rules else ():
        evaluator, parties = evaluators[plan.workspace.id], PartyBook(plan.workspace).look_up(records)
        for record in records:
            position = position_of(record.external_id)
            if reading := _exact_reading(recount, evaluator.plan.features, position):
                expected = {hit.rule for hit in evaluator.evaluate([record], [reading], parties).hits}
                got = stored.get(position, set())
                check.expect(got == expected, f"t-{position} hit {sorted(got)}, not {sorted(expected)}")
    return check


async def final_tallies(recount: Recount, tenants: Tenants, probes: Table) -> Check:
    """Apply the next records directly. All else has arrived, so shared entities have fixed values too."""
    check = Check("final tallies equal a recount")
    async with tenants.store() as store:
        for plan, records in tenants.records(probes):
            readings = await store.apply(
                plan, records, await store.lease(), look_up=PartyBook(plan.workspace).find
            )
            for record, reading in zip(records, readings, strict=True):
                if reading is None or record.direction == "event":
                    check.expect(record.direction == "event", f"{record.external_id} was given no values")
                    continue
                for feature, value in zip(plan.features, reading.values, strict=True):
                    if can_recount(feature) and not isinstance(value, list):
                        _compare(check, recount, feature, position_of(record.external_id), value)
    return check


def _compare(check: Check, recount: Recount, feature: Feature, position: int, got: float) -> None:
    expected = recount.value(feature, position)
    check.expect(agrees(feature, got, expected), f"t-{position} {feature.key} is {got}, not {expected}")


def _stride(count: int, most: int) -> int:
    return max(-(-count // most), 1)


def _is_fixed(feature: Feature) -> bool:
    return can_recount(feature) and in_one_partition(feature)


def _follows_from_the_records(rule: Rule) -> bool:
    """The recount knows nothing of profiles or parties."""
    paths = [path.split(".") for path in check_when(rule.written, rule.features).reads]
    return all(map(_is_fixed, rule.features.values())) and all(
        root in ("features", "params", "lists")
        or (root == "txn" and rest[0] not in Signals.__struct_fields__)
        for root, *rest in paths
    )


def _exact_reading(recount: Recount, features: Sequence[Feature], position: int) -> Reading | None:
    """None where the store may estimate a value, and so fall on the other side of a threshold."""
    values = [recount.value(feature, position) for feature in features]
    pairs = zip(features, values, strict=True)
    if any(feature.agg in DISTINCT_AGGS and value > EXACT_PARTIES for feature, value in pairs):
        return None
    return Reading([*values], Signals())


def _money_at(table: Table, positions: Column) -> Table:
    rows = table.take(positions)
    return rows.take(~rows.is_event)


def _rules_by_position(hits: Sequence[StoredHit], rules: set[str]) -> Mapping[int, set[str]]:
    found: dict[int, set[str]] = {}
    for hit in hits:
        if hit.rule in rules:
            found.setdefault(hit.position, set()).add(hit.rule)
    return found


def stored(url: str, tenants: Tenants, sent: int) -> Check:
    check = Check("the persister stored each record once")
    query = "SELECT count(*) FROM records WHERE workspace_id = ANY(%s)"
    with psycopg.connect(url) as conn:
        [(count,)] = conn.execute(query, [[each.id for each in tenants.workspaces]])
    check.expect(count == sent, f"{count:,} of {sent:,} records are stored")
    return check
