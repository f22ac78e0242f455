"""Plain words for what a condition reads, and numbers as people write them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import count

from speculapro.features.definitions import Feature
from speculapro.features.expressions import Expression
from speculapro.records.model import Workspace

MONEY = "money"
EXACT_PARTIES = 100  # a distinct count above this is an estimate
_MOST_CHARS = 100
_DIRECTIONS = {"in": "incoming", "out": "outgoing", "internal": "internal"}
_STATUSES = {"failed": "failed", "reversal": "reversing"}
# Each type's name, and the direction that goes without saying.
_TYPES = {
    "cash_in": ("cash deposit", "in"),
    "cash_out": ("cash withdrawal", "out"),
    "transfer": ("transfer", None),
    "payment": ("payment", None),
}
_EVENTS = {"sim_swap": "SIM swap", "pin_reset": "PIN reset", "otp_failed": "failed one-time password"}
_CALENDAR = {"today": "that day", "this_week": "that week", "this_month": "that month"}
_OWNERS = {
    "counterparty": "the {} with this counterparty",
    "device": "the {} on this device",
    "account_counterparty": "the account's {} with this counterparty",
}
_DISTINCT = {"counterparty": "accounts or customers", "device": "customers"}
_ROUNDED_AMOUNT = re.compile(r"int\(\(txn\.amount / (?:double\()?([\d.]+)\)?\) \+ 0\.5\)")
_PARTS = {
    "customer.external_id": "customer",
    "account.external_id": "account",
    "device.id": "device",
    "txn.ip": "IP address",
}
_COUNTED = {
    "customer.external_id": "customers",
    "account.external_id": "accounts",
    "device.id": "devices",
    "txn.country": "countries",
    "txn.amount": "amounts",
}
_MEASURES = {
    "count": "the number of",
    "sum": "the total of",
    "max": "the largest of",
    "min": "the smallest of",
    "avg": "the average of",
    "stddev": "the standard deviation of",
}
_FIELDS = {
    "kyc_level": "KYC level",
    "external_id": "ID",
    "customer_external_id": "customer ID",
    "occurred_at": "time",
}
_QUANTITIES = {
    "txn.amount": ("the amount", MONEY),
    "txn.original_amount": ("the amount in its own currency", ""),
    "txn.hour": ("the local hour", ""),
    "txn.weekday": ("the day of the week (Sunday is 0)", ""),
    "txn.reverses": ("the ID of the reversed transaction", ""),
    "txn.km_from_last": ("the distance from the customer's previous location", "km"),
    "txn.kmh_from_last": ("the speed of travel from the customer's previous location", "km/h"),
    "txn.minutes_since_last_location": ("the time since the customer's previous location", "minutes"),
    "txn.hours_since_country_first_seen": ("the time since the customer first used this country", "hours"),
    "txn.hours_since_ip_first_seen": ("the time since the customer first used this network", "hours"),
    "device.hours_since_first_seen": ("the time since the customer first used this device", "hours"),
    "counterparty.hours_since_first_seen": (
        "the time since the customer first met this counterparty",
        "hours",
    ),
    "customer.hours_since_last_txn": ("the time since the customer's previous transaction", "hours"),
    "customer.age_days": ("the time as a customer", "days"),
    "account.age_days": ("the account's age", "days"),
    "counterparty.age_days": ("the time for which the counterparty had been known", "days"),
}
# What to say when each is false, and when it is true.
FLAGS = {
    **{
        f"txn.has_{kind}": (f"the transaction named no {kind}", f"the transaction named {article} {kind}")
        for article, kind in (("an", "account"), ("a", "counterparty"), ("a", "device"))
    },
    **{
        path: (f"the {thing} was not new to the customer", f"the {thing} was new to the customer")
        for path, thing in (
            ("txn.country_is_new", "country"),
            ("txn.ip_is_new", "network"),
            ("device.is_new", "device"),
            ("counterparty.is_new_for_customer", "counterparty"),
        )
    },
    **{
        f"{kind}.is_placeholder": (
            f"the {kind} was not a placeholder that awaits its details",
            f"the {kind}'s details had not been imported",
        )
        for kind in ("customer", "account", "counterparty")
    },
    "counterparty.is_customer": (
        "the counterparty was not one of our customers",
        "the counterparty was one of our customers",
    ),
    "customer.has_previous_txn": (
        "the customer had no recent transaction",
        "the customer had transacted before",
    ),
}


class Unspeakable(Exception):
    """This part of a condition has no plain words."""


def joined(parts: Sequence[str], word: str = "and") -> str:
    """With semicolons if the parts have commas of their own."""
    if len(parts) < 2:
        return "".join(parts)
    has_commas = any(", " in part for part in parts)
    if len(parts) == 2:
        return f"{',' if has_commas else ''} {word} ".join(parts)
    return ("; " if has_commas else ", ").join([*parts[:-1], f"{word} {parts[-1]}"])


def quoted(text: str) -> str:
    return f"“{text[:_MOST_CHARS]}{'…' if len(text) > _MOST_CHARS else ''}”"


def event(type_: str) -> str:
    return _EVENTS.get(type_, f"{quoted(type_)} event")


def field(path: str) -> tuple[str, str]:
    """Its name and its unit."""
    if path in _QUANTITIES:
        return _QUANTITIES[path]
    owner, name, *keys = path.replace("`", "").split(".", 2)
    owner = "transaction" if owner == "txn" else owner
    if keys and name == "hours_since":
        return f"the time since the customer's last {event(keys[0])}", "hours"
    if keys:
        return f"the {owner}'s {quoted(keys[0])}", ""
    if path in FLAGS or name in ("attributes", "designations", "hours_since"):
        raise Unspeakable
    return f"the {owner}'s {_FIELDS.get(name, name.replace('_', ' '))}", ""


def kind_of_transaction(direction: str, type_: str) -> str:
    """Such as "outgoing transfer". Either may be empty."""
    if direction == "event":
        return event(type_) if type_ else "account event"
    noun, implied = _TYPES.get(type_, (f"{quoted(type_)} transaction" if type_ else "transaction", None))
    return f"{_DIRECTIONS[direction]} {noun}" if direction in _DIRECTIONS and direction != implied else noun


def measure(feature: Feature) -> str:
    if feature.limit:
        return f"the newest {_with_unit(f'{feature.limit:,}', 'amounts')} of"
    if feature.agg == "distinct" and feature.of:
        return (
            f"the number of different {_COUNTED.get(feature.of.text) or f'values of {_named(feature.of)}'} in"
        )
    if feature.is_distinct:
        things = feature.agg.removeprefix("distinct_") if feature.by else _DISTINCT.get(feature.entity)
        return f"the number of different {things or 'counterparties'} in"
    text = _MEASURES[feature.agg].replace("the ", "the net " if feature.net else "the ")
    return f"{text} {_named(feature.of)} in" if feature.of else text


def unit_of(feature: Feature) -> str:
    """Nothing tells what an attribute is measured in."""
    return "" if feature.is_count or (feature.of and feature.of.text != "txn.amount") else MONEY


def _named(expression: Expression) -> str:
    """Without an article, such as “fee” or customer's nationality."""
    if expression.text in _PARTS:
        return _PARTS[expression.text]
    if rounded_to := _ROUNDED_AMOUNT.fullmatch(expression.text):
        return f"amount to the nearest {rounded_to[1].removesuffix('.0')}"
    if expression.reads == (expression.text,):
        with suppress(Unspeakable):
            return field(expression.text)[0].removeprefix("the ").removeprefix("transaction's ")
    return f"`{expression.text}`"


