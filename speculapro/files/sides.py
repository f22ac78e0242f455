"""From a row with a sender and a receiver to a record for each of them that is our customer."""

from collections.abc import Callable, Collection
from functools import lru_cache

import msgspec

from speculapro.base.errors import Action, Field, Invalid
from speculapro.files.amounts import OPPOSITE
from speculapro.files.columns import Values
from speculapro.files.mapping import Ours
from speculapro.files.row_filter import Pattern
from speculapro.records.model import Workspace
from speculapro.records.phones import national, phone_number
from speculapro.records.wallets import reference_in
from speculapro.records.wire import Unreadable, Wire, WireCounterparty, quoted

Imported = Callable[[], Collection[str]]  # the references of the imported customers
_Customer = Callable[[str], str]  # from a cell to the customer that it names, or to ""


class NeitherOurs(Unreadable):
    pass


class Sides:
    def __init__(self, ours: Ours, workspace: Workspace, imported: Imported = tuple) -> None:
        self._workspace = workspace
        customer: _Customer = str
        if isinstance(ours, Pattern):
            customer = _matching(ours, workspace.country)
        elif ours == "imported":
            customer = _among(imported(), workspace.country)
        self._as_sender: _Customer = _nobody if ours == "receiver" else customer
        self._as_receiver: _Customer = _nobody if ours == "sender" else customer

    def wires(self, wire: Wire, text: dict[str, str], attributes: dict[str, Values]) -> list[Wire]:
        """A direction, if the row has one, is the sender's. `attributes` are each side's own."""
        sender, receiver = text.get("sender", ""), text.get("receiver", "")
        if not sender and not receiver:
            raise Unreadable("has neither a sender nor a receiver", kind="missing")
        payer, payee = sender and self._as_sender(sender), receiver and self._as_receiver(receiver)
        if not payer and not payee:
            raise NeitherOurs(
                f"neither the sender {quoted(sender)} nor the receiver {quoted(receiver)} is ours; "
                "correct `ours` in the mapping, or set `neither_ours: skip`"
            )
        direction = wire.direction or "out"
        if self._are_one(payer or sender, payee or receiver):
            payer = payee = payer or payee
            direction = "internal" if direction in OPPOSITE else direction
        wires = [_side(wire, text, "sender", "receiver", direction, payer, payee)] if payer else []
        if payer and "sender" in attributes:
            wires[0].attributes = (wire.attributes or {}) | attributes["sender"]
        if payee and (direction in OPPOSITE or not payer):
            received = _side(
                wire, text, "receiver", "sender", OPPOSITE.get(direction, direction), payee, payer
            )
            if sender:  # the device and the place are those of whoever made the payment
                received.device_fingerprint = received.ip = received.country = received.location = None
            if "receiver" in attributes:
                received.attributes = (wire.attributes or {}) | attributes["receiver"]
            wires.append(received)
        return wires

    def _are_one(self, sender: str, receiver: str) -> bool:
        workspace = self._workspace
        return sender == receiver or (
            workspace.wallets and reference_in(workspace, sender) == reference_in(workspace, receiver)
        )


def _side(
    wire: Wire, text: dict[str, str], own: str, other: str, direction: str, customer: str, other_customer: str
) -> Wire:
    get = text.get
    return msgspec.structs.replace(
        wire,
        direction=direction,
        customer_external_id=customer,
        account_external_id=get(own + "_account"),
        counterparty=WireCounterparty(
            get(other + "_account") or get(other),
            get(other + "_provider"),
            get(other + "_name"),
            other_customer or None,
        ),
    )


def _nobody(_: str) -> str:
    return ""


def _matching(pattern: Pattern, country: str) -> _Customer:
    matches = pattern.compiled()

    @lru_cache(65536)
    def customer(text: str) -> str:
        number = phone_number(text, country)
        spellings = (text, national(number, country), number[1:], number) if number else (text,)
        return text if any(map(matches, filter(None, spellings))) else ""

    return customer


def _among(references: Collection[str], country: str) -> _Customer:
    """Gives the reference as it was imported, so that the customer has what was imported about them."""
    if not references:
        raise Invalid(
            "the mapping says `ours: imported`, but no customer is imported; run ",
            Action("parties import"),
            ", or give a backtest ",
            Field("parties"),
        )
    known = {phone_number(each, country): each for each in sorted(references)}
    known.pop("", None)
    known.update((each, each) for each in references)
    return lambda text: known.get(text) or known.get(phone_number(text, country), "")
