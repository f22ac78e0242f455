import csv
import gzip
import json
import uuid

import pytest
from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

from speculapro.services.kafka.config import client_config
from tests.support.pipeline import command, create_workspace, drain, invoke, listing
from tests.support.stack import eventually

pytestmark = [pytest.mark.kafka, pytest.mark.slow]

HEADER = "external_id,occurred_at,customer_external_id,direction,type,amount,currency\n"
NEWEST_FIRST = HEADER + "b,2026-03-05,c-1,in,x,10,\na,2026-03-03,c-1,out,x,2.50,\nc,2026-03-05,c-1,in,x,1,\n"


@pytest.fixture
def tenant(stack):
    return create_workspace(stack)


@pytest.fixture
def file(tmp_path):
    (tmp_path / "in.csv").write_text(NEWEST_FIRST)
    return tmp_path / "in.csv"


def on_the_topic(stack, tenant):
    """The workspace's messages as (key, record), each partition's in order."""
    topic, found = stack.settings.topic, []
    options = {"group.id": uuid.uuid4().hex, "enable.partition.eof": True, "enable.auto.commit": False}
    with Consumer(client_config(stack.settings) | options) as consumer:
        unfinished = set(consumer.list_topics(topic, 30).topics[topic].partitions)
        consumer.assign([TopicPartition(topic, partition, OFFSET_BEGINNING) for partition in unfinished])

        def is_at_the_end():
            for message in consumer.consume(10_000, 0.1):
                if message.error():
                    unfinished.discard(message.partition())
                elif (message.key() or b"").startswith(f"{tenant}:".encode()):
                    found.append((message.key().decode(), json.loads(message.value())))
            return not unfinished

        eventually(is_at_the_end)
    return found


@pytest.mark.parametrize(
    ("flags", "order", "backfill"),
    [((), "bac", None), (["--sort"], "abc", None), (["--history"], "abc", True)],
)
def test_records_reach_the_topic_keyed_by_customer(stack, tenant, file, flags, order, backfill):
    result = invoke(stack, "ingest", file, "-w", tenant, "--format", "jsonl", *flags)
    assert json.loads(result.stdout) == {
        "sent": 3,
        "duplicates": 0,
        "rejected": 0,
        "currency": "GHS",
        "total_in": "11.00",
        "total_out": "2.50",
        "total_internal": "0.00",
    }
    assert ("in.csv:3: out of time order" in result.stderr) == (not flags)
    sent = [
        (key, record["external_id"], record.get("backfill")) for key, record in on_the_topic(stack, tenant)
    ]
    assert sent == [(f"{tenant}:c-1", each, backfill) for each in order]


def test_gzip_on_standard_input_converts_at_the_workspaces_rates(stack, tenant):
    command(stack, "rates", "set", "USD", "15.25", "--date", "2026-03-01", "-w", tenant)
    data = gzip.compress(f"{HEADER}a,2026-03-03,c-1,in,x,$2,USD\n".encode())
    stack.run("ingest", "-", "-w", tenant, input=data.decode("latin-1"), encoding="latin-1")
    ((_, record),) = on_the_topic(stack, tenant)
    assert (record["amount"], record["currency"], record["base_amount"]) == ("2", "USD", "30.50")


def test_a_dry_run_checks_every_row_shows_the_first_and_sends_nothing(stack, tenant, file):
    rows = "".join(f"{at},2026-03-03,c\x1b[31m,in,x,1,,n\n" for at in range(30))
    file.write_text(HEADER.replace("\n", ",memo\n") + rows + "z,2026-03-03,c,in,x,one,,n\n")
    result = invoke(stack, "ingest", file, "-w", tenant, "--dry-run")
    assert len(result.stdout.splitlines()) == 11
    assert "c\\x1b[31m" in result.stdout
    for words in (
        ":32: amount: 'one' is not a number",
        "columns not read: memo",
        "30 records",
        "total_in 30.00",
    ):
        assert words in result.stderr
    assert "1 row was rejected" in str(result.exception)
    assert on_the_topic(stack, tenant) == []


