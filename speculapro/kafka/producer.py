"""Publishing records so that none is lost or reordered."""

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from speculapro.errors import UserError
from speculapro.kafka.admin import Admin
from speculapro.kafka.config import client_config
from speculapro.kafka.pacing import Pacer
from speculapro.settings import Settings

Headers = list[tuple[str, str | bytes | None]]


class DeliveryFailed(UserError):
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


class Publisher:
    """Sends to the records' topic, or another. Every method may block."""

    def __init__(self, settings: Settings, topic: str | None = None, *, timeout_s: float = 30.0) -> None:
        admin = Admin(settings, min(timeout_s, 10.0))
        self._topic = admin.topic(topic or settings.topic)
        self._timeout_s = timeout_s
        self._failed = 0
        self._reason = ""
        config = producer_config(settings, timeout_s)
        self._producer = Producer(config | {"delivery.report.only.error": True, "on_delivery": self._note})
        paced = self._topic.name == settings.topic and admin.cluster().is_builtin
        self._pacer = Pacer(settings, admin, self._topic) if paced else None

    def publish(self, key: bytes | None, value: bytes | None, headers: Headers | None = None) -> None:
        """Queue a record. It is safe only once `flush` has returned."""
        if self._pacer and self._pacer.is_due(key or b"", len(value or b"")):
            self.flush()
            self._pacer.wait_for_room()
        while True:
            try:
                return self._producer.produce(self._topic.name, value, key, headers=headers or [])
            except BufferError:
                self._producer.poll(0.05)
                self._raise_failures()
            except KafkaException as error:
                raise DeliveryFailed(f"Kafka refused a record: {error.args[0].str()}") from None

    def flush(self) -> None:
        """Wait until Kafka has everything published so far."""
        if unsent := self._producer.flush(self._timeout_s + 5):
            self._failed, self._reason = self._failed + unsent, "timed out"
        self._raise_failures()

    def _note(self, error: KafkaError | None, message: Message) -> None:
        if error is not None:
            self._failed, self._reason = self._failed + 1, error.str()

    def _raise_failures(self) -> None:
        failed, self._failed = self._failed, 0
        if failed:
            raise DeliveryFailed(
                f"Kafka did not confirm {failed} records ({self._reason}); check the brokers and send again"
            )
