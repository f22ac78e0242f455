"""Chooses parameters on the earlier part of a backtest's records, and tries them on the later part."""

import re
from collections.abc import Iterator, Sequence
from datetime import date, datetime, time, timedelta
from itertools import accumulate

import msgspec

from speculapro.backtest.budget.levers import Lever, find_levers, set_by_law
from speculapro.backtest.budget.rule_text import with_new_values
from speculapro.backtest.budget.search import PastHit, Step, Tightening, Values, choose, tighten
from speculapro.backtest.findings import Count, raises_alerts
from speculapro.backtest.params import leaves, with_values
from speculapro.backtest.results import Change, Comparison, Period, Proposal, RuleText
from speculapro.backtest.run import Backtest
from speculapro.backtest.sources import Replay
from speculapro.backtest.summary import TOTAL, line_of
from speculapro.backtest.sweep import as_copy
from speculapro.backtest.wording import rounded
from speculapro.base.errors import Field, Invalid
from speculapro.engine.evaluator import Outcome
from speculapro.engine.pipeline import Facts
from speculapro.rules.definition import Rule, RunningRule, build

PASSES = 3  # over the records, with the backtest's own
EARLIER_SHARE = 2 / 3  # of the transactions
_LEAST_WARM_UP = timedelta(days=30)  # at first every device and payee is new, and no account has an age
_HEADING = "# Tuned on "
_FEW_ALERTS = 20
_OBSTACLES_NAMED = 5
_DAY = timedelta(days=1)


def propose(whole: Backtest, budget: float, split: datetime | None, replay: Replay) -> Proposal:
    """`whole` has run already."""
    rules = list(filter(raises_alerts, whole.setup.rules))
    later_from = _later_from(whole, split)
    # Not those that hit only later: their windows would give the later part a say in the warm-up.
    noisy = [each for each in rules if any(day < later_from for *_, day in whole.findings.of(each).days)]
    warm_on = _warm_on(whole, noisy)
    earlier, later = _parts(whole, later_from, warm_on)
    tightenings = _survey(whole, noisy, earlier, replay)
    steps = choose(tightenings, budget * earlier.customer_months / 1000)
    chosen = {each.rule.id: step.values for each, step in zip(tightenings, steps, strict=True) if step.values}
    *compared, total = _try_out(whole, rules, chosen, later, replay)
    proposal = Proposal(
        budget=budget,
        earlier=earlier,
        later=later,
        earlier_before=_rate([each.steps[0] for each in tightenings], earlier),
        earlier_after=_rate(steps, earlier),
        changes=[
            Change(rule.id, ".".join(keys), now, chosen[rule.id][keys])
            for rule in (running.rule for running in rules)
            for keys, now in leaves(rule.params).items()
            if keys in chosen.get(rule.id, ())
        ],
        rules=[each for each in compared if each.before.hits or each.before.name in chosen],
        total=total,
        is_met=(total.after.rate or 0) <= budget,
        notes=[],
        texts=[
            RuleText(each.rule.id, _text(each.rule, chosen[each.rule.id], budget, earlier))
            for each in rules
            if each.rule.id in chosen
        ],
    )
    proposal.notes += _notes(proposal, tightenings, warm_on)
    return proposal


def rule_files(whole: Backtest, proposal: Proposal) -> dict[str, str]:
    """By name. The rules that do not change are among them, so that the files stand for the whole set."""
    rules = [running.rule for running in whole.setup.rules if not running.shadow]
    texts = {rule.id: with_new_values(rule, {}) for rule in rules} | {
        it.rule: it.text for it in proposal.texts
    }
    return {f"{rule}.yaml": text for rule, text in texts.items()}


def _warm_on(whole: Backtest, rules: list[RunningRule]) -> date:
    """The first day on which every window is full."""
    windows = [feature.window for running in rules for feature in running.rule.features.values()]
    longest = max([_LEAST_WARM_UP, *(timedelta(seconds=each) for each in windows if isinstance(each, int))])
    return whole.findings.day_of(whole.earliest + longest) if whole.earliest else date.min


def _later_from(whole: Backtest, split: datetime | None) -> date:
    days = sorted(whole.activity.transactions_on)
    if len(days) < 2:
        raise Invalid(
            Field("alert_budget"), " needs transactions on two days or more, and better on months of them"
        )
    later_from = whole.findings.day_of(split) if split else _day_after(whole, days, EARLIER_SHARE)
    if not days[0] < later_from <= days[-1]:
        raise Invalid(
            Field("split"),
            f": give a day from {days[0] + _DAY} to {days[-1]}, so that both parts have records",
        )
    return later_from


def _parts(whole: Backtest, later_from: date, warm_on: date) -> tuple[Period, Period]:
    """The earlier one leaves out the warm-up, but never more than half of its transactions."""
    activity = whole.activity
    days = sorted(day for day in activity.transactions_on if day < later_from)
    earlier_from = min(warm_on, _day_after(whole, days, 0.5))
    earlier, later = activity.period(earlier_from, later_from - _DAY), activity.period(later_from)
    assert earlier and later
    return earlier, later


def _day_after(whole: Backtest, days: list[date], share: float) -> date:
    """The first of these days to start with that share of their transactions gone by, or else the last."""
    totals = list(accumulate(whole.activity.transactions_on[day] for day in days))
    return next(
        (day for day, gone in zip(days[1:], totals, strict=False) if gone >= share * totals[-1]), days[-1]
    )


