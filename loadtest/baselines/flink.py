"""The features alone in Flink SQL, with OVER windows, from a file of the topic's JSON.

One job reads the history and then the live records. Only the live stretch is timed, from stamps that
Flink puts on its output, so start-up, compilation and the history are left out.
"""

import csv
import json
import os
import signal
import subprocess
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

from loadtest.baselines import sql
from loadtest.messages import payloads
from loadtest.recount import Recount
from loadtest.results import Check, Result
from loadtest.usage import cpu_seconds, machine_cpu_seconds
from loadtest.workload import ABSENT, MINOR_UNITS, Table, Workload
from speculapro.base.errors import UsageError, UserError
from speculapro.features.definitions import Feature
from speculapro.servers.process import HOST, Launch, log_tail, spawn

WRITE_EVERY = 50  # every feature is computed for every record; only these rows are written
TRAILING_RECORDS = 20_000  # keep the faster branches busy until the slowest has finished the timed stretch
JIT_RECORDS = 100_000  # of history that every branch handles, so that its code is compiled
_CONFIGURATION = {
    "state.backend.type": "hashmap",
    "pipeline.object-reuse": "true",
    "restart-strategy.type": "none",
    "table.local-time-zone": "UTC",
    "taskmanager.memory.network.min": "256m",
    "taskmanager.memory.network.max": "256m",
    **dict.fromkeys(["jobmanager.bind-host", "jobmanager.rpc.address", "rest.address"], HOST),
    **dict.fromkeys(["rest.bind-address", "taskmanager.bind-host", "taskmanager.host"], HOST),
}
_SOURCE = """
CREATE TABLE topic (
    external_id STRING, occurred_at TIMESTAMP_LTZ(3), customer_external_id STRING,
    account_external_id STRING, direction STRING, `type` STRING, channel STRING, status STRING,
    amount DECIMAL(15, 2), counterparty ROW<identifier STRING>, device_fingerprint STRING,
    WATERMARK FOR occurred_at AS occurred_at
) WITH ('connector' = 'filesystem', 'path' = '{}', 'format' = 'json',
        'json.timestamp-format.standard' = 'ISO-8601')"""
_VIEW = f"""
CREATE TEMPORARY VIEW records AS SELECT
    CAST(SUBSTRING(external_id FROM 3) AS BIGINT) AS place, occurred_at, customer_external_id AS customer,
    account_external_id AS account, counterparty.identifier AS counterparty, device_fingerprint AS device,
    direction, `type` AS kind, channel, COALESCE(status, 'completed') AS status,
    CAST(amount * {MINOR_UNITS} AS BIGINT) AS amount_minor
FROM topic"""
_SINK = """
CREATE TABLE features (branch INT, place BIGINT, stamp TIMESTAMP_LTZ(3), feature_values ARRAY<DOUBLE>)
WITH ('connector' = 'filesystem', 'path' = '{}', 'format' = 'csv')"""


class Row(NamedTuple):
    position: int
    stamp_s: float
    values: list[float]


def find_version(python: str) -> str:
    script = "from importlib.metadata import version; print(version('apache-flink'))"
    try:
        return subprocess.check_output([python, "-c", script], text=True, stderr=subprocess.DEVNULL).strip()
    except (OSError, subprocess.CalledProcessError):
        raise UsageError(
            f"{python} has no apache-flink; install it in an environment of its own and pass"
            " that environment's python as --flink-python"
        ) from None


