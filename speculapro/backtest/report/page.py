"""Fills in the report's template."""

import heapq
import math
from functools import partial

import msgspec
from jinja2 import Environment, PackageLoader, StrictUndefined

from speculapro.backtest import summary, wording
from speculapro.backtest.findings import FoundAlert
from speculapro.backtest.report import charts
from speculapro.backtest.results import Summary
from speculapro.backtest.run import Backtest
from speculapro.records.hit import SEVERITIES
from speculapro.records.money import to_major
from speculapro.rules.schema import WrittenFeature

TOP_SUBJECTS = 20


def render(backtest: Backtest, found: Summary, source: str) -> str:
    """`source` names the records."""
    findings, workspace, rules = backtest.findings, backtest.setup.workspace, backtest.setup.rules
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        number=charts.number,
        percent=wording.percent,
        rounded=wording.rounded,
        workload=wording.workload,
        verdict=wording.verdict,
        bins=charts.bins,
        exact=_exact,
        value=partial(_value, decimals=max(2, workspace.exponent)),
        definition=_definition,
        subject_name=_subject_name,
        money=lambda minor: f"{to_major(minor, workspace.exponent):,f}",
        local=lambda moment: f"{moment.astimezone(findings.zone):%Y-%m-%d %H:%M}",
    )
    return environment.get_template("report.html.j2").render(
        source=source,
        found=found,
        workspace=workspace,
        labels=backtest.labels,
        lines=sorted(found.lines, key=lambda line: -line.hits),
        calendar=found.period and charts.calendar(findings, found.period.first, found.period.last),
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


def _subject_name(alert: FoundAlert) -> str:
    """A counterparty's reference is a fingerprint, which tells a reader nothing."""
    hit = alert.first_hit
    other = hit.records[0].counterparty if hit.subject_type == "counterparty" and hit.records else None
    parts = (other.identifier, other.provider) if other else (hit.subject_name,)
    return " ".join(filter(None, (*parts, alert.party_name)))


def _value(value: object, decimals: int) -> str:
    if isinstance(value, float) and math.isfinite(value):
        value = round(value, decimals) if abs(value) >= 1 else float(f"{value:.3g}")
    return _exact(value)


def _exact(value: object) -> str:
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
