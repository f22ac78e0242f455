import asyncio
import json
import os
import signal
import socket
import threading
from contextlib import closing

import pytest
from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition
from standardwebhooks import Webhook

from speculapro.casework import feed
from speculapro.deliveries import addresses, sending
from speculapro.deliveries.messages import Message
from speculapro.services.kafka.config import client_config
from tests.support.books import hit_on, payment
from tests.support.receiver import LOOPBACK, Receiver
from tests.support.stack import eventually

ALLOW = {"SP_WEBHOOK_ALLOW": "127.0.0.1/32"}


@pytest.fixture
def receiver():
    with closing(Receiver(start=False)) as started_later:
        yield started_later


def add(bank, url, *flags):
    return bank.cli("webhooks", "add", url, *flags, **ALLOW).stdout.strip()


def raise_alerts(bank, numbers, **fields):
    bank.record(*(hit_on(payment(f"t-{n}", customer=f"c-{n}"), **fields) for n in numbers))


def state(bank, number=0):
    return bank.rows("webhooks", "list")[number]


@pytest.mark.slow
def test_every_event_arrives_signed_though_the_receiver_is_down_and_the_worker_killed(bank, receiver):
    raise_alerts(bank, [999])  # before the webhook, so not for it
    secret = add(bank, receiver.url())
    with bank.worker(2, **ALLOW) as worker:
        pids = worker.worker_pids()

        def kill_in_mid_round(path, body):
            while len(receiver.requests) >= 25 and pids:
                os.kill(pids.pop(), signal.SIGKILL)
            return 204

        receiver.answer = kill_in_mid_round
        raise_alerts(bank, range(60))
        eventually(lambda: "no connection" in (state(bank)["last_error"] or ""))
        case = bank.cli("cases", "open", "--customer", "c-1").stdout.strip()
        bank.cli("cases", "close", case, "--disposition", "true_positive", "--reason", "so it is")
        receiver.start()
        expected = [json.loads(line) for line in bank.cli("feed").stdout.splitlines()][1:]
        eventually(lambda: not state(bank)["waiting"] and len(receiver.accepted) >= len(expected))
    assert not pids and state(bank)["status"] == "working"
    by_id = {}
    for _, headers, body in receiver.accepted:
        event = Webhook(secret).verify(body, headers)
        assert by_id.setdefault(headers["webhook-id"], event) == event
    assert sorted(by_id.values(), key=str) == sorted(expected, key=str)


def test_a_refused_event_holds_up_only_the_later_ones_of_its_own_alert(bank, receiver):
    refusing = {"c-0", "c-1"}
    receiver.answer = lambda path, body: 500 if any(f"`{it}`".encode() in body for it in refusing) else 204
    receiver.start()
    add(bank, receiver.url(), "--style", "slack", "--events", "alert.opened,alert.closed")
    for number in range(3):
        raise_alerts(bank, [number])
    first = bank.rows("alerts", "list")[0]["id"]
    bank.cli("alerts", "close", first, "--disposition", "duplicate", "--reason", "twice")
    with bank.worker(**ALLOW):
        eventually(receiver.events)
        assert not any(b"closed" in body for _, _, body in receiver.requests)
        refusing.clear()
        eventually(lambda: len(receiver.events()) == 4)
    assert [it["text"].split()[2] for it in receiver.events() if "c-0" in it["text"]] == ["opened", "closed"]


def test_a_slow_look_up_holds_up_no_other_receiver(receiver, monkeypatch):
    released, look_up = threading.Event(), socket.getaddrinfo

    def slowly(host, *rest):
        released.wait(60 if host.startswith("slow") else 0)
        return look_up("127.0.0.1", *rest)

    async def post(host):
        url = f"http://{host}.invalid:{receiver.port}/"
        async with sending.open_session(url, LOOPBACK) as session:
            return await sending.post(session, url, "standard", "whsec_eA==", [Message(1, "m", "a", b"{}")])

    async def race():
        slow = [asyncio.create_task(post(f"slow{n}")) for n in range(40)]
        quick = await asyncio.create_task(post("quick"))
        released.set()
        return [quick, *await asyncio.gather(*slow)]

    monkeypatch.setattr(socket, "getaddrinfo", slowly)
    receiver.start()
    assert [each.delivered for each in asyncio.run(race())] == [[1]] * 41


def test_a_receiver_that_hangs_or_refuses_holds_up_no_other_and_is_given_up_visibly(bank, receiver):
    released, answers = (
        threading.Event(),
        {"/broken": 500, "/gone": 410, "/moved": (302, {"Location": "/new"})},
    )
    receiver.answer = lambda path, body: (
        (path == "/hangs" and released.wait(60) and 204) or answers.get(path, 204)
    )
    receiver.start()
    for path in ("/hangs", "/broken", "/gone", "/moved"):
        add(bank, receiver.url(path))
    add(bank, "--events", "alert.closed", "case.opened", receiver.url("/some"))
    add(bank, receiver.url("/slack"), "--style", "slack")
    with bank.worker(**ALLOW, SP_WEBHOOK_GIVE_UP="1s", SP_CONSOLE_URL="https://sp.example") as worker:
        raise_alerts(bank, range(20), subject_name="<!channel> `&")
        bank.cli("cases", "open", "--customer", "c-1")
        eventually(lambda: len(receiver.events("/slack")) == 21 and receiver.events("/some"))
        assert not receiver.events("/hangs")
        released.set()
        eventually(lambda: state(bank, 1)["given_up"] == state(bank, 3)["given_up"] == 22)
        assert [each["status"] for each in bank.rows("webhooks", "list")[1:4]] == [
            "failing",
            "disabled",
            "failing",
        ]
        assert {it["error"] for it in bank.rows("webhooks", "deliveries", state(bank, 1)["id"])} == {
            "it answered 500"
        }
        eventually(lambda: worker.total("speculapro_deliveries_given_up") >= 44)
        assert not any(path == "/new" for path, _, _ in receiver.requests)

        answers.clear()
        raise_alerts(bank, [20])
        for number in (1, 2):
            bank.cli("webhooks", "retry", state(bank, number)["id"])
        bank.cli("webhooks", "retry", state(bank, 4)["id"], "--since", "1h")
        eventually(
            lambda: [len(receiver.events(path)) for path in ("/broken", "/gone", "/some")] == [23, 23, 2]
        )
    assert [each["type"] for each in receiver.events("/some")] == ["case.opened"] * 2
    text = receiver.events("/slack")[0]["text"]
    assert text.startswith("<https://sp.example/w/") and "`&lt;!channel&gt; '&amp;`" in text


