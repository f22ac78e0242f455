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
from speculapro.casework import reason_findings
from speculapro.casework.hits import HitTransaction
from speculapro.casework.path_svg import draw
from speculapro.casework.paths import Path, path_through
from speculapro.records.hit import SEVERITIES, Hit
from speculapro.records.money import to_major
from speculapro.rules.definition import Rule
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
        customer=_customer,
        search_of=reason_findings.search_of,
        shortfall=reason_findings.shortfall,
        money=lambda minor: f"{to_major(minor, workspace.exponent):,f}",
        local=lambda moment: f"{moment.astimezone(findings.zone):%Y-%m-%d %H:%M}",
    )
    return environment.get_template("report.html.j2").render(
        source=source,
        finding=partial(_finding, backtest),
        draw=draw,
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
    others = (each.counterparty for each in hit.records if hit.subject_type == "counterparty")
    other = next((each for each in others if each and each.fingerprint == hit.subject), None)
    parts = (other.identifier, other.provider) if other else (hit.subject_name,)
    return " ".join(filter(None, (*parts, alert.party_name)))


def _customer(hit: Hit) -> str:
    """Whose label is the subject's. A hit's first record may be another party's."""
    if hit.subject_type == "account":
        return next((each.customer for each in hit.records if each.account == hit.subject), "")
    return hit.subject if hit.subject_type == "customer" else ""


def _finding(backtest: Backtest, rule: Rule, hit: Hit) -> tuple[Path | None, str]:
    """A scheduled rule's path, if it has one, and its sentence."""
    if not rule.schedule:
        return None, ""
    workspace, pattern, subject = (
        backtest.setup.workspace,
        rule.schedule.pattern,
        (hit.subject_type, hit.subject),
    )
    listed = [
        HitTransaction(
            *(each.external_id, each.direction, each.occurred_at),
            to_major(each.amount_minor, workspace.exponent),
            {"customer": each.customer, "counterparty": msgspec.to_builtins(each.counterparty)},
        )
        for each in hit.records
    ]
    if not (pattern and (path := path_through(pattern.shape, subject, listed, hit.inputs))):
        return None, reason_findings.evidence_sentence(rule.description, hit.inputs, listed)
    for party in path.parties:
        party.name = backtest.parties.name_of(*party.key) or party.name
    return path, reason_findings.path_sentence(workspace, path, hit.inputs)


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
    entity = keys.pop("entity", None) or keys.pop("by")
    entity = entity if isinstance(entity, str) else " and ".join(entity)
    start = f"{keys.pop('agg')} per {entity}, {keys.pop('window')}"
    rest = (
        key if value is True else f"{key} {' or '.join(value) if isinstance(value, list) else value}"
        for key, value in keys.items()
    )
    return ", ".join((start, *rest))
