"""Takes a customer out of PostgreSQL: their own rows go, and other rows lose their copies."""

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import msgspec
from msgspec import Raw

from speculapro.base.errors import Conflict
from speculapro.cel.inputs import MATCH_OF
from speculapro.records.model import Counterparty
from speculapro.removal.erasures import REFUSED
from speculapro.removal.footprint import Footprint
from speculapro.removal.mentions import MARK, Mentions
from speculapro.removal.stored_rows import Fields, StoredRows, decode_fields
from speculapro.services.postgres import rows
from speculapro.services.postgres.sql import load_queries

SQL = load_queries(__file__)
Changes = dict[str, object]
_COUNTERPARTY = (
    "counterparty",
    *(f"counterparty_{it}" for it in ("identifier", "provider", "name", "customer")),
)
_OWN_DETAILS = ("ip", "network", "country", "lat", "lon", "attributes")
# A hit's inputs that are kept although the payment was theirs, or to them.
_SAFE_OF_PAYER = re.compile(
    r"(params|lists)\.\w+|size\(lists\.\w+\)|txn\.(amount|type|direction|channel|status)"
)
_OF_PAYEE = re.compile(rf"\bcounterparty\.(?!is_|hours_)|^{MATCH_OF}")
# Text that people write, or that may quote anything.
_PROSE = {
    "scheduled_runs": "cut_short, caution, error",
    "suppressions": "reason",
    "holds": "reason",
    "rule_errors": "last_message",
    "deliveries": "error",
    "parties": "details",
    "alerts": "subject_name, close_reason",
    "cases": "subject_name, close_reason, close_request",
}
_UNREADABLE = f"{MARK} This file named a customer who has been erased.\n".encode()

_value = msgspec.json.decode


def mentioning(columns: str) -> str:
    """A condition that leaves few rows for the exact search."""
    return f"lower(concat_ws(' ', {columns}) COLLATE \"C\") LIKE ANY(%(patterns)s)"


def holding(column: str) -> str:
    return f"lower(encode({column}, 'escape') COLLATE \"C\") LIKE ANY(%(byte_patterns)s)"