def _rerun(whole: Backtest, rules: list[RunningRule], copies: list[RunningRule], part: Period) -> Backtest:
    start, end = (
        datetime.combine(day, time(), whole.findings.zone) for day in (part.first, part.last + _DAY)
    )
    return Backtest(
        msgspec.structs.replace(whole.setup, rules=rules),
        whole.parties,
        copies=copies,
        labels=whole.labels and whole.labels.unseen(),
        since=max(start, whole.since or start),
        until=min(end, whole.until or end),
    )


def _survey(whole: Backtest, rules: list[RunningRule], earlier: Period, replay: Replay) -> list[Tightening]:
    """A stricter rule hits only where the rule did, so its hits are all that the search needs to keep."""
    levers = {running.rule.id: find_levers(running.rule, whole.setup.workspace) for running in rules}
    copies = [copy for running in rules for copy in _for_tallies(running.rule, levers[running.rule.id])]
    survey = _rerun(whole, rules, copies, earlier)
    hits: dict[str, list[PastHit]] = {rule: [] for rule in levers}

    def keep(facts: Facts, outcome: Outcome) -> None:
        readings = {
            id(record): read for record, read in zip(facts.records, facts.readings, strict=True) if read
        }
        for hit in outcome.hits:
            [record], labels = hit.records, survey.labels
            read = readings[id(record)]
            case = labels.unit_of(record) if labels and labels.unit_of(record) in labels.bad else None
            alert = hit.subject_type, hit.subject, survey.findings.raised_on(hit)
            arguments = (
                record,
                read.values,
                read.signals,
                facts.parties,
                survey.setup.lists,
                survey.setup.watchlists,
            )
            hits[hit.rule].append(PastHit(alert, record.amount_minor, case, arguments))

    def keep_found(outcome: Outcome) -> None:
        """A scheduled rule has no levers, but its alerts take their share of the budget."""
        for hit in outcome.hits:
            alert = hit.subject_type, hit.subject, survey.findings.raised_on(hit)
            hits[hit.rule].append(PastHit(alert, 0, None, ()))

    survey.on_batch, survey.on_search = keep, keep_found
    replay(survey)
    return [tighten(each.rule, levers[each.rule.id], hits[each.rule.id], survey.plan) for each in rules]


def _for_tallies(rule: Rule, levers: Sequence[Lever]) -> Iterator[RunningRule]:
    """Copies that never hit, but have their features tallied."""
    for lever in levers:
        for value in lever.values if lever.is_tallied else ():
            params = with_values(rule.params, {lever.keys: value})
            silent = build(msgspec.structs.replace(rule.written, params=params, when="false"))
            yield as_copy(silent, f"{lever.keys} {value}")


def _try_out(
    whole: Backtest, rules: list[RunningRule], chosen: dict[str, Values], later: Period, replay: Replay
) -> list[Comparison]:
    """Each rule, and then all of them."""
    copies = {
        rule.id: as_copy(rule.with_params(with_values(rule.params, chosen[rule.id])), "proposed")
        for rule in (running.rule for running in rules)
        if rule.id in chosen
    }
    trial = _rerun(whole, rules, list(copies.values()), later)
    replay(trial)
    before = [trial.findings.of(running) for running in rules]
    after = [trial.findings.of(copies.get(running.rule.id, running)) for running in rules]
    names = [*(running.rule.id for running in rules), TOTAL]
    return [
        Comparison(line_of(name, was, later, trial.labels), line_of(name, now, later, trial.labels))
        for name, was, now in zip(
            names, [*before, Count.of_all(before)], [*after, Count.of_all(after)], strict=True
        )
    ]


def _rate(steps: Sequence[Step], period: Period) -> float:
    return period.rate(len(frozenset().union(*(step.alerts for step in steps))))


def _text(rule: Rule, values: Values, budget: float, earlier: Period) -> str:
    text = re.sub(rf"\A{_HEADING}.*\n", "", with_new_values(rule, values))  # of an earlier proposal
    return f"{_HEADING}{earlier.first} to {earlier.last}, for an alert budget of {budget:g}.\n{text}"


def _notes(proposal: Proposal, rules: list[Tightening], warm_on: date) -> Iterator[str]:
    budget, earlier = proposal.budget, proposal.earlier
    if proposal.earlier_after > budget:
        least = rounded(_rate([each.steps[-1] for each in rules], earlier))
        yield (
            "The budget cannot be met with parameters alone. As strict as they can be and still alert,"
            f" the rules would give {least} on the earlier part, so they were not taken that far."
        )
        for each in sorted(rules, key=lambda each: -len(each.steps[-1].alerts))[:_OBSTACLES_NAMED]:
            if rate := _rate(each.steps[-1:], earlier):
                yield f"{each.rule.id} gives at least {rounded(rate)}: {_obstacle(each.rule)}."
    elif not proposal.changes:
        yield "The rules fit the budget on the earlier part as they are. No parameter is ever loosened."
    for row in proposal.rules:
        if row.before.hits and not row.after.hits:
            yield f"{row.before.name} no longer hits on the later part; check that it still does its job."
    allowed = budget * min(earlier.customer_months, proposal.later.customer_months) / 1000
    if allowed < _FEW_ALERTS:
        yield f"The budget is only {rounded(allowed)} alerts in the smaller part, so chance sways its rate."
    if earlier.first < warm_on:
        yield f"The rules have not warmed up until {warm_on}, and may alert more or less from then on."


def _obstacle(rule: Rule) -> str:
    if rule.action == "block":
        return "a rule that blocks is never tuned"
    if fixed := ", ".join(sorted(set_by_law(rule))):
        return f"the law sets {fixed}, and no value tried for the rest lowers that and leaves an alert"
    return "no value that was tried lowers that and leaves an alert"
