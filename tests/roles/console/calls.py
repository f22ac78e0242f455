"""Every route: who may call it, and inputs with which it succeeds."""

import json
import re
from base64 import b64encode
from collections.abc import Callable
from datetime import UTC, date, datetime
from decimal import Decimal
from functools import cache
from typing import NamedTuple

from speculapro.base.text import File
from speculapro.casework import alert_actions, attachments, case_actions, case_closing
from speculapro.deliveries import outbox, webhooks
from speculapro.reports.goaml import preparing, profiles
from speculapro.workspace import suppressions
from speculapro.workspace.access import keys, users
from speculapro.workspace.reference import lists, rates
from speculapro.workspace.rules import controls, drafts
from speculapro.workspace.screening import watchlists
from tests.support.books import START, payment
from tests.support.console import PASSWORD, ROLES, Answer, Client, Office, Upload, escaped
from tests.support.goaml import PROFILE, SCHEMA
from tests.support.receiver import LOOPBACK, Receiver
from tests.support.stack import fresh_name
from tests.workspace.party_records import load, store

CASEWORKERS, OFFICERS = ("analyst", "officer"), ("officer",)
READERS = ("auditor", "officer")
AUTHORS, DEPLOYERS, ADMINS = ("rule_author",), ("rule_author", "officer"), ("admin",)
HOSTILE = """"'></textarea></title><script>planted()</script><planted onplanted=1 x='"""
HOSTILE_EMAIL = """"'><planted>@x.example"""
RULE = """
id: {id}
description: {text}
features: {{count: {{entity: customer, agg: count, window: 24h}}}}
when: features.count >= 1 && txn.amount > 0.0
tests: [{{name: {text}, records: [{{amount: 6, hit: true}}]}}]
"""
CLOSING = {"disposition": "false_positive"}


class Call(NamedTuple):
    roles: tuple[str, ...]
    inputs: Callable[[Office], dict]  # with fresh objects, where the call uses them up
    for_stranger: int | None  # the status for another workspace's user, if the inputs name something


def rule_text(rule_id: str = "") -> str:
    return RULE.format(id=rule_id or fresh_name(), text=json.dumps(HOSTILE))


@cache
def filled(office: Office) -> dict[str, str]:
    """One of everything, with hostile text wherever a person or a payment can put some."""
    api, payee = office.api(), office.counterparty(HOSTILE, HOSTILE, HOSTILE)
    minutes = (datetime.now(UTC) - START).total_seconds() // 60 - 5
    about = dict.fromkeys(("account", "device", "type", "channel"), HOSTILE) | {"counterparty": payee}
    records = [
        payment("t-1", minutes=minutes, **about),
        payment(HOSTILE, minutes=minutes, customer=HOSTILE, direction="out", **about),
    ]
    office.deploy(rule_text("watch"))
    store(office, *records)
    office.evaluate(*records, value=1)
    load(office, json.dumps({"kind": "customer", "external_id": "c-1", "risk_rating": "high"}))
    [alert] = api.get("/v1/alerts", subject="c-1").json["items"]
    case = api.post("/v1/cases", alert=alert["id"], reason=HOSTILE).json["id"]
    office.add_user(email=HOSTILE_EMAIL)
    office.sql(
        "INSERT INTO scheduled_runs (workspace_id, id, rule_id, version, shadow, asked_by, started_at,"
        " records, findings, hits, cut_short, error) SELECT %(workspace)s, gen_random_uuid(), 'watch', 1,"
        " false, %(text)s::text, now(), 0, 0, 0, ARRAY[%(text)s], %(text)s FROM generate_series(1, 2)",
        text=HOSTILE,
    )
    for path, body in {
        f"/v1/cases/{case}/note": {"text": HOSTILE},
        f"/v1/cases/{case}/attach": {"name": HOSTILE, "content": "eA=="},
        f"/v1/cases/{case}/assign": {"assignee": HOSTILE_EMAIL},
        "/v1/lists/watched/add": {"items": [HOSTILE]},
        "/v1/suppressions": {"party_type": "customer", "party": HOSTILE, "expires_at": "30d"},
        "/v1/keys": {"name": HOSTILE, "user": HOSTILE_EMAIL},
        "/v1/rates/EUR/set": {"rate": "17"},
    }.items():
        answer = api.post(path, **body, reason=HOSTILE)
        assert answer.status == 200, answer
    _watchlist(office, "un")
    office.run(profiles.set_profile(office.operator, PROFILE, SCHEMA.encode()))
    webhook, report = _webhook(office, "/kept")["id"], _report(office, case)["id"]
    _report(office, case)
    office.run(outbox.queue_events(office.system, ""))
    return {
        "report": report,
        "hold": _hold(office)["id"],
        "erasure": api.post("/v1/erasures", **_customer(office), reason=HOSTILE).json["id"],
        "webhook": webhook,
        "alert": alert["id"],
        "hostile_alert": api.get("/v1/alerts", subject=HOSTILE).json["items"][0]["id"],
        "case": case,
        "attachment": str(office.run(attachments.of_case(office.operator, case))[0].id),
        "hit": api.get("/v1/hits", subject="c-1").json["items"][0]["id"],
        "suppression": api.get("/v1/suppressions").json["items"][0]["id"],
        "backtest": office.backtest("done"),
    }


