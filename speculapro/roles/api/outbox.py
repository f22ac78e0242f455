"""Publishes records without blocking the event loop."""

import asyncio
import threading
from collections.abc import Sequence
from contextlib import suppress

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from speculapro.base.settings import Settings
from speculapro.base.telemetry import log
from speculapro.services.kafka.admin import Admin, KafkaUnavailable
from speculapro.services.kafka.pacing import Pacer
from speculapro.services.kafka.producer import FATAL_ERRORS, abandon, is_fatal, producer_config

_DELIVERY_TIMEOUT_S = 10.0

Keyed = tuple[bytes, bytes]  # a message's key and value


class Outbox:
    def __init__(self, settings: Settings) -> None:
        admin = self._admin = Admin(settings)
        topic = self.topic = admin.topic(settings.topic)
        self._topic = topic.name
        self._pacer = Pacer(settings, admin, topic) if admin.cluster().is_builtin else None
        self._pacing = asyncio.Lock()
        self._config = producer_config(settings, _DELIVERY_TIMEOUT_S) | {"linger.ms": 0}
        self._producer = Producer(self._config)
        self._failure = ""  # the latest, until Kafka has answered again
        self._producer.list_topics(topic.name, timeout=10)  # or the first decision would wait for this
        self._broken: Producer | None = None
        self._replacing = threading.Lock()  # nobody would report on a record given to an abandoned producer
        self._closing = threading.Event()
        self._reporter = threading.Thread(target=self._report_deliveries, daemon=True)
        self._reporter.start()

    def send(self, messages: Sequence[Keyed]) -> asyncio.Future[str]:
        """The result is empty once Kafka has all of them, else the failure; some may then have arrived."""
        loop = asyncio.get_running_loop()
        done: asyncio.Future[str] = loop.create_future()
        errors: list[str] = []

        def settle(failure: str) -> None:
            if messages:
                self._failure = failure
            if not done.done():
                done.set_result(failure)

        def on_delivery(error: KafkaError | None, message: Message) -> None:
            errors.append("" if error is None else error.str() or error.name())
            if error is not None and error.code() == KafkaError._MSG_TIMED_OUT:
                self._broken = producer
            if len(errors) == len(messages):
                loop.call_soon_threadsafe(settle, max(errors))

        try:
            with self._replacing:
                producer = self._producer
                for key, value in messages:
                    producer.produce(self._topic, value, key, on_delivery=on_delivery)
        except (BufferError, KafkaException) as error:
            if is_fatal(error):
                self._broken = producer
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

    async def check(self) -> None:
        """After a failed delivery, raises until Kafka answers again."""
        if failure := self._failure:
            try:
                await asyncio.to_thread(self._producer.list_topics, self._topic, 2)
            except KafkaException:
                raise KafkaUnavailable(f"Kafka: {failure}") from None
            self._failure = ""

    async def follow_topic(self) -> None:
        """A topic that is deleted and created again has another identity."""
        self.topic = await asyncio.to_thread(self._admin.topic, self._topic)

    def close(self) -> None:
        self._closing.set()
        self._reporter.join()
        with suppress(*FATAL_ERRORS):
            self._producer.flush(_DELIVERY_TIMEOUT_S)

    def _report_deliveries(self) -> None:
        while not self._closing.is_set():
            producer = self._producer
            try:
                producer.poll(0.2)
            except FATAL_ERRORS:
                self._broken = producer
            if self._broken is producer:
                log.error("api: the Kafka producer had a fatal error or a time-out, starting another")
                with self._replacing:
                    self._producer = Producer(self._config)
                abandon(producer)
                self._broken = None
                self._closing.wait(0.1)  # in case the next one fails at once
