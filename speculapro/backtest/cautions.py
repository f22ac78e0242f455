"""Reasons why a backtest's rules may have found less than they should, and which inputs would help."""

from collections import defaultdict
from collections.abc import Iterator

from speculapro.backtest.run import Backtest
from speculapro.backtest.summary import lacks, name_of
from speculapro.base.errors import Message, with_fields
from speculapro.records.entities import PARTY_KINDS
from speculapro.records.model import DIRECTIONS
from speculapro.rules.definition import Rule, check_when

_DETAILS = ("risk_rating", "kyc_level", "designations", "attributes")


def cautions(backtest: Backtest, *, takes_files: bool = True) -> Iterator[Message]:
    yield from _about_records(backtest)
    yield from _about_rules(backtest)
    yield from _about_reference_data(backtest, takes_files)
    yield from _about_labels(backtest)


def _about_records(backtest: Backtest) -> Iterator[Message]:
    if not backtest.activity.period():
        yield with_fields(
            "No rule ran: there are no records, or all are events, history or outside {since} and {until}."
        )
    if conflicts := backtest.unmatched.conflicts:
        yield (f"Records left out because they conflict with an earlier one of their ID: {conflicts:,}.",)
    if reversals := backtest.unmatched.reversals:
        yield (f"Reversals that undid nothing, because they name no earlier payment here: {reversals:,}.",)


def _about_rules(backtest: Backtest) -> Iterator[Message]:
    for each in backtest.setup.unloadable:
        yield (f"{each.rule} was not run: {each.message}",)
    blind = defaultdict(list)
    for running in backtest.setup.rules:
        if (count := backtest.findings.of(running)).errors:
            failed = (
                "did not finish:"
                if running.rule.schedule
                else f"failed on {count.errors:,} transactions; first:"
            )
            yield (f"{name_of(running)} {failed} {count.first_error}",)
        if off := ", ".join(f"{name} on {times:,}" for name, times in count.inexact.items()):
            yield (f"{name_of(running)} read inexact values on some records: {off}.",)
        for note in count.cut_short:
            yield (f"{name_of(running)} was cut short: {note}.",)
        if clauses := lacks(backtest, running):
            blind[", and ".join(clauses)].append(name_of(running))
    for lacking, names in blind.items():
        yield (f"Blind, because {lacking}: {', '.join(names)}.",)


def _about_reference_data(backtest: Backtest, takes_files: bool) -> Iterator[Message]:
    setup = backtest.setup
    read = {name for running in setup.rules for name in running.rule.lists}
    if empty := sorted(name for name in read if not setup.lists.get(name)):
        remedy = with_fields(" Give each with {list:NAME=FILE}.") if takes_files else ()
        yield f"These lists are empty: {', '.join(empty)}.", *remedy
    by_account = any(running.rule.scope == "account" for running in setup.rules)
    has_accounts = backtest.traits.has(DIRECTIONS, "account") or not backtest.activity.transactions
    if by_account and takes_files and not has_accounts:
        yield with_fields("No record has an account. Map one or, if customers are wallets, give {wallets}.")
    readers = [name_of(running) for running in setup.rules if _reads_details(running.rule)]
    if readers and not backtest.parties.has_met_imported:
        remedy = with_fields(" ({parties:FILE})") if takes_files else ()
        yield "No party here has imported details", *remedy, f", which these read: {', '.join(readers)}."


def _reads_details(rule: Rule) -> bool:
    paths = (path.split(".") for path in check_when(rule.written, rule.features).reads)
    in_when = any(owner in PARTY_KINDS and field in _DETAILS for owner, field, *_ in paths)
    return in_when or any(feature.party_kinds for feature in rule.features.values())


def _about_labels(backtest: Backtest) -> Iterator[Message]:
    labels = backtest.labels
    if labels and not labels.bad:
        yield (f"No transaction that the rules ran on is labelled as bad by {labels.column}.",)
    elif labels and labels.listed and (absent := len(labels.listed) - len(labels.bad)):
        yield (f"Labelled customers left out of recall because they have no transaction here: {absent:,}.",)
