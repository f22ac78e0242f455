"""Running the team: the overview, the audit log, users, keys, the policy, and one's own account."""

from typing import Any

from aiohttp import web

from speculapro.base.errors import Invalid
from speculapro.base.times import parse_since
from speculapro.casework import cases, policy, workload
from speculapro.casework.feed import EVENT_TYPES
from speculapro.deliveries import webhooks
from speculapro.operations.health import health
from speculapro.roles.console import browser
from speculapro.roles.console.binding import SessionToken
from speculapro.roles.console.visit import Form, Page, Visit
from speculapro.workspace import audit, suppressions
from speculapro.workspace.access import keys, sessions, users
from speculapro.workspace.access.permissions import GRANTS
from speculapro.workspace.access.requester import Requester
from speculapro.workspace.rules import overview

_WAITING_SHOWN = 5


async def _to_overview(visit: Visit) -> web.StreamResponse:
    return browser.redirect(visit.url("overview"))


async def _show_overview(visit: Visit) -> web.StreamResponse:
    by = visit.by
    for_officers = cases.list_cases(by, cases.CaseFilter(for_officer=True), "severity")
    pending = suppressions.list_suppressions(by, suppressions.SuppressionFilter(status="pending"))
    return visit.render(
        "overview",
        work=await workload.workload(by),
        health=await health(by),
        cases=await for_officers.page(_WAITING_SHOWN),
        suppressions=await pending.page(_WAITING_SHOWN),
        rules=await overview.summarise(by),
        able=[user.email async for user in users.list_users(by) if user.may("casework")],
    )


async def _show_audit(visit: Visit) -> web.StreamResponse:
    given: dict[str, Any] = {name: visit.asked(name) or None for name in ("actor", "action", "target")}
    wanted = audit.EntryFilter(
        since=parse_since(visit.asked("since") or None, visit.by.workspace.timezone), **given
    )
    if visit.wants_csv:
        return await visit.csv("audit", audit.list_entries(visit.by, wanted), audit.Entry)
    return visit.render("audit", page=await visit.rows(audit.list_in_short(visit.by, wanted), backwards=True))


async def _show_users(visit: Visit) -> web.StreamResponse:
    page = await visit.rows(users.list_users(visit.by), size=200)
    return visit.render("users", page=page, grants=GRANTS.values(), has_oidc=bool(visit.console.provider))


async def _show_keys(visit: Visit) -> web.StreamResponse:
    people = [user.email async for user in users.list_users(visit.by) if user.status != "disabled"]
    return visit.render(
        "keys", page=await visit.rows(keys.list_keys(visit.by), backwards=True), people=people
    )


async def _show_webhooks(visit: Visit) -> web.StreamResponse:
    return visit.render("webhooks", webhooks=await webhooks.list_webhooks(visit.by), types=EVENT_TYPES)


async def _show_webhook(visit: Visit) -> web.StreamResponse:
    by, id = visit.by, visit.part("id")
    page = await visit.rows(await webhooks.list_deliveries(by, id))
    return visit.render("webhook", webhook=await webhooks.show_webhook(by, id), page=page)


async def _show_policy(visit: Visit) -> web.StreamResponse:
    return visit.render("policy", policy=await policy.show_policy(visit.by))


async def _set_policy(
    by: Requester,
    critical: int,
    high: int,
    medium: int,
    low: int,
    second_person_closes: bool = False,
    requires_sign_in: bool = False,
) -> policy.Policy:
    hours = {"critical": critical, "high": high, "medium": medium, "low": low}
    return await policy.set_policy(by, hours, second_person_closes, requires_sign_in)


async def _show_account(visit: Visit) -> web.StreamResponse:
    return visit.render("account", user=await users.find(visit.by, visit.by.actor.name))


async def _change_password(
    by: Requester, token: SessionToken, present: str, password: str, again: str
) -> list[str]:
    if password != again:
        raise Invalid("the two new passwords differ")
    return await sessions.change_password(by, present, password, token)


PAGES = {
    "": Page(_to_overview),
    "/overview": Page(_show_overview),
    "/audit": Page(_show_audit),
    "/users": Page(
        _show_users,
        {
            # A password or a key is shown in the answer itself, and so is never put in a cookie.
            "add": Form(users.add, lambda it: "" if it.password else f"Added {it.email}."),
            "reset": Form(users.reset_password),
            "roles": Form(users.set_roles, lambda it: f"Changed the roles of {it.email}."),
            "disable": Form(
                users.disable, lambda it: f"Disabled {it.email}. Their sessions and keys have ended."
            ),
            "enable": Form(users.enable, lambda it: f"Enabled {it.email}."),
        },
    ),
    "/keys": Page(_show_keys, {"create": Form(keys.create), "revoke": Form(keys.revoke, "Revoked the key.")}),
    "/webhooks": Page(_show_webhooks, {"add": Form(webhooks.add)}),
    "/webhooks/{id}": Page(
        _show_webhook,
        {
            "test": Form(webhooks.send_test, "The test arrived."),
            "retry": Form(webhooks.retry, "The worker will send them now."),
            "remove": Form(webhooks.remove, "Removed the webhook.", lambda visit, _: visit.url("webhooks")),
        },
    ),
    "/policy": Page(_show_policy, {"set": Form(_set_policy, "Saved the policy.")}),
    "/account": Page(
        _show_account,
        {"password": Form(_change_password, lambda names: f"Changed your password in {', '.join(names)}.")},
    ),
}
