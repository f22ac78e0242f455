"""`speculapro parties`."""

from pathlib import Path

import click
from msgspec.structs import asdict

from speculapro.base.errors import UsageError
from speculapro.base.times import parse_since, parse_time
from speculapro.cli import options, removal
from speculapro.cli.output import display, note, print_fields, print_rows, print_stream
from speculapro.cli.party_facts import who_it_is
from speculapro.cli.spelling import for_terminal
from speculapro.records.entities import PARTY_KINDS
from speculapro.records.model import DIRECTIONS
from speculapro.workspace.access.requester import Requester
from speculapro.workspace.parties import activity, party_import, search, transactions
from speculapro.workspace.parties.designations import source_named
from speculapro.workspace.parties.names import NamedParty, PartyKey
from speculapro.workspace.parties.party_file import read_party_file
from speculapro.workspace.parties.profile import Profile, show_party

TABLE = (
    *("kind", "name", "is_placeholder", "risk_rating", "kyc_level"),
    *("opened_at", "designations", "attributes", "segment", "ref"),
)
TRANSACTION_TABLE = (
    *("occurred_at", "external_id", "direction", "type", "status", "amount"),
    *("customer", "account", "counterparty_identifier", "counterparty_name"),
)


@click.group("parties", commands=[removal.erase, removal.list_erasures])
def command() -> None:
    """Find, show and import customers, accounts and counterparties, and erase customers."""


@command.command("import")
@click.argument("file", type=options.FILE)
@click.option("--kind", type=click.Choice(PARTY_KINDS), help="For rows without a `kind`. [default: customer]")
@click.option("--mapping", type=options.FILE, help="A YAML file that says which column is which.")
@click.option("--source", metavar="NAME", help="Whose designations these are. It replaces only its own.")
@click.option(
    "--replace", is_flag=True, help="Lift the source's designations from parties that the file lacks."
)
@options.actor_options
@options.for_requester
async def import_file(
    by: Requester, *, file: Path, kind: str | None, mapping: Path | None, source: str | None, replace: bool
) -> None:
    """Import a CSV, JSON Lines or xlsx file, whole or not at all.

    Its columns are kind, external_id, name, segment, birth_date, nationality, risk_rating, kyc_level,
    opened_at, designations and attributes.NAME. A column that the file lacks stays as it is.
    """
    updates = read_party_file(file, by.workspace, kind, note, source=source, mapping=mapping)
    done = await party_import.import_parties(by, updates, replace=replace)
    note(
        f"{done.new:,} new, {done.filled_in:,} placeholders filled in, "
        f"{done.changed:,} changed, {done.unchanged:,} unchanged"
    )
    for remark in party_import.remarks(done, source_named(source)):
        note(for_terminal(remark))


@command.command("list")
@click.option("--kind", type=click.Choice(PARTY_KINDS))
@options.format_option
@options.for_requester
async def list_parties(by: Requester, kind: str | None, output_format: str) -> None:
    """List the parties, placeholders included."""
    found = party_import.list_parties(by, party_import.PartyFilter(kind=kind))
    await print_stream(found, party_import.ListedParty, output_format, TABLE)


@command.command()
@options.party_options
@click.option("--days", type=int, default=90, show_default=True, help="Of activity, up to its newest record.")
@options.format_option
@options.for_requester
async def show(by: Requester, party: PartyKey | None, days: int, output_format: str) -> None:
    """Show who a party is, its money in and out, who pays it, whom it pays, and its devices."""
    profile = await show_party(by, *_required(party))
    recent = await activity.party_activity(by, profile.kind, profile.ref, days)
    if output_format == "table":
        _print_profile(profile)
        _print_activity(recent)
    else:
        row = asdict(profile) | {"activity": recent}
        print_rows([row], list(row), output_format)


