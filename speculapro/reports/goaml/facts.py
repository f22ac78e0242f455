"""What a profile's expressions can read. Amounts are text, so that they stay exact."""

from datetime import datetime
from decimal import Decimal
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from speculapro.cel.declarations import Declarations, Object, Variable
from speculapro.cel.types import BOOL, DYN, STRING, list_of, map_of
from speculapro.records.model import Counterparty, Record, Workspace
from speculapro.records.money import currencies, to_major
from speculapro.workspace.parties.book import Details

_PARTY = (
    "kind ref name first_name middle_name last_name segment birth_date nationality risk_rating kyc_level"
    " opened_at identifier provider designations attributes"
)
_FIELDS = {
    "report": "id reference prepared_at prepared_by currency narrative day case subject rules",
    "txn": (
        "external_id direction type channel status occurred_at amount reversed is_foreign currency"
        " original_amount rate country customer account attributes"
    ),
    "party": _PARTY,
    "account": _PARTY,
}
_TYPES = {
    "rules": list_of(STRING),
    "designations": list_of(STRING),
    "attributes": map_of(STRING, DYN),
    "is_foreign": BOOL,
}
_ZEROS: dict[str, Any] = {"rules": [], "designations": [], "attributes": {}, "is_foreign": False}
BLANK: dict[str, Any] = {
    "side": "",
    **{owner: {name: _ZEROS.get(name, "") for name in names.split()} for owner, names in _FIELDS.items()},
}
DECLARATIONS = Declarations(
    ("facts",),
    {
        "side": Variable(STRING, "facts['side']", choices=("from", "to", "")),
        **{
            owner: Object(
                {
                    name: Variable(_TYPES.get(name, STRING), f"facts[{owner!r}][{name!r}]")
                    for name in names.split()
                }
            )
            for owner, names in _FIELDS.items()
        },
    },
)


class Reported(NamedTuple):
    """A payment as it now stands."""

    record: Record
    reversed_minor: int = 0  # which its amount is without, unless that is all of it
    twin: Record | None = None  # the other side's, if that is a customer too

    @property
    def other_account(self) -> str:
        return self.twin.account if self.twin else ""

    @property
    def ids(self) -> set[str]:
        return {each.external_id for each in (self.record, self.twin) if each}


def local_time(workspace: Workspace, moment: datetime) -> str:
    return f"{moment.astimezone(ZoneInfo(workspace.timezone)):%Y-%m-%dT%H:%M:%S}"


def of_payment(workspace: Workspace, payment: Reported) -> dict[str, Any]:
    record, exponent = payment.record, workspace.exponent
    amount, original = to_major(record.amount_minor, exponent), record.original_amount
    is_in_part = payment.reversed_minor and record.status != "reversed"
    whole = to_major(record.amount_minor + payment.reversed_minor, exponent) if is_in_part else amount
    rate = f"{(whole / original).quantize(Decimal('1e-10')).normalize():f}" if original else ""
    if is_in_part:
        places = currencies().get(record.currency, exponent)
        original = round(original * amount / whole, places)
    copied = ("external_id", "direction", "type", "channel", "status", "country", "customer", "account")
    return {name: getattr(record, name) for name in copied} | {
        "occurred_at": local_time(workspace, record.occurred_at),
        "amount": f"{amount:f}",
        "reversed": f"{to_major(payment.reversed_minor, exponent):f}" if payment.reversed_minor else "",
        "is_foreign": record.currency not in ("", workspace.currency),
        "currency": record.currency or workspace.currency,
        "original_amount": f"{original:f}",
        "rate": rate,
        "attributes": record.attributes,
    }


def of_party(
    workspace: Workspace,
    kind: str,
    ref: str,
    details: Details | None,
    given: Counterparty | None,
    now: datetime,
) -> dict[str, Any]:
    known = details or Details()
    name = (given and given.name) or next(iter(known.names), "")
    surname, comma, rest = name.partition(",")
    words = [*rest.split(), surname.strip()] if comma else name.split()
    split = {"first_name": words[:1], "middle_name": words[1:-1], "last_name": words[1:][-1:]}
    is_imported_in_parts = "last_name" in known.attributes
    return {
        "kind": kind,
        "ref": ref,
        "name": name,
        **{
            part: str(known.attributes.get(part, "")) if is_imported_in_parts else " ".join(found)
            for part, found in split.items()
        },
        **{name: getattr(known, name) for name in ("segment", "nationality", "risk_rating", "kyc_level")},
        "birth_date": known.birth_date.isoformat() if known.birth_date else "",
        "opened_at": local_time(workspace, known.opened_at) if known.opened_at else "",
        "identifier": given.identifier if given else "",
        "provider": given.provider if given else "",
        "designations": sorted({each.name for each in known.designations if each.in_force(now)}),
        "attributes": known.attributes,
    }
