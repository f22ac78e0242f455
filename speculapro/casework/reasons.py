"""Why a hit fired, in words for an analyst, from only the values that the hit recorded."""

from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import msgspec

from speculapro.casework import matches
from speculapro.casework import reason_words as words
from speculapro.casework.hits import StoredHit
from speculapro.casework.paths import path_in
from speculapro.casework.reason_clauses import Check, against_limit, roundness, sides, statement
from speculapro.casework.reason_findings import evidence_sentence, path_sentence
from speculapro.casework.reason_terms import Terms, is_lookup
from speculapro.casework.reason_values import Parts, Recorded, is_constant
from speculapro.casework.reason_words import Unspeakable
from speculapro.cel.api import check
from speculapro.cel.errors import EvaluationError
from speculapro.cel.inputs import path_of
from speculapro.cel.printer import to_text
from speculapro.cel.tree import Node
from speculapro.features.definitions import Feature
from speculapro.records.model import Workspace
from speculapro.rules import variables
from speculapro.rules.built_in import is_built_in
from speculapro.rules.definition import Rule, check_when, from_stored

__all__ = ["Check", "Reason", "reason_for"]

_NO_WORDS = (Unspeakable, EvaluationError)


class Reason(msgspec.Struct, frozen=True):
    sentence: str
    checks: list[Check]  # the numbers that it compares, in its order


class _Fact(NamedTuple):
    """A part of the condition, and how it turned out."""

    node: Node
    holds: bool


class _Prepared(NamedTuple):
    tree: Node
    parts: Parts
    features: dict[str, tuple[Feature, str]]
    shared_filter: list[str]  # a `where` that all of several features have is told once


def reason_for(workspace: Workspace, rule: Rule, hit: StoredHit) -> Reason:
    """Never raises. What has no words, or was not recorded, is quoted from the condition."""
    if is_built_in(hit.rule, hit.version):
        return Reason(matches.built_in_sentence(hit.subject_type, hit.inputs), [])
    if rule.schedule:
        return Reason(_finding(workspace, rule, hit), [])
    try:
        tree, parts, features, shared_filter = _prepared(workspace, rule.canonical)
        terms = Terms(workspace, parts, Recorded(hit), features, _filter)
        kind = {"txn.direction": "event", "txn.type": _event_type(rule, hit)} if rule.events else {}
        remarks = shared_filter + _remarks(terms, features, hit)
        reason = _reason(terms, list(_facts(terms, tree, True)), kind, remarks)
    except Exception:  # an alert must open, whatever its hit holds
        reason = None
    return reason or Reason(f"The condition `{' '.join(rule.when.split())}` held.", [])


def _finding(workspace: Workspace, rule: Rule, hit: StoredHit) -> str:
    with suppress(Exception):  # an alert must open, whatever its hit holds
        if path := path_in(rule.document, hit):
            return path_sentence(workspace, path, hit.inputs)
    return evidence_sentence(rule.description, hit.inputs, hit.transactions)


def _event_type(rule: Rule, hit: StoredHit) -> str:
    return rule.events[0] if len(rule.events) == 1 else str((hit.transaction or {}).get("type", ""))


@lru_cache(maxsize=512)
def _prepared(workspace: Workspace, canonical: str) -> _Prepared:
    rule, parts = from_stored(canonical), Parts()
    features, shared_filter = {}, []
    is_shared = len(rule.features) > 2 and len({each.where for each in rule.written.features.values()}) == 1
    for name, feature in rule.features.items():
        counted = words.counted(feature)
        if where := rule.written.features[name].where:
            tree = check(where.strip(), variables.for_where(workspace, rule.params)).tree
            those = f"those where {_filter(Terms(workspace, parts, Recorded(), {}, _filter), tree, True)}"
            if is_shared:
                shared_filter = [f"the counts and totals cover only {those}"]
            else:
                counted += f" ({those})"
        features[name] = feature, counted
    return _Prepared(check_when(rule.written, rule.features).tree, parts, features, shared_filter)


def _filter(terms: Terms, node: Node, holds: bool, within: str = "") -> str:
    if node.is_call("!"):
        return _filter(terms, node.args[0], not holds, within)
    if node.is_call("&&", "||"):
        word = "and" if (node.name == "&&") == holds else "or"
        text = f" {word} ".join(_filter(terms, arg, holds, word) for arg in node.args)
        return text if within in ("", word) else f"({text})"
    with suppress(*_NO_WORDS):
        return statement(terms, node, holds, with_value=False)
    return _quotation(_Fact(node, holds))


def _turned_out(terms: Terms, node: Node, holds: bool) -> bool:
    try:
        return terms.value(node) is holds
    except EvaluationError:
        return False


