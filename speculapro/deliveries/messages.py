"""An event as it goes over the wire."""

from datetime import UTC, datetime
from typing import NamedTuple

from standardwebhooks.webhooks import Webhook
from xxhash import xxh3_128_hexdigest

from speculapro.base.text import json_line, safe_text
from speculapro.casework.alerts import Alert
from speculapro.casework.cases import Case
from speculapro.casework.feed import Event
from speculapro.records.model import Workspace


class Message(NamedTuple):
    position: int
    id: str  # the same at every attempt, and for every receiver
    about: str  # the ID of its alert or case
    body: bytes


def message_of(workspace: Workspace, position: int, event: Event, style: str, console_url: str) -> Message:
    # With the time, because a restored database gives its later positions to other events.
    identity = f"{workspace.id} {position} {event.timestamp.timestamp()}".encode()
    body = {"text": _for_slack(workspace, event, console_url)} if style == "slack" else event
    about = str(getattr(event.data, "id", ""))
    return Message(position, f"msg_{xxh3_128_hexdigest(identity)}", about, json_line(body).encode())


def signed_headers(message: Message, secret: str) -> dict[str, str]:
    now = datetime.now(UTC)
    return {
        "content-type": "application/json",
        "user-agent": "SpeculaPro",
        "webhook-id": message.id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": Webhook(secret).sign(message.id, now, message.body.decode()),
    }


def _for_slack(workspace: Workspace, event: Event, console_url: str) -> str:
    item, (noun, _, verb) = event.data, event.type.partition(".")
    if not isinstance(item, Alert | Case):
        return f"This is a test from SpeculaPro, workspace {_literal(workspace.name)}."
    facts = [f"{item.subject_type} {_literal(item.subject_name)}"]
    if isinstance(item, Alert):
        facts += [item.severity, f"{item.exposure:,f} {workspace.currency}", _literal(", ".join(item.rules))]
    else:
        facts += [item.priority, f"due {item.sla_due_at.astimezone(UTC):%Y-%m-%d %H:%M} UTC"]
    facts += [item.disposition.replace("_", " ")] if item.disposition else []
    name = f"{noun.capitalize()} {str(item.id)[:8]}"
    title = f"<{console_url}/w/{workspace.name}/{noun}s/{item.id}|{name}>" if console_url else name
    return f"{title} {'is ' * (verb == 'overdue')}{verb} in {_literal(workspace.name)}: {' · '.join(facts)}"


def _literal(text: str) -> str:
    """As code, in which Slack makes no link, mention or emphasis of what a payer typed."""
    escaped = safe_text(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return f"`{escaped.replace('`', chr(39))}`"
