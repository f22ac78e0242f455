"""How well and how fast names are matched.

    python -m loadtest.benchmarks.screening DATA

DATA has sanctions/ (UN_consolidated.xml, sdn.csv, alt.csv) and names/ (pairs.csv, un_original.csv,
un_altered.csv, unlisted.csv). The timed list is the UN's and OFAC's, filled up from unlisted.csv. Each timed
name is asked once, so no answer comes from a cache.
"""

import csv
import gc
import time
from collections import Counter
from pathlib import Path

import click
import numpy as np

from speculapro.cli.output import print_rows
from speculapro.names.entries import THRESHOLD, Entry
from speculapro.names.index import Index
from speculapro.workspace.screening.files import read_list, read_names

TIMED = 3000


def long_list(data: Path, names: int) -> list[Entry]:
    files = [data / "sanctions" / each for each in ("UN_consolidated.xml", "sdn.csv", "alt.csv")]
    entries = read_list(files).entries
    lacking = max(0, names - sum(each.name_count for each in entries))
    fill = [each.name for each in read_names(data / "names/unlisted.csv")][:lacking]
    return entries + [Entry(entry=f"made-up {number}", name=name) for number, name in enumerate(fill)]


def speed(data: Path, names: int) -> list[dict[str, object]]:
    entries, started = long_list(data, names), time.perf_counter()
    index = Index(entries)
    shared = {
        "listed": sum(it.name_count for it in entries),
        "build s": round(time.perf_counter() - started, 1),
    }
    gc.freeze()  # or one name would pay for the collector's walk through the list, which workers put off
    rows: list[dict[str, object]] = []
    for file in ("unlisted.csv", "un_altered.csv"):
        took_ms = []
        for name in [*dict.fromkeys(each.name for each in read_names(data / "names" / file))][-TIMED:]:
            started = time.perf_counter()
            index.matches(name, most=1)
            took_ms.append((time.perf_counter() - started) * 1000)
        figures = {"mean": np.mean(took_ms), "p50": np.median(took_ms), "p99": np.percentile(took_ms, 99)}
        rows.append({"asked": file, **shared, **{f"{key} ms": f"{it:.2f}" for key, it in figures.items()}})
    return rows


def accuracy(data: Path) -> dict[str, object]:
    with (data / "names/pairs.csv").open(encoding="utf-8") as file:
        pairs = Counter(
            (
                row["is_match"] == "true",
                bool(Index([Entry(entry="1", name=row["name2"])]).matches(row["name1"], least=THRESHOLD)),
            )
            for row in csv.DictReader(file)
        )
    right, false, missed = pairs[True, True], pairs[False, True], pairs[True, False]
    index = Index(read_list([data / "sanctions/UN_consolidated.xml"]).entries)
    original, altered, unlisted = (
        [each.name for each in read_names(data / f"names/{name}.csv")]
        for name in ("un_original", "un_altered", "unlisted")
    )
    found = []
    for before, after in zip(original, altered, strict=True):
        if listed := index.matches(before, least=THRESHOLD):
            wanted = {each.entry for each in listed if each.score == listed[0].score}
            found.append(any(each.entry in wanted for each in index.matches(after, least=THRESHOLD)))
    alerted = sum(bool(index.matches(each, least=THRESHOLD)) for each in unlisted)
    return {
        "pairs F1": f"{2 * right / (2 * right + false + missed):.3f}",
        "right, false, missed": f"{right}, {false}, {missed}",
        "altered found": f"{sum(found)} of {len(found)}",
        "unlisted alerted": f"{alerted} of {len(unlisted)}",
    }


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--names", default=50_000, show_default=True, help="In the timed list, aliases included.")
def main(data: Path, names: int) -> None:
    for rows in (speed(data, names), [accuracy(data)]):
        print_rows(rows, list(rows[0]), "table")


if __name__ == "__main__":
    main()
