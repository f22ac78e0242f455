"""A short stretch of `make chaos`, and proof that its check can fail."""

import os
import re
import tempfile

import pytest
from click.testing import CliRunner

from tests.chaos.__main__ import main
from tests.chaos.bank import Bank
from tests.chaos.check import check
from tests.faults import traffic
from tests.faults.scenario import SEED
from tests.support.pipeline import drain, sql
from tests.support.stack import BROKER, StackUnderTest

pytestmark = [pytest.mark.slow, pytest.mark.kafka]

OWN = "workspace_id = (SELECT id FROM workspaces WHERE name = %s)"
FIRST = f"{OWN} AND external_id = 't-0'"
ITS_HIT = f"{FIRST} AND rule_id = 'faults.values'"
SET_TO_9 = "UPDATE hits SET features = features::jsonb || jsonb_build_object('{}', 9) WHERE {}"
DAMAGE = {
    "record t-0: missing": f"DELETE FROM records WHERE {FIRST}",
    "record t-0: minor is 0": f"UPDATE records SET amount_minor = 0 WHERE {FIRST}",
    "update ('t-": f"DELETE FROM record_updates WHERE {OWN}",
    "net_24h is 9": SET_TO_9.format("net_24h", OWN),
    "'faults.values'): missing": f"DELETE FROM hits WHERE {ITS_HIT}",
    "'faults.values'): doubled": f"""INSERT INTO hits SELECT (jsonb_populate_record(
        hits, jsonb_build_object('id', gen_random_uuid()))).* FROM hits WHERE {ITS_HIT}""",
    "count_1h is 9, not 1": SET_TO_9.format("count_1h", ITS_HIT),
    "shop_count is 9": SET_TO_9.format("shop_count", OWN),
    "hit_count is": f"UPDATE alerts SET hit_count = hit_count + 1 WHERE {OWN}",
    "exposure_minor is": f"UPDATE alerts SET exposure_minor = exposure_minor + 1 WHERE {OWN}",
}


def chaos(*args):
    before = dict(os.environ)
    result = CliRunner().invoke(main, ["--faults=1", f"--seed={SEED}", *args], catch_exceptions=False)
    assert [name for name in before if name not in os.environ] == []  # later tests need their SP_TEST_*
    return result


@pytest.fixture(autouse=True)
def _leave_a_failed_round_with_the_test(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


@pytest.fixture(scope="module")
def calm(tmp_path_factory):
    with (
        StackUnderTest(tmp_path_factory.mktemp("calm")).up(durable=False) as stack,
        stack.supervisor("stream"),
        stack.supervisor("persist"),
    ):
        yield stack


def test_a_round_of_every_kind_of_fault_ends_exact():
    result = chaos(f"--kafka={BROKER}", "--seconds=60")
    assert result.exit_code == 0, result.output
    for kind in ("worker-crash", "redis-lost-reply", "postgres-lost-commit", "(redis|postgres)-rollback"):
        assert re.search(rf"{kind} +[1-9]", result.stdout), result.stdout


def test_a_lost_record_fails_the_run_and_prints_the_seed(monkeypatch):
    def lose_one(bank, records, send=Bank.send):
        send(bank, [record for record in records if record["external_id"] != "t-7"])
        bank.sent += [record for record in records if record["external_id"] == "t-7"]

    monkeypatch.setattr(Bank, "send", lose_one)
    result = chaos("--seconds=5", "--kinds=*-lost-reply")
    assert result.exit_code == 1
    assert "record t-7: missing" in result.output
    assert f'make chaos ARGS="--seed {SEED} --faults 1' in result.output


@pytest.mark.parametrize("complaint", DAMAGE)
def test_damage_is_found(calm, complaint):
    bank = Bank(calm, seed=1, seconds=5)
    for records in (traffic.records(1, 200), traffic.probes()):
        bank.send(records)
        drain(calm, "stream")
    drain(calm, "persist")
    assert check(calm, bank.name, bank.sent, []).differences == []
    sql(calm, DAMAGE[complaint], bank.name)
    assert any(complaint in each for each in check(calm, bank.name, bank.sent, []).differences)


def test_a_wrong_answer_is_found(calm):
    [payment] = traffic.decisions(1, 1)
    answer = {"external_id": payment["external_id"], "hits": [{"features": {"count_1h": 2}, "inputs": {}}]}
    differences = check(calm, "absent", [payment], [answer]).differences
    assert any(each.startswith("decision d-0: count_1h is 2, not 1") for each in differences)
