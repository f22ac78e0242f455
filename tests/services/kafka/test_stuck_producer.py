"""librdkafka can lose track of a partition's leader for good, and say only that records time out."""

import asyncio
from contextlib import closing

import pytest

from speculapro.base.settings import from_mapping
from speculapro.roles.api import outbox
from speculapro.services.kafka.admin import Admin
from speculapro.services.kafka.producer import DeliveryFailed, Publisher
from tests.services.kafka.fatal import FallibleBroker

TOPIC = "sp.txn.ingested"


@pytest.fixture
def broker():
    with closing(FallibleBroker(TOPIC, brokers=2)) as broker:
        broker.move_leader(TOPIC, 1)
        yield broker


def test_a_publisher_recovers(broker):
    settings = from_mapping(broker.env)
    publisher = Publisher(settings, timeout_s=3)
    publisher.publish(b"k", b"first")
    publisher.flush()
    broker.mislead(TOPIC)
    publisher.publish(b"k", b"stuck")
    with pytest.raises(DeliveryFailed, match="did not confirm 1 records"):
        publisher.flush()
    publisher.publish(b"k", b"sent again")
    publisher.flush()
    assert Admin(settings).end_offsets(TOPIC, [0]) == {0: 2}


def test_the_apis_outbox_recovers_and_answers_every_sender(broker, monkeypatch):
    monkeypatch.setattr(outbox, "_DELIVERY_TIMEOUT_S", 3)

    async def failures(box):
        return [await asyncio.wait_for(box.send([(b"k", b"{}")]), 30) for _ in range(3)]

    with closing(outbox.Outbox(from_mapping(broker.env))) as box:
        assert asyncio.run(failures(box)) == ["", "", ""]
        broker.mislead(TOPIC)
        first, _, last = asyncio.run(failures(box))  # the second may go down with the old producer
    assert ("timed out" in first, last) == (True, "")