def _stored(name: str, **others: str):
    return lambda office: {key: filled(office)[value] for key, value in {"id": name, **others}.items()}


def _fixed(**inputs):
    return lambda office: inputs


def _with(build, **inputs):
    return lambda office: build(office) | inputs


def _alert(office):
    return {"id": str(office.alert(subject_name=HOSTILE).id)}


def _case(office):
    return {"id": str(office.case(subject_name=HOSTILE).id)}


def _seen(kind: str):
    def build(office):
        item = getattr(office, kind)(subject_name=HOSTILE)
        return {"id": str(item.id), "revision": item.revision} | CLOSING

    return build


def _after(build, use_case, *arguments):
    def changed(office):
        inputs = build(office)
        office.run(use_case(office.operator, *inputs.values(), *arguments))
        return inputs

    return changed


def _waiting(kind: str):
    """Something for `take` to find."""

    def build(office):
        getattr(office, kind)()
        return {}

    return build


def _ids(kind: str):
    return lambda office: {"ids": [_seen(kind)(office)["id"]], "assignee": "me"}


def _items(kind: str):
    def build(office):
        item = _seen(kind)(office)
        return {"disposition": item.pop("disposition"), "items": [item]}

    return build


def _chosen(kind: str, **inputs):
    return lambda office: {"chosen": ["{id}@{revision}".format(**_seen(kind)(office))]} | inputs


def _scheduled(office):
    rule = fresh_name()
    office.deploy(f"id: {rule}\nschedule: 1h\nlookback: 1d\npattern: {{shape: cycle}}\n")
    return {"rule": rule}


def _draft(office):
    return {"text": rule_text()}


def _saved(office):
    return {"rule": office.run(drafts.save_draft(office.operator, rule_text())).rule}


def _approved(office):
    inputs = _saved(office)
    assert office.api("officer").post(f"/v1/rules/{inputs['rule']}/approve").status == 200
    return inputs


def _no_backtests(office):
    office.sql("UPDATE backtests SET status = 'cancelled' WHERE status = 'running'")
    return {}


def _listed(office):
    office.run(lists.add(office.operator, name := fresh_name(), ["a", HOSTILE]))
    return {"name": name, "items": ["a"]}


def _parties_file(office):
    return {"content": Upload("a.csv", f"kind,external_id,risk_rating\ncustomer,{fresh_name()},low".encode())}


def _rate(office):
    day = date(2026, 1, 1)
    office.run(rates.set_rate(office.operator, "USD", Decimal(15), day))
    return {"currency": "USD", "day": str(day)}


def _suppression(office):
    terms = {"expires_at": datetime(2099, 1, 1, tzinfo=UTC)}
    return {"id": str(office.run(suppressions.create(office.operator, "customer", HOSTILE, **terms)).id)}


def _user(office):
    return {"email": office.add_user()}


def _new_user(office):
    return {"email": office.email(fresh_name()), "roles": ["analyst"], "no_password": True}


def _key(office):
    return {"id": str(office.run(keys.create(office.operator, HOSTILE)).id)}