class Copies:
    """The long searches come first, and the rows that others wait for last."""

    def __init__(self, stored: StoredRows, footprint: Footprint, shared_payments: set[str]) -> None:
        """`shared_payments` are the IDs of their payments that other customers' tallies have counted."""
        self._stored, self._who = stored, footprint
        self._shared = shared_payments
        self._hits_with_them: set[str] = set()
        self._backtests: set[str] = set()
        self._kept_cases: dict[str, str] = {}  # other parties', each with why
        self.lists = Counter[str]()  # how many items each has lost

    async def erase(self) -> None:
        stored = self._stored
        own_things = await stored.by.fetch_all(lambda id: id, SQL["own_things"], **stored.params)
        self._kept_cases = dict(
            await stored.by.fetch_all(lambda id, state: (id, state), SQL["kept_cases"], **stored.params)
        )
        await self._erase_files()  # first, since it may still refuse
        await self._erase_payments()
        await stored.rewrite(
            "audit_log",
            "action, target, reason, before, after",
            f"t.target = ANY(%(own)s) OR {mentioning('target, reason, before, after')}",
            partial(self._audit_entry, set(own_things)),
            own=own_things,
        )
        await stored.rewrite("list_items", "list, item", mentioning("item"), self._list_item)
        await self._erase_hits()
        await self._erase_parties()
        for table, columns in _PROSE.items():
            await stored.rewrite(table, columns, mentioning(columns), partial(_without, self._who.in_prose))
        await stored.rewrite("feed", "data", f"{mentioning('data')} OR {SQL['is_their_event']}", self._event)

    async def _erase_payments(self) -> None:
        stored, who = self._stored, self._who
        await stored.remove("decisions", SQL["is_their_payment"])
        await stored.rewrite("decisions", "answer", SQL["is_payment_to_them"], self._answer)
        await stored.rewrite("decisions", "answer", mentioning("answer"), partial(_without, who.in_any_text))
        await stored.rewrite(
            "record_ids", "external_id, content, details", SQL["is_their_payment"], self._own_id
        )
        columns = ", ".join(
            ("customer, account, external_id, reverses, device, backfill", *_COUNTERPARTY, *_OWN_DETAILS)
        )
        for table in ("record_updates", "records"):
            await stored.rewrite(table, columns, "t.customer = %(customer)s", self._own_record)
            condition = f"{SQL['is_to_them']} OR {mentioning('attributes')}"
            await stored.rewrite(table, columns, condition, self._other_record)

    def _own_id(self, row: Fields) -> Changes | None:
        if (external_id := _value(row["external_id"])) not in self._shared:
            return None
        return {"external_id": self._who.alias_of(external_id), "content": 0, "details": 0}

    def _own_record(self, row: Fields) -> Changes | None:
        """One that others' tallies count stays under an alias, so that a rebuild gives them the same."""
        who, old = self._who, {name: _value(value) or "" for name, value in row.items()}
        if old["external_id"] not in self._shared:
            return None
        other = None if old["counterparty"] in who.sole_counterparties else _counterparty_in(row)
        return {
            **dict.fromkeys(_OWN_DETAILS),
            **_counterparty_columns(who.counterparty(other)),
            "customer": who.alias,
            "account": who.account(old["account"]) or None,
            "external_id": who.alias_of(old["external_id"]),
            "reverses": who.alias_of(old["reverses"]) if old["reverses"] else None,
            "device": who.device(old["device"]) or None,
            "backfill": True,  # so that no rule is run on it again
        }

    def _other_record(self, row: Fields) -> Changes:
        who, other = self._who, _counterparty_in(row)
        if not who.is_counterparty(other):
            return {"attributes": who.in_any_text.json_without(row["attributes"])}
        attributes = who.in_their_payments.json_without(row["attributes"])
        return _counterparty_columns(who.counterparty(other)) | {"attributes": attributes}

    def _answer(self, row: Fields) -> Changes:
        answer: dict[str, Any] = decode_fields(row["answer"])
        hits = _value(answer.get("hits", b"[]"), type=list[Fields])
        answer["hits"] = [hit | {"inputs": self._inputs(hit["inputs"], _is_not_of_payee)} for hit in hits]
        return {"answer": answer}

    def _inputs(self, inputs: Raw, keeps: Callable[[str], object]) -> Raw:
        kept = {label: value for label, value in decode_fields(inputs).items() if keeps(label)}
        return self._who.in_their_payments.json_without(Raw(msgspec.json.encode(kept)))

    async def _erase_hits(self) -> None:
        stored = self._stored
        await stored.remove("cleared_matches", SQL["is_of_their_alert"])
        for table in ("cases", "alerts", "hits"):
            await stored.remove(table, SQL["is_about_them"])
        shows_them = f"{mentioning('transaction')} OR {SQL['shows_them']}"
        await stored.rewrite("hit_transactions", "hit_id, external_id, transaction", shows_them, self._step)
        condition = f"{shows_them} OR {mentioning('inputs, subject_name')} OR t.id = ANY(%(ids)s::uuid[])"
        columns = "id, external_id, transaction, inputs, subject_name"
        await stored.rewrite("hits", columns, condition, self._hit, ids=list(self._hits_with_them))

    def _transaction(self, row: Fields) -> Changes:
        """Nothing, unless they were one side of it."""
        who, shown = self._who, _value(row["transaction"]) or {}
        other = msgspec.convert(shown.get("counterparty"), Counterparty | None)
        if shown.get("customer") != who.ref:
            return (
                {"transaction": shown | {"counterparty": who.counterparty(other)}}
                if who.is_counterparty(other)
                else {}
            )
        if other and other.fingerprint in who.sole_counterparties:
            other = Counterparty(other.fingerprint, MARK, customer=other.customer)
        own = {
            "customer": who.alias,
            "account": who.account(shown["account"]),
            "device": who.device(shown["device"]),
        }
        return {
            "external_id": who.alias_of(_value(row["external_id"])),
            "transaction": shown | own | {"counterparty": who.counterparty(other)},
        }

    def _step(self, row: Fields) -> Changes:
        if changes := self._transaction(row):
            self._hits_with_them.add(_value(row["hit_id"]))
        return changes

    def _hit(self, row: Fields) -> Changes:
        who, changes = self._who, self._transaction(row)
        if changes:
            inputs = self._inputs(
                row["inputs"], _SAFE_OF_PAYER.fullmatch if "external_id" in changes else _is_not_of_payee
            )
        else:
            mentions = who.in_their_payments if _value(row["id"]) in self._hits_with_them else who.in_any_text
            inputs = mentions.json_without(row["inputs"])
        return changes | {"inputs": inputs, "subject_name": who.in_prose.json_without(row["subject_name"])}

    async def _erase_files(self) -> None:
        stored = self._stored
        await stored.rewrite("backtest_hits", "backtest_id, hit", holding("hit"), self._backtest_hit)
        condition = f"t.id = ANY(%(ids)s::uuid[]) OR {holding('report')}"
        await stored.rewrite("backtests", "id, report", condition, self._backtest, ids=list(self._backtests))
        condition = f"{mentioning('name')} OR {holding('content')}"
        await stored.rewrite("attachments", "case_id, name, sha256, content", condition, self._attachment)
        condition = f"%(customer)s = ANY(t.customers) OR {holding('content')}"
        await stored.rewrite("reports", "case_id, content, customers, filed_at", condition, self._report)
        await stored.rewrite("case_events", "case_id, details", mentioning("details"), self._case_event)

    def _backtest_hit(self, row: Fields) -> Changes:
        if self._who.loosely.are_in(_text_of(row["hit"])):
            self._backtests.add(_value(row["backtest_id"]))
        return {}

    def _backtest(self, row: Fields) -> Changes | None:
        is_theirs = _value(row["id"]) in self._backtests or self._who.loosely.are_in(_text_of(row["report"]))
        return None if is_theirs else {}

    def _require_free(self, row: Fields, *, destroys: bool) -> None:
        """Evidence under a hold is not touched, and that of an open or reported case is not lost."""
        state = self._kept_cases.get(case := _value(row["case_id"]))
        if state == "held":
            raise Conflict(f"{REFUSED}case {case} mentions them, and its customer is on hold")
        if state and destroys:
            raise Conflict(f"{REFUSED}case {case} is {state}, and a file of it that names them would be lost")

    def _attachment(self, row: Fields) -> Changes:
        mentions, text = self._who.in_prose, _text_of(row["content"])
        changes: Changes = {"name": mentions.json_without(row["name"])}
        is_text = "\0" not in text and not text.startswith("%PDF")
        if mentions.are_in(text):
            # A mark of another length would only corrupt a file that is not text.
            content = mentions.without(text).encode(errors="surrogateescape") if is_text else _UNREADABLE
            changes |= {"content": f"\\x{content.hex()}", "sha256": hashlib.sha256(content).hexdigest()}
        if changes != {"name": row["name"]}:
            self._require_free(row, destroys="content" in changes and not is_text)
        return changes

    def _report(self, row: Fields) -> Changes | None:
        """One that names them goes whole: no part of it would still be what was filed."""
        if self._who.ref not in _value(row["customers"]) and (
            _value(row["filed_at"]) or not self._who.in_prose.are_in(_text_of(row["content"]))
        ):
            return {}
        self._require_free(row, destroys=self._kept_cases.get(_value(row["case_id"])) == "open")
        return None

    def _case_event(self, row: Fields) -> Changes:
        if (details := self._who.in_prose.json_without(row["details"])) != row["details"]:
            self._require_free(row, destroys=False)
        return {"details": details}

    def _audit_entry(self, own_things: set[str], row: Fields) -> Changes:
        who, action, target = self._who, _value(row.pop("action")), _value(row["target"])
        if target in own_things:
            return {"reason": _value(row["reason"]) and MARK, "before": None, "after": None}
        if action == "party.import":
            theirs = {ref for kind, ref in who.subjects if kind == target}
            for side in ("before", "after"):
                parties = _value(row[side], type=Fields | None) or {}
                if theirs & parties.keys():
                    row[side] = Raw(
                        msgspec.json.encode({ref: it for ref, it in parties.items() if ref not in theirs})
                    )
        return _without(who.in_prose, row)

    def _list_item(self, row: Fields) -> Changes | None:
        if not self._who.in_prose.are_in(_value(row["item"])):
            return {}
        self.lists[_value(row["list"])] += 1
        return None

    async def _erase_parties(self) -> None:
        stored = self._stored
        await stored.remove("account_owners", "t.customer = %(customer)s")
        await stored.remove("finding_marks", SQL["is_their_mark"])
        await stored.remove("holds", "t.customer = %(customer)s")
        await stored.remove("suppressions", SQL["is_their_suppression"])
        await stored.remove("subjects", SQL["is_about_them"])
        await stored.remove("screening_queue", SQL["is_their_party"])
        # As a counterparty they keep their first sighting, which other customers' rules read.
        await stored.remove(
            "parties", f"({SQL['is_their_party']} AND t.kind <> 'counterparty') OR {SQL['is_sole']}"
        )
        await stored.rewrite("parties", "details", SQL["is_their_party"], lambda _: {"details": None})
        await stored.remove("party_terms", f"{SQL['is_their_party']} OR {SQL['is_sole']}")

    def _event(self, row: Fields) -> Changes:
        """Their events stay in their places, or readers would lose theirs."""
        who, data = self._who, decode_fields(row["data"])
        if (_value(data["subject_type"]), _value(data["subject"])) not in who.subjects:
            return _without(who.in_prose, row)
        reasons = dict.fromkeys(data.keys() & {"close_reason", "close_request"})
        return {"data": {**data, **reasons, "subject": who.alias, "subject_name": who.alias}}

    async def unchangeable(self) -> list[dict[str, Any]]:
        """The rules and filed reports whose text mentions them."""
        query = SQL["unchangeable"].format(mentioning("text"), holding("content"))
        found = await self._stored.by.fetch_all(rows.untyped, query, **self._stored.params)
        return [each for each in found if self._who.in_prose.are_in(each["text"].decode(errors="replace"))]


def _text_of(content: Raw) -> str:
    return bytes.fromhex((_value(content) or "")[2:]).decode(errors="surrogateescape")


def _is_not_of_payee(label: str) -> bool:
    return not _OF_PAYEE.search(label)


def _without(mentions: Mentions, row: Mapping[str, Raw]) -> Changes:
    return {name: mentions.json_without(value) for name, value in row.items()}


def _counterparty_in(row: Fields) -> Counterparty | None:
    values = [_value(row[name]) or "" for name in _COUNTERPARTY]
    return Counterparty(*values) if any(values) else None


def _counterparty_columns(other: Counterparty | None) -> Changes:
    values = msgspec.structs.astuple(other or Counterparty(""))
    return {name: value or None for name, value in zip(_COUNTERPARTY, values, strict=True)}
