"""What a key opens in the API role, and what it does not."""

import psycopg
import pytest

from tests.roles.api.samples import COUNT, SIM_SWAP, count_of, sim_swap, stored_ids
from tests.support.pipeline import command, invoke, listing, payment, sql
from tests.support.writers import (
    PATIENT,
    Client,
    running,
)

pytestmark = [pytest.mark.kafka, pytest.mark.slow]


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with running(tmp_path_factory, "stream", "persist", "api", **PATIENT) as stack:
        yield stack


@pytest.fixture(scope="module")
def anyone(stack):
    return Client(stack)


def test_one_workspaces_key_cannot_write_to_or_read_from_another(stack):
    ours, theirs = Client(stack, COUNT + "---" + SIM_SWAP), Client(stack, COUNT)
    for number in range(3):
        theirs.decide(payment("", f"t-{number}"))
    theirs.post("events", sim_swap(), 202)
    for route in ("transactions", "decisions"):
        assert ours.post(route, payment(theirs.name, "t-9"), 403)["faults"][0]["field"] == "tenant"
    ours.post("transactions", [payment("", "t-8"), payment(theirs.name, "t-9")], 403)
    ours.post("events", sim_swap("e-9") | {"tenant": theirs.name}, 403)
    assert ours.post("transactions", payment("no-such", "t-9"), 403)["error"] == "wrong_workspace"
    assert stored_ids(stack, theirs.name) == ["e-1", "t-0", "t-1", "t-2"]

    # The same IDs and customer: neither their decisions, tallies, events nor stored IDs show through.
    answer = ours.decide(payment("", "t-2"))
    assert (answer["decision"], count_of(answer)) == ("allow", 1)
    assert ours.post("transactions", payment("", "t-1"), 202)["duplicates"] == 0
    assert stored_ids(stack, ours.name) == ["t-1", "t-2"]
    with psycopg.connect(stack.settings.db_url, autocommit=True) as conn:
        conn.execute(
            "SELECT set_config('speculapro.workspace_id', id::text, false) FROM find_workspace(%s)",
            [ours.name],
        )
        for table, own in {"records": 2, "record_ids": 2, "decisions": 1, "api_keys": 1}.items():
            assert conn.execute(f"SELECT count(*) FROM {table}").fetchone() == (own,)
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            conn.execute("SELECT FROM records_2026_03")


def test_a_key_is_stored_hashed_and_stops_working_when_revoked(stack):
    client = Client(stack)
    client.decide(payment("", "t-1"))
    stored = sql(stack, "SELECT k::text FROM api_keys k UNION ALL SELECT a::text FROM audit_log a")
    assert client.key[12:] not in str(stored) + client.api.log()
    [key] = listing(stack, "keys", "list", "-w", client.name)
    assert client.key.startswith(key["prefix"])
    assert invoke(stack, "keys", "revoke", key["id"], "-w", Client(stack).name).exit_code != 0
    for route, record in (("decisions", payment("", "t-1")), ("transactions", payment("", "t-2"))):
        client.key = command(stack, "keys", "create", "-w", client.name).strip()
        client.post("transactions", [], 202)
        command(stack, "keys", "revoke", client.key[:12], "-w", client.name, "--reason", "leaked")
        assert client.post(route, record, 401)["error"] == "unauthorized"
    assert [key["status"] for key in listing(stack, "keys", "list", "-w", client.name)] == [
        "live",
        "revoked",
        "revoked",
    ]
    assert listing(stack, "audit", "list", "-w", client.name)[-1]["action"] == "key.revoke"
    assert stored_ids(stack, client.name) == ["t-1"]


@pytest.mark.parametrize("header", ["", "Bearer", "Bearer spk_unknown", "Basic abc", "Bearer \xe9"])
def test_a_request_without_a_live_key_is_refused(anyone, header):
    anyone.post("transactions", payment("", "t-1"), 401, Authorization=header)


def test_a_users_key_does_not_open_the_ingest_api(stack):
    client = Client(stack)
    command(stack, "users", "add", "ama@bank.example", "-w", client.name, "--role", "admin", "--no-password")
    client.key = command(stack, "keys", "create", "-w", client.name, "--user", "ama@bank.example").strip()
    for route in ("transactions", "events", "decisions"):
        assert client.post(route, payment("", "t-1"), 401)["error"] == "unauthorized"
