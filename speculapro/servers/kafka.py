"""A private Kafka broker on loopback: the one built into librdkafka, or Apache Kafka."""

import base64
import shutil
import signal
import sys
import uuid
from collections.abc import Mapping
from pathlib import Path

from speculapro.base.errors import Unavailable
from speculapro.servers import programs
from speculapro.servers.process import HOST, Launch, free_port
from speculapro.servers.server import Manifest, Server, unused

APACHE_VERSION = "4.3.1"
JAVA_VERSION = r"(?m)^\w+ (\d+)"  # not always the first line: JAVA_TOOL_OPTIONS is announced before it
_POM = f"""<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>speculapro</groupId><artifactId>broker</artifactId><version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId>
      <version>{APACHE_VERSION}</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version>
    </dependency>
  </dependencies>
</project>
"""
_COPY_JARS = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"


class KafkaServer(Server):
    name = "kafka"

    @property
    def brokers(self) -> str:
        return self.env["SP_KAFKA_BROKERS"]

    def stop(self) -> None:
        if self.kind == "builtin" and self.pids:
            self._tell(signal.SIGUSR1, "closed")  # its records are in its memory, so it only hangs up
        else:
            super().stop()

    def _finish_starting(self) -> None:
        if self.kind == "builtin":
            self._tell(signal.SIGUSR2, "listening")

    def _tell(self, number: signal.Signals, answer: str) -> None:
        broker = self.processes[0]
        broker.skip_log()
        broker.send(number)
        broker.wait_for_log(answer)


def start_builtin_kafka(directory: Path, topics: Mapping[str, int], *, tied: bool = True) -> KafkaServer:
    """It takes no requests to create topics: `topics` gives partitions by name, and any other gets 4."""
    directory.mkdir(parents=True, exist_ok=True)
    port = free_port()
    argv = [sys.executable, "-m", "speculapro.servers.builtin_broker", str(port)]
    argv += [f"{topic}={partitions}" for topic, partitions in topics.items()]
    launch = Launch(name="kafka", argv=argv, cwd="/", ready_text="started")
    manifest = Manifest("builtin", {"SP_KAFKA_BROKERS": f"{HOST}:{port}"}, [launch])
    unused(directory / "kafka")
    return KafkaServer(directory.absolute(), manifest, tied=tied).start_new()


def start_apache_kafka(
    directory: Path, *, tied: bool = True, properties: Mapping[str, object] | None = None
) -> KafkaServer:
    """`properties` add to the broker's own, or replace them."""
    directory = directory.absolute()
    java = programs.on_path("java", JAVA_VERSION, 17)
    if not java:
        raise Unavailable(
            "Apache Kafka needs Java 17 or later on PATH; install it, or use the built-in broker"
        )
    jars = programs.cached(f"kafka-{APACHE_VERSION}", "Apache Kafka", _download) / "libs" / "*"
    home, port = unused(directory / "kafka"), free_port()
    jvm = [str(java), "-Xmx768m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-cp", str(jars)]

    def format_storage() -> None:
        home.mkdir(mode=0o700)
        (home / "server.properties").write_text(_properties(port, free_port(), properties or {}))
        cluster_id = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        options = ["--standalone", f"--cluster-id={cluster_id}", "--config=server.properties"]
        programs.run([*jvm, "kafka.tools.StorageTool", "format", *options], "cannot set up Kafka", cwd=home)

    argv = [*jvm, "kafka.Kafka", "server.properties"]
    launch = Launch(name="kafka", argv=argv, cwd=str(home), ready_text="Kafka Server started")
    manifest = Manifest("apache", {"SP_KAFKA_BROKERS": f"{HOST}:{port}"}, [launch])
    return KafkaServer(directory, manifest, tied=tied).start_new(format_storage)


def _download(folder: Path) -> None:
    maven = shutil.which("mvn")
    if not maven:
        raise Unavailable(
            "downloading Apache Kafka needs mvn on PATH; install Maven, or use the built-in broker"
        )
    (folder / "pom.xml").write_text(_POM)
    argv = [maven, "-B", "-q", _COPY_JARS, "-DincludeScope=runtime", "-DoutputDirectory=libs"]
    programs.run(argv, "cannot download Apache Kafka", cwd=folder)


def _properties(port: int, controller_port: int, extra: Mapping[str, object]) -> str:
    listeners = f"PLAINTEXT://{HOST}:{port},CONTROLLER://{HOST}:{controller_port}"
    properties = {
        "process.roles": "broker,controller",
        "node.id": 1,
        "controller.quorum.bootstrap.servers": f"{HOST}:{controller_port}",
        "listeners": listeners,
        "advertised.listeners": listeners,
        "controller.listener.names": "CONTROLLER",
        "log.dirs": "data",
        "auto.create.topics.enable": "false",
        "offsets.topic.replication.factor": 1,
        "offsets.topic.num.partitions": 1,
        "transaction.state.log.replication.factor": 1,
        "transaction.state.log.min.isr": 1,
        "log.cleaner.dedupe.buffer.size": 8 << 20,
        # One host has no network to ride out, so groups may form and notice a death quickly.
        "group.initial.rebalance.delay.ms": 0,
        "group.min.session.timeout.ms": 1000,
        "group.consumer.min.heartbeat.interval.ms": 300,
        "group.consumer.heartbeat.interval.ms": 300,
        "group.consumer.min.session.timeout.ms": 6000,
        "group.consumer.session.timeout.ms": 6000,
        **extra,
    }
    return "".join(f"{key}={value}\n" for key, value in properties.items())