def _list_file(office):
    rows = 'id,name\n1,"' + HOSTILE.replace('"', '""') + '"\n2,Zorro Quixote\n'
    return {"list": fresh_name(), "files": Upload("a.csv", rows.encode())}


def _watchlist(office, name=""):
    file = File(*_list_file(office)["files"])
    return {
        "list": office.run(watchlists.import_files(office.operator, name or fresh_name(), [file])).list.name
    }


def _names_to_check(office):
    return {"names": [HOSTILE], "text": HOSTILE}


def _case_to_report(office):
    return dict.fromkeys(("id", "case"), _case(office)["id"])


def _report(office, case=""):
    wanted = {"case": case or _case(office)["id"], "narrative": HOSTILE}
    return {"id": str(office.run(preparing.prepare_report(office.operator, preparing.Scope(), **wanted)).id)}


@cache
def _receiver():
    return Receiver()


def _new_webhook(office):
    office.sql("DELETE FROM webhooks WHERE workspace_id = %(workspace)s AND url LIKE '%%/spare'")
    return {"url": _receiver().url("/spare")}


def _webhook(office, path="/spare"):
    return {"id": str(office.run(webhooks.add(office.operator, LOOPBACK, _receiver().url(path))).id)}


def _customer(office):
    return {"customer": office.alert().subject}


def _hold(office):
    return {"id": office.api().post("/v1/holds", **_customer(office), reason=HOSTILE).json["id"]}


_PARTY = _fixed(kind="customer", ref="c-1")
_WATCH = _fixed(rule="watch")
_CLOSED_ALERT = _after(_alert, alert_actions.close_alert, "duplicate")
_CLOSED_CASE = _after(_case, case_closing.close_case, "duplicate")

