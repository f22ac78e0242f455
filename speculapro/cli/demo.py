"""`speculapro demo`: planted fraud, caught by real workers on a private stack."""

import os
import shutil
import textwrap
from typing import TYPE_CHECKING

import click

from speculapro.cli.dev import clean_up_on_signals
from speculapro.cli.output import display, note
from speculapro.errors import UserError

if TYPE_CHECKING:
    from speculapro.alerts.queue import Alert
    from speculapro.alerts.story import Chapter
    from speculapro.dev.demo import Outcome

_COLOURS = {"critical": "red", "high": "yellow", "medium": "cyan", "low": "white"}


@click.command()
@click.option(
    "--customers",
    type=click.IntRange(50, 20_000),
    default=2000,
    show_default=True,
    help="Each has 25 ordinary records.",
)
def command(customers: int) -> None:
    """Send made-up mobile-money traffic through real workers, and show what they catch.

    It starts its own PostgreSQL, Redis and Kafka, ignores your SP_* settings, and leaves nothing running.
    """
    clean_up_on_signals()
    outcome = _run_with_progress(customers)
    stories = {scheme.subject: scheme.story for scheme in outcome.sent.schemes}
    by_subject = {
        alert.subject_name or alert.subject: (alert, chapters) for alert, chapters in outcome.alerts
    }
    for subject in [*(each for each in stories if each in by_subject), *sorted(by_subject.keys() - stories)]:
        _print_alert(subject, stories.get(subject, "Not planted"), *by_subject[subject])
    _print_decisions(outcome)
    missed = [story for subject, story in stories.items() if subject not in by_subject]
    _print_summary(outcome, customers, caught=len(stories) - len(missed))
    if missed:
        raise UserError(f"no alert for: {'; '.join(missed)}")


def _run_with_progress(customers: int) -> "Outcome":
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

        return demo.run(customers, show)


def _print_alert(subject: str, story: str, alert: "Alert", chapters: list["Chapter"]) -> None:
    from speculapro.dev.traffic import CURRENCY

    severity = click.style(f"{alert.severity.upper():<8}", fg=_COLOURS[alert.severity], bold=True)
    click.echo(f"{severity}  {click.style(story, bold=True)}")
    hits = f"{alert.hit_count} hit{'s' * (alert.hit_count != 1)}"
    _print_field("alert", f"{alert.subject_type} {subject}, {hits}, {alert.exposure:,} {CURRENCY}")
    for chapter in chapters:
        latest = chapter.hits[-1]
        values = {f"features.{name}": value for name, value in latest.features.items()} | latest.inputs
        _print_field("rule", f"{latest.rule}: {chapter.version.document['when']}")
        _print_field("values", display({name: _rounded(value) for name, value in values.items()}))
    click.echo()


def _rounded(value: object) -> object:
    return round(value, 2) if isinstance(value, float) else value


def _print_field(label: str, text: str) -> None:
    width = max(60, min(shutil.get_terminal_size((110, 24)).columns, 110))
    wrapper = textwrap.TextWrapper(width, f"  {label:<8}", " " * 10, break_on_hyphens=False)
    click.echo(wrapper.fill(" ".join(text.split())))


def _print_decisions(outcome: "Outcome") -> None:
    click.secho("Real-time decisions, from POST /v1/decisions", bold=True)
    for asked, answer in outcome.decisions:
        reasons = [hit.rule for hit in answer.hits] + [
            f"degraded: {answer.degraded_reason}"
        ] * answer.degraded
        _print_field(answer.decision, f"{asked} ({', '.join(reasons) or 'no rule hit'})")
    click.echo()


def _print_summary(outcome: "Outcome", customers: int, caught: int) -> None:
    records, cores = len(outcome.sent.records), len(os.sched_getaffinity(0))
    click.secho(
        f"Caught {caught} of {len(outcome.sent.schemes)} planted schemes among {customers:,} customers,"
        f" with {len(outcome.alerts) - caught} other alerts.",
        bold=True,
    )
    click.echo(
        f"{records:,} records were checked by {outcome.rules} rules and stored in {outcome.seconds:.1f} s:"
        f" {records / outcome.seconds:,.0f} a second,\nwith the workers and all three servers on"
        f" {cores} core{'s' * (cores != 1)}."
    )
