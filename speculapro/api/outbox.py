"""Publishes records without blocking the event loop."""

import asyncio
import threading
from collections.abc import Sequence

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from speculapro.kafka.admin import Admin
from speculapro.kafka.pacing import Pacer
from speculapro.kafka.producer import producer_config
from speculapro.settings import Settings

_DELIVERY_TIMEOUT_S = 10.0

Keyed = tuple[bytes, bytes]  # a message's key and value


class Outbox:
    def __init__(self, settings: Settings) -> None:
        admin = Admin(settings)
        topic = admin.topic(settings.topic)
        self._topic = topic.name
        self._pacer = Pacer(settings, admin, topic) if admin.cluster().is_builtin else None
        self._pacing = asyncio.Lock()
        self._producer = Producer(producer_config(settings, _DELIVERY_TIMEOUT_S) | {"linger.ms": 0})
        self._producer.list_topics(topic.name, timeout=10)  # or the first decision would wait for this
        self._closing = threading.Event()
        self._reporter = threading.Thread(target=self._report_deliveries, daemon=True)
        self._reporter.start()

    def send(self, messages: Sequence[Keyed]) -> asyncio.Future[str]:
        """The result is empty once Kafka has all of them, else the failure; some may then have arrived."""
        loop = asyncio.get_running_loop()
        done: asyncio.Future[str] = loop.create_future()
        errors: list[str] = []

        def settle(failure: str) -> None:
            if not done.done():
                done.set_result(failure)

        def on_delivery(error: KafkaError | None, message: Message) -> None:
            errors.append("" if error is None else error.str() or error.name())
            if len(errors) == len(messages):
                loop.call_soon_threadsafe(settle, max(errors))

        try:
            for key, value in messages:
                self._producer.produce(self._topic, value, key, on_delivery=on_delivery)
        except (BufferError, KafkaException) as error:
            settle(repr(error))
        if not messages:
            settle("")
        return done

    async def make_room(self, messages: Sequence[Keyed]) -> None:
        """The built-in broker drops what it has no room for, so bulk senders wait for its readers."""
        if self._pacer:
            async with self._pacing:
                if sum(self._pacer.is_due(key, len(value)) for key, value in messages):
                    await asyncio.to_thread(self._pacer.wait_for_room)

    def close(self) -> None:
        self._closing.set()
        self._reporter.join()
        self._producer.flush(_DELIVERY_TIMEOUT_S)

    def _report_deliveries(self) -> None:
        while not self._closing.is_set():
            self._producer.poll(0.2)