def _facts(terms: Terms, node: Node, holds: bool) -> Iterator[_Fact]:
    """The smallest parts that are known to have made the node turn out as it did."""
    known: list[tuple[Node, bool]] = []
    if node.is_call("!"):
        known = [(node.args[0], not holds)]
    elif node.is_call("&&", "||"):
        needs_all = (node.name == "&&") == holds
        known = [(arg, holds) for arg in node.args if needs_all or _turned_out(terms, arg, holds)]
    elif node.is_call("?:"):
        for outcome, branch in zip((True, False), node.args[1:], strict=True):
            if _turned_out(terms, node.args[0], outcome):
                known = [(node.args[0], outcome), (branch, holds)]
    for part in known:
        yield from _facts(terms, *part)
    if not known and not is_constant(node):
        yield _Fact(node, holds)


def _reason(terms: Terms, facts: list[_Fact], kind: dict[str, str], remarks: list[str]) -> Reason | None:
    """`kind` has the record's direction and type, as far as they are known without the facts."""
    checks: list[Check] = []
    numbers: list[str] = []
    plain: list[str] = []
    last_threshold = ""
    for fact in facts:
        compared = sides(*fact)
        if not _turned_out(terms, *fact):
            plain.append(_quotation(fact))
        elif _goes_without_saying(fact, facts):
            continue
        elif compared and _names_the_kind(*compared):
            kind[path_of(compared[0])] = compared[2].value
        elif compared and (measured := _measured(terms, *compared)):
            rest, one = measured
            _, _, threshold = rest.partition(" the threshold of ")
            if threshold and threshold == last_threshold:
                rest = f", {one.comparison} it"
            last_threshold = threshold
            if checks and (checks[-1].what, checks[-1].value) == (one.what, one.value) and rest:
                numbers[-1] += f", and{rest.removeprefix(',')}"
            else:
                numbers.append(f"{terms.subject(compared[0])} {one.value}{rest}")
            checks.append(one)
        else:
            plain.append(_plainly(terms, fact))
    if kind:
        noun = words.kind_of_transaction(kind.get("txn.direction", ""), kind.get("txn.type", ""))
        plain.insert(0, f"this was {'an' if noun.lstrip('“')[0] in 'aeio' else 'a'} {noun}")
    if not numbers and not plain:
        return None
    texts = filter(None, [words.joined(numbers), words.joined(list(dict.fromkeys(plain))), *remarks])
    return Reason(" ".join(f"{text[0].upper()}{text[1:]}." for text in texts), checks)


def _names_the_kind(left: Node, sign: str, right: Node) -> bool:
    is_given = right.kind == "literal" and bool(right.value)
    return sign == "==" and is_given and path_of(left) in ("txn.direction", "txn.type")


def _measured(terms: Terms, left: Node, sign: str, right: Node) -> tuple[str, Check] | None:
    with suppress(*_NO_WORDS):
        if not roundness(terms, left, sign, right):
            return against_limit(terms, left, sign, right)
    return None


def _goes_without_saying(fact: _Fact, facts: list[_Fact]) -> bool:
    """A guard for a value that another part reads, a least amount of nothing, or no exemption."""
    node = fact.node
    others = (part for other in facts if other is not fact for part in other.node.walk())
    if fact.holds and node.kind == "has" and (path := path_of(node)):
        return any(part.kind == "select" and path_of(part) == path for part in others)
    if fact.holds and node.is_call("in") and all(paths := [path_of(arg) for arg in reversed(node.args)]):
        return any(is_lookup(part) and [*map(path_of, part.args)] == paths for part in others)
    if fact.holds and node.name in ("txn.has_account", "txn.has_counterparty", "txn.has_device"):
        return any(part.name.startswith(f"{node.name.removeprefix('txn.has_')}.") for part in others)
    if len(facts) > 1 and not fact.holds and node.is_call("in"):
        return path_of(node.args[0]).endswith(".segment")
    if len(facts) > 1 and (compared := sides(*fact)):
        left, sign, right = compared
        return (path_of(left), sign, right.kind, right.value) == ("txn.amount", ">=", "literal", 0)
    return False


def _plainly(terms: Terms, fact: _Fact) -> str:
    with suppress(*_NO_WORDS):
        return statement(terms, *fact, with_value=True)
    return _quotation(fact)


def _quotation(fact: _Fact) -> str:
    text = to_text(fact.node, resolve_params=False)
    return f"the condition `{text}` {'held' if fact.holds else 'did not hold'}"


def _remarks(terms: Terms, features: dict[str, tuple[Feature, str]], hit: StoredHit) -> list[str]:
    """Each screening's match, each list of amounts, and what is in doubt."""
    remarks = list(map(matches.in_words, matches.matches_in(hit.inputs)))
    for name, (feature, counted) in features.items():
        value = hit.features.get(name, 0)
        if isinstance(value, list) and value:
            remarks.append(f"{words.measure(feature)} {counted} were {terms.amounts(value)}")
        if name in hit.inexact:
            remarks.append(f"the figure for {words.measure(feature)} {counted} may be off")
        elif feature.is_distinct and isinstance(value, int) and value > words.EXACT_PARTIES:
            things = "values" if feature.agg == "distinct" else "parties"
            remarks.append(f"a count of over {words.EXACT_PARTIES} different {things} is an estimate")
    return list(dict.fromkeys(remarks))
