"""A workspace moves twice between running installations: to another topic, and then on a shared one."""

import asyncio
from contextlib import ExitStack
from itertools import count
from threading import Event, Thread

import pytest
from redis import Redis

from speculapro.operations.migrate import create_topics
from speculapro.operations.move import draining
from speculapro.operations.move.exporting import export_workspace
from speculapro.services.postgres.connect import connect
from speculapro.workspace.access import sessions
from speculapro.workspace.access.requester import Actor
from tests.support.commands import run_command
from tests.support.installation import Installation
from tests.support.pipeline import command, create_workspace, drain, invoke, listing, payment, send
from tests.support.stack import eventually
from tests.support.writers import EVERY_VALUE, Client, addressed, settle, traffic

pytestmark = [pytest.mark.kafka, pytest.mark.slow]

RULES = EVERY_VALUE.replace(
    "features:\n", "features:\n  on_device: {entity: device, agg: count, direction: in, window: 180d}\n", 1
).replace("when: >-\n  ", "when: >-\n  double(features.on_device) + ")
RULES += "---\nid: large\nwhen: txn.amount > 800.0\n"
PASSWORD = "a long enough password"


def values(site, name: str) -> dict[str, tuple[dict, dict]]:
    hits = listing(site, "hits", "list", "-w", name, "--rule", "test.values")
    for hit in hits:  # its last digits depend on when rows were rolled up
        hit["features"]["spread"] = round(hit["features"]["spread"], 6)
    return {hit["external_id"]: (hit["features"], hit["inputs"]) for hit in hits}


def recount_devices(records: list[dict]) -> dict[str, int]:
    """For each punctual transaction with a device, the device's completed and pending ones that came in."""
    seen, counts = [], {}
    for record in {each["external_id"]: each for each in records}.values():
        seen.append(record)
        alike = [each for each in seen if each["device_fingerprint"] == record["device_fingerprint"]]
        is_punctual = all(each["occurred_at"] <= record["occurred_at"] for each in alike)
        if (
            record["device_fingerprint"]
            and record["direction"] != "event"
            and record["status"] != "failed"
            and is_punctual
        ):
            counts[record["external_id"]] = sum(
                each["direction"] == "in" and each["status"] != "failed" for each in alike
            )
    return counts


def shown(site, name: str, case: str) -> dict:
    found = {
        noun: listing(site, noun, "list", "-w", name)
        for noun in ("hits", "alerts", "cases", "audit", "keys", "users")
    }
    return found | {
        "case": listing(site, "cases", "show", case, "-w", name),
        "feed": command(site, "feed", "-w", name),
    }


def test_a_workspace_moves_twice_and_goes_on_as_if_it_had_stayed(new_stack, tmp_path, monkeypatch):
    monkeypatch.setattr("speculapro.workspace.stored_records._PAGE_ROWS", 100)
    stack, numbers = new_stack(), count(1)

    def site(**env: str) -> Installation:
        number = next(numbers)
        own = {"SP_STREAM_GROUP": f"stream-{number}", "SP_PERSIST_GROUP": f"persist-{number}"}
        own["SP_REDIS_URL"] = f"{stack.settings.redis.url.removesuffix('/0')}/{number}"
        made = Installation(stack.servers["postgres"].url, tmp_path, **stack.env | own | env)
        create_topics(made.settings)
        return made

    first, second, third = site(SP_KAFKA_TOPIC="sp.alerts"), site(), site()
    records = traffic(seed=3, count=600)
    with ExitStack() as exits:

        def start(at: Installation, *roles: str) -> list:
            started = [at.supervisor(role) for role in roles]
            for each in started:
                exits.callback(each.stop)
            return started

        name, twin = create_workspace(first, RULES), create_workspace(first, RULES)
        send(first, addressed(name, records[:300]) + addressed(twin, records))
        with monkeypatch.context() as patch:
            patch.setattr(draining, "PATIENCE_S", 0)
            refusal = invoke(first, "workspace", "export", tmp_path / "one", "-w", name).exception
        assert f"the persister has {300 + len(records)} records" in str(refusal)
        old_workers, workers = start(first, "stream", "persist"), start(second, "stream", "persist", "api")
        api = workers[-1]
        settle(first)
        expected, key = values(first, twin), command(first, "keys", "create", "-w", name).strip()
        case = command(first, "cases", "open", "--customer", "c-0", "-w", name).strip()
        (tmp_path / "letter.txt").write_text("Dear Sir")
        command(first, "cases", "attach", case, tmp_path / "letter.txt", "-w", name)
        adding = f"users add ama@bank.example --role analyst --password-stdin -w {name}".split()
        added = run_command(*adding, env=first.env, input=PASSWORD)
        assert added.exit_code == 0, added.output
        assert "warning" not in first.said("workspace", "export", tmp_path / "one", "-w", name)
        before = shown(first, name, case)
        for each in old_workers:
            each.process.terminate()

        # Records that come too early are dead letters, and count once they are retried.
        send(second, addressed(name, records[300:320]))
        settle(second)
        assert "dead-letters retry" in second.said("workspace", "import", tmp_path / "one")
        after = shown(second, name, case)
        assert after["audit"].pop()["action"] == "workspace.import"
        assert after == before
        assert all(before.values())
        assert signs_in(second, "ama@bank.example")
        command(second, "dead-letters", "retry", "-w", name)
        send(second, addressed(name, records[320:450]))
        settle(second)
        api.wait_until_ready()
        client = Client(second, api=api)
        client.key, stored = key, {k: v for k, v in records[0].items() if v is not None}
        eventually(lambda: client.request("POST", "/v1/transactions", stored)[0] != 401)
        assert client.post("transactions", stored, 202)["duplicates"] == 1

        # The third's workers start after the import, from the start of the topic that the second has read.
        second.said("workspace", "export", tmp_path / "two", "-w", name)
        assert "warning" not in third.said("workspace", "import", tmp_path / "two")
        command(third, "rebuild", "-w", name, "--reason", "before the workers have read anything")
        last_workers = start(third, "stream", "persist")
        send(third, addressed(name, records[450:]))
        settle(third)
        moved = values(third, name)
        assert moved == expected
        recounted = recount_devices(records)
        assert {each: moved[each][0]["on_device"] for each in recounted} == recounted
        assert max(recounted.values()) > 10

        for each in last_workers:
            each.process.terminate()

        delete_under_traffic(second, name, client.name)
        assert client.request("POST", "/v1/transactions", stored)[0] == 401
        for each in workers:
            each.process.terminate()


