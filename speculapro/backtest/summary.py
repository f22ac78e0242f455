"""A finished backtest as rows of numbers, for the terminal and the report alike."""

from collections import Counter

import msgspec

from speculapro.backtest.findings import Count, raises_alerts
from speculapro.backtest.labels import Labels
from speculapro.backtest.results import (
    LabelledCase,
    Period,
    Proposal,
    ResultLine,
    Scoring,
    Summary,
    SweepTable,
    Workload,
)
from speculapro.backtest.run import Backtest
from speculapro.backtest.sweep import Sweep
from speculapro.records.hit import ALERTING_ACTIONS
from speculapro.rules import blind
from speculapro.rules.definition import RunningRule

TOTAL = "all that alert"
MISSED_KEPT = 100


def summarise(backtest: Backtest, cautions: list[str], proposal: Proposal | None = None) -> Summary:
    period, labels, together = backtest.activity.period(), backtest.labels, _together(backtest)
    missed = missed_cases(backtest)
    lines = [_rule_line(backtest, name_of(running), running, period) for running in backtest.setup.rules]
    for line, running in zip(lines, backtest.setup.rules, strict=True):
        line.lacks = lacks(backtest, running)
    return Summary(
        transactions=backtest.activity.transactions,
        payments=backtest.activity.payments,
        conflicts=backtest.unmatched.conflicts,
        unknown_reversals=backtest.unmatched.reversals,
        period=period,
        lines=lines,
        total=line_of(TOTAL, together, period, labels),
        workload=_workload(together, period) if period and together.days else None,
        sweeps=[_sweep_table(backtest, sweep, period) for sweep in backtest.sweeps],
        scoring=Scoring(labels.unit, len(labels.bad), len(missed), missed[:MISSED_KEPT]) if labels else None,
        cautions=cautions,
        proposal=proposal,
    )


def name_of(running: RunningRule) -> str:
    return f"{running.rule.id} (shadow)" if running.shadow else running.rule.id


def missed_cases(backtest: Backtest) -> list[LabelledCase]:
    labels = backtest.labels
    return labels.missed(_together(backtest).flagged, backtest.setup.workspace.exponent) if labels else []


def line_of(
    name: str, count: Count, period: Period | None, labels: Labels | None, *, alerts: bool = True
) -> ResultLine:
    days = count.days if alerts else set()
    line = ResultLine(name, count.hits, len({day[:2] for day in days}), count.errors, workload=len(days))
    if period:
        line.per_1000, line.rate = round(1000 * line.alerts / period.customers, 2), period.rate(len(days))
    if labels:
        line.flagged, line.caught = len(count.flagged), len(count.flagged & labels.bad.keys())
        line.precision = line.caught / line.flagged if line.flagged else None
        line.recall = line.caught / len(labels.bad) if labels.bad else None
    return line


def lacks(backtest: Backtest, running: RunningRule) -> list[str]:
    """Why a rule that found nothing could not have."""
    if backtest.findings.of(running).hits or not backtest.activity.transactions_on:
        return []
    filled = {name for name, items in backtest.setup.lists.items() if items}
    return blind.lacks(running.rule, backtest.setup.workspace, backtest.traits, filled)


def _together(backtest: Backtest) -> Count:
    """Rules share a subject's alert, so there are fewer alerts than the rules' lines add up to."""
    return Count.of_all(map(backtest.findings.of, filter(raises_alerts, backtest.setup.rules)))


def _rule_line(backtest: Backtest, name: str, running: RunningRule, period: Period | None) -> ResultLine:
    alerts = running.rule.action in ALERTING_ACTIONS
    return line_of(name, backtest.findings.of(running), period, backtest.labels, alerts=alerts)


def _sweep_table(backtest: Backtest, sweep: Sweep, period: Period | None) -> SweepTable:
    lines = []
    for values, running in sweep.variants:
        name = ", ".join(msgspec.json.encode(value).decode() for value in values)
        lines.append(line := _rule_line(backtest, name, running, period))
        line.is_current = values == sweep.current
    return SweepTable(sweep.rule, sweep.params, sweep.current, lines)


def _workload(together: Count, period: Period) -> Workload:
    on = Counter(day for _, _, day in together.days)
    busiest = max(sorted(on), key=on.__getitem__)
    return Workload(round(on.total() / period.days, 2), busiest, on[busiest])
