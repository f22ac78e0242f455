"""Payments between wallets, as the normaliser leaves them."""

from datetime import timedelta
from decimal import Decimal

from speculapro.records.normalise import Normaliser, clock_ms
from speculapro.records.wire import Wire, WireCounterparty
from tests.support.books import START

ABENA, YAW = "+233240000071", "+233240000072"
SPELLINGS = (
    "0240000071",
    "233240000071",
    "+233 24 000 0071",
    "00233240000071",
    "240000071",
    "(024) 000-0071",
)


def paying(workspace, customer, other, *, id="t-1", minutes=0, direction="out", account=None, **known):
    wire = Wire(
        external_id=id,
        occurred_at=START + timedelta(minutes=minutes),
        customer_external_id=customer,
        account_external_id=account,
        direction=direction,
        type="transfer",
        amount=Decimal(100),
        counterparty=WireCounterparty(other, None, known.get("name"), known.get("ours")),
    )
    return Normaliser(workspace, b"key").record(wire, clock_ms())
