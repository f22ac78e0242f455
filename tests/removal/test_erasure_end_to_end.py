"""Against a twin workspace in which nobody is erased, through the stream, decisions and a rebuild."""

import random
from datetime import UTC, datetime, timedelta

import pytest
import redis
import zstandard

from speculapro.features import sheets
from tests.support.pipeline import command, listing, send, sql
from tests.support.writers import EVERY_VALUE, PATIENT, Client, addressed, running, settle

pytestmark = pytest.mark.slow
GONE = "person-0"
OWN_FIELD = "  like: {by: [customer.external_id, txn.type], agg: count, window: 30d}\n  count_10m:"
RULE = EVERY_VALUE.replace("  count_10m:", OWN_FIELD).replace(">= 0.0", "+ double(features.like) >= 0.0")


def traffic(rng, name, count, start, customers):
    """They share shops, a phone and an account, and pay each other."""
    records = []
    for number in range(count):
        who, payee = rng.choice(customers), f"person-{rng.randrange(4)}"
        payees = [{"identifier": f"shop-{number % 2}"}, {"identifier": f"own-shop-{who}"}]
        payees += [{"identifier": payee, "name": f"Name of {payee}", "customer_external_id": payee}] * (
            payee != who
        )
        record = {
            "external_id": f"{name}-{number}",
            "occurred_at": (start + timedelta(minutes=number)).isoformat(),
            "customer_external_id": who,
            "account_external_id": rng.choice([f"account-of-{who}", "joint"]),
            "device_fingerprint": rng.choice([f"phone-of-{who}", "shared"]),
            "direction": "out",
            "type": "transfer",
            "status": rng.choice(["completed", "completed", "pending"]),
            "amount": str(rng.randrange(1, 900)),
            "counterparty": rng.choice(payees),
        }
        records.append(record)
        if record["status"] == "pending":
            records.append(record | {"status": rng.choice(["completed", "failed"])})
        elif rng.random() < 0.2:
            reversal = {"external_id": f"{name}-undo-{number}", "status": "reversal"}
            records.append(record | reversal | {"reverses": record["external_id"]})
    return records


def in_redis(stack, name) -> bytes:
    [(workspace,)] = sql(stack, "SELECT id FROM workspaces WHERE name = %s", name)
    with redis.Redis.from_url(stack.settings.redis.url) as client:
        hashes = client.scan_iter(f"sp1:{workspace.hex}:*", _type="hash")
        entries = [entry for key in hashes for entry in client.hvals(key)]
    return b" ".join(zstandard.decompress(each[8:]) if sheets.is_sheet(each) else each for each in entries)


def test_nothing_of_them_is_left_and_nobody_elses_features_change(tmp_path_factory):
    rng, start = random.Random(7), datetime.now(UTC) - timedelta(days=1)
    everyone = [f"person-{n}" for n in range(4)]
    with running(tmp_path_factory, "stream", "persist", "api", **PATIENT) as stack:
        erased, twin = Client(stack, RULE), Client(stack, RULE)

        def decide(name, customers, hours):
            """One at a time, so that both workspaces see one order."""
            records = traffic(rng, name, 25, start + timedelta(hours=hours), customers)
            records = [each for each in records if each["status"] == "completed"]
            answers = [[client.decide(each)["hits"] for each in records] for client in (erased, twin)]
            settle(stack)
            return [[[(hit["features"], hit["inputs"]) for hit in it] for it in each] for each in answers]

        history = traffic(rng, "old", 200, start, everyone)
        for client in (erased, twin):
            send(stack, addressed(client.name, history))
        settle(stack)
        decide("decided", everyone, 5)
        assert GONE.encode() in in_redis(stack, erased.name)

        command(
            stack, "parties", "erase", "--customer", GONE, "--reason", "asked", "--yes", "-w", erased.name
        )

        left = in_redis(stack, erased.name)
        assert GONE.encode() not in left and b"person-1" in left
        assert GONE not in str(listing(stack, "hits", "list", "-w", erased.name))
        ours, theirs = decide("after", everyone[1:], 6)
        assert ours == theirs and all(ours)

        back = traffic(rng, "back", 1, start + timedelta(hours=7), [GONE])[0] | {"status": "completed"}
        back |= {"account_external_id": f"account-of-{GONE}", "device_fingerprint": f"phone-of-{GONE}"}
        back |= {"counterparty": {"identifier": f"own-shop-{GONE}"}}
        [hit], _ = erased.decide(back)["hits"], twin.decide(back)
        fresh = ("parties", "shop_accounts", "phone_customers", "pair", "like")
        assert [hit["features"][each] for each in fresh] == [1] * 5
        assert (hit["features"]["month"], hit["features"]["largest"]) == (float(back["amount"]), 0)
        assert hit["inputs"]["customer.hours_since_last_txn"] == 0

        settle(stack)
        for client in (erased, twin):
            command(stack, "rebuild", "-w", client.name)
        ours, theirs = decide("rebuilt", everyone[1:], 8)
        assert ours == theirs and all(ours)
