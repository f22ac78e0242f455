"""`speculapro webhooks`."""

import click

from speculapro.base.times import parse_since
from speculapro.casework.feed import EVENT_TYPES
from speculapro.cli import options
from speculapro.cli.output import note, print_rows, print_stream
from speculapro.deliveries import webhooks
from speculapro.deliveries.addresses import AllowedRanges
from speculapro.workspace.access.requester import Requester

id_argument = click.argument("id", metavar="ID", type=options.TEXT)


@click.group("webhooks")
def command() -> None:
    """Send changes to alerts and cases elsewhere. An ID may be cut to its first 4 or more characters."""


def _allowed() -> AllowedRanges:
    return AllowedRanges(options.loaded_settings().webhook_allow)


@command.command()
@click.argument("words", metavar="URL", nargs=-1, required=True, type=options.TEXT)
@click.option(
    "--events",
    multiple=True,
    metavar="TYPE...",
    help=f"Of {', '.join(EVENT_TYPES)}. [default: all; for Slack, those opened or overdue]",
)
@click.option("--style", type=click.Choice(webhooks.STYLES), default="standard", show_default=True)
@options.actor_options
@options.for_requester
async def add(by: Requester, words: tuple[str, ...], events: tuple[str, ...], style: str) -> None:
    """Add a webhook and print its signing secret, which cannot be shown again. For Slack, print its ID."""
    # An option takes one word, so the second type after --events comes as an argument.
    url, *more = sorted(words, key=lambda word: word in EVENT_TYPES)
    types = [each.strip() for text in (*events, *more) for each in text.split(",")]
    added = await webhooks.add(by, _allowed(), url, types, style)
    click.echo(added.id if style == "slack" else added.secret)
    note(f"Added webhook {added.id}. The worker role sends its events; `webhooks test` tries it now.")


@command.command("list")
@options.format_option
@options.for_requester
async def list_webhooks(by: Requester, output_format: str) -> None:
    """List the webhooks, and what has not reached each."""
    table = ("id", "url", "style", "status", "delivered", "waiting", "given_up", "last_error")
    print_rows(await webhooks.list_webhooks(by), webhooks.Webhook, output_format, table)


@command.command()
@id_argument
@options.limit_option
@options.format_option
@options.for_requester
async def deliveries(by: Requester, id: str, limit: int | None, output_format: str) -> None:
    """List a webhook's events that wait or have been given up."""
    await print_stream((await webhooks.list_deliveries(by, id)).last(limit), webhooks.Delivery, output_format)


@command.command()
@id_argument
@options.actor_options
@options.for_requester
async def test(by: Requester, id: str) -> None:
    """Send a test event from this host, and say whether it arrived."""
    note(f"the test reached webhook {(await webhooks.send_test(by, _allowed(), id)).id}")


@command.command()
@id_argument
@click.option("--since", metavar="TIME", help="Also send every event from then on again.")
@options.actor_options
@options.for_requester
async def retry(by: Requester, id: str, since: str | None) -> None:
    """Send what waits or was given up now, and enable a disabled webhook."""
    webhook = await webhooks.retry(by, id, parse_since(since, by.workspace.timezone))
    note(f"the worker will send {webhook.waiting:,} events{f', and those since {since}' if since else ''}")


@command.command()
@id_argument
@options.actor_options
@options.for_requester
async def remove(by: Requester, id: str) -> None:
    """Remove a webhook, with whatever has not reached it."""
    webhook = await webhooks.remove(by, id)
    note(f"removed webhook {webhook.id}; {webhook.waiting + webhook.given_up:,} events had not reached it")
