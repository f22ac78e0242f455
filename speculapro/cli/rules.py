"""`speculapro rules`: a rule's life in a workspace. Those that need no workspace are in rule_files."""

from pathlib import Path

import click
from msgspec.structs import asdict

from speculapro.backtest import jobs
from speculapro.base.errors import Conflict, Invalid, UsageError
from speculapro.base.times import parse_time
from speculapro.cli import options, rule_files, rule_runs
from speculapro.cli.backtest_summary import print_proposal, print_summary
from speculapro.cli.output import note, print_rows, print_stream, print_yaml, safe_text
from speculapro.rules.files import load_rules, packed_rule
from speculapro.workspace.access.requester import Requester
from speculapro.workspace.rules import controls, deployment, overview, sources
from speculapro.workspace.rules.deployment import MAX_VERSION, Applied, Slot

LIST_TABLE = (
    *("rule", "status", "active", "shadow", "severity", "hits", "shadow_hits", "errors"),
    *("decided", "true_positives"),
)
SCHEDULE_TABLE = ("schedule", "last_run", "took", "next_run")
BACKTESTS = ("id", "status", "rule", "version", "started_at", "started_by", "records_done", "error")
HISTORY = ("version", "slot", "created_at", "author", "approved_at", "approver", "changed", "reason", "pack")
VERSION = click.IntRange(1, MAX_VERSION)
_DIFF_SIGNS = {"same": " ", "removed": "-", "added": "+"}

rule_argument = click.argument("rule", type=options.TEXT)
version_option = click.option("--version", type=VERSION, metavar="N", help="Which version.")
shadow_option = click.option("--shadow", is_flag=True, help="Run in the shadow slot: hits, but no alerts.")


@click.group("rules", commands=[*rule_files.COMMANDS, *rule_runs.COMMANDS])
def command() -> None:
    """Check, test, approve and deploy rules."""


@command.command()
@rule_files.paths_argument
@click.option("--deploy", is_flag=True, help="Also approve each rule and make it active.")
@shadow_option
@options.actor_options
@options.for_requester
async def apply(by: Requester, paths: tuple[Path, ...], deploy: bool, shadow: bool) -> None:
    """Save a new version of each rule that has changed."""
    if deploy and shadow:
        raise UsageError("give --deploy or --shadow, not both")
    slot: Slot | None = "active" if deploy else "shadow" if shadow else None
    await _report_applied(by, await deployment.apply(by, load_rules(paths), slot), slot)


@command.command()
@click.argument("pack")
@click.option(
    "--deploy", is_flag=True, expose_value=False, help="Make the rules active, which is the default."
)
@shadow_option
@options.actor_options
@options.for_requester
async def install(by: Requester, pack: str, shadow: bool) -> None:
    """Deploy or upgrade a pack's rules, or with `all` every pack's. Those you changed are left alone."""
    slot: Slot = "shadow" if shadow else "active"
    installed = await deployment.install(by, pack, slot)
    for rule, why in installed.left_alone.items():
        note(f"{rule}: left alone, as {why}")
    await _report_applied(by, installed.applied, slot)


async def _report_applied(by: Requester, results: list[Applied], slot: Slot | None) -> None:
    for result in results:
        note(_describe_applied(result))
    await _caution(by, [result.rule for result in results if result.slot])
    if slot and any(result.awaits_approval for result in results):
        raise Conflict(
            "saved but not deployed: in this workspace a second person must first `speculapro rules approve`"
        )


def _describe_applied(result: Applied) -> str:
    place = result.slot or ("awaiting approval" if result.awaits_approval else "approved but not deployed")
    text = f"{result.rule}: version {result.version} {'saved' if result.is_new else 'unchanged'}, {place}"
    return text if result.enabled else f"{text}; the rule is disabled"


async def _caution(by: Requester, rule_ids: list[str]) -> None:
    cautions = await overview.cautions(by)
    for rule_id in rule_ids:
        for text in cautions.get(rule_id, overview.Cautions()).notes:
            note(f"{rule_id}: {text}")


async def _report(by: Requester, state: overview.RuleSummary) -> None:
    slots = [f"version {n} {slot}" for slot, n in (("active", state.active), ("shadow", state.shadow)) if n]
    note(f"{state.rule}: {'enabled' if state.enabled else 'disabled'}, {', '.join(slots) or 'not deployed'}")
    await _caution(by, [state.rule])


@command.command()
@rule_argument
@version_option
@options.actor_options
@options.for_requester
async def approve(by: Requester, rule: str, version: int | None) -> None:
    """Approve a version, by default the latest, so that it can be deployed."""
    found = await deployment.find_version(by, rule, version)
    await controls.approve(by, rule, found.version)
    note(f"{rule}: version {found.version} {'was already approved' if found.approver else 'approved'}")


@command.command()
@rule_argument
@version_option
@shadow_option
@options.actor_options
@options.for_requester
async def deploy(by: Requester, rule: str, version: int | None, shadow: bool) -> None:
    """Run an approved version, by default the latest. Name an earlier one to go back."""
    state = await controls.deploy(by, rule, version, "shadow" if shadow else "active")
    await _report(by, state)


@command.command("stop-shadow")
@rule_argument
@options.actor_options
@options.for_requester
async def stop_shadow(by: Requester, rule: str) -> None:
    """Empty a rule's shadow slot."""
    await _report(by, await controls.stop_shadow(by, rule))


