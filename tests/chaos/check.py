"""Compares what a workspace holds, and what the API answered, with the recount."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field

from tests.chaos.recount import Recount, Sent
from tests.support.pipeline import sql

_OWN = "WHERE workspace_id = (SELECT id FROM workspaces WHERE name = %s)"
_RECORDS = f"""SELECT external_id, direction, type, extract(epoch FROM occurred_at)::bigint, amount_minor,
    customer, account, counterparty_identifier, device IS NOT NULL FROM records {_OWN}"""
_UPDATES = f"""SELECT external_id, number, json_build_object(
    'status', status, 'minor', amount_minor)
    FROM record_updates {_OWN} AND starts_with(external_id, 't-')"""
_HITS = f"""SELECT external_id, coalesce((transaction ->> 'update')::int, 0), rule_id, subject, features,
    inputs FROM hits {_OWN} ORDER BY occurred_at"""
_ALERTS = f"""SELECT subject, json_build_object(
    'severity', severity, 'hit_count', hit_count, 'exposure_minor', exposure_minor,
    'rules', ARRAY(SELECT unnest(rules) ORDER BY 1),
    'linked_hits', (SELECT count(*) FROM hits WHERE alert_id = alerts.id AND subject = alerts.subject),
    'unannounced_revisions', revision - 1 - (SELECT count(*) FROM feed
        WHERE workspace_id = alerts.workspace_id
          AND type = 'alert.updated' AND data ->> 'id' = alerts.id::text)
    ) FROM alerts {_OWN}"""


@dataclass
class Verdict:
    differences: list[str] = field(default_factory=list)
    hits: int = 0
    records: int = 0


def check(stack, workspace: str, sent: list[dict], answers: list[dict], with_by: bool = True) -> Verdict:
    recount = Recount(sent, with_by)
    verdict = Verdict(hits=len(recount.hits), records=len(recount.stored))
    hits = [
        ((external_id, update, rule), {"subject": subject} | features | inputs)
        for external_id, update, rule, subject, features, inputs in sql(stack, _HITS, workspace)
    ]
    records = [(row[0], asdict(Sent(*row))) for row in sql(stack, _RECORDS, workspace)]
    stored = {name: asdict(each) | {"phone": bool(each.phone)} for name, each in recount.stored.items()}
    decided = [
        (answer["external_id"], hit["features"] | hit["inputs"])
        for answer in answers
        for hit in answer["hits"]
        if hit.get("rule") != "faults.block"
    ]
    decisions = {
        name: {
            key: value for key, value in recount.hits[name, 0, "faults.values"].items() if key != "subject"
        }
        for name in (answer["external_id"] for answer in answers)
    }
    verdict.differences = [
        *_compare("record", stored, records),
        *_compare("update", recount.updates, ((row[:2], row[2]) for row in sql(stack, _UPDATES, workspace))),
        *_compare("hit", recount.hits, hits),
        *_compare("alert", recount.alerts(), sql(stack, _ALERTS, workspace)),
        *_compare("decision", decisions, decided),
    ]
    return verdict


def _compare(what: str, expected: dict, found: Iterable[tuple]) -> Iterator[str]:
    seen = set()
    for key, values in found:
        if key in seen:
            yield f"{what} {key}: doubled"
        elif key not in expected:
            yield f"{what} {key}: not in the recount"
        elif wrong := [name for name, value in expected[key].items() if values.get(name) != value]:
            told = (f"{name} is {values.get(name)!r}, not {expected[key][name]!r}" for name in wrong)
            yield f"{what} {key}: {'; '.join(told)}"
        seen.add(key)
    yield from (f"{what} {key}: missing" for key in expected if key not in seen)