def run(
    workload: Workload, features: Sequence[Feature], records: int, directory: Path, python: str, slots: int
) -> Result:
    version = find_version(python)
    start = workload.history + max(min(records, TRAILING_RECORDS) // 2, WRITE_EVERY)
    stop = start + records
    end = stop + max(min(records, TRAILING_RECORDS), 40 * WRITE_EVERY)
    with (directory / "records.jsonl").open("wb") as file:
        file.writelines(payload + b"\n" for payload in payloads(workload, 0, end))
    branches = _branches(features)
    usage = _execute(_job(branches, directory, workload, slots), directory, python)
    output = _read_output(directory / "features")
    began, ended = (_time_passed(output, position) for position in (start, stop))
    flink_us, machine_us = (
        float(np.diff(np.interp([began, ended], usage[:, 0], usage[:, column]))[0]) * 1e6 / records
        for column in (1, 2)
    )
    seconds = max(ended - began, 0.001)  # the stamps are in milliseconds
    return Result(
        setup={**asdict(workload), "features": len(features), "flink": version, "parallelism": slots},
        records=records,
        seconds=round(seconds, 3),
        per_second=round(records / seconds),
        cpu_us={
            "flink": round(flink_us, 1),
            "total": round(flink_us, 1),
            "other": round(max(machine_us - flink_us, 0), 1),
        },
        checks=_check(workload.table(0, end), workload.history, branches, output),
    )


def _branches(features: Sequence[Feature]) -> list[list[Feature]]:
    """A SELECT may have only one OVER window, so features are grouped by entity and window."""
    groups = defaultdict(list)
    for feature in features:
        groups[feature.entity, feature.window].append(feature)
    return list(groups.values())


def _job(branches: list[list[Feature]], directory: Path, workload: Workload, slots: int) -> dict[str, object]:
    source, sink = ((directory / name).as_uri() for name in ("records.jsonl", "features"))
    selects = (_select(number, features, workload) for number, features in enumerate(branches))
    return {
        "configuration": {**_CONFIGURATION, "parallelism.default": str(slots)},
        "statements": [
            _SOURCE.format(source),
            _VIEW,
            _SINK.format(sink),
            "INSERT INTO features " + " UNION ALL ".join(selects),
        ],
    }


def _select(branch: int, features: list[Feature], workload: Workload) -> str:
    """A branch skips the history that its window cannot reach, which saves minutes and changes no value."""
    keys = sql.key_columns(features[0].entity)
    days, minutes = divmod(int(features[0].window) // 60, 1440)
    first = workload.history - max((days + 1) * workload.records_a_day, JIT_RECORDS)
    columns = []
    for number, feature in enumerate(features):
        argument = f"CASE WHEN {sql.condition(feature)} THEN {sql.measured_column(feature)} END"
        columns.append(f"{sql.aggregate(feature, argument)} OVER w AS f{number}")
    values = ", ".join(f"COALESCE(CAST(f{number} AS DOUBLE), 0)" for number in range(len(features)))
    return f"""
    SELECT {branch}, place, CURRENT_ROW_TIMESTAMP(), ARRAY[{values}] FROM (
        SELECT place, {", ".join(columns)} FROM records WHERE {keys[-1]} IS NOT NULL AND place >= {first}
        WINDOW w AS (PARTITION BY {", ".join(keys)} ORDER BY occurred_at RANGE BETWEEN
            INTERVAL '{days} {minutes // 60}:{minutes % 60}' DAY(3) TO MINUTE PRECEDING AND CURRENT ROW)
    ) WHERE place >= {workload.history} AND MOD(place, {WRITE_EVERY}) = 0"""


def _execute(job: dict[str, object], directory: Path, python: str) -> np.ndarray:
    """Run the job. Returns samples of the time, Flink's CPU seconds and the machine's."""
    (directory / "job.json").write_text(json.dumps(job))
    heap_mb = psutil.virtual_memory().total // 2**21  # half of the machine
    environment = {
        **os.environ,
        "JVM_ARGS": f"-Xmx{heap_mb}m -Xms{heap_mb // 2}m -XX:+UseParallelGC -Djava.io.tmpdir={directory}",
        "FLINK_LOG_DIR": str(directory),
    }
    argv = [python, "-I", str(Path(__file__).with_name("flink_job.py")), "job.json"]
    log = directory / "flink.log"
    launch = Launch(name="flink", argv=argv, cwd=str(directory), ready_text="")
    process = spawn(launch, log, tied=True, env=environment)
    samples, flink_s = [], 0.0
    try:
        while process.poll() is None:
            flink_s = max(flink_s, cpu_seconds([process.pid]))  # the JVM drops out of the tree at the end
            samples.append((time.time(), flink_s, machine_cpu_seconds()))
            time.sleep(0.25)
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
    if process.returncode:
        cause = "\n".join(line for line in log.read_text().splitlines() if not line.startswith("\t"))
        raise UserError(f"Flink failed (it needs Java 17 or later): {log_tail(cause)}")
    return np.array(samples)


def _read_output(folder: Path) -> dict[int, list[Row]]:
    output = defaultdict(list)
    for path in folder.iterdir():
        for branch, position, stamp, values in csv.reader(path.read_text().splitlines()):
            stamp_s = datetime.fromisoformat(stamp).timestamp()
            output[int(branch)].append(Row(int(position), stamp_s, [float(v) for v in values.split(";")]))
    return {branch: sorted(rows) for branch, rows in output.items()}


def _time_passed(output: dict[int, list[Row]], position: int) -> float:
    """When the slowest branch had finished everything before this position."""
    return max(row.stamp_s for rows in output.values() for row in rows if row.position <= position)


def _check(
    table: Table, history: int, branches: list[list[Feature]], output: dict[int, list[Row]]
) -> list[Check]:
    complete = Check("every sampled record has a row")
    sampled = table.take((table.position >= history) & (table.position % WRITE_EVERY == 0))
    for branch, features in enumerate(branches):
        party = getattr(sampled, sql.key_columns(features[0].entity)[-1])
        expected = sampled.position[party != ABSENT].tolist()
        got = [row.position for row in output.get(branch, [])]
        complete.expect(got == expected, f"{features[0].key}: {len(got)} rows, not {len(expected)}")
    values = (
        (row.position, feature, value)
        for branch, rows in output.items()
        for row in rows
        for feature, value in zip(branches[branch], row.values, strict=True)
    )
    return [complete, sql.check_values(Recount(table), values)]
