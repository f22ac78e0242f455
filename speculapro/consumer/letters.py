"""A dead letter: the message as it came, with the reason and its first place in the headers."""

from contextlib import suppress
from datetime import datetime

import msgspec
from confluent_kafka import Message

from speculapro.consumer.batch import received_ms
from speculapro.records.normalise import clock_ms
from speculapro.records.wire import MAX_RECORD_BYTES, Unreadable
from speculapro.services.kafka.admin import Topic
from speculapro.services.kafka.producer import Headers
from speculapro.workspace.stored_records import EPOCH, MILLISECOND

CONFLICT = "conflict"
# A message that only just fitted its topic would not fit another with headers added, and would stop its
# partition. What is kept is still over the limit of a record, so a cut letter can never pass for one.
MAX_VALUE_BYTES = 2 * MAX_RECORD_BYTES
_MAX_KEY_BYTES = 4096
_MAX_TEXT_CHARS = 1000


class Letter(msgspec.Struct):
    id: str  # its partition and offset on the records' topic
    received_at: datetime
    tenant: str
    external_id: str
    reason: str
    error: str
    topic_id: str
    status: str = "unreadable"


class _Names(msgspec.Struct):
    tenant: str | int | None = None
    external_id: str | int | None = None


def compose(topic: Topic, message: Message, error: Unreadable) -> tuple[bytes | None, bytes, Headers]:
    """The key, value and headers to publish."""
    key, value = message.key(), message.value() or b""
    headers: Headers = [
        ("reason", error.kind),
        ("error", str(error)[:_MAX_TEXT_CHARS].encode(errors="replace")),
        ("topic", topic.name),
        ("topic_id", topic.identity),
        ("partition", str(message.partition())),
        ("offset", str(message.offset())),
        ("received_ms", str(received_ms(message, clock_ms()))),
        ("size", str(len(value))),
    ]
    return key and key[:_MAX_KEY_BYTES], value[:MAX_VALUE_BYTES], headers


def open_letter(message: Message) -> Letter:
    """Anyone may write to the topic, so no header is taken for granted."""
    headers = {
        name: value.decode(errors="replace")
        for name, value in dict(message.headers() or []).items()
        if isinstance(value, bytes)
    }
    names, received_at = _Names(), EPOCH + received_ms(message, clock_ms()) * MILLISECOND
    with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        names = msgspec.json.decode(message.value() or b"", type=_Names)
    with suppress(KeyError, ValueError, OverflowError):
        received_at = EPOCH + int(headers["received_ms"]) * MILLISECOND
    return Letter(
        id=f"{headers.get('partition', message.partition())}:{headers.get('offset', message.offset())}",
        received_at=received_at,
        tenant=str(names.tenant or "").strip()[:_MAX_TEXT_CHARS],
        external_id=str(names.external_id or "")[:_MAX_TEXT_CHARS],
        reason=headers.get("reason", ""),
        error=headers.get("error", ""),
        topic_id=headers.get("topic_id", ""),
    )
