"""The sets of rules that the growth scenarios derive from the given one."""

from collections.abc import Sequence

from msgspec.structs import replace

from speculapro.rules.definition import Rule, build, from_document

_LARGE = "txn.amount >= 1500.0"  # under 1% of the workload
_VERY_LARGE = "txn.amount >= 8000.0"


def always_hits() -> Rule:
    return from_document(
        {
            "id": "load.every_transaction",
            "features": {"count_24h": {"entity": "customer", "agg": "count", "window": "24h"}},
            "when": "features.count_24h >= 1",
        }
    )


def on_large_amounts(rules: Sequence[Rule]) -> list[Rule]:
    return [build(replace(rule.written, when=_narrowed(rule, _LARGE))) for rule in rules]


def tenfold(rules: Sequence[Rule]) -> list[Rule]:
    """Nine copies of each rule, each with windows of its own, so that features grow tenfold too."""
    return [*rules, *(_copy(rule, number) for number in range(1, 10) for rule in rules)]


def _copy(rule: Rule, number: int) -> Rule:
    features = dict(rule.written.features)
    for name, feature in rule.features.items():
        if isinstance(feature.window, int) and not feature.hours:
            minutes = feature.window // 60
            shorter = max(minutes - number * max(minutes // 24, 1), 1)
            features[name] = replace(features[name], window=f"{shorter}m")
    when = _narrowed(rule, _VERY_LARGE)
    return build(replace(rule.written, id=f"copy{number}.{rule.id}"[:100], features=features, when=when))


def _narrowed(rule: Rule, condition: str) -> str:
    """The rule's own condition goes first, so that it is still evaluated. It may end in a comment."""
    return f"({rule.when}\n) && {condition}"
