"""Runs a new broker in, since a JVM takes a while to reach the speed at which it runs in production."""

import time
from contextlib import closing

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from speculapro.kafka.config import client_config, consumer_config
from speculapro.kafka.producer import producer_config
from speculapro.settings import Settings

_TOPIC = "sp.loadtest.warm-up"
_PARTITIONS = 16


def warm_up(settings: Settings, seconds: float) -> None:
    """Many small requests of the kinds that the scenarios make."""
    admin = AdminClient(client_config(settings))
    admin.create_topics([NewTopic(_TOPIC, _PARTITIONS, 1)])[_TOPIC].result()
    producer = Producer(producer_config(settings) | {"linger.ms": 0})
    with closing(Consumer(consumer_config(settings, _TOPIC) | {"fetch.wait.max.ms": 2})) as consumer:
        consumer.assign([TopicPartition(_TOPIC, number, OFFSET_BEGINNING) for number in range(_PARTITIONS)])
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            for number in range(3 * _PARTITIONS):
                producer.produce(_TOPIC, b"warm" * 80, b"key", number % _PARTITIONS)
            producer.flush(30)
            if consumer.consume(1000, 0):
                consumer.commit(offsets=[TopicPartition(_TOPIC, number, 1) for number in range(_PARTITIONS)])
    admin.delete_topics([_TOPIC])[_TOPIC].result()
