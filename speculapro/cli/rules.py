"""`speculapro rules`: a rule's life in a workspace. Those that need no workspace are in rule_files."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import click
import msgspec

from speculapro.base.errors import UsageError, UserError
from speculapro.base.times import parse_time
from speculapro.cli import options, rule_files
from speculapro.cli.output import note, print_rows, print_yaml
from speculapro.records.model import Workspace
from speculapro.rules.definition import Rule
from speculapro.rules.files import load_pack, load_rules
from speculapro.services.postgres.connect import Connection
from speculapro.workspace.access.requester import Actor
from speculapro.workspace.rules import deployment, overview, rule_versions
from speculapro.workspace.rules.deployment import Applied, Deployment, Slot

LIST_TABLE = ("rule", "status", "active", "shadow", "severity", "hits", "shadow_hits", "errors", "notes")
HISTORY = ("version", "slot", "created_at", "author", "approved_at", "approver", "changed", "reason")

rule_argument = click.argument("rule", type=options.TEXT)
version_option = click.option("--version", type=click.IntRange(1, 10**9), metavar="N", help="Which version.")
shadow_option = click.option("--shadow", is_flag=True, help="Run in the shadow slot: hits, but no alerts.")


@click.group("rules", commands=rule_files.COMMANDS)
def command() -> None:
    """Check, test, approve and deploy rules."""


@command.command()
@rule_files.paths_argument
@click.option("--deploy", is_flag=True, help="Also approve each rule and make it active.")
@shadow_option
@options.actor_options
@options.in_workspace
async def apply(
    conn: Connection, workspace: Workspace, actor: Actor, paths: tuple[Path, ...], deploy: bool, shadow: bool
) -> None:
    """Save a new version of each rule that has changed."""
    if deploy and shadow:
        raise UsageError("give --deploy or --shadow, not both")
    await _apply(
        conn, workspace, actor, load_rules(paths), "active" if deploy else "shadow" if shadow else None
    )


@command.command()
@click.argument("pack")
@click.option(
    "--deploy", is_flag=True, expose_value=False, help="Make the rules active, which is the default."
)
@shadow_option
@options.actor_options
@options.in_workspace
async def install(conn: Connection, workspace: Workspace, actor: Actor, pack: str, shadow: bool) -> None:
    """Deploy a pack's rules, or with `all` every pack's. Rules that you have changed are left alone."""
    untouched = []
    for rule in load_pack(pack):
        versions = await rule_versions.history(conn, workspace, rule.id)
        if all(version.canonical == rule.canonical for version in versions):
            untouched.append(rule)
        else:
            note(f"{rule.id}: left alone, as this workspace has its own version")
    await _apply(conn, workspace, actor, untouched, "shadow" if shadow else "active")


async def _apply(
    conn: Connection, workspace: Workspace, actor: Actor, rules: Sequence[Rule], slot: Slot | None
) -> None:
    results = await deployment.apply(conn, workspace, actor, rules, slot)
    for result in results:
        note(_describe_applied(result))
    await _caution(conn, workspace, [result.rule for result in results if result.slot])
    if slot and any(result.awaits_approval for result in results):
        raise UserError(
            "saved but not deployed: in this workspace a second person must first `speculapro rules approve`"
        )


def _describe_applied(result: Applied) -> str:
    place = result.slot or ("awaiting approval" if result.awaits_approval else "approved but not deployed")
    text = f"{result.rule}: version {result.version} {'saved' if result.is_new else 'unchanged'}, {place}"
    return text if result.enabled else f"{text}; the rule is disabled"


async def _caution(conn: Connection, workspace: Workspace, rule_ids: list[str]) -> None:
    cautions = await overview.cautions(conn, workspace)
    for rule_id in rule_ids:
        for text in cautions.get(rule_id, (None, []))[1]:
            note(f"{rule_id}: {text}")


async def _report(conn: Connection, workspace: Workspace, state: Deployment) -> None:
    slots = [f"version {n} {slot}" for slot, n in (("active", state.active), ("shadow", state.shadow)) if n]
    note(f"{state.rule}: {'enabled' if state.enabled else 'disabled'}, {', '.join(slots) or 'not deployed'}")
    await _caution(conn, workspace, [state.rule])


@command.command()
@rule_argument
@version_option
@options.actor_options
@options.in_workspace
async def approve(
    conn: Connection, workspace: Workspace, actor: Actor, rule: str, version: int | None
) -> None:
    """Approve a version, by default the latest, so that it can be deployed."""
    state = await deployment.find(conn, workspace, rule)
    found = await rule_versions.find_version(conn, workspace, rule, version or state.latest)
    is_new = await rule_versions.approve(conn, workspace, actor, found)
    note(f"{rule}: version {found.version} {'approved' if is_new else 'was already approved'}")


@command.command()
@rule_argument
@version_option
@shadow_option
@options.actor_options
@options.in_workspace
async def deploy(
    conn: Connection, workspace: Workspace, actor: Actor, rule: str, version: int | None, shadow: bool
) -> None:
    """Run an approved version, by default the latest. Name an earlier one to go back."""
    state = await deployment.deploy(conn, workspace, actor, rule, version, "shadow" if shadow else "active")
    await _report(conn, workspace, state)


@command.command("stop-shadow")
@rule_argument
@options.actor_options
@options.in_workspace
async def stop_shadow(conn: Connection, workspace: Workspace, actor: Actor, rule: str) -> None:
    """Empty a rule's shadow slot."""
    await _report(conn, workspace, await deployment.stop_shadow(conn, workspace, actor, rule))