@command.command("transactions")
@options.party_options
@options.since_option
@click.option("--until", metavar="TIME", help="Only those before this time.")
@click.option("--direction", type=click.Choice(DIRECTIONS), help="As the customer sees it.")
@click.option("--type", "type_name", type=options.TEXT, help="Only those of this type.")
@options.limit_option
@options.format_option
@options.for_requester
async def list_transactions(
    by: Requester,
    *,
    party: PartyKey | None,
    since: str | None,
    until: str | None,
    direction: str | None,
    type_name: str | None,
    limit: int | None,
    output_format: str,
) -> None:
    """List a party's stored transactions and account events, oldest first."""
    wanted = transactions.TransactionFilter(
        since=parse_since(since, by.workspace.timezone),
        until=None if until is None else parse_time("until", until, by.workspace.timezone),
        direction=direction,
        type=type_name,
    )
    found = await transactions.list_transactions(by, *_required(party), wanted)
    await print_stream(found.last(limit), transactions.Transaction, output_format, TRANSACTION_TABLE)


@command.command()
@click.argument("text", type=options.TEXT)
@options.format_option
@options.for_requester
async def find(by: Requester, text: str, output_format: str) -> None:
    """Find parties by reference, name or phone number, and payments by ID."""
    found = await search.find_parties(by, text)
    payments = [_as_found(each) for each in await transactions.find_payments(by, text)]
    print_rows([*payments, *found.parties], search.FoundParty, output_format)
    if found.has_more:
        note("there are more; give more of the reference or the name")


def _required(party: PartyKey | None) -> PartyKey:
    if party is None:
        raise UsageError("give one of --customer, --account and --counterparty")
    return party


def _as_found(payment: transactions.Transaction) -> search.FoundParty:
    what = f"{payment.type} {payment.direction} {display(payment.original_amount)} {payment.currency}"
    what = payment.type if payment.direction == "event" else what
    summary = f"{what}, {payment.status}, customer {payment.customer}, {display(payment.occurred_at)}"
    return search.FoundParty("payment", payment.external_id, summary, "", None, "")


def _print_profile(profile: Profile) -> None:
    def spelled(parties: list[NamedParty]) -> list[str]:
        return [f"{each.kind} {each.ref}" for each in parties]

    linked = [*spelled(profile.accounts + profile.owners), *["and more"] * profile.has_more_linked]
    print_fields(
        {
            profile.kind: profile.ref,
            **who_it_is(profile),
            "attributes": profile.attributes,
            "opened": profile.opened_at,
            "first seen": profile.first_seen_at,
            "last seen": profile.last_seen_at,
            "owners" if profile.owners else "accounts": linked,
            "is our": spelled(profile.ours),
            "same identifier": [f"{each.ref} for {each.display_name}" for each in profile.same_identifier],
        }
    )


def _print_activity(recent: activity.Activity) -> None:
    if recent.since is None:
        click.echo("\nNo stored records")
        return
    click.echo(f"\nActivity from {display(recent.since)} to {display(recent.until)}, in {recent.currency}")
    if recent.is_cut_short:
        click.echo(
            f"Cut short: it has more than {activity.MAX_RECORDS:,} records, so earlier ones are left out"
        )
    totals = {"in": recent.money_in, "out": recent.money_out, "internal": recent.internal}
    totals |= {"failed or blocked": recent.failed, "reversals": recent.reversals}
    rows = [{"money": name, **asdict(total)} for name, total in totals.items() if total.count]
    print_rows(rows, ("money", "amount", "count"), "table")
    for title, flows in (("Paid by", recent.payers), ("Paid to", recent.payees)):
        others = {f"{flows.rest_parties:,} more": flows.rest, "no counterparty": flows.unnamed}
        summed = [{"label": label, **asdict(total)} for label, total in others.items() if total.count]
        if flows.largest or summed:
            click.echo(f"\n{title}")
            print_rows([*flows.largest, *summed], ("label", "amount", "count", "ref"), "table")
    if recent.devices:
        click.echo(f"\nDevices ({len(recent.devices)} of {recent.device_count:,})")
        columns = ("device", "first_seen_at", "last_seen_at", "uses", "other_customers", "such_as")
        print_rows(map(_device_row, recent.devices), columns, "table")


def _device_row(device: activity.Device) -> dict[str, object]:
    return asdict(device) | {
        "other_customers": f"{device.other_customers}{'+' * device.has_more_customers}",
        "such_as": [each.ref for each in device.some_customers],
    }