def test_a_customer_who_was_erased_at_the_source_is_not_retried_at_the_target(new_stack, tmp_path):
    source = new_stack()
    target = Installation(source.servers["postgres"].url, tmp_path, **source.env, SP_PERSIST_GROUP="target")
    name = create_workspace(source)
    send(source, [payment(name, "t-1", "erased"), payment(name, "t-2", "kept")])
    with source.supervisor("persist"), target.supervisor("persist"):
        for each in (source, target):
            drain(each, "persist")
    command(source, "parties", "erase", "--customer", "erased", "--reason", "asked", "--yes", "-w", name)
    command(source, "workspace", "export", tmp_path / "export", "-w", name, "--force")
    target.said("workspace", "import", tmp_path / "export")
    assert [each["status"] for each in listing(target, "dead-letters", "list", "--all")] == ["resolved"] * 2


def signs_in(site, email: str) -> bool:
    async def attempt():
        async with await connect(site.settings.db_url) as conn:
            return await sessions.sign_in(conn, email, PASSWORD, sessions.Limits(60, 60))

    return bool(asyncio.run(attempt()))


def delete_under_traffic(site, name: str, neighbour: str) -> None:
    [(workspace_id,)] = site.sql("SELECT id FROM workspaces WHERE name = %s", name)
    done, is_sent, numbers = Event(), Event(), count()

    def keep_sending() -> None:
        while not done.wait(0.05):
            number = next(numbers)
            send(site, [payment(each, f"more-{number}", f"new-{number}") for each in (name, neighbour)])

    def send_one(step: str, *_) -> None:
        if step == "Rows exported" and not is_sent.is_set():
            is_sent.set()
            send(site, [payment(name, "during the export")])

    def stored(tenant: str) -> int:
        joined = "SELECT 1 FROM records JOIN workspaces ON id = workspace_id WHERE name = %s"
        return len(site.sql(joined, tenant))

    (sender := Thread(target=keep_sending)).start()
    try:
        eventually(lambda: stored(neighbour))
        manifest, _ = asyncio.run(
            export_workspace(site.settings, Actor(), name, site.directory / "busy", report=send_one)
        )
        assert "was still in use" in manifest.cautions[0]
        assert "records came after its last export" in site.said("workspace", "delete", name, "--yes")
    finally:
        done.set()
        sender.join()
    settle(site)
    assert stored(neighbour) == next(numbers)
    # A stream batch that is slow enough may still write these, and its keys; deleting again takes them.
    assert site.contents(workspace_id).keys() <= {"parties", "written_generations"}
    site.said("workspace", "delete", name, "--yes")
    assert site.contents(workspace_id) == {}
    with Redis.from_url(site.settings.redis.url) as redis:
        assert redis.keys(f"*{workspace_id.hex}*") == []

    command(site, "workspace", "create", name, "--currency", "GHS")
    send(site, [payment(name, "t-1")])
    settle(site)
    assert stored(name) == 1
