"""`speculapro dead-letters`."""

from collections import Counter
from collections.abc import AsyncIterator
from pathlib import Path

import click
from confluent_kafka import Message

from speculapro.base.errors import UserError
from speculapro.base.settings import Settings, load
from speculapro.cli import options
from speculapro.cli.output import note, print_rows
from speculapro.consumer.decoding import REASONS
from speculapro.consumer.letters import CONFLICT, Letter
from speculapro.operations.dead_letters import READY, RESOLVED, review
from speculapro.records.wire import parse
from speculapro.services.kafka.producer import Publisher, message_key
from speculapro.services.postgres.connect import workspace_transaction
from speculapro.services.postgres.migrate import check_hash_key
from speculapro.workspace import audit, registry
from speculapro.workspace.access.requester import Actor

COLUMNS = ("id", "received_at", "tenant", "external_id", "reason", "status", "error")

tenant_option = click.option("-w", "--workspace", "tenant", metavar="NAME", help="Only this workspace's.")
kind_option = click.option("--kind", type=click.Choice([*REASONS, CONFLICT]), help="Only this reason.")


@click.group("dead-letters")
def command() -> None:
    """List and retry records that could not be stored."""


async def _letters(
    settings: Settings, tenant: str | None, kind: str | None
) -> AsyncIterator[tuple[Letter, Message]]:
    settings.require("SP_DB_URL", "SP_KAFKA_BROKERS", "SP_HASH_KEY")
    async with options.database(settings.db_url) as conn:
        await check_hash_key(conn, settings.hash_key)
        async for letter, message in review(conn, settings):
            if tenant in (None, letter.tenant) and kind in (None, letter.reason):
                yield letter, message


@command.command("list")
@tenant_option
@kind_option
@click.option("--all", "with_resolved", is_flag=True, help="Also those that have been stored since.")
@options.format_option
@options.env_file_option
def list_letters(
    tenant: str | None, kind: str | None, with_resolved: bool, output_format: str, env_file: Path | None
) -> None:
    """List dead letters, oldest first. Those that are `ready` can be retried."""

    async def gather() -> list[Letter]:
        letters = _letters(load(env_file), tenant, kind)
        return [letter async for letter, _ in letters if with_resolved or letter.status != RESOLVED]

    print_rows(sorted(options.run(gather()), key=lambda letter: letter.received_at), COLUMNS, output_format)


@command.command()
@click.argument("ids", metavar="[ID]...", nargs=-1)
@tenant_option
@kind_option
@options.actor_options
@options.env_file_option
def retry(
    ids: tuple[str, ...], tenant: str | None, kind: str | None, actor: Actor, env_file: Path | None
) -> None:
    """Send again the dead letters that can now be read: all of them, or those named."""
    options.run(_retry(load(env_file), set(ids), tenant, kind, actor))


async def _retry(
    settings: Settings, ids: set[str], tenant: str | None, kind: str | None, actor: Actor
) -> None:
    publisher, unmatched = Publisher(settings), set(ids)
    sent, left = Counter[str](), Counter[str]()
    async for letter, message in _letters(settings, tenant, kind):
        if ids and letter.id not in ids:
            continue
        unmatched.discard(letter.id)
        if letter.status == READY:
            payload = message.value() or b""
            wire = parse(payload)
            parties = (wire.customer_external_id.strip(), (wire.account_external_id or "").strip())
            publisher.publish(message_key(wire.tenant, *parties, settings.partition_by), payload)
            sent[wire.tenant] += 1
        elif letter.status != RESOLVED:
            left[letter.status] += 1
    publisher.flush()
    async with options.database(settings.db_url) as conn:
        for name, count in sent.items():
            workspace = await registry.find(conn, name)
            async with workspace_transaction(conn, workspace.id):
                await audit.record(conn, workspace, actor, "dead_letters.retry", name, after={"sent": count})
    note(f"Sent {sent.total():,} again.")
    if unmatched:
        raise UserError(f"there is no dead letter {min(unmatched)!r}; see `speculapro dead-letters list`")
    if left:
        raise UserError(
            f"left {left['unreadable']:,} that are still unreadable and {left[CONFLICT]:,} that conflict with"
            " a stored record; see `speculapro dead-letters list`"
        )
