"""`speculapro status`."""

from pathlib import Path

import click

from speculapro.base import settings
from speculapro.base.errors import Unavailable, UsageError
from speculapro.base.roles import READERS
from speculapro.cli.options import env_file_option, format_option, run
from speculapro.cli.output import note, print_rows

_WORKER_COLUMNS = (
    *("host", "worker", "pid", "partitions", "lag", "records", "hits", "alerts", "rule_errors", "unreadable"),
    *("lost", "retries", "restarts", "batch_ms", "delay_ms", "cpu_s", "memory_mb", "error"),
)
_TABLE_COLUMNS = tuple(column for column in _WORKER_COLUMNS if column not in ("pid", "lost", "error"))


@click.command()
@click.option("--role", type=click.Choice([*READERS, "worker"]), default="stream", show_default=True)
@click.option(
    "--wait",
    type=click.FloatRange(0, 10**7),
    metavar="SECONDS",
    help="Exit 0 as soon as there is no lag, or 1 after this long.",
)
@click.option("--partitions", "by_partition", is_flag=True, help="List partitions in place of workers.")
@format_option
@env_file_option
def command(
    role: str, wait: float | None, by_partition: bool, output_format: str, env_file: Path | None
) -> None:
    """Show lag and what the workers are doing, on every host."""
    from speculapro.operations.status import PartitionStatus, describe_waiting, wait_for_no_lag

    loaded = settings.load(env_file)
    if role == "worker":
        if by_partition:
            raise UsageError("the worker role reads no partitions; leave out --partitions")
        return _show_worker_role(loaded, wait, output_format)
    status = run(wait_for_no_lag(loaded, role, wait or 0))
    if by_partition:
        print_rows(status.partitions, PartitionStatus, output_format)
    elif status.workers or output_format != "table":
        print_rows(status.workers, _WORKER_COLUMNS, output_format, _TABLE_COLUMNS)
    summary = f"{role}: lag {status.lag} on {len(status.partitions)} partitions of {loaded.topic}"
    click.echo(summary, err=output_format != "table")
    for worker in status.workers:
        if worker.error:
            note(f"worker {worker.worker} on {worker.host} is failing: {worker.error}")
    for waiting in status.deferred:
        note(describe_waiting(waiting))
    if lost := status.lost + sum(worker.lost for worker in status.workers):
        note(f"Kafka deleted {lost} records before they were read; send them again from their source")
    if not status.workers:
        note(f"no {role} worker is running; start one with `speculapro-supervisor --role {role}`")
    if wait is not None and status.lag:
        raise Unavailable(f"the lag is still {status.lag} after {wait:g} s")


def _show_worker_role(loaded: settings.Settings, wait: float | None, output_format: str) -> None:
    from speculapro.operations.status import wait_for_no_due_rule

    workers, due = run(wait_for_no_due_rule(loaded, wait or 0))
    if workers or output_format != "table":
        print_rows(workers, ("host", "worker", "pid", "hits", "restarts", "memory_mb"), output_format)
    late = f", the oldest for {max(each.overdue_s for each in due):,.0f} s" if due else ""
    click.echo(f"worker: {len(due)} scheduled rules due{late}", err=output_format != "table")
    if not workers:
        note("no worker is running; start one with `speculapro-supervisor --role worker`")
    if wait is not None and due:
        raise Unavailable(f"{len(due)} scheduled rules are still due after {wait:g} s")
