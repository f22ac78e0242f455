"""Features as SQL that both Flink and PostgreSQL accept, and the check of what they return."""

from collections.abc import Iterable, Sequence

from loadtest.recount import Recount, agrees, directions, statuses
from loadtest.results import Check
from loadtest.workload import MINOR_UNITS
from speculapro.features.definitions import DISTINCT_AGGS, Feature

Value = tuple[int, Feature, float | None]  # a position, and what SQL gave there; money is in minor units
_OTHER_PARTY = {"device": "customer", "counterparty": "account"}


def can_express(feature: Feature) -> bool:
    """The rest are left out, which only makes a baseline's work lighter."""
    plain = not (feature.where or feature.hours or feature.exclude_current)
    return plain and isinstance(feature.window, int) and feature.agg != "stddev"


def key_columns(entity: str) -> list[str]:
    return entity.split("_")


def condition(feature: Feature) -> str:
    allowed = {
        "direction": directions(feature),
        "status": statuses(feature),
        "kind": feature.types,
        "channel": feature.channels,
    }
    return " AND ".join(f"{name} IN ({_literals(values)})" for name, values in allowed.items() if values)


def measured_column(feature: Feature) -> str:
    if feature.agg in DISTINCT_AGGS:
        return _OTHER_PARTY.get(feature.entity, "counterparty")
    return "1" if feature.agg == "count" else "amount_minor"


def aggregate(feature: Feature, argument: str) -> str:
    if feature.agg in DISTINCT_AGGS:
        return f"COUNT(DISTINCT {argument})"
    if feature.agg == "avg":  # Flink's average of integers is an integer
        return f"AVG(CAST({argument} AS DOUBLE PRECISION))"
    return f"{feature.agg.upper()}({argument})"


def _literals(values: Sequence[str]) -> str:
    return ", ".join("'" + value.replace("'", "''") + "'" for value in values)


def check_values(recount: Recount, values: Iterable[Value]) -> Check:
    check = Check("feature values equal a recount")
    for position, feature, value in values:
        got = (value or 0) / (1 if feature.is_count else MINOR_UNITS)
        expected = recount.value(feature, position, sliding=True)
        check.expect(agrees(feature, got, expected), f"t-{position} {feature.key}: {got}, not {expected}")
    return check
