"""`speculapro doctor`."""

from pathlib import Path

import click

from speculapro.base import settings
from speculapro.base.errors import Unavailable
from speculapro.cli.options import env_file_option, format_option, run
from speculapro.cli.output import print_rows, safe_text


@click.command()
@format_option
@env_file_option
def command(output_format: str, env_file: Path | None) -> None:
    """Check the settings and every service, and name the remedy for each fault."""
    from speculapro.operations.doctor import Finding, examine

    findings = run(examine(settings.load(env_file)))
    if output_format == "table":
        for finding in findings:  # a table would cut the remedies short
            click.echo(f"{finding.result:<5} {finding.check:<11} {safe_text(finding.detail)}")
    else:
        print_rows(findings, Finding, output_format)
    if failed := dict.fromkeys(finding.check for finding in findings if finding.result == "fail"):
        raise Unavailable(f"checks failed: {', '.join(failed)}")