def test_a_round_stops_when_the_receiver_asks_for_time(bank, receiver):
    receiver.answer = lambda path, body: (429, {"Retry-After": "120"})
    receiver.start()

    async def post():
        allowed = addresses.AllowedRanges((addresses.ip_network("127.0.0.1"),))
        async with sending.open_session(receiver.url(), allowed) as session:
            messages = [Message(n, "msg_1", "", b"{}") for n in range(3)]
            return await sending.post(session, receiver.url(), "slack", "whsec_AAAA", messages)

    assert bank.run(post()) == sending.Round([], {0: "it answered 429"}, 120, is_away=True)


def test_a_case_is_overdue_once_for_each_deadline_and_keeps_its_revision(bank):
    raise_alerts(bank, range(2))
    late, _ = (bank.cli("cases", "open", "--customer", f"c-{n}").stdout.strip() for n in range(2))
    for _ in range(2):
        bank.sql("UPDATE cases SET sla_due_at = now() WHERE id = %(id)s", id=late)
        for _ in range(2):
            bank.run(feed.note_overdue_cases(bank.system))
    events = [json.loads(line) for line in bank.cli("feed").stdout.splitlines()]
    overdue = [each["data"] for each in events if each["type"] == "case.overdue"]
    assert [(each["id"], each["overdue"], each["revision"]) for each in overdue] == [
        (late, True, 2),
        (late, True, 3),
    ]


@pytest.mark.kafka
def test_every_event_goes_to_the_alerts_topic(bank, stack):
    topic = "sp.alerts"
    env = {"SP_KAFKA_BROKERS": stack.env["SP_KAFKA_BROKERS"], "SP_KAFKA_ALERTS_TOPIC": topic}
    stack.run("migrate", env=env)
    raise_alerts(bank, range(3))
    with (
        bank.worker(**env),
        closing(Consumer(client_config(stack.settings) | {"group.id": topic})) as consumer,
    ):
        consumer.assign([TopicPartition(topic, n, OFFSET_BEGINNING) for n in range(4)])
        bank.cli("cases", "open", "--customer", "c-1")
        expected, own = bank.cli("feed").stdout.splitlines(), []

        def has_all():
            read = consumer.consume(100, 0.1)
            own.extend(it for it in read if it.key().decode().startswith(f"{bank.workspace.name}:"))
            return len(own) >= len(expected)

        eventually(has_all)
    assert sorted(each.value().decode() for each in own) == sorted(expected)
    assert len({dict(each.headers())["id"] for each in own}) == 5
    bank.sql("DELETE FROM webhooks")


@pytest.mark.parametrize(
    "address",
    [
        *("127.0.0.2", "10.1.2.3", "172.16.0.1", "192.168.1.1", "169.254.1.1", "100.64.0.1", "0.0.0.0"),
        *("224.0.0.1", "240.0.0.1", "::1", "::", "fe80::1%eth0", "fd00::1", "fec0::1", "ff02::1"),
        *("::ffff:10.1.2.3", "64:ff9b::a01:203", "2002:a01:203::1", "::10.1.2.3"),
    ],
)
def test_an_address_that_is_not_public_is_refused_before_there_is_a_socket(address):
    allowed = addresses.AllowedRanges((addresses.ip_network("127.0.0.1"),))
    with pytest.raises(addresses.Refused, match="SP_WEBHOOK_ALLOW"):
        addresses.guarded_socket(
            "https", allowed, (socket.AF_INET, socket.SOCK_STREAM, 0, "", (address, 443))
        )


def test_a_public_address_needs_https():
    for address in ("93.184.215.14", "2606:2800:21f:cb07::1", "::ffff:93.184.215.14"):
        assert [bool(addresses.refusal(address, it, ())) for it in ("https", "http")] == [False, True]


def test_loopback_is_refused_when_added_and_again_when_sent_to_unless_it_is_allowed(bank, receiver):
    receiver.start()
    for host in ("127.0.0.1", "localhost", "2130706433", "[::ffff:127.0.0.1]"):
        assert "SP_WEBHOOK_ALLOW" in bank.refused("webhooks", "add", f"http://{host}:{receiver.port}/")
    for url in ("ftp://127.0.0.1/", "127.0.0.1", "http://", "http://127.0.0.1:99999/", "http://a b/"):
        assert "is not like" in bank.refused("webhooks", "add", url, **ALLOW)
    secret = add(bank, receiver.url("/a-secret-path"))
    assert "SP_WEBHOOK_ALLOW" in bank.refused("webhooks", "test", state(bank)["id"])
    assert not receiver.requests
    bank.cli("webhooks", "test", state(bank)["id"], **ALLOW)
    [(_, headers, body)] = receiver.accepted
    assert Webhook(secret).verify(body, headers)["type"] == "webhook.test"
    assert "a-secret-path" not in str(entries := bank.rows("audit", "list")) and secret not in str(entries)
