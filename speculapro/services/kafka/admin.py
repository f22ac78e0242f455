"""Questions to the cluster about topics and offsets, and the creation of topics."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import TypeVar

from confluent_kafka import (
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import (  # type: ignore[attr-defined]
    AclOperation,
    AdminClient,
    ConfigResource,
    NewTopic,
    OffsetSpec,
    ResourceType,
)

from speculapro.base.errors import ConfigError, Unavailable
from speculapro.base.settings import Settings
from speculapro.services.kafka.config import client_config

_REFUSALS = (
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
)
# What a broker answers for a moment after a restart or an election. The client does not retry these.
_MOVING = (
    KafkaError.COORDINATOR_LOAD_IN_PROGRESS,
    KafkaError.COORDINATOR_NOT_AVAILABLE,
    KafkaError.NOT_COORDINATOR,
    KafkaError.LEADER_NOT_AVAILABLE,
    KafkaError.NOT_LEADER_FOR_PARTITION,
    KafkaError.FENCED_LEADER_EPOCH,
    KafkaError.UNKNOWN_LEADER_EPOCH,
    KafkaError.OFFSET_NOT_AVAILABLE,
)
T = TypeVar("T")


class KafkaUnavailable(Unavailable):
    """The cluster did not answer, or refused the request."""


class KafkaRefused(KafkaUnavailable):
    """The login lacks an ACL."""


class TopicMissing(Unavailable):
    pass


@dataclass(frozen=True)
class Topic:
    name: str
    identity: str  # differs for a topic deleted and created again under the same name
    partitions: int
    replicas: int


@dataclass(frozen=True)
class Cluster:
    id: str
    brokers: int

    @property
    def is_builtin(self) -> bool:
        return self.id.startswith("mockCluster")


class Admin:
    def __init__(self, settings: Settings, timeout_s: float = 10.0) -> None:
        self.settings = settings
        self._timeout_s = timeout_s
        self._last_error = ""
        config = client_config(settings)
        config["error_cb"] = self._remember
        try:
            self._client = AdminClient(config)
        except KafkaException as error:
            raise ConfigError(f"config: SP_KAFKA_*: {error.args[0].str()}") from None

    def cluster(self) -> Cluster:
        with self._explained():
            metadata = self._client.list_topics(self.settings.topic, timeout=self._timeout_s)
        return Cluster(metadata.cluster_id or "", len(metadata.brokers))

    def topic(self, name: str) -> Topic:
        with self._explained(name):
            asked = self._client.describe_topics(TopicCollection([name]), request_timeout=self._timeout_s)
            found = asked[name].result()
        replicas = min(len(partition.replicas) for partition in found.partitions)
        return Topic(name, str(found.topic_id), len(found.partitions), replicas)

    def first_offsets(self, topic: str, partitions: Iterable[int]) -> dict[int, int]:
        first: OffsetSpec = OffsetSpec.earliest()  # type: ignore[no-untyped-call]
        return self._offsets(topic, dict.fromkeys(partitions, first))

    def end_offsets(self, topic: str, partitions: Iterable[int]) -> dict[int, int]:
        """As far as a consumer can read, which is not past a transaction that is still open."""
        end: OffsetSpec = OffsetSpec.latest()  # type: ignore[no-untyped-call]
        return self._offsets(topic, dict.fromkeys(partitions, end))

    def offset_at(self, topic: str, partition: int, timestamp_ms: int) -> int:
        """The first offset with this timestamp or a later one; negative if there is none."""
        return self.offsets_at(topic, {partition: timestamp_ms})[partition]

    def offsets_at(self, topic: str, timestamps_ms: Mapping[int, int]) -> dict[int, int]:
        return self._offsets(topic, {n: OffsetSpec.for_timestamp(at) for n, at in timestamps_ms.items()})

    def group_offsets(self, group: str, topic: Topic) -> dict[int, int]:
        """Of the partitions for which the group has committed one."""
        places = [TopicPartition(topic.name, number) for number in range(topic.partitions)]
        # A consumer that never joins asks, because the admin client's own request crashes the process
        # if the group's coordinator has moved (librdkafka 2.16).
        config = client_config(self.settings) | {"group.id": group, "enable.auto.commit": False}
        with closing(Consumer(config)) as consumer:
            found = self._once_settled(
                lambda: consumer.committed(places, self._timeout_s), topic.name, f"Describe on group {group}"
            )
        return {place.partition: place.offset for place in found if place.offset >= 0}

    def topic_rights(self, name: str) -> set[str] | None:
        """The operations, such as READ, that this login may do. None if the broker does not say."""
        with self._explained(name, f"Read on topic {name}"):
            asked = self._client.describe_topics(
                TopicCollection([name]), include_authorized_operations=True, request_timeout=self._timeout_s
            )
            return _names(asked[name].result().authorized_operations)

    def group_rights(self, group: str) -> set[str] | None:
        def ask() -> set[str] | None:
            asked = self._client.describe_consumer_groups(
                [group], include_authorized_operations=True, request_timeout=self._timeout_s
            )
            return _names(asked[group].result().authorized_operations)

        return self._once_settled(ask, needs=f"Read on group {group}")

    def retention_ms(self, topic: str) -> int:
        """How long the topic keeps records; -1 is for ever."""
        return int(self.topic_config(topic)["retention.ms"])

    def topic_config(self, topic: str) -> dict[str, str]:
        """The built-in broker never answers this."""
        resource = ConfigResource(ResourceType.TOPIC, topic)
        with self._explained(topic, f"DescribeConfigs on topic {topic}"):
            config = self._client.describe_configs([resource], request_timeout=self._timeout_s)
            return {name: entry.value or "" for name, entry in config[resource].result().items()}

    def create_topic(self, name: str, partitions: int, replicas: int, retention_ms: int) -> None:
        config = {
            "retention.ms": str(retention_ms),
            "cleanup.policy": "delete",
            "min.insync.replicas": str(max(1, replicas - 1)),
            # The timestamp is the record's receipt time, which no producer's clock should decide.
            "message.timestamp.type": "LogAppendTime",
        }
        new = NewTopic(name, num_partitions=partitions, replication_factor=replicas, config=config)
        with self._explained(needs=f"Create on topic {name}"):
            try:
                self._client.create_topics([new], request_timeout=max(30.0, self._timeout_s))[name].result()
            except KafkaException as error:
                if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                    raise

    def _offsets(self, topic: str, specs: Mapping[int, OffsetSpec]) -> dict[int, int]:
        wanted = {TopicPartition(topic, partition): spec for partition, spec in specs.items()}
        if not wanted:
            return {}

        def ask() -> dict[int, int]:
            answers = self._client.list_offsets(
                wanted, isolation_level=IsolationLevel.READ_COMMITTED, request_timeout=self._timeout_s
            )
            return {place.partition: answer.result().offset for place, answer in answers.items()}

        return self._once_settled(ask, topic)

    def _once_settled(self, ask: Callable[[], T], topic: str = "", needs: str = "") -> T:
        deadline = time.monotonic() + self._timeout_s
        with self._explained(topic, needs):
            while True:
                try:
                    return ask()
                except KafkaException as error:
                    if error.args[0].code() not in _MOVING or time.monotonic() > deadline:
                        raise
                time.sleep(0.1)

    def _remember(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._last_error = error.str()

    @contextmanager
    def _explained(self, topic: str = "", needs: str = "") -> Iterator[None]:
        """`needs` is the ACL that the request takes, if not Describe on the topic."""
        self._client.poll(0)
        self._last_error = ""
        try:
            yield
        except KafkaException as failure:
            error = failure.args[0]
            if topic and error.code() in (KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError._UNKNOWN_TOPIC):
                raise TopicMissing(f"Kafka has no topic {topic}; run `speculapro migrate`") from None
            if error.code() in _REFUSALS:
                raise refusal(needs or f"Describe on topic {topic or self.settings.topic}") from None
            self._client.poll(0)  # delivers the connection's own error, which says more than "timed out"
            raise KafkaUnavailable(
                f"Kafka at {self.settings.kafka.brokers}: {self._last_error or error.str()}; "
                "check that it is running, and the SP_KAFKA_* settings"
            ) from None


def refusal(acl: str) -> KafkaRefused:
    return KafkaRefused(
        f"the Kafka login lacks an ACL; grant it {acl} (docs/how-to/topics.md lists them all)"
    )


def _names(operations: Iterable[AclOperation] | None) -> set[str] | None:
    return None if operations is None else {operation.name for operation in operations}
