"""Tightens rules a step at a time, on the hits that they made, until their alerts fit a number. No I/O."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import combinations
from typing import Any, NamedTuple

from speculapro.backtest.budget.levers import Lever
from speculapro.backtest.findings import SubjectDay
from speculapro.backtest.params import Keys, with_values
from speculapro.cel.api import check, compile_function
from speculapro.cel.errors import EvaluationError
from speculapro.features.plan import Plan
from speculapro.records.hit import SEVERITIES
from speculapro.rules import variables
from speculapro.rules.definition import Rule

Values = dict[Keys, float]
SPARE_SHARE = 0.25  # of a budget that cannot be met: what rules keep above their least
_MOST_PAIRED = 12


class PastHit(NamedTuple):
    alert: SubjectDay
    amount_minor: int
    case: str | None  # what is labelled as bad, if it is
    arguments: tuple[Any, ...]  # all that its condition read


class Step(NamedTuple):
    values: Values  # all that differ from the rule's own
    alerts: frozenset[SubjectDay]
    cases: frozenset[str]


class Tightening(NamedTuple):
    rule: Rule
    steps: list[Step]  # the first is the rule as it is


def tighten(rule: Rule, levers: Sequence[Lever], hits: list[PastHit], plan: Plan) -> Tightening:
    """Each step gives up the fewest labelled cases, and then the smallest payments. The last still alerts."""
    steps = [_step({}, hits)]
    together = 1  # how many params a step moves: under an `||`, one alone may take nothing away
    while together <= (2 if len(levers) <= _MOST_PAIRED else 1):
        reached = len(steps)
        untried = [_ahead(group, steps[-1].values) for group in combinations(levers, together)]
        while options := list(_options(rule, untried, steps[-1], hits, plan)):
            step, hits = min(options, key=lambda option: _loss(steps[-1], hits, option[0]))
            steps.append(step)
            if together > 1:
                break
        together = 1 if len(steps) > reached else together + 1
    return Tightening(rule, steps)


def _ahead(levers: Sequence[Lever], now: Values) -> list[Values]:
    """The values still to come, with these params moving in step."""
    rests = [
        each.values[each.values.index(now[each.keys]) + 1 :] if each.keys in now else each.values
        for each in levers
    ]
    return [
        dict(zip((each.keys for each in levers), values, strict=True)) for values in zip(*rests, strict=False)
    ]


def _options(
    rule: Rule, untried: list[list[Values]], last: Step, hits: list[PastHit], plan: Plan
) -> Iterator[tuple[Step, list[PastHit]]]:
    """From each list, the nearest move that takes an alert away. Those before it leave the list."""

    @cache
    def after(*moved: tuple[Keys, float]) -> tuple[Step, list[PastHit]]:
        holds = _condition(rule, tried := last.values | dict(moved), plan)
        left = [hit for hit in hits if holds(hit)] if holds else []
        return _step(tried, left), left

    def saves(move: Values) -> bool:
        return len(after(*move.items())[0].alerts) < len(last.alerts)

    for moves in untried:
        if moves and not saves(moves[0]):
            del moves[: bisect_left(moves, True, key=saves)]
        if moves and (option := after(*moves[0].items()))[1]:
            yield option
        else:
            moves.clear()


def _step(values: Values, hits: list[PastHit]) -> Step:
    return Step(values, frozenset(hit.alert for hit in hits), frozenset(hit.case for hit in hits if hit.case))


def _loss(last: Step, hits: list[PastHit], step: Step) -> tuple[float, float]:
    amounts = [hit.amount_minor for hit in hits if hit.alert not in step.alerts]
    return _cases_lost(last, step), sum(amounts) / len(amounts)


def _cases_lost(last: Step, step: Step) -> float:
    """For each alert saved."""
    return (len(last.cases) - len(step.cases)) / (len(last.alerts) - len(step.alerts))


def _condition(rule: Rule, values: Values, plan: Plan) -> Callable[[PastHit], bool] | None:
    """None if it needs a feature that was not tallied, as when two params of one `where` both move."""
    rule = rule.with_params(with_values(rule.params, values))
    if any(feature.key not in plan.feature_keys for feature in rule.features.values()):
        return None
    placed = {name: (feature, plan.index(feature)) for name, feature in rule.features.items()}
    condition = compile_function(
        check(rule.when, variables.for_when(plan.workspace, rule.params, placed, bool(rule.events)))
    )

    def holds(hit: PastHit) -> bool:
        try:
            return bool(condition(*hit.arguments))
        except EvaluationError:
            return False

    return holds


def choose(rules: Sequence[Tightening], allowed: float) -> list[Step]:
    """A step of each rule, so that together they raise no more than `allowed`, if they can."""

    def alerts(places: list[int]) -> int:
        return len(
            frozenset().union(*(each.steps[at].alerts for each, at in zip(rules, places, strict=True)))
        )

    def urgency(index: int) -> tuple[float, float]:
        """The noisiest goes first, and a rule may be twice as noisy for each grade of severity."""
        now, then = rules[index].steps[places[index] : places[index] + 2]
        return _cases_lost(now, then), -len(now.alerts) / 2 ** SEVERITIES.index(rules[index].rule.severity)

    ends = [len(each.steps) - 1 for each in rules]
    if (least := alerts(ends)) > allowed:  # gutting every rule would not meet it either
        allowed = least + allowed * SPARE_SHARE
    places, taken = [0] * len(rules), []
    while alerts(places) > allowed:
        taken.append(min((index for index, end in enumerate(ends) if places[index] < end), key=urgency))
        places[taken[-1]] += 1
    for index in reversed(taken):  # the last step may have made room
        places[index] -= 1
        places[index] += alerts(places) > allowed
    return [each.steps[at] for each, at in zip(rules, places, strict=True)]