# An address is an API's, a page's (GET), or a page's with the name of its form (POST).
_ROWS = [
    (
        """GET /v1/alerts, GET /v1/cases, GET /v1/hits, GET /v1/feed, GET /v1/parties, GET /v1/rules,
        GET /v1/packs, GET /v1/backtests, GET /v1/lists, GET /v1/rates, GET /v1/suppressions,
        GET /v1/overview, GET /v1/health, GET /v1/audit, GET /v1/users, GET /v1/keys, GET /v1/policy,
        GET , GET /overview, GET /alerts, GET /cases, GET /hits, GET /rules, GET /packs, GET /backtests,
        GET /lists, GET /suppressions, GET /parties, GET /rates, GET /audit, GET /users, GET /keys,
        GET /policy, GET /account, GET /v1/screening/lists, GET /screening, GET /v1/webhooks, GET /webhooks,
        GET /v1/reports, GET /reports, GET /summary, GET /v1/retention, GET /retention, GET /v1/holds,
        GET /holds, GET /v1/erasures, GET /erasures""",
        ROLES,
        _fixed(),
        None,
    ),
    ("GET /v1/alerts/{id}, GET /alerts/{id}", ROLES, _stored("alert"), 404),
    ("GET /v1/cases/{id}, GET /cases/{id}", ROLES, _stored("case"), 404),
    (
        "GET /v1/cases/{id}/attachments/{attachment}, GET /cases/{id}/attachments/{attachment}",
        ROLES,
        _stored("case", attachment="attachment"),
        404,
    ),
    ("GET /v1/hits/{id}, GET /v1/hits/{id}/explain, GET /hits/{id}", ROLES, _stored("hit"), 404),
    (
        """GET /v1/parties/{kind}/{ref}, GET /v1/parties/{kind}/{ref}/transactions,
        GET /v1/parties/{kind}/{ref}/activity, GET /party""",
        ROLES,
        _PARTY,
        404,
    ),
    ("GET /v1/parties/search", ROLES, _fixed(text="c-1"), 200),
    ("GET /search", ROLES, _fixed(q="t-1"), 200),
    ("GET /v1/payments/{external_id}", ROLES, _fixed(external_id="t-1"), 200),
    (
        "GET /v1/rules/{rule}, GET /v1/rules/{rule}/source, GET /v1/rules/{rule}/diff, GET /rules/{rule},"
        " GET /v1/rules/{rule}/runs",
        ROLES,
        _WATCH,
        404,
    ),
    ("GET /editor", AUTHORS, _WATCH, 404),
    (
        """GET /v1/backtests/{id}, GET /v1/backtests/{id}/report, GET /v1/backtests/{id}/hits,
        GET /backtests/{id}, GET /backtests/{id}/report""",
        ROLES,
        _stored("backtest"),
        404,
    ),
    ("GET /v1/lists/{name}, GET /lists/{name}", ROLES, _fixed(name="watched"), 404),
    ("GET /v1/suppressions/{id}", ROLES, _stored("suppression"), 404),
    # Alerts.
    ("POST /v1/alerts/take-next, POST /alerts take", CASEWORKERS, _waiting("alert"), 404),
    ("POST /alerts/{id} take", CASEWORKERS, _alert, 404),
    ("POST /v1/alerts/assign", CASEWORKERS, _ids("alert"), 200),
    ("POST /v1/alerts/close", CASEWORKERS, _items("alert"), 200),
    ("POST /alerts assign", CASEWORKERS, _chosen("alert", assignee="me"), 200),
    ("POST /alerts close", CASEWORKERS, _chosen("alert", **CLOSING), 200),
    ("POST /v1/alerts/{id}/assign, POST /alerts/{id} assign", CASEWORKERS, _with(_alert, assignee="me"), 404),
    ("POST /v1/alerts/{id}/close, POST /alerts/{id} close", CASEWORKERS, _seen("alert"), 404),
    ("POST /v1/alerts/{id}/reopen, POST /alerts/{id} reopen", OFFICERS, _CLOSED_ALERT, 404),
    # Cases.
    ("POST /v1/cases", CASEWORKERS, lambda office: {"alert": _alert(office)["id"]}, 404),
    ("POST /alerts/{id} case", CASEWORKERS, _alert, 404),
    ("POST /party?ref=c-1 case", CASEWORKERS, lambda office: {"subject": office.alert().subject}, None),
    ("POST /v1/cases/take-next, POST /cases take", CASEWORKERS, _waiting("case"), 404),
    ("POST /cases/{id} take", CASEWORKERS, _case, 404),
    ("POST /v1/cases/assign", CASEWORKERS, _ids("case"), 200),
    ("POST /v1/cases/close", CASEWORKERS, _items("case"), 200),
    ("POST /cases assign", CASEWORKERS, _chosen("case", assignee="me"), 200),
    ("POST /cases close", CASEWORKERS, _chosen("case", **CLOSING), 200),
    ("POST /v1/cases/{id}/assign, POST /cases/{id} assign", CASEWORKERS, _with(_case, assignee="me"), 404),
    ("POST /v1/cases/{id}/note, POST /cases/{id} note", CASEWORKERS, _with(_case, text="Called."), 404),
    (
        "POST /v1/cases/{id}/attach, POST /cases/{id} attach",
        CASEWORKERS,
        _with(_case, name="a.txt", content=Upload("a.txt", b"text")),
        404,
    ),
    (
        "POST /v1/cases/{id}/set-priority, POST /cases/{id} priority",
        CASEWORKERS,
        _with(_case, priority="high"),
        404,
    ),
    ("POST /v1/cases/{id}/escalate, POST /cases/{id} escalate", CASEWORKERS, _case, 404),
    (
        "POST /v1/cases/{id}/send-back, POST /cases/{id} send_back",
        OFFICERS,
        _after(_case, case_actions.escalate),
        404,
    ),
    ("POST /v1/cases/{id}/close, POST /cases/{id} close", CASEWORKERS, _seen("case"), 404),
    ("POST /v1/cases/{id}/reopen, POST /cases/{id} reopen", OFFICERS, _CLOSED_CASE, 404),
    # Rules.
    (
        """POST /v1/rules, POST /v1/drafts/check, POST /v1/drafts/test,
        POST /editor save, POST /editor check, POST /editor test""",
        AUTHORS,
        _draft,
        None,
    ),
    ("POST /v1/rules/{rule}/approve, POST /rules/{rule} approve", OFFICERS, _saved, 404),
    ("POST /v1/rules/{rule}/deploy, POST /rules/{rule} deploy", DEPLOYERS, _approved, 404),
    (
        "POST /v1/rules/{rule}/stop-shadow, POST /rules/{rule} stop_shadow",
        DEPLOYERS,
        _after(_approved, controls.deploy, None, "shadow"),
        404,
    ),
    (
        "POST /v1/rules/{rule}/enable, POST /rules/{rule} enable",
        DEPLOYERS,
        _after(_saved, controls.disable),
        404,
    ),
    ("POST /v1/rules/{rule}/disable, POST /rules/{rule} disable", DEPLOYERS, _saved, 404),
    ("POST /v1/rules/{rule}/run, POST /rules/{rule} run", DEPLOYERS, _scheduled, 404),
    ("POST /v1/packs/{pack}/install", AUTHORS, _fixed(pack="limits"), None),
    ("POST /packs install", AUTHORS, _fixed(pack="watchlists"), None),
    (
        "POST /v1/backtests, POST /backtests backtest, POST /rules/{rule} backtest",
        AUTHORS,
        _with(_no_backtests, rule="watch"),
        404,
    ),
    ("POST /editor backtest", AUTHORS, _with(_no_backtests, text=rule_text("draft")), None),
    (
        "POST /v1/backtests/{id}/cancel, POST /backtests/{id} cancel",
        AUTHORS,
        lambda office: {"id": office.backtest("running")},
        404,
    ),
    # What rules read.
    ("POST /v1/parties/import, POST /parties import", AUTHORS, _parties_file, None),
    ("POST /v1/lists/{name}/add", AUTHORS, _with(_listed, items=["b"]), None),
    (
        "POST /lists add, POST /lists/{name} add",
        AUTHORS,
        lambda office: {"name": _listed(office)["name"], "text": "b\nc"},
        None,
    ),
    ("POST /v1/lists/{name}/remove, POST /lists/{name} remove", AUTHORS, _listed, 404),
    ("POST /v1/rates/{currency}/set, POST /rates set", AUTHORS, _with(_rate, rate="16"), None),
    ("POST /v1/rates/{currency}/remove, POST /rates remove", AUTHORS, _rate, 404),
    (
        "POST /v1/suppressions, POST /suppressions create",
        CASEWORKERS,
        _fixed(party_type="customer", party="c-1", expires_at="30d"),
        None,
    ),
    ("POST /v1/suppressions/{id}/approve, POST /suppressions approve", OFFICERS, _suppression, 404),
    ("POST /v1/suppressions/{id}/revoke, POST /suppressions revoke", CASEWORKERS, _suppression, 404),
    # Screening.
    ("GET /v1/screening/lists/{list}, GET /screening/{list}", ROLES, _fixed(list="un"), 404),
    ("POST /v1/screening/check, POST /screening check", ROLES, _names_to_check, None),
    ("POST /v1/screening/lists/{list}/import, POST /screening import", AUTHORS, _list_file, None),
    ("POST /screening/{list} import", AUTHORS, lambda office: _list_file(office) | _watchlist(office), None),
    (
        "POST /v1/screening/lists/{list}/set, POST /screening/{list} set",
        AUTHORS,
        _with(_watchlist, threshold=0.9),
        404,
    ),
    ("POST /v1/screening/lists/{list}/remove, POST /screening/{list} remove", AUTHORS, _watchlist, 404),
    # Reports.
    ("GET /v1/reports/{id}, GET /reports/{id}", ROLES, _stored("report"), 404),
    ("GET /v1/reports/{id}/file, GET /reports/{id}/file", READERS, _stored("report"), 404),
    (
        "GET /v1/cases/{id}/export, GET /cases/{id}/export, GET /v1/cases/{id}/report-draft",
        READERS,
        _stored("case"),
        404,
    ),
    ("GET /cases/{id}/report", OFFICERS, _stored("case"), 404),
    ("GET /v1/reports/summary", ROLES, _fixed(since="30d"), None),
    ("GET /v1/reports/summary/file", READERS, _fixed(since="30d"), None),
    ("GET /v1/reports/profile", ("officer", "admin"), _fixed(), 404),
    ("GET /profile", ("officer", "admin"), _fixed(), None),
    ("POST /v1/reports/profile, POST /profile set", ("officer", "admin"), _fixed(profile=PROFILE), None),
    ("POST /v1/reports, POST /reports prepare", OFFICERS, lambda office: {"case": _case(office)["id"]}, 404),
    ("POST /cases/{id}/report prepare", OFFICERS, _case_to_report, 404),
    ("POST /v1/reports/{id}/filed, POST /reports/{id} filed", OFFICERS, _with(_report, reference="R-1"), 404),
    # Webhooks.
    ("GET /v1/webhooks/{id}/deliveries, GET /webhooks/{id}", ROLES, _stored("webhook"), 404),
    ("POST /v1/webhooks, POST /webhooks add", ADMINS, _new_webhook, None),
    (
        "POST /v1/webhooks/{id}/test, POST /webhooks/{id} test, POST /v1/webhooks/{id}/retry,"
        " POST /webhooks/{id} retry",
        ADMINS,
        _stored("webhook"),
        404,
    ),
    ("POST /v1/webhooks/{id}/remove, POST /webhooks/{id} remove", ADMINS, _webhook, 404),
    # Keeping and removing.
    ("GET /v1/retention/dry-run, POST /retention try", ROLES, _fixed(records="5y", hits="5y"), None),
    ("POST /v1/retention, POST /retention set", ADMINS, lambda office: {"archive": f"/{fresh_name()}"}, None),
    ("POST /v1/holds, POST /holds add, POST /v1/erasures, POST /erasures erase", OFFICERS, _customer, 404),
    ("POST /v1/holds/{id}/release, POST /holds release", OFFICERS, _hold, 404),
    ("GET /v1/erasures/{id}", ROLES, _stored("erasure"), 404),
    # People and settings.
    ("POST /v1/users, POST /users add", ADMINS, _new_user, None),
    ("POST /v1/users/{email}/set-roles, POST /users roles", ADMINS, _with(_user, roles=["auditor"]), 404),
    ("POST /v1/users/{email}/reset-password, POST /users reset", ADMINS, _user, 404),
    ("POST /v1/users/{email}/disable, POST /users disable", ADMINS, _user, 404),
    ("POST /v1/users/{email}/enable, POST /users enable", ADMINS, _after(_user, users.disable), 404),
    ("POST /v1/keys, POST /keys create", ADMINS, lambda office: {"user": office.email("auditor")}, 404),
    ("POST /v1/keys/{id}/revoke, POST /keys revoke", ADMINS, _key, 404),
    ("POST /v1/policy", ADMINS, _fixed(sla_hours={"low": 99}), None),
    ("POST /policy set", ADMINS, _fixed(critical=1, high=2, medium=3, low=4), None),
    ("POST /account password", ROLES, _fixed(present=PASSWORD, password=PASSWORD, again=PASSWORD), None),
]
CALLS = {
    address.lstrip(): Call(*expected) for addresses, *expected in _ROWS for address in addresses.split(",")
}


def is_api(address: str) -> bool:
    return " /v1/" in address


def send(client: Client, workspace: Office, address: str, inputs: dict) -> Answer:
    """Puts each input where the route takes it."""
    method, path, *form = address.split(" ")
    inputs = dict(inputs)
    path = re.sub(r"{(\w+)}", lambda part: escaped(inputs.pop(part[1])), path)
    path = path if is_api(address) else workspace.page(path)
    if method == "GET":
        return client.get(path, **inputs)
    inputs.setdefault("reason", "looked into it")
    if form:
        return client.submit(path, do=form[0], **inputs)
    if isinstance(upload := inputs.get("files"), Upload):
        inputs["files"] = [{"name": upload.name, "content": b64encode(upload.content).decode()}]
    if "names" in inputs:
        inputs.pop("text", None)
    if isinstance(upload := inputs.get("content"), Upload):
        inputs["content"] = b64encode(upload.content).decode()
    headers = {"If-Match": f'"{escaped(inputs.pop("revision"))}"'} if "revision" in inputs else {}
    return client.post(path, headers, **inputs)


def client_of(office: Office, address: str, who: str = "everything") -> Client:
    return office.api(who) if is_api(address) else office.browser(who)
