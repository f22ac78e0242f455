"""When a scheduled rule runs, how far back it looks, and for what."""

import re
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

import msgspec
from cronsim import CronSim, CronSimError

from speculapro.base.yaml_file import suggest
from speculapro.rules.schema import InvalidRule, WrittenRule

MAX_LOOKBACK = timedelta(days=400)
MAX_SQL_CHARS = 20_000
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_UNIT_S = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_COMMON_KEYS = ("within", "keeps", "min_amount", "type", "skip_segments", "hub_payments")
SHAPES = {
    "cycle": ("min_hops", "max_hops", *_COMMON_KEYS),
    "chain": ("min_hops", "max_hops", *_COMMON_KEYS),
    "gather_scatter": ("min_in", "min_out", *_COMMON_KEYS),
    "scatter_gather": ("min_middle", *_COMMON_KEYS),
}
MAX_HOPS = 20
_COUNTS = {
    "min_hops": (2, MAX_HOPS),
    "max_hops": (2, MAX_HOPS),
    "min_in": (1, 500),
    "min_out": (1, 500),
    "min_middle": (2, 500),
    "hub_payments": (2, 10_000),
}


class Pattern(msgspec.Struct, frozen=True, kw_only=True):
    shape: str
    within: timedelta
    keeps: float = 0.0  # 0 compares no amounts
    min_amount: float = 0.0  # of each payment, in the base currency
    type: tuple[str, ...] = ()
    skip_segments: tuple[str, ...] = ()
    min_hops: int = 3
    max_hops: int = 8
    min_in: int = 3
    min_out: int = 3
    min_middle: int = 3
    hub_payments: int = 200


class Schedule(msgspec.Struct, frozen=True, kw_only=True):
    every: timedelta | str  # or a cron line
    lookback: timedelta
    pattern: Pattern | None
    sql: str

    def due_after(self, moment: datetime, timezone: str) -> Iterator[datetime]:
        if isinstance(self.every, str):
            due = (at.astimezone(UTC) for at in CronSim(self.every, moment.astimezone(ZoneInfo(timezone))))
            # From within an hour that comes twice, the first may be in that hour's earlier pass.
            yield from (at for at in due if at > moment)
            return
        at = moment - (moment - _EPOCH) % self.every
        while True:
            yield (at := at + self.every)


def read_schedule(written: WrittenRule) -> Schedule | None:
    """None for a rule that runs on each record. Raises InvalidRule."""
    given = [key for key in ("lookback", "pattern", "sql") if getattr(written, key) is not msgspec.UNSET]
    if written.schedule is msgspec.UNSET:
        if given:
            raise InvalidRule((given[0],), f"{given[0]} is for a scheduled rule; add schedule, such as 1h")
        if written.when is msgspec.UNSET:
            raise InvalidRule((), "when is missing; add it")
        return None
    _refuse_keys(written, given)
    lookback = _span(("lookback",), written.lookback, MAX_LOOKBACK)
    pattern = (
        None if written.pattern is msgspec.UNSET else _pattern(written.pattern, written.params, lookback)
    )
    return Schedule(every=_every(written.schedule), lookback=lookback, pattern=pattern, sql=written.sql or "")


def _refuse_keys(written: WrittenRule, given: list[str]) -> None:
    refusals = (
        (written.when is not msgspec.UNSET, "when", "a scheduled rule has pattern or sql in place of when"),
        (
            ("pattern" in given) == ("sql" in given),
            "schedule",
            "a scheduled rule needs one of pattern and sql",
        ),
        (
            "lookback" not in given,
            "schedule",
            "lookback is missing; say how far back a run reads, such as 7d",
        ),
        (
            written.features,
            "features",
            "a scheduled rule reads stored records and no features; leave them out",
        ),
        (written.realtime, "realtime", "a scheduled rule runs after the payments, so not in a decision"),
        (written.action in ("review", "allow"), "action", f"only a decision can {written.action}; use alert"),
        (written.scope != "customer", "scope", "the pattern or the query gives the subject; leave scope out"),
        (
            "pattern" in given and {"failed", "reversal"} & set(written.statuses),
            "statuses",
            "a pattern follows money, so statuses can name only completed and pending",
        ),
        (
            len(written.sql or "") > MAX_SQL_CHARS,
            "sql",
            f"sql is over {MAX_SQL_CHARS:,} characters; shorten it",
        ),
    )
    for applies, key, reason in refusals:
        if applies:
            raise InvalidRule((key,), reason)