def counted(feature: Feature) -> str:
    """The records that a feature measures, but for its `where`."""
    kinds = [f"{kind_of_transaction(feature.direction, each)}s" for each in feature.types or [""]]
    if feature.direction == "any" and "event" in feature.directions:
        kinds.append("account events")
    nouns = " ".join(
        filter(None, ["other" * feature.exclude_current, _STATUSES.get(feature.status), joined(kinds)])
    )
    if feature.by:
        owned = f"the {nouns} with the same {joined([*map(_named, feature.by)])}"
    else:
        owned = _OWNERS.get(feature.entity, f"the {feature.entity}'s {{}}").format(nouns)
    channels = f" by {joined([*map(quoted, feature.channels)], 'or')}" if feature.channels else ""
    hour = " at this hour of the day" if feature.hours == "same_hour" else ""
    return f"{owned}{channels}{hour} {_window(feature.window)}"


def _window(window: int | str) -> str:
    if isinstance(window, str):
        return _CALENDAR[window]
    if window % 86400 == 0 and window > 2 * 86400:
        return f"in {window // 86400} days"
    size, unit = (window // 3600, "hours") if window % 3600 == 0 else (window // 60, "minutes")
    return f"in {_with_unit(f'{size:,}', unit)}"


def _with_unit(digits: str, unit: str) -> str:
    return f"{digits} {unit.removesuffix('s') if digits == '1' else unit}".rstrip()


def rounded(workspace: Workspace, value: float, limit: float = 0, exact: bool = False) -> list[Decimal]:
    """Both, with enough places to keep their order and not to look like zero. `exact` spares the limit."""
    true = [Decimal(repr(value)), Decimal(repr(limit))]
    for places in count(max(2, workspace.exponent)):
        shown = [Decimal(f"{each:.{places}f}") for each in true]
        if exact:
            shown[1] = true[1]
        if shown[0].compare(shown[1]) == true[0].compare(true[1]) and [*map(bool, shown)] == [
            *map(bool, true)
        ]:
            break
    return shown


def number(workspace: Workspace, value: Decimal, unit: str) -> str:
    whole, _, fraction = f"{value:,f}".partition(".")
    fraction = fraction.rstrip("0").ljust(workspace.exponent if unit == MONEY else 0, "0")
    digits = f"{whole}.{fraction}" if fraction else whole
    return f"{digits} {workspace.currency}" if unit == MONEY else _with_unit(digits, unit)
