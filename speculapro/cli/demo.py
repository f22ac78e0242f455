"""`speculapro demo`: planted fraud, caught by real workers on a private stack."""

import os
import shutil
import textwrap
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, Any

import click

from speculapro.base.errors import Conflict, UsageError
from speculapro.cli.dev import clean_up_on_signals
from speculapro.cli.output import display, note

if TYPE_CHECKING:
    from speculapro.casework.evidence import AlertInFull
    from speculapro.dev.demo import DemoResult

_CUSTOMERS, _CUSTOMERS_UNCOMPILED = 1000, 300
_PORT = 8081
_COLOURS = {"critical": "red", "high": "yellow", "medium": "cyan", "low": "white"}


@click.command()
@click.option(
    "--customers",
    type=click.IntRange(50, 20_000),
    metavar="N",
    help=f"Each has 25 records.  [default: {_CUSTOMERS}, or {_CUSTOMERS_UNCOMPILED} without a C compiler]",
)
@click.option("--serve", is_flag=True, help="Then run the console, with live traffic, until Ctrl-C.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="N",
    help=f"The console's; 0 is any free one.  [default: {_PORT}]",
)
def command(customers: int | None, serve: bool, port: int | None) -> None:
    """Send made-up mobile-money traffic through real workers, and show what they catch.

    It starts its own PostgreSQL, Redis and Kafka, ignores your SP_* settings, and leaves nothing running.
    """
    from speculapro.features.kernel.cells import COMPILED

    clean_up_on_signals()
    customers = customers or (_CUSTOMERS if COMPILED else _CUSTOMERS_UNCOMPILED)
    if port is not None and not serve:
        raise UsageError("--port is for the console; add --serve")
    with ExitStack() as running:
        outcome = _run_with_progress(running, customers, (_PORT if port is None else port) if serve else None)
        _report(outcome, customers)
        if serve:
            _serve(outcome)
    if not serve:
        click.echo("\nTo work on such alerts in a browser, run `make console`, or `speculapro demo --serve`.")


def _serve(outcome: "DemoResult") -> None:
    from speculapro.dev.demo import send_live_traffic
    from speculapro.dev.showroom import EMAILS

    with suppress(KeyboardInterrupt):
        click.secho(f"\nThe console is at {outcome.roles['console'].api_url}", bold=True)
        for role, email in EMAILS.items():
            click.echo(f"  {role:<12} {email}")
        click.echo(f"  {'password':<12} {outcome.password}")
        click.echo(f"For commands, add: -w demo --env-file {outcome.stack.env_file}")
        click.echo(
            "Payments keep arriving, and now and then a new alert. Ctrl-C stops it all, and keeps nothing."
        )
        send_live_traffic(outcome)


def _report(outcome: "DemoResult", customers: int) -> None:
    from speculapro.features.kernel.cells import COMPILED

    earlier = {subject for scheme in outcome.sent.earlier for subject in scheme.subjects}
    unexplained = {each.subject_name: each for each in outcome.alerts if each.subject_name not in earlier}
    missed = []
    for scheme in outcome.sent.schemes:
        if alerts := {each: unexplained.pop(each) for each in scheme.subjects if each in unexplained}:
            _print_alerts(scheme.description, alerts)
        else:
            missed.append(scheme.description)
    if unexplained:
        _print_alerts("Not planted", unexplained)
    _print_decisions(outcome)
    _print_summary(outcome, customers, missed=len(missed), others=len(unexplained))
    if not COMPILED:
        click.echo("That was the slow path: install a C compiler and Python's headers, then install again.")
    if missed:
        raise Conflict(f"no alert for: {'; '.join(missed)}")


def _run_with_progress(running: ExitStack, customers: int, port: int | None) -> "DemoResult":
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    from speculapro.dev import demo

    console = Console(stderr=True)
    columns = TextColumn("{task.description}"), BarColumn(), TaskProgressColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:

        def show(activity: str, done: int, total: int | None) -> None:
            if [task.description for task in bar.tasks] != [activity]:
                for task_id in bar.task_ids:
                    bar.remove_task(task_id)
                bar.add_task(activity, total=total)
                if bar.disable:
                    note(activity)
            bar.update(bar.task_ids[0], completed=done)

        return running.enter_context(demo.run(customers, show, port))


def _print_alerts(title: str, alerts: dict[str, "AlertInFull"]) -> None:
    from speculapro.dev.traffic import CURRENCY

    click.secho(title, bold=True)
    for subject, alert in alerts.items():
        severity = click.style(alert.severity, fg=_COLOURS[alert.severity], bold=True)
        hits = f"{alert.hit_count} hit{'s' * (alert.hit_count != 1)}"
        _print_field(
            "alert", f"{severity}: {alert.subject_type} {subject}, {hits}, {alert.exposure:,} {CURRENCY}"
        )
        gravest = next(each for each in alert.evidence if each.newest.severity == alert.severity)
        hit = gravest.newest
        _print_field("rule", f"{hit.rule}: {gravest.rule['description']}")
        _print_field("values", _figures(hit.features | hit.inputs))
        if others := [each.rule["id"] for each in alert.evidence if each is not gravest]:
            _print_field("also", ", ".join(others))
    click.echo()


def _figures(values: dict[str, Any]) -> str:
    """What was measured, then the thresholds that it was held against."""
    numbers = {name: round(value, 2) for name, value in values.items() if type(value) in (int, float)}
    limits = {
        name.removeprefix("params."): numbers.pop(name)
        for name in list(numbers)
        if name.startswith("params.")
    }
    return f"{display(numbers)}, against {display(limits)}" if limits else display(numbers)


def _print_field(label: str, text: str) -> None:
    width = max(60, min(shutil.get_terminal_size((110, 24)).columns, 110))
    wrapper = textwrap.TextWrapper(width, f"  {label:<8}", " " * 10, break_on_hyphens=False)
    click.echo(wrapper.fill(" ".join(text.split())))


def _print_decisions(outcome: "DemoResult") -> None:
    click.secho("Real-time decisions, from POST /v1/decisions", bold=True)
    for asked, answer in outcome.decisions:
        reasons = [hit.rule for hit in answer.hits] + [
            f"degraded: {answer.degraded_reason}"
        ] * answer.degraded
        _print_field(answer.decision, f"{asked} ({', '.join(reasons) or 'no rule hit'})")
    click.echo()


def _print_summary(outcome: "DemoResult", customers: int, missed: int, others: int) -> None:
    records, cores = len(outcome.sent.records), len(os.sched_getaffinity(0))
    planted = len(outcome.sent.schemes)
    click.secho(
        f"Caught {planted - missed} of {planted} planted schemes among {customers:,} customers,"
        f" with {others} other alert{'s' * (others != 1)}.",
        bold=True,
    )
    click.echo(
        f"{records:,} records were checked by {outcome.rules} rules and stored in {outcome.seconds:.1f} s:"
        f" {records / outcome.seconds:,.0f} a second,\nwith the workers and all three servers on"
        f" {cores} core{'s' * (cores != 1)}."
    )
