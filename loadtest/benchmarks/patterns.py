"""One run of all four patterns over a week of payments, from reading PostgreSQL to the committed alerts.

    python -m loadtest.benchmarks.patterns [--payments 1000000 --payments 10000000] [--no-snapml]

SP_RULE_MEMORY_MB is 1024 for each million payments.
snapml is then given the first size's edges, and stopped once it has taken --patience times as long.
"""

import statistics
import subprocess
import tempfile
from datetime import timedelta
from pathlib import Path

import click
import numpy as np

from loadtest import network
from loadtest.baselines.environments import install
from speculapro.cli.output import note, print_rows
from speculapro.rules.definition import Rule, from_document

WEEK, WITHIN_H = timedelta(days=7) - timedelta(hours=1), 96
# No minimum amount and no segment is skipped, so every payment is searched.
PATTERNS = {
    "cycle": {"min_hops": 3, "max_hops": 8},
    "chain": {"min_hops": 5, "max_hops": 12},
    "gather_scatter": {"min_in": 8, "min_out": 8},
    "scatter_gather": {"min_middle": 3},
}
RUNS = 3


def rules(attempt: int) -> list[Rule]:
    """Under new IDs each time, so that every finding is a new hit."""
    common = {"within": f"{WITHIN_H}h", "keeps": 0.8}
    return [
        from_document(
            {
                "id": f"{shape}.{attempt}",
                "schedule": "400d",
                "lookback": "7d",
                "pattern": {"shape": shape, **keys, **common},
            }
        )
        for shape, keys in PATTERNS.items()
    ]


def time_ours(database: network.Database, payments: network.Payments) -> tuple[float, dict[str, object]]:
    workspace = database.store(f"size-{len(payments.ms)}", payments)
    memory_mb = 1024 * max(1, len(payments.ms) // 1_000_000)
    timed = [database.run(workspace, rules(attempt), memory_mb) for attempt in range(RUNS)]
    for run in timed[0].runs:
        note(f"{run.rule}: {run.hits:,} hits {run.error or ''} {'; '.join(run.cut_short)}")
    if any(len(each.runs) != len(PATTERNS) or any(run.error for run in each.runs) for each in timed):
        raise click.ClickException("a rule failed, so the figures mean nothing")
    seconds = sorted(each.seconds for each in timed)
    return statistics.median(seconds), {
        "payments": len(payments.ms),
        "records": timed[0].runs[0].records,
        "seconds": round(statistics.median(seconds), 2),
        "range": f"{seconds[0]:.2f} to {seconds[-1]:.2f}",
        "peak MB": max(each.peak_mb for each in timed),
        "hits": sum(run.hits for run in timed[0].runs),
    }


def time_snapml(python: str, payments: network.Payments, folder: Path, limit_s: float) -> tuple[int, float]:
    """How many edges it did, and in how long. Reading them is left out."""
    count, job = len(payments.ms), Path(__file__).parents[1] / "baselines" / "snapml_job.py"
    columns = [np.arange(count), payments.payer, payments.payee, (payments.ms[0] - payments.ms) // 1000]
    np.save(path := folder / "edges.npy", np.column_stack(columns).astype(np.float64))
    try:
        command = [python, "-P", str(job), str(path), str(WITHIN_H * 3600)]
        said, seconds = (
            subprocess.run(command, stdout=subprocess.PIPE, timeout=limit_s, check=True).stdout,
            0.0,
        )
    except subprocess.TimeoutExpired as stopped:
        said, seconds = stopped.stdout or b"", limit_s
    done, elapsed_s = (b"0 0\n" + said).splitlines()[-1].split()
    return int(done), float(elapsed_s) if int(done) == count else seconds


@click.command(help=__doc__)
@click.option(
    "--payments", "sizes", multiple=True, type=click.IntRange(1000), default=(1_000_000, 10_000_000)
)
@click.option("--snapml/--no-snapml", default=True)
@click.option("--snapml-python", metavar="PATH", help="A Python with snapml. [default: install one]")
@click.option("--patience", default=40, show_default=True)
def main(sizes: tuple[int, ...], snapml: bool, snapml_python: str | None, patience: int) -> None:
    python = snapml and (snapml_python or install("snapml", "IBM's snapml", "--snapml-python"))
    with tempfile.TemporaryDirectory() as folder:
        timed = []
        for number, size in enumerate(sizes):
            (own := Path(folder, str(number))).mkdir()
            with network.private_database(own) as database:
                timed.append(time_ours(database, network.ordinary(size, WEEK, median=15)))
        print_rows([row for _, row in timed], list(timed[0][1]), "table")
        if python:
            size, seconds, payments = sizes[0], timed[0][0], network.ordinary(sizes[0], WEEK, median=15)
            done, theirs_s = time_snapml(python, payments, Path(folder), seconds * patience)
            ratio = f"{'' if done == size else 'over '}{theirs_s / seconds:.0f} times as long"
            click.echo(f"snapml: {done:,} of {size:,} edges in {theirs_s:.0f} s, {ratio}")


if __name__ == "__main__":
    main()
