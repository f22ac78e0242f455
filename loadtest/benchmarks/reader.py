"""CPU and peak memory of reading records: from the topic, and from files of two sizes."""

import csv
import gzip
import random
import resource
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime, timedelta
from multiprocessing import get_context
from pathlib import Path
from uuid import uuid4

import click

from speculapro.cli.output import print_rows
from speculapro.files.ordering import in_time_order
from speculapro.files.reader import Accepted, read_records
from speculapro.records.model import Workspace
from speculapro.records.normalise import Normaliser
from speculapro.records.wire import parse

WORKSPACE = Workspace(id=uuid4(), name="bench", currency="GHS", exponent=2, country="GH")
COLUMNS = (
    *("occurred_at", "customer_external_id", "account_external_id", "direction", "type", "channel"),
    *("amount", "counterparty_identifier", "counterparty_provider", "device_fingerprint", "ip", "country"),
)


def write_csv(path: Path, rows: int) -> None:
    """Without IDs and only roughly in time order, which is the most work for the reader."""
    draw, start = random.Random(1), datetime(2025, 1, 1, tzinfo=UTC)
    with gzip.open(path, "wt", compresslevel=1, newline="") as file:
        writer = csv.writer(file)
        writer.writerow(COLUMNS)
        for at in range(rows):
            customer = draw.randrange(10_000)
            moment = start + timedelta(seconds=at + draw.randrange(3600))
            payment = (draw.choice(("in", "out")), "transfer", "momo", f"{draw.uniform(1, 5000):.2f}")
            other = (f"024{int(draw.paretovariate(0.3)) % 10**7:07}", "mtn")
            origin = (f"d-{customer}", f"10.0.{customer % 256}.7", "GH")
            writer.writerow((moment.isoformat(), f"c-{customer}", f"a-{customer}", *payment, *other, *origin))


def accepted(path: Path, messages: bool = False) -> Iterator[Accepted]:
    for row in read_records(path, WORKSPACE, messages=messages):
        if not isinstance(row, Accepted):
            raise RuntimeError(f"the benchmark's own file has a bad row: {row}")
        yield row


def read_file(path: Path, sort: bool) -> dict[str, object]:
    started = time.process_time()
    rows = accepted(path)
    count = sum(1 for _ in (in_time_order(rows) if sort else rows))
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    return figures(count, started) | {"peak_mb": peak_mb}


def make_messages(path: Path) -> list[bytes]:
    return [row.message for row in accepted(path, messages=True)]


def decode_messages(messages: list[bytes]) -> dict[str, object]:
    normalise, now_ms = Normaliser(WORKSPACE, b"key").record, time.time_ns() // 1_000_000
    started = time.process_time()
    for message in messages:
        normalise(parse(message), now_ms)
    return figures(len(messages), started)


def figures(count: int, started: float) -> dict[str, object]:
    return {"records": count, "cpu_us_each": round((time.process_time() - started) / count * 1e6, 1)}


@click.command(help=__doc__)
@click.option("--rows", default=60_000, type=click.IntRange(1), help="Of the smaller file.")
@click.option("--times", default=3, type=click.IntRange(2), help="How much larger the other is.")
def main(rows: int, times: int) -> None:
    # A new process for each case, so that neither caches nor peak memory carry over.
    pool = ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1)
    with tempfile.TemporaryDirectory() as folder, pool:
        path, results = Path(folder, "records.csv.gz"), []
        for size, sort in ((rows, False), (rows, True), (rows * times, True)):
            write_csv(path, size)
            case = "CSV, sorted by time" if sort else "CSV"
            results.append({"case": case} | pool.submit(read_file, path, sort).result())
        write_csv(path, min(rows, 50_000))
        messages = pool.submit(make_messages, path).result()
        results.append({"case": "decode and normalise"} | pool.submit(decode_messages, messages).result())
    print_rows(results, ("case", "records", "cpu_us_each", "peak_mb"), "table")


if __name__ == "__main__":
    main()
