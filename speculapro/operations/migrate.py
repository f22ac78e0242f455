"""Brings the schema, the roles and the topics into being. Safe to repeat."""

import asyncio
import time
from dataclasses import dataclass

from speculapro.base.errors import UserError
from speculapro.base.settings import Settings
from speculapro.consumer.topic_guard import refuse_compacted
from speculapro.services.kafka.admin import Admin, KafkaRefused, Topic, TopicMissing
from speculapro.services.postgres import migrate as schema
from speculapro.services.postgres.connect import connect

PARTITIONS = 64
DEAD_LETTER_PARTITIONS = 4
RETENTION_S = 7 * 86400
DEAD_LETTER_RETENTION_S = 30 * 86400
_MAX_DEFAULT_REPLICAS = 3
_APPEAR_WITHIN_S = 30.0


@dataclass(frozen=True)
class TopicOptions:
    """How to create a topic. None is the default. An existing topic is never altered."""

    partitions: int | None = None
    replication: int | None = None
    retention_s: float | None = None


_DEFAULT_OPTIONS = TopicOptions()


async def migrate(settings: Settings, options: TopicOptions = _DEFAULT_OPTIONS) -> list[str]:
    """Returns a line for each thing done, or left as it was against the options."""
    settings.require("SP_KAFKA_BROKERS", *([] if settings.db_admin_url else ["SP_DB_URL"]))
    async with await connect(settings.db_admin_url) as conn:
        notes = [f"applied migration {name}" for name in await schema.migrate(conn)]
        if settings.hash_key:
            await schema.check_hash_key(conn, settings.hash_key)
    return notes + await asyncio.to_thread(create_topics, settings, options)


def create_topics(settings: Settings, options: TopicOptions = _DEFAULT_OPTIONS) -> list[str]:
    admin = Admin(settings)
    cluster = admin.cluster()
    replicas = options.replication or min(_MAX_DEFAULT_REPLICAS, cluster.brokers)
    retention_s = options.retention_s or RETENTION_S
    wanted = {
        settings.topic: (options.partitions or PARTITIONS, retention_s),
        settings.dead_letter_topic: (DEAD_LETTER_PARTITIONS, max(retention_s, DEAD_LETTER_RETENTION_S)),
    }
    if settings.alerts_topic:
        wanted[settings.alerts_topic] = wanted[settings.dead_letter_topic]
    notes = []
    for name, (partitions, keep_s) in wanted.items():
        try:
            topic = admin.topic(name)
        except TopicMissing:
            if cluster.is_builtin:
                raise TopicMissing(
                    f"the built-in broker cannot create {name}; use `speculapro dev up --kafka apache`"
                ) from None
            admin.create_topic(name, partitions, replicas, int(keep_s * 1000))
            topic = _await_topic(admin, name)
            notes.append(f"created topic {name}: {topic.partitions} partitions, replication {topic.replicas}")
        else:
            if name != settings.alerts_topic and (unchecked := refuse_compacted(admin, name)):
                notes.append(unchecked)
            if name == settings.topic:
                notes += _differences(admin, topic, options, cluster.is_builtin)
    return notes


def _await_topic(admin: Admin, name: str) -> Topic:
    """Brokers learn of a new topic a moment after the controller has confirmed it."""
    deadline = time.monotonic() + _APPEAR_WITHIN_S
    while True:
        try:
            topic = admin.topic(name)
            admin.end_offsets(name, range(topic.partitions))
            return topic
        except UserError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.1)


def _differences(admin: Admin, topic: Topic, options: TopicOptions, builtin: bool) -> list[str]:
    kept = []
    if options.partitions not in (None, topic.partitions):
        kept.append(f"{topic.partitions} partitions")
    if options.replication not in (None, topic.replicas):
        kept.append(f"replication {topic.replicas}")
    if options.retention_s and (builtin or not _retains(admin, topic, options.retention_s)):
        kept.append("retention")
    return [f"topic {topic.name} exists and keeps its {what}; change it with Kafka's tools" for what in kept]


def _retains(admin: Admin, topic: Topic, retention_s: float) -> bool:
    try:
        return admin.retention_ms(topic.name) == int(retention_s * 1000)
    except KafkaRefused:
        return False
