"""Fills in the report's template."""

import heapq
from collections.abc import Sequence

import msgspec
from jinja2 import Environment, PackageLoader, StrictUndefined

from speculapro.backtest import summary
from speculapro.backtest.findings import FoundAlert
from speculapro.backtest.report import charts
from speculapro.backtest.run import Backtest
from speculapro.records.hit import SEVERITIES, Hit
from speculapro.records.money import to_major
from speculapro.rules.schema import WrittenFeature

TOP_SUBJECTS = 20


def render(backtest: Backtest, source: str, cautions: Sequence[str]) -> str:
    """`source` names the records, and `cautions` say what the reader should know about them."""
    findings, workspace, rules = backtest.findings, backtest.setup.workspace, backtest.setup.rules
    first, last = (findings.day_of(moment) for moment in backtest.span) if backtest.span else (None, None)
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        number=charts.number,
        percent=summary.percent,
        bins=charts.bins,
        value=_value,
        definition=_definition,
        subject_name=_subject_name,
        money=lambda minor: f"{to_major(minor, workspace.exponent):,f}",
        local=lambda moment: f"{moment.astimezone(findings.zone):%Y-%m-%d %H:%M}",
    )
    return environment.get_template("report.html.j2").render(
        source=source,
        cautions=cautions,
        workspace=workspace,
        transactions=findings.transactions,
        first=first,
        last=last,
        labels=backtest.labels,
        total=summary.total_line(backtest),
        lines=sorted(summary.rule_lines(backtest), key=lambda line: -line.hits),
        calendar=charts.calendar(findings, first, last) if first and last else None,
        sweeps=[(sweep, summary.sweep_lines(backtest, sweep)) for sweep in backtest.sweeps],
        overlaps=charts.overlaps(findings, rules),
        distributions=[
            (summary.name_of(running), running.rule, histograms)
            for running, histograms in zip(rules, backtest.distributions.by_rule, strict=True)
            if histograms
        ],
        rules={(running.rule.id, running.version): running.rule for running in rules},
        alerts=heapq.nlargest(TOP_SUBJECTS, findings.alerts.values(), key=_urgency),
    )


def _urgency(alert: FoundAlert) -> tuple[int, int, int]:
    return SEVERITIES.index(alert.merged.severity), len(alert.hits), alert.merged.exposure_minor


def _subject_name(hit: Hit) -> str:
    """A counterparty's reference is a fingerprint, which tells a reader nothing."""
    if hit.subject_type == "counterparty" and hit.records and (other := hit.records[0].counterparty):
        return " ".join(filter(None, (other.identifier, other.provider, other.name)))
    return hit.subject_name


def _value(value: object) -> str:
    """As exact as a comparison with a threshold needs."""
    if isinstance(value, int | float) and not isinstance(value, bool):
        return f"{value:,.15g}"
    return msgspec.json.encode(value).decode()


def _definition(feature: WrittenFeature) -> str:
    keys = msgspec.to_builtins(feature)
    start = f"{keys.pop('agg')} per {keys.pop('entity')}, {keys.pop('window')}"
    rest = (
        key if value is True else f"{key} {' or '.join(value) if isinstance(value, list) else value}"
        for key, value in keys.items()
    )
    return ", ".join((start, *rest))
