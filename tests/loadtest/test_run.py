"""Small runs of the whole load test, for correctness only."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from redis import Redis

from loadtest.cli import command
from loadtest.results import read_results
from speculapro.base.errors import UserError
from tests.support.stack import BROKER

SMALL = ["--customers=100", "--history-days=35", "--records=1000", "--rate=300", "--seconds=2"]
OWN_RULE = """
id: own.large_week
features:
  week: {entity: account, agg: sum, window: this_week}
  large: {entity: customer, agg: count, window: 30d, where: txn.amount > 100.0}
when: features.week > 1000.0 && features.large >= 1  # a comment
"""


def run(out, *arguments):
    argv = [sys.executable, "-m", "loadtest", *SMALL, f"--out={out}", *arguments]
    done = subprocess.run(argv, cwd=Path(__file__).parents[2], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return read_results(out / "results.json")


def assert_fully_checked(result):
    assert [
        (check.name, check.examples) for check in result.checks if check.wrong or not check.compared
    ] == []


@pytest.mark.slow
def test_a_backlog_paced_traffic_and_the_postgres_baseline_give_the_recounted_answers(tmp_path):
    run(tmp_path, "postgres", "--rounds=2")
    results = run(tmp_path, "workspaces-x10", "latency", "persisted", "--reload", "--partitions=8")

    assert list(results) == ["postgres", "workspaces-x10", "latency", "persisted"]
    for result in results.values():
        assert_fully_checked(result)
    assert results["persisted"].stored_per_second > 0
    assert results["latency"].setup["partitions"] == 8
    assert len(results["postgres"].rounds) == 2
    assert {"workers", "redis", "postgres", "kafka"} <= results["latency"].cpu_us.keys()
    assert results["latency"].latency_ms["record"]["p50"] > 0
    assert results["workspaces-x10"].memory["redis_replay_bytes_per_record"] > 16  # a marker's identity
    assert (tmp_path / "chart.png").read_bytes().startswith(b"\x89PNG")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["chart.png", "logs", "results.json"]


@pytest.mark.slow
@pytest.mark.skipif(BROKER != "apache", reason="needs SP_TEST_KAFKA=apache")
def test_own_rules_run_on_own_servers_and_leave_no_tallies_behind(stack, tmp_path):
    (tmp_path / "own.yaml").write_text(OWN_RULE)
    with Redis.from_url(stack.settings.redis.url) as redis:
        before = set(redis.scan_iter())
        results = run(tmp_path, "drain", f"--rules={tmp_path / 'own.yaml'}", f"--env-file={stack.env_file}")
        assert set(redis.scan_iter()) <= before

    assert results["drain"].correct and results["drain"].hit_share > 0
    assert results["drain"].setup["rules"] == 1


@pytest.mark.slow
@pytest.mark.skipif("SP_TEST_FLINK_PYTHON" not in os.environ, reason="SP_TEST_FLINK_PYTHON is not set")
def test_the_flink_baseline_gives_the_recounted_answers(tmp_path):
    assert_fully_checked(
        run(tmp_path, "flink", f"--flink-python={os.environ['SP_TEST_FLINK_PYTHON']}")["flink"]
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--set=BATCH=5"], "BATCH is not a setting"),
        (["--set=SP_STREAM_BATCH_MAX=many"], "SP_STREAM_BATCH_MAX must be a whole number"),
        (["--set=SP_REDIS_MODE=standalone"], "--env-file"),
        (["--rules=missing.yaml"], "missing.yaml"),
        (["flink", "--flink-python=/no/python"], "has no apache-flink"),
        (["drain", "--against=no-such-commit"], "has no commit no-such-commit"),
        (["flink", "--against=HEAD"], "--against needs one of"),
        (["drain", "--against=HEAD", "--linger-ms=5"], "leave out"),
        (["drain", "--against=HEAD", "--partitions=8"], "leave out"),
        (["drain", "--partitions=1"], "at least --workers"),
        (["drain", "--env-file=missing.env"], "cannot read missing.env"),
    ],
)
def test_a_mistake_is_refused_before_any_server_starts(tmp_path, arguments, message):
    with pytest.raises(UserError, match=message):
        CliRunner().invoke(command, [f"--out={tmp_path}", *arguments], catch_exceptions=False)


def test_a_file_that_holds_something_else_is_not_overwritten(tmp_path):
    (tmp_path / "results.json").write_text("[1]")
    with pytest.raises(UserError, match="does not hold results"):
        CliRunner().invoke(command, ["drain", f"--out={tmp_path}"], catch_exceptions=False)
    assert (tmp_path / "results.json").read_text() == "[1]"
