"""Makes the demo's workspace look worked in: a team, customers' details, and some days of casework."""

import random
from datetime import UTC, date, datetime, timedelta

from msgspec.structs import replace

from speculapro.base.settings import Settings
from speculapro.casework import alert_actions, attachments, case_actions, case_closing
from speculapro.casework.alerts import Alert, AlertFilter, list_alerts
from speculapro.dev import traffic
from speculapro.services.postgres.connect import connect, use_workspace
from speculapro.services.postgres.sql import load_queries
from speculapro.workspace import registry, suppressions
from speculapro.workspace.access import passwords, users
from speculapro.workspace.access.permissions import ROLES
from speculapro.workspace.access.requester import Actor, Requester
from speculapro.workspace.parties.book import Designation, Update
from speculapro.workspace.parties.party_import import import_parties
from speculapro.workspace.reference import lists
from speculapro.workspace.rules import controls, drafts, sources

SQL = load_queries(__file__)
EMAILS = {role: f"{role.removeprefix('rule_')}@demo.example" for role in ROLES}
_FINDINGS = {
    "false_positive": (
        "A market trader; the pattern matches earlier months.",
        "The customer confirmed it by phone.",
    ),
    "true_positive": ("The customer did not make these payments. The wallet is frozen.",),
    "inconclusive": ("The customer could not be reached in three tries.",),
}


async def furnish(settings: Settings, sent: traffic.Traffic) -> str:
    """Returns the password, which every user has."""
    password = passwords.generate()
    async with await connect(settings.db_url) as conn:
        operator = Requester(conn, await registry.find(conn, traffic.WORKSPACE), Actor("demo", "demo"))
        team = {}
        for role, email in EMAILS.items():
            team[role] = replace(operator, actor=(await users.add(operator, email, [role], password)).actor)
        await import_parties(team["rule_author"], map(_details, sent.customers))
        ended_at = {
            name: scheme.records[-1].occurred_at for scheme in sent.earlier for name in scheme.subjects
        }
        alerts = [
            each async for each in list_alerts(operator, AlertFilter()) if each.subject_name in ended_at
        ]
        alerts.sort(key=lambda alert: ended_at[alert.subject_name])
        await _work(team["analyst"], team["officer"], alerts)
        await _tune_rules(team["rule_author"], team["officer"])
    async with await connect(settings.db_admin_url) as conn:
        await use_workspace(conn, operator.workspace.id)
        await conn.execute(SQL["backdate_alerts"])
        await conn.execute(SQL["backdate_audit_log"])
    return password


def _details(customer: traffic.Customer) -> Update:
    chance = random.Random(customer.reference)
    facts = {
        "risk_rating": chance.choices(("low", "medium"), (4, 1))[0],
        "kyc_level": "full",
        "opened_at": datetime(2021, 1, 4, 9, tzinfo=UTC) + timedelta(chance.randrange(1400)),
        "designations": [Designation("pep")] * (chance.random() < 0.03),
        "birth_date": date(1960, 1, 1) + timedelta(chance.randrange(16_000)),
        "nationality": "GH",
    }
    issued = date(2020, 1, 1) + timedelta(chance.randrange(1000))
    attributes = {
        "name": traffic.name_of(customer.reference),
        "phone": f"0240{customer.reference[2:]:0>6}",
        # What a report to the financial intelligence unit needs.
        "gender": traffic.gender_of(customer.reference),
        "occupation": chance.choice(("Trader", "Teacher", "Driver", "Farmer", "Nurse")),
        "id_number": f"DEMO-{customer.reference[2:]:0>9}",
        "id_issued": issued.isoformat(),
        "id_expires": (issued + timedelta(3652)).isoformat(),
    }
    return Update("customer", customer.reference, facts, attributes)


def _saying(by: Requester, reason: str) -> Requester:
    return replace(by, actor=replace(by.actor, reason=reason))


async def _tune_rules(author: Requester, officer: Requester) -> None:
    await lists.add(author, "high_risk_countries", ["IR", "KP", "MM"])
    await lists.add(author, "blocked_counterparties", ["wallet-x"])
    await lists.add(author, "known_businesses", ["shop-0", "shop-1"])
    for rule, old, new, reason in (
        (
            "takeover.sim_swap",
            "min_amount: 500.0",
            "min_amount: 50.0",
            "Thieves test with a small payment first.",
        ),
        ("takeover.failed_otps", "score: 45", "score: 55", "Most of its alerts were true."),
    ):
        text = (await sources.rule_source(author, rule)).text
        await drafts.save_draft(_saying(author, reason), text.replace(old, new))
    await controls.approve(officer, "takeover.sim_swap")
    await controls.deploy(officer, "takeover.sim_swap", slot="shadow")


async def _work(analyst: Requester, officer: Requester, alerts: list[Alert]) -> None:
    chance = random.Random(1)
    newest = alerts[-14:]
    in_cases = newest[::4]
    for alert in (each for each in alerts if each not in in_cases):
        if alert not in newest or chance.random() < 0.7:
            alert = await alert_actions.assign_alert(
                chance.choice((analyst, analyst, officer)), alert.id, "me"
            )
        if alert.assignee and chance.random() < (0.4 if alert in newest else 0.96):
            [disposition] = chance.choices(list(_FINDINGS), (5, 4, 1))
            closer = _saying(
                analyst if alert.assignee == analyst.actor.name else officer,
                chance.choice(_FINDINGS[disposition]),
            )
            await alert_actions.close_alert(closer, alert.id, disposition, alert.revision)
    for stage, alert in enumerate(in_cases):
        await _investigate(analyst, officer, alert, stage)
    asking = _saying(analyst, "A school's bursar, who banks fees in cash each term.")
    until = datetime.now(UTC) + timedelta(90)
    await suppressions.create(
        asking, "customer", "c-00007", expires_at=until, rule="structuring.split_cash_in", alerts_only=True
    )


async def _investigate(analyst: Requester, officer: Requester, alert: Alert, stage: int) -> None:
    case = await case_actions.open_case(analyst, str(alert.id))
    await case_actions.add_note(
        analyst, case.id, "Called the branch. Nothing in the file explains these payments."
    )
    if stage >= 1:
        await attachments.attach(
            analyst, case.id, "call-notes.txt", b"Made-up notes of a call to the branch.\n"
        )
    if stage >= 2:
        case = await case_actions.escalate(
            _saying(analyst, "It fits no declared income. I think it should be reported."), case.id
        )
    if stage >= 3:
        await case_closing.close_case(
            _saying(officer, "Agreed, and reported."), case.id, "true_positive", case.revision
        )