def _every(text: str) -> timedelta | str:
    if len(text.split()) == 1:
        return _span(("schedule",), text, MAX_LOOKBACK)
    try:
        if len(text.split()) != 5:
            raise CronSimError("it needs five fields")
        next(CronSim(text, _EPOCH))
    except (CronSimError, StopIteration) as error:
        reason = str(error).lower() or "it is never due"
        raise InvalidRule(("schedule",), f"schedule is not a cron line like '0 6 * * 1': {reason}") from None
    return text


def _span(keys: tuple[str, ...], text: object, most: timedelta) -> timedelta:
    match = re.fullmatch(r"([0-9]{1,8}) *([dhms])", str(text).strip())
    if not match or not int(match[1]):
        raise InvalidRule(keys, f"{keys[-1]} {text!r} is not a span of time like 30m, 96h or 7d")
    span = timedelta(seconds=int(match[1]) * _UNIT_S[match[2]])
    if span > most:
        limit = "the lookback; shorten it, or look further back" if len(keys) > 1 else f"{most.days}d"
        raise InvalidRule(keys, f"{keys[-1]} {text} is longer than {limit}")
    return span


def _pattern(written: Mapping[str, Any], params: Mapping[str, Any], lookback: timedelta) -> Pattern:
    shape = written.get("shape", "")
    if not isinstance(shape, str) or shape not in SHAPES:
        raise InvalidRule(("pattern", "shape"), f"pattern needs a shape, one of {', '.join(SHAPES)}")
    fields: dict[str, Any] = {"within": lookback}
    for key, value in written.items():
        if key in SHAPES[shape]:
            fields[key] = _value(key, _resolved(key, value, params), lookback)
        elif key != "shape":
            raise InvalidRule(("pattern", key), f"a {shape} has no {key!r}; {suggest(key, SHAPES[shape])}")
    usual = Pattern(shape=shape, within=lookback)
    fields.setdefault("min_hops", min(usual.min_hops, fields.get("max_hops", MAX_HOPS)))
    fields.setdefault("max_hops", max(usual.max_hops, fields["min_hops"]))
    if fields["min_hops"] > fields["max_hops"]:
        raise InvalidRule(("pattern", "min_hops"), "min_hops is over max_hops, so nothing could be found")
    return Pattern(shape=shape, **fields)


def param_named(value: object) -> str:
    """The parameter that a pattern's value stands for, or ""."""
    return value.removeprefix("params.") if isinstance(value, str) and value.startswith("params.") else ""


def _resolved(key: str, value: Any, params: Mapping[str, Any]) -> Any:
    if (name := param_named(value)) and name not in params:
        raise InvalidRule(("pattern", key), f"the rule has no {value}; declare it under params")
    return params[name] if name else value


def _value(key: str, value: Any, lookback: timedelta) -> Any:
    if key == "within":
        return _span(("pattern", key), value, lookback)
    is_number = type(value) in (int, float)
    if key in _COUNTS:
        least, most = _COUNTS[key]
        if is_number and least <= value <= most and value == int(value):
            return int(value)
        wanted = f"a whole number from {least} to {most:,}"
    elif key == "keeps":
        if is_number and 0 < value <= 1 and round(value, 4) == value:
            return float(value)
        wanted = "a share over 0 and up to 1, such as 0.8, with at most four decimals"
    elif key == "min_amount":
        if is_number and 0 <= value <= 10**15:
            return float(value)
        wanted = "an amount such as 1000.0, without commas"
    else:
        words = value if isinstance(value, list) else [value]
        if (words or key != "type") and all(isinstance(word, str) and word.strip() for word in words):
            return tuple(sorted({word.strip().lower() for word in words}))
        wanted = "a word, or a list of words"
    raise InvalidRule(("pattern", key), f"{key} is {value!r}, and must be {wanted}")