@command.command()
@rule_argument
@options.actor_options
@options.in_workspace
async def enable(conn: Connection, workspace: Workspace, actor: Actor, rule: str) -> None:
    """Let a disabled rule's deployed versions run again."""
    await _report(conn, workspace, await deployment.enable(conn, workspace, actor, rule))


@command.command()
@rule_argument
@options.actor_options
@options.in_workspace
async def disable(conn: Connection, workspace: Workspace, actor: Actor, rule: str) -> None:
    """Stop a rule, in both slots."""
    state = await deployment.disable(conn, workspace, actor, rule)
    if state.enabled:
        raise UserError(
            f"{rule} stays enabled until a second person repeats this command; your request is noted"
        )
    await _report(conn, workspace, state)


@command.command("list")
@click.option("--since", default="24h", show_default=True, metavar="TIME", help="Count hits and errors from.")
@options.format_option
@options.in_workspace
async def list_rules(conn: Connection, workspace: Workspace, since: str, output_format: str) -> None:
    """List the rules, with their recent hits and errors."""
    summaries = await overview.summarise(conn, workspace, parse_time("since", since, workspace.timezone))
    print_rows(summaries, overview.RuleSummary.__struct_fields__, output_format, LIST_TABLE)
    for summary in summaries if output_format == "table" else ():
        if summary.last_error:
            note(f"{summary.rule}: last error, {summary.last_error}")


@command.command()
@rule_argument
@options.format_option
@options.in_workspace
async def history(conn: Connection, workspace: Workspace, rule: str, output_format: str) -> None:
    """List a rule's versions, and what each changed."""
    state = await deployment.find(conn, workspace, rule)
    listed = (
        msgspec.structs.asdict(version)
        | {"slot": state.slot_of(version.version), "changed": rule_versions.changed_keys(before, version)}
        for before, version in pairwise([None, *await rule_versions.history(conn, workspace, rule)])
        if version
    )
    print_rows(listed, HISTORY, output_format)


@command.command()
@rule_argument
@version_option
@options.in_workspace
async def show(conn: Connection, workspace: Workspace, rule: str, version: int | None) -> None:
    """Print a version, by default the latest, as a file that `rules apply` takes."""
    state = await deployment.find(conn, workspace, rule)
    found = await rule_versions.find_version(conn, workspace, rule, version or state.latest)
    click.echo(f"# version {found.version}")
    print_yaml(found.document)
