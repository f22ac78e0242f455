"""The screening matches that hits keep, in words, and their clearing."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from uuid import UUID

import msgspec

from speculapro.base.text import safe_text
from speculapro.cel.inputs import MATCH_OF
from speculapro.names.watchlist import KeptMatch
from speculapro.rules.built_in import LISTED_CUSTOMER
from speculapro.services.postgres.sql import load_queries
from speculapro.workspace.access.requester import Requester
from speculapro.workspace.registry import changing_setup

SQL = load_queries(__file__)


def matches_in(inputs: Mapping[str, Any]) -> list[KeptMatch]:
    found = []
    for label, value in inputs.items():
        with suppress(msgspec.ValidationError):  # a query's column may have any name
            found += [msgspec.convert(value, KeptMatch)] if label.startswith(MATCH_OF) else []
    return found


def in_words(match: KeptMatch) -> str:
    alias = f", an alias of “{match.name}”" * (match.listed_as != match.name)
    return safe_text(
        f"the name “{match.query}” is like “{match.listed_as}”{alias}, entry {match.entry} of the list"
        f" “{match.list}”, with a score of {match.score:g} ({match.why})"
    )


def built_in_sentence(kind: str, inputs: Mapping[str, Any]) -> str:
    if found := matches_in(inputs):
        return f"T{in_words(found[0])[1:]}."
    source = f", by the source “{inputs['source']}”" if inputs.get("source") else ""
    return safe_text(f"The {kind} was designated as sanctioned{source}.")


async def clear(by: Requester, alert: UUID) -> None:
    """From now on `screen` passes over the alert's matches. Call inside the transaction that closes it."""
    if await by.execute(SQL["clear"], alert=alert, label=MATCH_OF, built_in=LISTED_CUSTOMER):
        await _tell_workers(by)


async def withdraw(by: Requester, alert: UUID) -> None:
    if await by.execute(SQL["withdraw"], alert=alert):
        await _tell_workers(by)


async def _tell_workers(by: Requester) -> None:
    async with changing_setup(by):
        pass
