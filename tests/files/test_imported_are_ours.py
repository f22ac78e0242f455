import json

import pytest
from click.testing import CliRunner

from speculapro.cli import backtest
from tests.support.pipeline import command, create_workspace, invoke

MAPPING = """
ours: imported
skip: {id: total}
fields: {external_id: id, occurred_at: day, sender: from, receiver: to, type: {value: transfer}}
"""
ROWS = "id,day,from,to,amount\n1,2026-03-03,ama,water,5\n2,2026-03-03,bank,ama,70\nTotal,,,,75\n"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "m.yaml").write_text(MAPPING)
    (tmp_path / "in.csv").write_text(ROWS)
    (tmp_path / "parties.csv").write_text("external_id,risk_rating\nama,low\n")
    return tmp_path


@pytest.mark.kafka
def test_ingest_sends_the_sides_of_imported_customers_and_counts_what_it_skips(stack, folder):
    tenant = create_workspace(stack)
    arguments = (
        "ingest",
        folder / "in.csv",
        "-w",
        tenant,
        "--mapping",
        folder / "m.yaml",
        "--format",
        "jsonl",
    )
    assert "no customer is imported" in str(invoke(stack, *arguments).exception)
    command(stack, "parties", "import", folder / "parties.csv", "-w", tenant)
    result = invoke(stack, *arguments)
    summary = json.loads(result.stdout)
    assert [summary[key] for key in ("sent", "skipped", "total_in", "total_out")] == [2, 1, "70.00", "5.00"]
    assert (result.exit_code, "in.csv:4: 1 row left out by `skip`" in result.stderr) == (0, True)


def test_a_backtest_takes_the_imported_customers_from_its_party_files(folder):
    files = [folder / "in.csv", "--mapping", folder / "m.yaml", "--parties", folder / "parties.csv"]
    options = ["--currency", "GHS", "--dry-run", "--format", "jsonl"]
    result = CliRunner().invoke(backtest.command, [*map(str, files), *options], catch_exceptions=False)
    records = [json.loads(line) for line in result.stdout.splitlines()]
    assert [(each["customer"], each["direction"]) for each in records] == [("ama", "out"), ("ama", "in")]
    assert "0 rejected, 1 skipped" in result.stderr
