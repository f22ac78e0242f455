"""Runs a rule's SQL in a process of its own, which can be stopped whatever the query is doing."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec

from speculapro.base.errors import Invalid
from speculapro.rules.schema import InvalidRule


class Limits(msgspec.Struct, frozen=True):
    """Of one rule in one run."""

    time_s: float = 120.0
    memory_mb: int = 1024


class RuleFailed(Invalid):
    """Stops one scheduled rule, and no other."""


class Query(msgspec.Struct, frozen=True, kw_only=True):
    sql: str
    params: dict[str, Any]
    moments: list[datetime]  # it runs as of each
    database: str = ""  # a file; without one the query is only checked
    lookback: timedelta = timedelta(0)
    statuses: tuple[str, ...] = ("completed",)
    timezone: str = "UTC"
    exponent: int = 2
    limits: Limits = Limits(time_s=10.0, memory_mb=256)


class Row(msgspec.Struct):
    subject_type: str
    subject: str
    key: str | None
    external_ids: list[str]
    evidence: dict[str, Any]


def check_query(sql: str, params: Mapping[str, Any]) -> None:
    """Raises InvalidRule."""
    try:
        list(run_query(Query(sql=sql, params=dict(params), moments=[datetime.now(UTC)])))
    except RuleFailed as error:
        raise InvalidRule(("sql",), f"sql: {error}") from None


def run_query(query: Query) -> Iterator[list[Row]]:
    """The rows at each moment. Raises RuleFailed."""
    decode = msgspec.json.Decoder(list[Row] | str).decode
    command = (sys.executable, "-P", "-m", "speculapro.rules.query_child")
    pipe = subprocess.PIPE
    # No setting, and so no password, reaches it.
    env = {name: value for name, value in os.environ.items() if name.startswith(("PYTHON", "LD_"))}
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, env=env) as child:
        try:
            assert child.stdin and child.stdout
            with child.stdin:
                child.stdin.write(msgspec.json.encode(query))
            for line in child.stdout:
                if not line.endswith(b"\n"):
                    break
                if isinstance(reply := decode(line), str):
                    raise RuleFailed(reply)
                yield reply
            child.wait()
        finally:
            child.kill()
    if child.returncode == -signal.SIGALRM:
        raise out_of_time(query.limits)
    if child.returncode:
        raise RuleFailed(
            f"the query's process ended with status {child.returncode}, as it may when it needs more than"
            f" {query.limits.memory_mb:,} MB of memory; make it simpler, or shorten the lookback"
        )


def out_of_time(limits: Limits) -> RuleFailed:
    return RuleFailed(
        f"it was stopped at its time limit of {limits.time_s:,g} s; narrow it, or shorten the lookback"
    )


def out_of_memory(limits: Limits) -> RuleFailed:
    return RuleFailed(
        f"it was stopped at its memory limit of {limits.memory_mb:,} MB; narrow it, or shorten the lookback"
    )
