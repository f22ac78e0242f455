"""A rebuilt workspace is compared with a twin that got the same records and was left alone."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from redis import Redis

from speculapro.base.errors import UserError
from speculapro.operations import rebuild as rebuilding
from speculapro.services.kafka.producer import Publisher
from speculapro.workspace.access.requester import Actor
from tests.support.pipeline import (
    as_message,
    command,
    create_workspace,
    drain,
    invoke,
    listing,
    payment,
    send,
    sql,
)
from tests.support.stack import eventually
from tests.support.writers import EVERY_VALUE, addressed, frozen, running, settle, traffic, values_of

pytestmark = [pytest.mark.kafka, pytest.mark.slow]

COUNT = """
id: test.count
action: tag
features: {count: {entity: customer, agg: count, window: 180d}}
when: features.count >= 1
"""


class Interrupted(Exception):
    pass


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with running(tmp_path_factory, "stream", "persist", SP_STREAM_BATCH_MAX="200") as stack:
        yield stack


@pytest.fixture
def redis(stack):
    with Redis.from_url(stack.settings.redis.url) as client:
        yield client


def rebuild(stack, name: str, on_progress):
    return asyncio.run(rebuilding.rebuild(stack.settings, Actor(), name, on_progress=on_progress))


def undisturbed(stack, records: list[dict]) -> dict:
    twin = create_workspace(stack, EVERY_VALUE)
    send(stack, addressed(twin, records))
    settle(stack)
    values = values_of(stack, twin)
    for features, _ in values.values():  # its last digits depend on when rows were rolled up
        features["spread"] = pytest.approx(features["spread"], rel=1e-9, abs=1e-9)
    return values


def started_with(stack, rules: str, records: list[dict]) -> str:
    name = create_workspace(stack, rules)
    send(stack, addressed(name, records))
    settle(stack)
    return name


def generations(stack, redis, name: str) -> set[bytes]:
    [(workspace_id,)] = sql(stack, "SELECT id FROM workspaces WHERE name = %s", name)
    return {key.split(b":")[2] for key in redis.scan_iter(f"*:{workspace_id.hex}:*", count=5000)}


def next_count(stack, name: str, external_id: str = "next") -> int:
    send(stack, [payment(name, external_id)])
    settle(stack)
    return values_of(stack, name)[external_id][0]["count"]


def payments(count: int, prefix: str = "t") -> list[dict]:
    return [payment("", f"{prefix}-{number}") for number in range(count)]


@pytest.mark.slow
def test_after_a_flush_and_a_rebuild_values_are_those_of_an_undisturbed_run(stack, redis):
    records = traffic(seed=5, count=1500)
    expected = undisturbed(stack, records)
    name = started_with(stack, EVERY_VALUE, records[:1300])
    before = values_of(stack, name)
    redis.flushall()
    assert f"Rebuilt {name} from" in invoke(stack, "rebuild", "-w", name, "--reason", "flushed").stderr
    assert values_of(stack, name) == before  # it raised no hits
    send(stack, addressed(name, records[1290:]))  # some of them twice
    settle(stack)
    assert values_of(stack, name) == expected
    assert len(expected) > len(before) + 100
    assert listing(stack, "audit", "list", "-w", name)[-1]["action"] == "workspace.rebuild"


@pytest.mark.slow
@pytest.mark.parametrize("flushed", [True, False])
def test_a_rebuild_under_traffic_misses_nothing_and_doubles_nothing(stack, redis, flushed):
    records = traffic(seed=6, count=1800)
    expected = undisturbed(stack, records)
    name = started_with(stack, EVERY_VALUE, records[:600])
    waiting, done = addressed(name, records[600:1600]), threading.Event()

    def flow() -> None:
        publisher = Publisher(stack.settings)
        while waiting and not done.wait(0.01):
            publisher.publish(*as_message(waiting.pop(0)))
        publisher.flush()

    def let_the_stream_get_ahead(counted: int, total: int) -> None:
        nonlocal delays
        if counted == total and delays:
            delays, left = delays - 1, len(waiting)
            eventually(lambda: len(waiting) < max(1, left - 50))
            if delays:  # the second time, the rebuild may be holding the stream back
                eventually(lambda: streamed() > streamed_before + 50)

    def streamed() -> int:
        return sql(stack, "SELECT sum(next_offset) FROM progress WHERE role = 'stream'")[0][0]

    delays, streamed_before = 2, streamed()
    if flushed:
        redis.flushall()
    with ThreadPoolExecutor(1) as pool:
        flowing = pool.submit(flow)
        try:
            rebuilt = rebuild(stack, name, let_the_stream_get_ahead)
        finally:
            done.set()
        flowing.result()
    assert rebuilt.records > 600  # so it took in records that came while it ran
    send(stack, waiting + addressed(name, records[1600:]))
    settle(stack)
    values = values_of(stack, name)
    assert values.keys() == expected.keys()
    [(switched_at,)] = sql(stack, "SELECT max(at) FROM audit_log WHERE action = 'workspace.rebuild'")
    since = ("--since", switched_at.isoformat()) if flushed else ()
    compared = [hit["external_id"] for hit in listing(stack, "hits", "list", "-w", name, *since)]
    assert len(compared) > 100
    assert {key: values[key] for key in compared} == {key: expected[key] for key in compared}
    assert stack.roles["stream"].total("speculapro_feature_store_emptied", workspace=name) == 0


@pytest.mark.slow
def test_where_and_pair_features_get_their_history(stack, redis, tmp_path):
    records = traffic(seed=7, count=300)
    expected = undisturbed(stack, records)
    name = started_with(stack, "", records[:250])
    (tmp_path / "rule.yaml").write_text(EVERY_VALUE)
    command(stack, "rules", "apply", tmp_path / "rule.yaml", "-w", name, "--deploy")
    assert listing(stack, "rules", "list", "-w", name)[0]["warming_up_until"]
    command(stack, "rebuild", "-w", name)
    assert not listing(stack, "rules", "list", "-w", name)[0]["warming_up_until"]
    send(stack, addressed(name, records[250:]))
    settle(stack)
    values = values_of(stack, name)
    assert len(values) > 30
    assert values == {key: expected[key] for key in values}
    assert generations(stack, redis, name) == {b"2"}


@pytest.mark.slow
def test_an_interrupted_rebuild_changes_nothing_and_can_be_run_again(stack):
    name = started_with(stack, COUNT, payments(20))
    sql(stack, "UPDATE records SET received_at = received_at - interval '1 day'")  # so no mark is kept

    def interrupt(counted: int, total: int) -> None:
        if counted:
            second = stack.run("rebuild", "-w", name, check=False)
            assert "already being rebuilt" in second.stderr
            raise Interrupted

    with pytest.raises(Interrupted):
        rebuild(stack, name, interrupt)
    assert next_count(stack, name, "between") == 21
    command(stack, "rebuild", "-w", name)
    assert next_count(stack, name) == 22


@pytest.mark.slow
def test_records_that_the_stream_has_not_reached_are_left_to_it(stack):
    name = started_with(stack, COUNT, payments(5))
    with frozen(stack.roles["stream"].worker_pids()):
        send(stack, addressed(name, payments(3, "waiting")))
        drain(stack, "persist")
        assert rebuild(stack, name, lambda *_: None).records == 5
    assert next_count(stack, name) == 9
    assert values_of(stack, name)["waiting-0"][0] == {"count": 6}


@pytest.mark.slow
def test_it_refuses_while_counted_records_are_not_stored(stack, monkeypatch):
    name = started_with(stack, COUNT, payments(2))
    monkeypatch.setattr(rebuilding, "PERSISTER_PATIENCE_S", 0.1)
    with frozen(stack.roles["persist"].worker_pids()):
        send(stack, addressed(name, payments(3, "unstored")))
        drain(stack, "stream")
        assert "3 records that the stream has counted" in str(invoke(stack, "rebuild", "-w", name).exception)
    assert next_count(stack, name) == 6


@pytest.mark.slow
def test_it_does_not_switch_to_tallies_that_redis_lost_meanwhile(stack, redis):
    name = started_with(stack, COUNT, payments(2))
    with pytest.raises(UserError, match="Redis lost data during the rebuild"):
        rebuild(stack, name, lambda counted, total: counted and redis.flushall())
    assert sql(stack, "SELECT generation FROM workspaces WHERE name = %s", name) == [(1,)]


@pytest.mark.slow
def test_it_reads_192_days_unless_asked_for_more_and_earlier_topics_too(stack):
    name = started_with(stack, COUNT, [payment("", key) for key in ("too old", "old", "other topic")])
    age = "UPDATE records SET received_at = now() - %s * interval '1 day' WHERE external_id = %s"
    sql(stack, age, 193, "too old")
    sql(stack, age, 191, "old")
    sql(
        stack,
        "UPDATE records SET kafka_topic_id = 'gone', kafka_offset = 1e9 WHERE external_id = 'other topic'",
    )
    assert "from 2 records" in invoke(stack, "rebuild", "-w", name).stderr
    assert "from 3 records" in invoke(stack, "rebuild", "-w", name, "--days", 400).stderr
