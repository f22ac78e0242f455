"""A finished backtest as rows of numbers, for the terminal and the report alike."""

from collections.abc import Iterator

import msgspec

from speculapro.backtest.findings import Count
from speculapro.backtest.labels import Score
from speculapro.backtest.run import Backtest
from speculapro.backtest.sweep import Sweep
from speculapro.base.errors import Message, with_fields
from speculapro.records.entities import PARTY_KINDS
from speculapro.records.hit import ALERTING_ACTIONS
from speculapro.rules.definition import Rule, RunningRule, check_when

_DETAILS = ("risk_rating", "kyc_level", "designations", "attributes")


class Line(msgspec.Struct, frozen=True):
    name: str
    hits: int
    alerts: int  # that the rule would open if it ran alone
    errors: int
    score: Score | None
    is_current: bool = False  # in a sweep, the value that the rule has


def name_of(running: RunningRule) -> str:
    return f"{running.rule.id} (shadow)" if running.shadow else running.rule.id


def rule_lines(backtest: Backtest) -> list[Line]:
    return [_rule_line(backtest, name_of(running), running) for running in backtest.setup.rules]


def total_line(backtest: Backtest) -> Line:
    """Rules share a subject's alert, so there are fewer alerts than the rules' lines add up to."""
    findings = backtest.findings
    alerting = [each for each in backtest.setup.rules if _alerts(each) and not each.shadow]
    errors = sum(findings.of(running).errors for running in alerting)
    together = findings.together
    return Line("all that alert", together.hits, len(findings.alerts), errors, _score(backtest, together))


def sweep_lines(backtest: Backtest, sweep: Sweep) -> list[Line]:
    return [
        _rule_line(backtest, msgspec.json.encode(value).decode(), running, is_current=value == sweep.current)
        for value, running in sweep.variants
    ]


def percent(share: float | None) -> str:
    """Never rounded to a perfect or an empty score that it is not."""
    if share is None:
        return "-"
    if 0 < share < 0.0005 or 0.9995 <= share < 1:
        return "<0.1%" if share < 0.5 else ">99.9%"
    return f"{share:.1%}"


def cautions(backtest: Backtest, *, takes_files: bool = True) -> Iterator[Message]:
    """Reasons why a rule may have found less than it should, and which files would help."""
    setup, labels = backtest.setup, backtest.labels
    if not backtest.findings.transactions:
        yield with_fields(
            "No rule ran: there are no records, or all are events, history or from before {since}."
        )
    for each in setup.unloadable:
        yield (f"{each.rule} was not run: {each.message}",)
    for running in setup.rules:
        if (count := backtest.findings.of(running)).errors:
            yield (f"{name_of(running)} failed on {count.errors:,} transactions; first: {count.first_error}",)
    read = {name for running in setup.rules for name in running.rule.lists}
    if empty := sorted(name for name in read if not setup.lists.get(name)):
        remedy = with_fields(" Give each with {list:NAME=FILE}.") if takes_files else ()
        yield f"These lists are empty: {', '.join(empty)}.", *remedy
    blind = [name_of(running) for running in setup.rules if _reads_details(running.rule)]
    if blind and not backtest.parties.has_met_imported:
        remedy = with_fields(" ({parties:FILE})") if takes_files else ()
        yield "No party here has imported details", *remedy, f", which these read: {', '.join(blind)}."
    if labels and not labels.bad:
        yield (f"No transaction that the rules ran on is labelled as bad by {labels.column}.",)
    elif labels and labels.listed and (absent := len(labels.listed) - len(labels.bad)):
        yield (f"Labelled customers left out of recall because they have no transaction here: {absent:,}.",)


def _rule_line(backtest: Backtest, name: str, running: RunningRule, *, is_current: bool = False) -> Line:
    count = backtest.findings.of(running)
    alerts = len(count.subjects) if _alerts(running) else 0
    return Line(name, count.hits, alerts, count.errors, _score(backtest, count), is_current)


def _reads_details(rule: Rule) -> bool:
    paths = (path.split(".") for path in check_when(rule.written, rule.features).reads)
    return any(owner in PARTY_KINDS and field in _DETAILS for owner, field, *_ in paths)


def _alerts(running: RunningRule) -> bool:
    return running.rule.action in ALERTING_ACTIONS


def _score(backtest: Backtest, count: Count) -> Score | None:
    return backtest.labels.score(count.flagged) if backtest.labels else None
