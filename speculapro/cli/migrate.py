"""`speculapro migrate`."""

from pathlib import Path

import click

from speculapro.base import settings
from speculapro.base.errors import UsageError
from speculapro.cli.options import env_file_option, run
from speculapro.cli.output import note


@click.command()
@click.option("--partitions", type=click.IntRange(1, 4096), metavar="N", help="Of a new topic. [default: 64]")
@click.option(
    "--replication",
    type=click.IntRange(1, 16),
    metavar="N",
    help="Copies of a new topic. [default: 3, or the number of brokers if fewer]",
)
@click.option("--retention", metavar="DURATION", help="How long a new topic keeps records. [default: 7d]")
@env_file_option
def command(
    partitions: int | None, replication: int | None, retention: str | None, env_file: Path | None
) -> None:
    """Create or upgrade the schema, roles and topics. Safe to repeat."""
    from speculapro.operations.migrate import TopicOptions, migrate

    retention_s = None if retention is None else settings.parse_duration_s(retention) or 0
    if retention_s is not None and retention_s < 60:
        raise UsageError(f"--retention must be a duration of at least 1m, such as 7d; got {retention!r}")
    for line in run(migrate(settings.load(env_file), TopicOptions(partitions, replication, retention_s))):
        note(line)
    note("the schema, roles and topics are up to date")
