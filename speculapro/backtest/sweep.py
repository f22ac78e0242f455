"""Copies of a rule that differ in one parameter, to run beside it."""

from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

from speculapro.base.errors import Field, Invalid, UsageError
from speculapro.base.yaml_file import parse_documents, suggest
from speculapro.rules.definition import Rule, RunningRule

MAX_VALUES = 50


class Sweep(msgspec.Struct, frozen=True):
    rule: str
    param: str  # with dots, if it is inside a map
    current: Any
    variants: list[tuple[Any, RunningRule]]  # each value with its copy, whose ID is no valid rule's

    @property
    def name(self) -> str:
        return f"{self.rule}.{self.param}"


def parse_sweeps(texts: Iterable[str], rules: Sequence[Rule]) -> list[Sweep]:
    sweeps = []
    for number, text in enumerate(texts):
        try:
            sweeps.append(_parse(text, number, rules))
        except Invalid as error:
            raise UsageError(Field("sweep", text), f": {error}") from None
    return sweeps


def _parse(text: str, number: int, rules: Sequence[Rule]) -> Sweep:
    name, _, listed = (part.strip() for part in text.partition("="))
    if not listed:
        raise Invalid("give RULE.PARAM=A,B,C")
    known = {
        ".".join((rule.id, *keys)): (rule, keys, value)
        for rule in reversed(rules)
        for keys, value in _parameters(rule.params, ())
    }
    if name not in known:
        remedy = suggest(name, sorted(known)) if known else "move the threshold into the rule's params"
        raise Invalid(f"there is no such rule and parameter; {remedy}")
    rule, keys, current = known[name]
    variants = []
    for position, value in enumerate(_values(listed, current)):
        copy = rule.with_params(_replaced(rule.params, keys, value))
        copy = msgspec.structs.replace(copy, id=f"{rule.id} {number} {position}")
        variants.append((value, RunningRule(copy, version=0, shadow=True)))
    return Sweep(rule.id, ".".join(keys), current, variants)


def _parameters(params: dict[str, Any], keys: tuple[str, ...]) -> Iterable[tuple[tuple[str, ...], Any]]:
    for key, value in params.items():
        if isinstance(value, dict):
            yield from _parameters(value, (*keys, key))
        else:
            yield (*keys, key), value


def _values(listed: str, current: Any) -> list[Any]:
    """Read as the parameter's own type, so that 5000 stands for the amount 5000.0."""
    kinds: dict[type, Any] = {float: list[float], int: list[int], bool: list[bool], str: list[str]}
    try:
        (document,) = parse_documents(f"[{listed}]", "")
        values: list[Any] = document.convert(kinds.get(type(current), list[list[Any]]))
    except (Invalid, ValueError):
        example = msgspec.json.encode(current).decode()
        raise Invalid(f"give values like the present one, {example}, with commas between them") from None
    if not 1 <= len(values) <= MAX_VALUES:
        raise Invalid(f"give from 1 to {MAX_VALUES} values")
    return values


def _replaced(params: dict[str, Any], keys: tuple[str, ...], value: Any) -> dict[str, Any]:
    first, rest = keys[0], keys[1:]
    return params | {first: _replaced(params[first], rest, value) if rest else value}
