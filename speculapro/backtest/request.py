"""From what the user asked for to a backtest that is ready to run."""

import asyncio
from collections.abc import Callable
from pathlib import Path
from uuid import UUID

import msgspec

from speculapro.backtest.labels import Labels
from speculapro.backtest.run import Backtest
from speculapro.backtest.terms import Terms
from speculapro.base.errors import Conflict, Field, UsageError, require_one_of, with_fields
from speculapro.base.times import parse_time
from speculapro.base.yaml_file import suggest
from speculapro.engine.setup import Setup, SetupCache
from speculapro.names.watchlist import Watchlists, watchlist_of
from speculapro.records.model import Workspace
from speculapro.records.rates import Rates
from speculapro.records.wallets import listed_in
from speculapro.rules.definition import RunningRule
from speculapro.rules.files import load_rules, pack_paths
from speculapro.services.postgres.migrate import database
from speculapro.workspace import registry
from speculapro.workspace.access.requester import Requester
from speculapro.workspace.parties.book import PartyBook
from speculapro.workspace.parties.lookup import load_party_book
from speculapro.workspace.parties.party_file import read_party_file
from speculapro.workspace.reference.lists import read_list_file
from speculapro.workspace.reference.rates import load_rates
from speculapro.workspace.rules.sources import rule_source
from speculapro.workspace.screening import loading, watchlists
from speculapro.workspace.screening.files import read_list


class Request(msgspec.Struct, frozen=True, kw_only=True):
    files: tuple[Path, ...] = ()  # without any, the workspace's stored records
    workspace_name: str | None = None
    rule_paths: tuple[Path, ...] = ()
    packs: tuple[str, ...] = ()
    currency: str | None = None
    timezone: str | None = None
    country: str | None = None
    counterparty_key: str | None = None
    wallets: bool = False
    events_set_profile: bool = False
    mapping: Path | None = None
    rates: Path | None = None
    lists: tuple[str, ...] = ()
    watchlists: tuple[str, ...] = ()
    party_files: tuple[Path, ...] = ()
    parties_mapping: Path | None = None
    since: str | None = None
    until: str | None = None
    keep_order: bool = False
    label: str | None = None
    labels: Path | None = None
    positive: tuple[str, ...] = ()
    score_by: str | None = None
    sweeps: tuple[str, ...] = ()
    together: bool = False
    alert_budget: float | None = None
    split: str | None = None
    out: Path | None = None
    report: Path | None = None
    summary: Path | None = None
    missed: Path | None = None
    rejects: Path | None = None
    dry_run: bool = False

    def check(self, *other_inputs: Path | None) -> None:
        stored, own = not self.files, self.workspace_name is None
        refusals = {
            "give a FILE, or {workspace:NAME} for a workspace's stored records": stored and own,
            "give the base currency, as in {currency:GHS}": own and not self.currency,
            "give {rules:PATH}, or {pack:all} to try every rule that comes with SpeculaPro": own
            and not (self.rule_paths or self.packs or self.dry_run),
            "{workspace} sets the currency, time zone, country and counterparty key; leave those out": not own
            and (self.currency or self.timezone or self.country or self.counterparty_key),
            "{workspace} has its own {wallets} and {events_set_profile}; leave those out": not own
            and (self.wallets or self.events_set_profile),
            "{mapping}, {rates}, {keep_order}, {rejects} and {dry_run} are for files; give a FILE": stored
            and (self.mapping or self.rates or self.keep_order or self.rejects or self.dry_run),
            "name the column that holds the labels with {label:COLUMN}": not self.label
            and (self.labels or self.positive or self.score_by or self.missed),
            "{parties_mapping} is for a file given with {parties:FILE}": self.parties_mapping
            and not self.party_files,
            "stored records have no labels; add {labels:FILE}": stored and self.label and not self.labels,
            "{labels} is about customers; leave out {score_by}": self.labels
            and self.score_by == "transaction",
            "{out} is where {alert_budget:N} writes its rules; give both": self.out
            and self.alert_budget is None,
        }
        for message, applies in refusals.items():
            if applies:
                raise UsageError(*with_fields(message))
        require_one_of(("transaction", "customer"), score_by=self.score_by or "customer")
        _terms(self, "UTC")
        self._check_outputs(*other_inputs)

    def _check_outputs(self, *other_inputs: Path | None) -> None:
        """Before the run, which may be long."""
        lists = (Path(text.partition("=")[2]) for text in (*self.lists, *self.watchlists))
        inputs = (*self.files, *self.rule_paths, *self.party_files, *lists, *other_inputs)
        taken = {
            path.resolve()
            for path in (*inputs, self.mapping, self.parties_mapping, self.rates, self.labels)
            if path
        }
        for option in map(Field, ("rejects", "report", "summary", "missed")):
            if (path := getattr(self, option.name)) is None:
                continue
            if path.resolve() in taken:
                raise UsageError(option, f" would overwrite {path}; choose another name")
            if not path.parent.is_dir():
                raise UsageError(option, f": there is no directory {path.parent}")
            taken.add(path.resolve())
        if self.alert_budget is not None and not self.dry_run:
            folder = self.rules_folder
            if folder.resolve() in taken or (folder.exists() and (folder.is_file() or any(folder.iterdir()))):
                raise UsageError(f"{folder} is in use; name a new or empty directory with ", Field("out"))
            if not folder.parent.is_dir():
                raise UsageError(Field("out"), f": there is no directory {folder.parent}")

    @property
    def rules_folder(self) -> Path:
        return self.out or Path("tuned-rules")


