"""Adding, showing, testing and removing a workspace's receivers, and sending events to them again."""

import base64
import secrets
from datetime import UTC, datetime
from typing import Any
from uuid import UUID, uuid4

import msgspec
from psycopg.rows import class_row
from yarl import URL

from speculapro.base.errors import Action, Conflict, NotFound, TooLarge, Unavailable, require_one_of
from speculapro.casework.feed import EVENT_TYPES, Event
from speculapro.deliveries import sending
from speculapro.deliveries.addresses import AllowedRanges, checked_url
from speculapro.deliveries.messages import message_of
from speculapro.services.postgres import rows
from speculapro.services.postgres.connect import Connection
from speculapro.services.postgres.listing import Listing
from speculapro.services.postgres.sql import load_queries
from speculapro.workspace import audit
from speculapro.workspace.access.requester import Requester

SQL = load_queries(__file__)
STYLES = ("standard", "slack")
MAX_WEBHOOKS = 50
_OVERDUE_S = 600
_FOR_PEOPLE = ["alert.opened", "case.opened", "case.overdue"]


class Webhook(msgspec.Struct, kw_only=True):
    id: UUID
    url: str  # without its path for all but admins: Slack's is a secret
    style: str
    events: list[str]
    status: str  # working, failing, or disabled by its receiver
    waiting: int
    given_up: int
    delivered: int
    delivered_at: datetime | None
    failing_since: datetime | None
    last_error: str | None
    created_at: datetime
    created_by: str


class NewWebhook(Webhook, kw_only=True):
    secret: str


class Delivery(msgspec.Struct, kw_only=True):
    """An event that has not arrived."""

    type: str
    about: UUID  # its alert or case
    timestamp: datetime
    status: str  # waiting, or given_up
    attempts: int
    next_attempt_at: datetime | None
    error: str | None


class Backlog(msgspec.Struct):
    workspace: str
    age_s: float  # of the oldest event that waits
    given_up: int
    disabled: int  # webhooks

    @property
    def is_in_trouble(self) -> bool:
        return self.age_s > _OVERDUE_S or bool(self.given_up or self.disabled)


class _OfWebhook(msgspec.Struct):
    webhook_id: UUID


async def list_webhooks(by: Requester) -> list[Webhook]:
    def webhook(url: str, events: list[str], **row: Any) -> Webhook:
        shown = url if by.may("administer") else _without_secrets(url)
        return Webhook(url=shown, events=events or [*EVENT_TYPES], **row)

    return await by.fetch_all(webhook, SQL["list"])


def _without_secrets(url: str) -> str:
    return url if url.startswith("kafka:") else f"{URL(url).origin()}/…"


async def show_webhook(by: Requester, id: str | UUID) -> Webhook:
    wanted = await rows.find_id(by.conn, by.workspace.id, "webhooks", "webhook", id)
    for each in await list_webhooks(by):
        if each.id == wanted:
            return each
    raise NotFound(f"{by.workspace.name} has no webhook {wanted}; see ", Action("webhooks list"))


async def list_deliveries(by: Requester, id: str | UUID) -> Listing[Delivery]:
    """Its events that wait or have been given up, oldest first."""

    def delivery(webhook_id: UUID, position: int, **row: Any) -> Delivery:
        return Delivery(**row)

    return by.listing(delivery, SQL["deliveries"], ("position",), _OfWebhook((await show_webhook(by, id)).id))


async def add(
    by: Requester, allowed: AllowedRanges, url: str, events: list[str] | None = None, style: str = "standard"
) -> NewWebhook:
    """It gets the events from now on: by default all, or for Slack only what is opened or overdue."""
    by.require("administer")
    require_one_of(STYLES, style=style)
    for each in events or ():
        require_one_of(EVENT_TYPES, events=each)
    url, id = await checked_url(url, allowed), uuid4()
    terms = {"style": style, "events": sorted(set(events or _FOR_PEOPLE * (style == "slack")))}
    secret = f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}"
    async with by.transaction():
        if len(await list_webhooks(by)) >= MAX_WEBHOOKS:
            raise TooLarge(f"a workspace has at most {MAX_WEBHOOKS} webhooks; remove one")
        await by.execute(SQL["add"], **terms, id=id, url=url, secret=secret, by=by.actor.name)
        await audit.record(by, "webhook.add", id, after={"url": _without_secrets(url), **terms})
        return NewWebhook(**msgspec.structs.asdict(await show_webhook(by, id)), secret=secret)


async def remove(by: Requester, id: str | UUID) -> Webhook:
    """With whatever has not reached it yet."""
    by.require("administer")
    async with by.transaction():
        webhook = await show_webhook(by, id)
        await by.execute(SQL["remove"], id=webhook.id)
        before = {"url": _without_secrets(webhook.url), "undelivered": webhook.waiting + webhook.given_up}
        await audit.record(by, "webhook.remove", webhook.id, before)
        return webhook


async def retry(by: Requester, id: str | UUID, since: datetime | None = None) -> Webhook:
    """Enable it, and send what waits or was given up. With `since`, also every event from then on."""
    by.require("administer")
    async with by.transaction():
        webhook = await show_webhook(by, id)
        await by.execute(SQL["wake"], id=webhook.id, since=since)
        await by.execute(SQL["retry"], id=webhook.id)
        await audit.record(
            by, "webhook.retry", webhook.id, after={"given_up": webhook.given_up, "since": since}
        )
        return await show_webhook(by, webhook.id)


async def send_test(by: Requester, allowed: AllowedRanges, id: str | UUID) -> Webhook:
    """Send a signed `webhook.test` event from this process, once."""
    by.require("administer")
    webhook = await show_webhook(by, id)
    if webhook.style not in STYLES:
        raise Conflict("the alerts topic takes no test events; see ", Action("doctor"))
    async with by.transaction():
        [row] = await by.fetch_all(rows.untyped, SQL["secret"], id=webhook.id)
        await audit.record(by, "webhook.test", webhook.id)
    event = Event("webhook.test", datetime.now(UTC), {"workspace": by.workspace.name})
    async with sending.open_session(webhook.url, allowed) as session:
        message = message_of(by.workspace, 0, event, webhook.style, "")
        done = await sending.post(session, webhook.url, webhook.style, row["secret"], [message])
    if not done.delivered:
        raise Unavailable(f"the test did not arrive: {done.failed[0]}")
    return webhook


async def backlogs(conn: Connection, workspace_id: UUID | None = None) -> list[Backlog]:
    """Of each workspace that has a receiver."""
    cursor = await conn.cursor(row_factory=class_row(Backlog)).execute(SQL["backlogs"], {"id": workspace_id})
    return await cursor.fetchall()
