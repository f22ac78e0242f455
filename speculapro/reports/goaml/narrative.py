"""A first draft of why a case is suspicious, from its hits. It states only what was recorded."""

from datetime import datetime
from zoneinfo import ZoneInfo

from speculapro.base.text import safe_text
from speculapro.casework import evidence
from speculapro.casework.cases import Case
from speculapro.casework.reason_findings import counted
from speculapro.casework.reason_words import joined
from speculapro.records.model import MONEY_STATUSES, Workspace
from speculapro.records.money import to_major
from speculapro.reports.goaml.facts import Reported
from speculapro.reports.goaml.selection import Selection, suspect_alerts
from speculapro.workspace.access.requester import Requester
from speculapro.workspace.parties.names import display_names

MAX_CHARS = 4000  # the shortest limit that units' schemas are known to set
_WAYS = {"in": "received", "out": "paid out", "internal": "moved between own accounts"}


async def draft(by: Requester, case: Case, chosen: Selection) -> str:
    workspace, name = by.workspace, (await display_names(by, [case.about]))[case.about]
    who = f"{name} ({case.subject})" if case.subject_name not in name else name
    paragraphs = [safe_text(f"This report concerns the {case.subject_type} {who}.")]
    if chosen.payments:
        paragraphs[0] += f" {_payments(workspace, case, chosen.payments)}"
    found = []
    for alert in await suspect_alerts(by, case):
        found += (await evidence.summarise(by, alert.id, 0)).evidence
    for number, each in enumerate(found):
        what = safe_text(" ".join(each.rule["description"].split()).rstrip(".")) or f"Rule {each.rule['id']}"
        when = _day(workspace, each.newest.occurred_at)
        times = f"once, on {when}" if each.hit_count == 1 else f"{each.hit_count:,} times, the last on {when}"
        paragraph = (
            f"{what}. Our monitoring found this {times}. {each.reason.sentence if each.reason else ''}"
        )
        if sum(map(len, paragraphs)) + len(paragraph) > MAX_CHARS - 200:
            paragraphs.append(f"The case holds {counted(len(found) - number, 'further finding')}.")
            break
        paragraphs.append(paragraph.strip())
    return "\n\n".join(paragraphs)


def _day(workspace: Workspace, moment: datetime) -> str:
    local = moment.astimezone(ZoneInfo(workspace.timezone))
    return f"{local.day} {local:%B %Y}"


def _payments(workspace: Workspace, case: Case, payments: list[Reported]) -> str:
    records = [each.record for each in payments]
    first, last = (_day(workspace, each.occurred_at) for each in (records[0], records[-1]))
    made = [each for each in payments if each.record.status in MONEY_STATUSES]
    totals: dict[str, list[int]] = {}
    for each in made:
        totals.setdefault(_way(case, each), []).append(each.record.amount_minor)
    currency, exponent = workspace.currency, workspace.exponent
    sums = [
        f"{to_major(sum(own), exponent):,f} {currency} {way} in {counted(len(own), 'payment')}"
        for way, own in totals.items()
    ]
    sums += [f"{len(records) - len(made):,} that failed, or were blocked or reversed"] * (made != payments)
    period = f"on {first}" if first == last else f"from {first} to {last}"
    return f"It lists {counted(len(records), 'payment')} {period}: {joined(sums)}."


def _way(case: Case, payment: Reported) -> str:
    """As the subject sees it."""
    record, other = payment.record, payment.record.counterparty
    if case.subject_type == "customer" and other and other.customer == record.customer:
        return _WAYS["internal"]
    if case.subject == {"customer": record.customer, "account": record.account}.get(case.subject_type):
        return _WAYS[record.direction]
    if other and case.subject in (other.fingerprint, other.customer, other.identifier, payment.other_account):
        return _WAYS["out" if record.direction == "in" else "in"]
    return "passed between other parties"
