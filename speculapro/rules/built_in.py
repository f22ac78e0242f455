"""The rules behind the alerts that the worker raises by itself. No saved rule has their version."""

from functools import cache

from msgspec.structs import replace

from speculapro.rules.definition import Rule, from_document

VERSION = 0
LISTED_CUSTOMER, NEWLY_SANCTIONED = "screening.listed_customer", "screening.newly_sanctioned"
SANCTIONED = "sanctioned"
_RULES = {
    LISTED_CUSTOMER: (
        "A customer's name is like one on a screening list",
        "high",
        "screen(customer.name, list, customer.birth_date) >= threshold",
    ),
    NEWLY_SANCTIONED: (
        "A party has been designated as sanctioned",
        "critical",
        f'"{SANCTIONED}" in party.designations',
    ),
}


def is_built_in(rule_id: str, version: int) -> bool:
    return version == VERSION and rule_id in _RULES


@cache
def built_in(rule_id: str) -> Rule:
    """Its condition is only for people to read."""
    description, severity, when = _RULES[rule_id]
    rule = from_document({"id": rule_id, "description": description, "severity": severity, "when": "false"})
    return replace(rule, when=when, written=replace(rule.written, when=when))