@command.command()
@rule_argument
@options.actor_options
@options.for_requester
async def enable(by: Requester, rule: str) -> None:
    """Let a disabled rule's deployed versions run again."""
    await _report(by, await controls.enable(by, rule))


@command.command()
@rule_argument
@options.actor_options
@options.for_requester
async def disable(by: Requester, rule: str) -> None:
    """Stop a rule, in both slots."""
    state = await controls.disable(by, rule)
    if state.enabled:
        raise Conflict(
            f"{rule} stays enabled until a second person repeats this command; your request is noted"
        )
    await _report(by, state)


@command.command("list")
@click.option("--since", default="24h", show_default=True, metavar="TIME", help="Count hits and errors from.")
@options.format_option
@options.for_requester
async def list_rules(by: Requester, since: str, output_format: str) -> None:
    """List the rules, with their recent hits and errors."""
    summaries = await overview.summarise(by, parse_time("since", since, by.workspace.timezone))
    if output_format != "table":
        return print_rows(summaries, overview.RuleSummary, output_format)
    scheduled = SCHEDULE_TABLE if any(each.schedule or each.next_run_at for each in summaries) else ()
    print_rows(map(_table_row, summaries), (*LIST_TABLE, *scheduled, "notes"), output_format)
    for summary in summaries:
        if summary.last_error:
            note(f"{summary.rule}: last error, {summary.last_error}")


def _table_row(summary: overview.RuleSummary) -> dict[str, object]:
    share = summary.true_positive_share
    true_positives = None if share is None else f"{summary.true_positives} ({share:.0%})"
    return asdict(summary) | {
        "decided": summary.alerts_decided,
        "true_positives": true_positives,
        "last_run": summary.last_run_at,
        "took": None if summary.last_run_seconds is None else f"{summary.last_run_seconds:,.1f} s",
        "next_run": summary.next_run_at,
    }


@command.command()
@rule_argument
@options.format_option
@options.for_requester
async def history(by: Requester, rule: str, output_format: str) -> None:
    """List a rule's versions, and what each changed."""
    print_rows(await overview.summarise_versions(by, rule), overview.VersionSummary, output_format, HISTORY)


@command.command()
@rule_argument
@version_option
@click.option("--source", is_flag=True, help="As it was written, with its comments and stories.")
@click.option("-w", "--workspace", metavar="NAME", help="The workspace. Without it, a pack's rule.")
@options.env_file_option
def show(rule: str, version: int | None, source: bool, workspace: str | None, env_file: Path | None) -> None:
    """Print a pack's rule, or a workspace's latest version, as a file that `rules apply` takes."""
    if workspace is not None:
        _show_version(workspace, env_file, rule=rule, version=version, source=source)
    elif version:
        raise UsageError("only a workspace's rules have versions; give -w with --version")
    else:
        _print_source(packed_rule(rule).source)


@options.for_requester
async def _show_version(by: Requester, rule: str, version: int | None, source: bool) -> None:
    if source:
        return _print_source((await sources.rule_source(by, rule, version)).text)
    found = await deployment.find_version(by, rule, version)
    click.echo(f"# version {found.version}")
    print_yaml(found.document)


def _print_source(text: str) -> None:
    for line in text.removesuffix("\n").split("\n"):
        _print_source_line(line)


def _print_source_line(line: str) -> None:
    """Tabs stay, since spelling one out would break a condition."""
    click.echo("\t".join(map(safe_text, line.split("\t"))))


@command.command()
@rule_argument
@click.option("--from", "old", type=VERSION, metavar="N", help="The old version. [default: the one before]")
@click.option("--to", "new", type=VERSION, metavar="N", help="The new version. [default: the latest]")
@options.for_requester
async def diff(by: Requester, rule: str, old: int | None, new: int | None) -> None:
    """Compare the texts of two versions."""
    found = await sources.diff_versions(by, rule, old, new)
    click.echo(f"--- {f'{rule} version {found.old}' if found.old else 'nothing'}")
    click.echo(f"+++ {rule} version {found.new}")
    for line in found.lines:
        _print_source_line(_DIFF_SIGNS[line.kind] + line.text)


@command.command()
@click.argument("backtest_id", metavar="[ID]", required=False)
@options.rule_filter_option
@click.option("--report", type=click.Path(dir_okay=False, path_type=Path), help="Write its HTML page here.")
@options.format_option
@options.for_requester
async def backtests(
    by: Requester, backtest_id: str | None, rule: str | None, report: Path | None, output_format: str
) -> None:
    """List the backtests that were started in the console, or show one."""
    if backtest_id is None:
        if report:
            raise UsageError("give the ID of the backtest whose --report you want")
        return await print_stream(jobs.list_backtests(by, rule), jobs.BacktestJob, output_format, BACKTESTS)
    job = await jobs.show_backtest(by, backtest_id)
    print_rows([job], jobs.BacktestJob, output_format, BACKTESTS)
    if output_format == "table" and job.lines:
        click.echo()
        if job.summary:
            print_summary(job.summary)
            if job.summary.proposal:
                print_proposal(job.summary.proposal)
        else:
            print_rows(job.lines, ("name", "hits", "alerts", "errors"), output_format)
        for caution in job.cautions:
            note(caution)
    if report:
        _write_report(report, (await jobs.backtest_report(by, backtest_id)).html)


def _write_report(path: Path, html: str) -> None:
    try:
        path.write_text(html, encoding="utf-8")
    except OSError as error:
        raise Invalid(f"{path}: {error.strerror}") from None
    note(f"wrote {path}")
