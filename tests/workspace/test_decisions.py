"""What a workspace's setup does to decisions, through the API."""

import pytest

from tests.support.pipeline import command, listing, payment
from tests.support.writers import PATIENT, Client, running, settle

pytestmark = pytest.mark.kafka


@pytest.mark.slow
def test_an_alerts_only_suppression_still_blocks_and_raises_no_alert(tmp_path_factory):
    with running(tmp_path_factory, "stream", "persist", "api", **PATIENT) as stack:
        client = Client(stack, "{id: test.block, action: block, realtime: true, when: txn.amount > 0.0}")
        held = {}
        for customer, flags in (("c-1", ["--alerts-only"]), ("c-2", [])):
            terms = ("-w", client.name, "--customer", customer, "--until", "1d", "--reason", "known", *flags)
            held[customer] = command(stack, "suppressions", "create", *terms).strip()
            command(stack, "suppressions", "approve", held[customer], "-w", client.name, "--as", "approver")
        answers = [client.decide(payment("", f"t-{customer}", customer))["decision"] for customer in held]
        assert answers == ["block", "allow"]
        settle(stack)
        hits = listing(stack, "hits", "list", "-w", client.name)
        assert {(hit["subject"], hit["suppression"], hit["alert"]) for hit in hits} == {
            (customer, suppression, None) for customer, suppression in held.items()
        }
