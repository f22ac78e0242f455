"""A broker's restart moves leaders and coordinators, and a question asked meanwhile waits for them."""

from contextlib import closing

import pytest
from confluent_kafka import Consumer, KafkaError, TopicPartition

from speculapro.base.settings import from_mapping
from speculapro.services.kafka.admin import Admin, KafkaRefused, KafkaUnavailable
from speculapro.services.kafka.producer import Publisher
from tests.services.kafka.fatal import LIST_OFFSETS, OFFSET_FETCH, FallibleBroker

TOPIC = "sp.txn.ingested"


@pytest.fixture
def broker():
    with closing(FallibleBroker(TOPIC, brokers=2)) as broker:
        broker.move_leader(TOPIC, 1)
        publisher = Publisher(from_mapping(broker.env))
        publisher.publish(b"k", b"{}")
        publisher.flush()
        yield broker


@pytest.mark.parametrize(
    "error",
    [
        "UNKNOWN_LEADER_EPOCH",
        "FENCED_LEADER_EPOCH",
        "NOT_LEADER_FOR_PARTITION",
        "LEADER_NOT_AVAILABLE",
        "OFFSET_NOT_AVAILABLE",
    ],
)
def test_offsets_wait_for_a_leader_that_is_not_ready(broker, error):
    broker.fail(LIST_OFFSETS, *[getattr(KafkaError, error)] * 2)
    assert Admin(from_mapping(broker.env)).end_offsets(TOPIC, [0]) == {0: 1}


def test_offsets_follow_a_leader_to_another_broker(broker):
    admin = Admin(from_mapping(broker.env))
    assert admin.end_offsets(TOPIC, [0]) == {0: 1}
    broker.move_leader(TOPIC, 2)
    assert admin.end_offsets(TOPIC, [0]) == {0: 1}


@pytest.mark.parametrize(
    "error", ["COORDINATOR_LOAD_IN_PROGRESS", "NOT_COORDINATOR", "COORDINATOR_NOT_AVAILABLE"]
)
def test_a_groups_offsets_wait_for_its_coordinator(broker, error):
    with closing(Consumer({"bootstrap.servers": broker.env["SP_KAFKA_BROKERS"], "group.id": "g"})) as member:
        member.commit(offsets=[TopicPartition(TOPIC, 0, 1)], asynchronous=False)
    admin = Admin(from_mapping(broker.env))
    broker.fail(OFFSET_FETCH, getattr(KafkaError, error))
    assert admin.group_offsets("g", admin.topic(TOPIC)) == {0: 1}


def test_a_group_that_the_login_may_not_see_names_the_acl(broker):
    admin = Admin(from_mapping(broker.env))
    broker.fail(OFFSET_FETCH, KafkaError.GROUP_AUTHORIZATION_FAILED)
    with pytest.raises(KafkaRefused, match="Describe on group g "):
        admin.group_offsets("g", admin.topic(TOPIC))


def test_a_leader_that_is_never_ready_is_reported(broker):
    broker.fail(LIST_OFFSETS, *[KafkaError.UNKNOWN_LEADER_EPOCH] * 100)
    with pytest.raises(KafkaUnavailable, match="Leader epoch"):
        Admin(from_mapping(broker.env), timeout_s=2).end_offsets(TOPIC, [0])