class Base(msgspec.Struct, frozen=True):
    """What the request's own rules, lists and rates are laid over."""

    setup: Setup
    parties: PartyBook
    rates: Rates


def base_of(request: Request, db_url: str, on_note: Callable[[str], None] | None = None) -> Base:
    """With the request's parties, since a mapping may ask which wallets were imported."""
    if request.workspace_name:
        base = asyncio.run(_stored_base(db_url, request.workspace_name, request.alert_budget is not None))
    else:
        base = _own_base(request)
    for number, path in enumerate(request.party_files):
        # Each is a source of its own, so that none erases another's designations.
        base.parties.update(
            read_party_file(
                path,
                base.setup.workspace,
                on_note=on_note,
                source=f"backtest-{number}",
                mapping=request.parties_mapping,
            )
        )
    return base


def _own_base(request: Request) -> Base:
    workspace = registry.define(
        "backtest",
        currency=request.currency or "",
        timezone=request.timezone or "UTC",
        country=request.country or "",
        counterparty_key=request.counterparty_key or "full",
        wallets=request.wallets,
        events_set_profile=request.events_set_profile,
    )
    workspace = msgspec.structs.replace(workspace, id=UUID(int=0))  # so that each run gives the same hit IDs
    return Base(Setup(workspace), PartyBook(workspace), Rates())


async def _stored_base(db_url: str, name: str, with_texts: bool) -> Base:
    async with database(db_url) as conn:
        workspace = await registry.find(conn, name)
        setup = await SetupCache().get(conn, name) or Setup(workspace)
        # All of them, since the rules that are tried need not be those that run.
        names = [each.name for each in await watchlists.summaries(Requester(conn, workspace))]
        setup = msgspec.structs.replace(setup, watchlists=await loading.load(conn, workspace, names))
        if with_texts:
            by = Requester(conn, workspace)
            setup = msgspec.structs.replace(setup, rules=[await with_text(by, each) for each in setup.rules])
        return Base(setup, await load_party_book(conn, workspace), await load_rates(conn, workspace))


async def with_text(by: Requester, running: RunningRule) -> RunningRule:
    """A proposal keeps a rule's comments and stories, which are not part of a stored version."""
    source = await rule_source(by, running.rule.id, running.version)
    return msgspec.structs.replace(running, rule=msgspec.structs.replace(running.rule, source=source.text))


def prepare(request: Request, base: Base) -> tuple[Backtest, Terms]:
    """Suppressions are left out: they are about today, and would hide what the rules find."""
    workspace, rules = base.setup.workspace, _rules(request, base)
    lists = {**base.setup.lists, **dict(_list(text, rules, workspace) for text in request.lists)}
    unloadable = base.setup.unloadable if rules is base.setup.rules else []
    screened = {**base.setup.watchlists, **_watchlists(request.watchlists, rules)}
    setup = Setup(workspace, rules, lists, unloadable=unloadable, watchlists=screened)
    terms = _terms(request, workspace.timezone)
    terms.check()
    backtest = Backtest(
        setup,
        base.parties,
        sweeps=terms.sweeps_of(rules),
        labels=_labels(request, workspace),
        since=terms.since,
        until=terms.until,
        for_report=request.report is not None,
    )
    return backtest, terms


def _terms(request: Request, timezone: str) -> Terms:
    texts = {"since": request.since, "until": request.until, "split": request.split}
    times = {name: None if text is None else parse_time(name, text, timezone) for name, text in texts.items()}
    return Terms(
        since=times["since"],
        until=times["until"],
        sweeps=request.sweeps,
        together=request.together,
        alert_budget=request.alert_budget,
        split=times["split"],
    )


def _rules(request: Request, base: Base) -> list[RunningRule]:
    if paths := [*request.rule_paths, *(path for pack in request.packs for path in pack_paths(pack))]:
        return [RunningRule(rule, version=1) for rule in load_rules(paths)]
    if not base.setup.rules and base.setup.unloadable:
        first = base.setup.unloadable[0]
        raise Conflict(f"no rule of {request.workspace_name} can be run: {first.rule} {first.message}")
    if not base.setup.rules:
        raise Conflict(
            f"{request.workspace_name} has no running rules; ",
            *with_fields("give {rules:PATH} or {pack:all}"),
        )
    return base.setup.rules


def _list(text: str, rules: list[RunningRule], workspace: Workspace) -> tuple[str, frozenset[str]]:
    name, _, path = text.partition("=")
    if not path:
        raise UsageError(Field("list", text), ": give NAME=FILE")
    read = sorted({each for running in rules for each in running.rule.lists})
    if name not in read:
        remedy = suggest(name, read) if read else "leave it out"
        raise UsageError(Field("list", text), f": no rule reads this list; {remedy}")
    return name, listed_in(workspace, read_list_file(Path(path).expanduser()))


def _watchlists(texts: tuple[str, ...], rules: list[RunningRule]) -> Watchlists:
    paths: dict[str, list[Path]] = {}
    for text in texts:
        name, _, path = text.partition("=")
        if not path or not any(name in each.rule.watchlists for each in rules):
            raise UsageError(
                Field("watchlist", text), ": give NAME=FILE, for a list that a rule screens against"
            )
        paths.setdefault(name, []).append(Path(path).expanduser())
    return {name: watchlist_of(name, read_list(own).entries) for name, own in paths.items()}


def _labels(request: Request, workspace: Workspace) -> Labels | None:
    if not request.label:
        return None
    unit = request.score_by or ("customer" if request.labels else "transaction")
    labels = Labels(request.label, unit, request.positive)
    if request.labels:
        labels.read_customers(request.labels, workspace)
    return labels
