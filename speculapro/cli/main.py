"""The `speculapro` command. A subcommand's module is imported only when it runs."""

import io
import sys
from importlib import import_module

import click

from speculapro.base.errors import UserError
from speculapro.cli.spelling import for_terminal

# Each is `command` in the module of the same name.
COMMANDS = {
    "demo": "Watch planted fraud get caught on a private stack.",
    "dev": "Run PostgreSQL, Redis and Kafka locally.",
    "migrate": "Create or upgrade the schema, roles and topics.",
    "topic": "Say where to start on a mirrored topic.",
    "doctor": "Check the settings and every service.",
    "status": "Show lag and what the workers are doing.",
    "workspace": "Create, move and delete workspaces, and set their retention.",
    "rules": "Check, test, approve and deploy rules.",
    "lists": "Keep the lists that rules read.",
    "screening": "Import sanctions lists, and check names against them.",
    "parties": "Find, show, import and erase customers and other parties.",
    "rates": "Keep dated exchange rates.",
    "suppressions": "Hold back alerts for a party, for a time.",
    "ingest": "Send files of records to the stream.",
    "hits": "List and explain hits.",
    "alerts": "List, show, assign, close and reopen alerts.",
    "cases": "Open cases, work on them, and close them.",
    "reports": "Prepare goAML reports, and sum up the monitoring.",
    "overview": "Show how much work is open, and how old it is.",
    "feed": "Print every change to alerts and cases.",
    "webhooks": "Send those changes to other systems, and to Slack.",
    "audit": "Show who changed what, when and why.",
    "holds": "Keep a customer's data from retention and erasure.",
    "backtest": "Run rules on past records.",
    "rebuild": "Restore a workspace's tallies from stored records.",
    "dead-letters": "List and retry records that could not be stored.",
    "users": "Add people, and set their roles and passwords.",
    "keys": "Create and revoke API keys.",
}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(f"speculapro.cli.{cmd_name.replace('-', '_')}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))


@click.group(cls=_LazyGroup)
@click.version_option(package_name="speculapro")
def cli() -> None:
    """Real-time transaction monitoring."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # listings are data, whatever the locale
    try:
        cli()
    except UserError as error:
        from speculapro.cli.output import note

        for line in f"error: {for_terminal(error.message)}".split("\n"):
            note(line)
        sys.exit(error.exit_code)
