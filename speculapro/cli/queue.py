"""What `speculapro alerts` and `speculapro cases` share."""

from collections.abc import AsyncIterator, Sequence
from typing import TypeVar

import click

from speculapro.base.errors import Conflict
from speculapro.casework import queue
from speculapro.casework.bulk import Outcome
from speculapro.cli import options
from speculapro.cli.output import note
from speculapro.services.postgres.listing import Listing

Row = TypeVar("Row")

id_argument = click.argument("id", metavar="ID")
ids_argument = click.argument("ids", metavar="ID...", nargs=-1, required=True)
disposition_option = click.option(
    "--disposition", type=click.Choice(queue.DISPOSITIONS), required=True, help="What you found."
)
revision_option = click.option(
    "--revision",
    type=click.IntRange(1),
    metavar="N",
    help="The one that `show` gave. Refuse if it has changed.",
)
to_option = click.option(
    "--to", "assignee", type=options.TEXT, required=True, metavar="EMAIL", help="Or `me`, or `none`."
)


def list_options(sorts: Sequence[str]) -> options.Body:
    def decorate(body: options.Body) -> options.Body:
        for option in (
            options.format_option,
            click.option(
                "--limit",
                type=click.IntRange(1, 10**12),
                metavar="N",
                help="The newest N, or the first N by --sort.",
            ),
            click.option("--sort", type=click.Choice(sorts), help="What comes first.  [default: oldest]"),
            click.option(
                "--search", type=options.TEXT, help="The start of an ID, reference, name or phone number."
            ),
            click.option("--disposition", type=click.Choice(queue.DISPOSITIONS)),
            click.option(
                "--breached", is_flag=True, default=None, help="Only those that ever missed a deadline."
            ),
            click.option(
                "--overdue", is_flag=True, default=None, help="Only those open past their deadline."
            ),
            click.option("--assignee", type=options.TEXT, metavar="EMAIL", help="Or `me`, or `none`."),
            options.subject_filter_option,
            options.rule_filter_option,
            click.option("--status", type=click.Choice(queue.STATUSES)),
        ):
            body = option(body)
        return body

    return decorate


def limited(listing: Listing[Row], sort: str | None, limit: int | None) -> AsyncIterator[Row]:
    return listing.leading(limit) if sort else listing.last(limit)


def deadline(due: str, item: object) -> str:
    state = next((word for word in ("overdue", "breached") if getattr(item, word)), "")
    return f"{due}, {state}" if state else due


def report_assigned(noun: str, outcome: Outcome, assignee: str) -> None:
    for id in outcome.done:
        note(f"assigned {noun} {id} to {assignee}")
    if outcome.refused:
        raise Conflict("\nerror: ".join(each.message for each in outcome.refused))


def warn_of_unseen(noun: str) -> None:
    note(
        f"warning: this also closed any hit that came since you read the {noun};"
        " give --revision, from `show`, to be refused instead"
    )
