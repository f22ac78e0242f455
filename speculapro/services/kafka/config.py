"""The librdkafka properties that every client shares."""

import logging
from typing import Any

from speculapro.base.settings import Settings

# Without a logger librdkafka writes to standard error in a form of its own.
_logger = logging.getLogger("kafka")
_logger.addHandler(logging.NullHandler())
# A failed connection reaches its client as an error too, and is reported from there.
_logger.addFilter(lambda record: not record.getMessage().startswith("FAIL "))


def client_config(settings: Settings) -> dict[str, Any]:
    settings.require("SP_KAFKA_BROKERS")
    kafka = settings.kafka
    transport = "ssl" if kafka.tls else "plaintext"
    optional = {
        "ssl.ca.location": kafka.tls_ca_file,
        "ssl.certificate.location": kafka.tls_cert_file,
        "ssl.key.location": kafka.tls_key_file,
        "sasl.mechanism": kafka.sasl_mechanism,
        "sasl.username": kafka.sasl_username,
        "sasl.password": kafka.sasl_password,
    }
    return {
        "bootstrap.servers": kafka.brokers,
        "client.id": "speculapro",
        "security.protocol": f"sasl_{transport}" if kafka.sasl_mechanism else transport,
        "socket.keepalive.enable": True,
        "reconnect.backoff.max.ms": 2000,
        "allow.auto.create.topics": False,
        "enable.metrics.push": False,
        "logger": _logger,
    } | {name: value for name, value in optional.items() if value}


def consumer_config(settings: Settings, group: str) -> dict[str, Any]:
    config = client_config(settings) | {
        "group.id": group,
        "group.protocol": settings.kafka.group_protocol,
        "enable.auto.commit": False,
        "enable.auto.offset.store": False,
        "auto.offset.reset": "earliest",
        # The defaults hold 80 MB a worker, and starve it for a second each time the queue fills.
        "queued.max.messages.kbytes": 8192,
        "fetch.max.bytes": 4 * 1024 * 1024,
        "max.partition.fetch.bytes": 256 * 1024,
        "fetch.queue.backoff.ms": 10,
        # Or the broker would answer a fetch for each single record.
        "fetch.min.bytes": 64 * 1024,
        "fetch.wait.max.ms": 250 if group == settings.persist_group else round(settings.gather_s * 500),
    }
    if settings.kafka.group_protocol == "classic":
        session_ms = int(settings.kafka.session_timeout_s * 1000)
        config |= {
            "partition.assignment.strategy": "cooperative-sticky",
            "session.timeout.ms": session_ms,
            "heartbeat.interval.ms": min(1000, session_ms // 10),
        }
    return config
