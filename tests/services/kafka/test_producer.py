import random
from contextlib import closing

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition

from speculapro.base.errors import UserError
from speculapro.base.settings import from_mapping
from speculapro.servers.kafka import start_builtin_kafka
from speculapro.services.kafka import pacing
from speculapro.services.kafka.admin import Admin, KafkaUnavailable, TopicMissing
from speculapro.services.kafka.config import consumer_config
from speculapro.services.kafka.producer import DeliveryFailed, Publisher, message_key, producer_config
from tests.services.kafka.fatal import FallibleBroker

TOPIC = "sp.txn.ingested"


@pytest.fixture
def broker(tmp_path):
    with start_builtin_kafka(tmp_path, {TOPIC: 64}) as server:
        yield server


def test_records_are_keyed_by_customer_or_by_account():
    assert message_key("acme", "c", "a") == b"acme:c"
    assert message_key("acme", "c", "a", "account") == b"acme:a"
    assert message_key("acme", "c", "", "account") == b"acme:c"


def test_a_key_goes_to_the_partition_that_java_clients_choose(broker):
    settings = from_mapping(broker.env)
    publisher = Publisher(settings)
    publisher.publish(b"acct-1", b"{}")
    publisher.flush()
    assert [p for p, end in Admin(settings).end_offsets(TOPIC, range(64)).items() if end] == [62]


@pytest.mark.slow
def test_an_unconfirmed_record_fails_the_flush_and_a_dead_broker_is_named(broker):
    settings = from_mapping(broker.env)
    publisher = Publisher(settings, timeout_s=4)  # enough for the first record, on a busy machine
    publisher.publish(b"k", b"{}")
    publisher.flush()
    broker.stop()
    publisher.publish(b"k", b"{}")
    with pytest.raises(DeliveryFailed, match="did not confirm 1 records"):
        publisher.flush()
    with pytest.raises(KafkaUnavailable, match=broker.brokers):
        Publisher(settings, timeout_s=0.3)


def test_a_publisher_works_again_after_a_fatal_error():
    with closing(FallibleBroker(TOPIC)) as broker:
        settings = from_mapping(broker.env)
        publisher = Publisher(settings)
        broker.lose_sequence()
        publisher.publish(b"k", b"lost")
        with pytest.raises(DeliveryFailed):
            publisher.flush()
        publisher.publish(b"k", b"sent again")
        publisher.flush()
        assert Admin(settings).end_offsets(TOPIC, [0]) == {0: 1}


def test_the_builtin_broker_is_never_overrun(broker, monkeypatch):
    monkeypatch.setattr(pacing, "_PATIENCE_S", 0.2)
    settings, rng = from_mapping(broker.env), random.Random(0)
    admin = Admin(settings)

    def fill():
        publisher = Publisher(settings)
        with pytest.raises(UserError, match="stream role is not reading"):
            for _ in range(1000):
                publisher.publish(b"acct-1", rng.randbytes(10_000))
        return admin.end_offsets(TOPIC, [62])[62]

    end = fill()
    assert fill() == end
    assert admin.first_offsets(TOPIC, [62]) == {62: 0}
    with closing(Consumer(consumer_config(settings, settings.stream_group))) as reader:
        reader.commit(offsets=[TopicPartition(TOPIC, 62, end)], asynchronous=False)
    assert fill() > end
    assert admin.first_offsets(TOPIC, [62])[62] <= end


@pytest.mark.kafka
def test_a_missing_topic_names_the_remedy(stack):
    with pytest.raises(TopicMissing, match="speculapro migrate"):
        Publisher(stack.settings, "no-such-topic")


def test_the_client_accepts_the_tls_and_sasl_settings(broker):
    sasl = {"MECHANISM": "scram-sha-512", "USERNAME": "u", "PASSWORD": "p"}
    env = (
        broker.env | {"SP_KAFKA_TLS": "true"} | {f"SP_KAFKA_SASL_{key}": value for key, value in sasl.items()}
    )
    config = producer_config(from_mapping(env))
    assert (config["security.protocol"], config["sasl.mechanism"]) == ("sasl_ssl", "SCRAM-SHA-512")
    assert Producer(config).flush(0) == 0
