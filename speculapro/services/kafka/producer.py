"""Publishing records so that none is lost or reordered."""

from contextlib import suppress
from typing import NoReturn

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from speculapro.base.errors import Unavailable
from speculapro.base.settings import Settings
from speculapro.services.kafka.admin import Admin
from speculapro.services.kafka.config import client_config
from speculapro.services.kafka.pacing import Pacer

Headers = list[tuple[str, str | bytes | None]]
# What `poll` and `flush` raise after a fatal error. The client loses its own exception if it also logs.
FATAL_ERRORS = (KafkaException, SystemError)
# Says that an old record is part of a file, and not a late one among live traffic.
REPLAY_HEADER = ("replay", b"1")


class DeliveryFailed(Unavailable):
    """Kafka did not confirm some records."""


def message_key(
    tenant: str, customer: str, account: str | None = "", partition_by: str = "customer"
) -> bytes:
    """The key that keeps one customer's records, or one account's, in order."""
    return f"{tenant}:{account if partition_by == 'account' and account else customer}".encode()


def producer_config(settings: Settings, timeout_s: float = 30.0) -> dict[str, object]:
    return client_config(settings) | {
        "partitioner": "murmur2_random",  # as Java and Go clients; librdkafka's default differs
        "enable.idempotence": True,
        "compression.type": "lz4",
        "linger.ms": 100,  # librdkafka sends a request for each partition, so small batches are dear
        "queue.buffering.max.kbytes": 32 * 1024,
        "message.timeout.ms": int(timeout_s * 1000),
    }


def is_fatal(error: Exception) -> bool:
    """Whether the producer that raised this will refuse everything from now on."""
    if isinstance(error, KafkaException):
        return bool(error.args[0].fatal() or error.args[0].code() == KafkaError._FATAL)
    return isinstance(error, SystemError)


def abandon(producer: Producer) -> None:
    """Report every record that it still holds as failed.

    A producer is given up after a time-out as well as a fatal error: one that was told of a partition
    without a leader may never learn the next (librdkafka 2.16), and time-outs are the only sign.
    """
    with suppress(*FATAL_ERRORS):
        producer.purge()
    with suppress(*FATAL_ERRORS):
        producer.flush(1)


class Publisher:
    """Sends to the records' topic, or another. Every method may block."""

    def __init__(self, settings: Settings, topic: str | None = None, *, timeout_s: float = 30.0) -> None:
        admin = Admin(settings, min(timeout_s, 10.0))
        self._topic = admin.topic(topic or settings.topic)
        self._timeout_s = timeout_s
        self._failed = 0
        self._reason = ""
        config = producer_config(settings, timeout_s)
        self._config = config | {"delivery.report.only.error": True, "on_delivery": self._note}
        self._producer = Producer(self._config)
        paced = self._topic.name == settings.topic and admin.cluster().is_builtin
        self._pacer = Pacer(settings, admin, self._topic) if paced else None

    def publish(self, key: bytes | None, value: bytes | None, headers: Headers | None = None) -> None:
        """Queue a record. It is safe only once `flush` has returned."""
        if self._pacer and self._pacer.is_due(key or b"", len(value or b"")):
            self.flush()
            self._pacer.wait_for_room()
        try:
            while True:
                try:
                    return self._producer.produce(self._topic.name, value, key, headers=headers or [])
                except BufferError:
                    self._producer.poll(0.05)
                    self._raise_failures()
        except FATAL_ERRORS as error:
            self._refused(error)

    def flush(self) -> None:
        """Wait until Kafka has everything published so far."""
        try:
            if unsent := self._producer.flush(self._timeout_s + 5):
                self._failed, self._reason = self._failed + unsent, "timed out"
        except FATAL_ERRORS as error:
            self._refused(error)
        self._raise_failures()

    def _refused(self, error: Exception) -> NoReturn:
        if is_fatal(error):
            self._start_again()
        reason = error.args[0].str() if isinstance(error, KafkaException) else self._reason or "a fatal error"
        raise DeliveryFailed(f"Kafka refused a record: {reason}") from None

    def _start_again(self) -> None:
        abandon(self._producer)
        self._producer, self._failed = Producer(self._config), 0

    def _note(self, error: KafkaError | None, message: Message) -> None:
        if error is not None:
            self._failed, self._reason = self._failed + 1, error.str()

    def _raise_failures(self) -> None:
        failed, reason = self._failed, self._reason
        if failed:
            self._start_again()
            raise DeliveryFailed(
                f"Kafka did not confirm {failed} records ({reason}); check the brokers and send again"
            )