@pytest.mark.parametrize("name", ["bad.csv", "bad.jsonl"])
def test_rejects_can_be_corrected_and_imported(stack, tenant, file, name):
    file.write_text(NEWEST_FIRST + "d,2026-03-06,=c-2,inn,x,4,\n")
    rejects = file.with_name(name)
    result = invoke(stack, "ingest", file, "-w", tenant, "--rejects", rejects)
    assert result.exception.exit_code == 1
    text = rejects.read_text()
    (row,) = csv.DictReader(text.splitlines()) if name == "bad.csv" else [json.loads(text)]
    assert (str(row["reject_line"]), row["reject_reason"][:16]) == ("5", "direction: 'inn'")
    assert row["customer_external_id"] == ("'=c-2" if name == "bad.csv" else "=c-2")

    rejects.write_text(text.replace("inn", "in"))
    command(stack, "ingest", rejects, "-w", tenant)
    sent = {
        record["external_id"]: record["customer_external_id"] for _, record in on_the_topic(stack, tenant)
    }
    assert sent == {"a": "c-1", "b": "c-1", "c": "c-1", "d": "=c-2"}


def test_the_rejects_file_never_replaces_an_input(stack, tenant, file):
    result = invoke(stack, "ingest", file, "-w", tenant, "--rejects", file)
    assert result.exception.exit_code == 2
    assert file.read_text() == NEWEST_FIRST


def test_a_full_disk_under_the_rejects_file_is_one_line(stack, tenant, file):
    file.write_text(HEADER + "d,never,c,in,x,4,\n")
    result = invoke(stack, "ingest", file, "-w", tenant, "--dry-run", "--rejects", "/dev/full")
    assert str(result.exception) == "/dev/full: No space left on device"


def test_an_ambiguous_file_sends_nothing(stack, tenant, file):
    file.write_text(
        HEADER + "".join(f"{at},2026-03-03,c,in,x,1,\n" for at in range(3000)) + "z,1/2/2026,c,in,x,1,\n"
    )
    assert "date_format" in str(invoke(stack, "ingest", file, "-w", tenant).exception)
    assert on_the_topic(stack, tenant) == []


def test_importing_a_file_again_reports_duplicates_and_sends_nothing(stack, tenant, file):
    (first,) = listing(stack, "ingest", file, file, "-w", tenant)
    with stack.supervisor("persist"):
        drain(stack, "persist")
    (second,) = listing(stack, "ingest", file, "-w", tenant)
    assert [(run["sent"], run["duplicates"]) for run in (first, second)] == [(3, 3), (0, 3)]
    assert len(on_the_topic(stack, tenant)) == 3


def test_a_row_under_another_payments_id_is_rejected_in_the_same_command_or_a_later_one(stack, tenant, file):
    first, other = "7,2026-03-03,c-1,out,x,50,\n", "7,2026-03-04,c-2,out,x,70000.10,\n"
    later, new = "7,2026-03-04,c-1,out,x,50,\n", "8,2026-03-01,c-1,out,x,1,\n"
    rejects = file.with_name("bad.csv")

    def ingest(rows: str, *flags: str) -> tuple[tuple, list[tuple]]:
        file.write_text(HEADER + rows)
        result = invoke(
            stack, "ingest", file, "-w", tenant, "--rejects", rejects, "--format", "jsonl", *flags
        )
        assert result.exception.exit_code == 1
        assert "in.csv:3: external_id: '7' is " in result.stderr
        summary, bad = json.loads(result.stdout), csv.DictReader(rejects.read_text().splitlines())
        counts = tuple(summary[key] for key in ("sent", "duplicates", "rejected", "total_out"))
        return counts, [(row["reject_line"], row["amount"]) for row in bad]

    assert ingest(first + other + later) == ((1, 0, 2, "50.00"), [("3", "70000.10"), ("4", "50")])
    with stack.supervisor("persist"):
        drain(stack, "persist")
        assert ingest(new + other, "--sort") == ((1, 0, 1, "1.00"), [("3", "70000.10")])
        drain(stack, "persist")
    assert ingest(new + later) == ((0, 1, 1, "1.00"), [("3", "50")])
    assert len(on_the_topic(stack, tenant)) == 2


def test_a_transfer_is_rejected_whole_if_one_side_has_another_payments_id(stack, tenant, file):
    mapping = file.with_name("mapping.yaml")
    mapping.write_text("fields: {sender: payer, receiver: payee}")
    options, header = (
        ("-w", tenant, "--mapping", mapping),
        "external_id,occurred_at,payer,payee,type,amount\n",
    )
    file.write_text(HEADER + "7,2026-03-03,c-1,in,x,50,\n")
    command(stack, "ingest", file, "-w", tenant)
    with stack.supervisor("persist"):
        drain(stack, "persist")
    file.write_text(header + "7,2026-03-03,c-2,c-3,x,5\n")
    assert "1 row was rejected" in str(invoke(stack, "ingest", file, *options).exception)
    assert len(on_the_topic(stack, tenant)) == 1
