"""`speculapro backtest` with the packs on the standard workload, start-up included.

    python -m loadtest.benchmarks.backtest [--rows 1000000] [--workers 1 --workers 2]

It runs the rules that the stream runs, on JSON Lines and on CSV, and then the scheduled ones too.
Each --workers also drains the same records from Apache Kafka with the same rules, and compares the time.
"""

import csv
import os
import re
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from loadtest.messages import payloads
from loadtest.workload import COUNTRY, CURRENCY, Workload
from speculapro.dev.stack import Stack
from speculapro.dev.supervised import Supervised, child_environment
from speculapro.files.mapping import RECORD_FIELDS
from speculapro.files.tables import read_table
from speculapro.rules.files import load_pack

SPECULAPRO = str(Path(sys.executable).with_name("speculapro"))
WORKSPACE = ("--currency", CURRENCY, "--country", COUNTRY)


def write_csv(records: Path, path: Path) -> None:
    columns = [name for name in RECORD_FIELDS if name not in ("lat", "lon")] + [
        "location_lat",
        "location_lon",
    ]
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, columns)
        writer.writeheader()
        writer.writerows(row.values for row in read_table(records))


def time_backtest(records: Path, *rules: str) -> tuple[float, str]:
    arguments = [SPECULAPRO, "backtest", str(records), *rules, *WORKSPACE]
    started = time.perf_counter()
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        _, status, usage = os.wait4(process.pid, 0)
        elapsed_s = time.perf_counter() - started
        summary, _ = process.communicate()
    if status:
        raise click.ClickException(f"the backtest failed: {summary}")
    [hits] = re.findall(r"^all that alert +(\S+)", summary, re.MULTILINE)
    cpu_s = usage.ru_utime + usage.ru_stime
    return (
        elapsed_s,
        f"{hits} alerting hits, {cpu_s:.0f} s of CPU, largest process {usage.ru_maxrss // 1024} MB",
    )


def time_stream(records: Path, workers: int) -> float:
    """From ready workers to no lag, so without start-up. The records are on the topic beforehand."""
    directory = records.with_name(f"stack-{workers}")
    with Stack(directory).up(kafka="apache") as stack:

        def run(*arguments: str) -> None:
            environment = child_environment(stack.env)
            done = subprocess.run([SPECULAPRO, *arguments], env=environment, capture_output=True, text=True)
            if done.returncode:
                raise click.ClickException(f"{arguments[0]} failed: {done.stderr}")

        run("workspace", "create", "loadtest", *WORKSPACE)
        run("rules", "install", "all", "-w", "loadtest", "--deploy")
        run("ingest", str(records), "-w", "loadtest")
        with Supervised(directory, stack.env, "stream", workers):
            started = time.perf_counter()
            run("status", "--wait", "3600")
            return time.perf_counter() - started


@click.command(help=__doc__)
@click.option("--rows", type=click.IntRange(1), default=200_000, show_default=True)
@click.option("--workers", type=click.IntRange(1), multiple=True, help="Time the stream with this many too.")
def main(rows: int, workers: tuple[int, ...]) -> None:
    def show(name: str, elapsed_s: float, remark: str = "") -> None:
        click.echo(f"{name:<18}{elapsed_s:>8.1f} s{rows / elapsed_s:>10,.0f} rows/s  {remark}".rstrip())

    with TemporaryDirectory() as directory:
        Path(directory).chmod(0o755)  # under root, PostgreSQL runs as another user
        records = Path(directory, "records.jsonl")
        with records.open("wb") as file:
            file.writelines(payload + b"\n" for payload in payloads(Workload(history_days=0), 0, rows))
        table, rules = records.with_suffix(".csv"), Path(directory, "rules.yaml")
        write_csv(records, table)
        rules.write_text("\n---\n".join(each.source for each in load_pack("all") if not each.schedule))
        show("backtest", *time_backtest(records, "--rules", str(rules)))
        show("  of CSV", *time_backtest(table, "--rules", str(rules)))
        show("  with scheduled", *time_backtest(records, "--pack", "all"))
        for count in workers:
            show(f"stream, {count} worker{'s' * (count > 1)}", time_stream(records, count))


if __name__ == "__main__":
    main()
