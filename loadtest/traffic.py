"""Sends the workload to Kafka, as a backlog or at a fixed rate."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice

import numpy as np
from confluent_kafka import KafkaError, Message, Producer, murmur2

from loadtest.messages import customer_reference, payloads
from loadtest.workload import Column, Table, Workload
from speculapro.base.errors import UserError
from speculapro.base.settings import Settings
from speculapro.services.kafka.admin import Topic
from speculapro.services.kafka.producer import message_key, producer_config

_TIMEOUT_S = 600
_TICK_S = 0.005
_PREPARED_RECORDS = 200_000


class Traffic:
    """The records of `table` from the end of the history on. The topic is new, and this its only writer."""

    def __init__(
        self, settings: Settings, topic: Topic, workload: Workload, table: Table, tenants: Sequence[str]
    ) -> None:
        self._settings, self._topic, self._workload, self._tenants = settings, topic, workload, tenants
        self._customers = table.customer
        self._keys = [
            message_key(tenants[customer % len(tenants)], customer_reference(customer))
            for customer in range(workload.customers)
        ]
        self._partitions = [murmur2(key, topic.partitions) for key in self._keys]
        self._failure = ""

    def places(self, start: int, stop: int) -> tuple[Column, Column]:
        """The partition and the offset of each of these records."""
        partitions = np.array(self._partitions)[self._customers[self._workload.history : stop]]
        offsets = np.empty_like(partitions)
        for partition in range(self._topic.partitions):
            rows = np.flatnonzero(partitions == partition)
            offsets[rows] = np.arange(len(rows))
        return partitions[start - stop :], offsets[start - stop :]

    def send(self, start: int, stop: int) -> None:
        producer = self._producer()
        for customer, payload in self._records(start, stop):
            self._produce(producer, customer, payload)
        self._flush(producer)

    @contextmanager
    def backlog(self, start: int, stop: int) -> Iterator[None]:
        """Write the records in a Kafka transaction, so that all appear at once when the block ends."""
        transaction = {"transactional.id": self._topic.name, "transaction.timeout.ms": _TIMEOUT_S * 1000}
        producer = self._producer(**transaction)
        producer.init_transactions(_TIMEOUT_S)
        producer.begin_transaction()
        for customer, payload in self._records(start, stop):
            self._produce(producer, customer, payload)
        self._flush(producer)
        yield
        producer.commit_transaction(_TIMEOUT_S)

    def pace(self, start: int, stop: int, rate: int, linger_ms: int) -> Column:
        """Send on a fixed schedule, whatever the workers do. Returns when each record was due."""
        producer = self._producer(**{"linger.ms": linger_ms})
        producer.list_topics(self._topic.name, timeout=30)
        records = self._records(start, stop)
        prepared = list(islice(records, _PREPARED_RECORDS))
        began = time.monotonic() + 0.5  # by then the producer has its connection and its ID
        for sent, (customer, payload) in enumerate(chain(prepared, records)):
            while (early_s := began + sent / rate - time.monotonic()) > 0:
                producer.poll(0)
                time.sleep(max(early_s, _TICK_S))
            self._produce(producer, customer, payload)
        self._flush(producer)
        return began + np.arange(stop - start) / rate

    def _records(self, start: int, stop: int) -> Iterator[tuple[int, bytes]]:
        messages = payloads(self._workload, start, stop, self._tenants)
        return zip(map(int, self._customers[start:stop]), messages, strict=True)

    def _producer(self, **extra: object) -> Producer:
        reports = {"delivery.report.only.error": True, "on_delivery": self._note}
        return Producer(producer_config(self._settings, _TIMEOUT_S) | reports | extra)

    def _produce(self, producer: Producer, customer: int, payload: bytes) -> None:
        while True:
            try:
                return producer.produce(
                    self._topic.name, payload, self._keys[customer], self._partitions[customer]
                )
            except BufferError:
                producer.poll(0.01)

    def _flush(self, producer: Producer) -> None:
        if producer.flush(_TIMEOUT_S) or self._failure:
            raise UserError(f"Kafka did not take every record: {self._failure or 'timed out'}")

    def _note(self, error: KafkaError | None, message: Message) -> None:
        if error is not None:
            self._failure = error.str()
