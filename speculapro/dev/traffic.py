"""Seeded mobile-money traffic: ordinary customers, and a few planted schemes among them."""

import random
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import cache
from itertools import count, cycle, pairwise
from typing import Any

import msgspec

from speculapro.records.wire import Wire, WireCounterparty, WireLocation

WORKSPACE = "demo"
CURRENCY = "GHS"
DAYS = 30
RECORDS_PER_CUSTOMER = 25

_ACCRA, _KUMASI, _TAMALE = (5.60, -0.19), (6.69, -1.62), (9.40, -0.84)
_LARGEST_ORDINARY = 1900.0
_AGENTS, _MERCHANTS, _CONTACTS = 200, 300, 4
_CAST = 25  # the customers in one round of schemes
_GIVEN = [
    "Abena",
    "Adwoa",
    "Akosua",
    "Ama",
    "Efua",
    "Esi",
    "Fatima",
    "Kofi",
    "Kojo",
    "Kwabena",
    "Kwame",
    "Musa",
    "Nii",
    "Selorm",
    "Yaw",
    "Zainab",
]
_FAMILY = [
    "Addo",
    "Agyeman",
    "Amoah",
    "Appiah",
    "Asante",
    "Boateng",
    "Darko",
    "Issah",
    "Lamptey",
    "Mensah",
    "Ofori",
    "Owusu",
    "Quaye",
    "Tetteh",
]
_TRADES = {
    "shop": ("Stores", "Pharmacy", "Fuel", "Chop Bar", "Hardware"),
    "agent": ("Mobile Money", "Ventures"),
}
_KINDS = {  # (direction, type): weight
    ("out", "payment"): 32,
    ("out", "transfer"): 20,
    ("in", "transfer"): 18,
    ("in", "cash_in"): 14,
    ("out", "cash_out"): 13,
    ("event", "login"): 2,
    ("event", "otp_failed"): 1,
}


@cache
def name_of(reference: str) -> str:
    """Made up, and always the same."""
    chance = random.Random(reference)
    if trades := _TRADES.get(reference.partition("-")[0]):
        return f"{chance.choice(_FAMILY)} {chance.choice(trades)}"
    return f"{chance.choice(_GIVEN)} {chance.choice(_FAMILY)}"


def gender_of(reference: str) -> str:
    return "M" if name_of(reference).startswith(("K", "Musa", "Nii", "Selorm", "Yaw")) else "F"


@dataclass(frozen=True)
class Customer:
    reference: str
    account: str
    device: str
    place: tuple[float, float]

    def record(self, at: datetime, direction: str, kind: str, amount: float = 0, party: str = "") -> Wire:
        money: dict[str, Any] = {}
        if direction != "event":
            money = {
                "amount": Decimal(f"{amount:.2f}"),
                "counterparty": WireCounterparty(identifier=party, name=name_of(party)),
            }
        return Wire(
            tenant=WORKSPACE,
            external_id="",
            occurred_at=at,
            customer_external_id=self.reference,
            account_external_id=self.account,
            direction=direction,
            type=kind,
            channel="momo",
            device_fingerprint=self.device,
            country="GH",
            location=WireLocation(*self.place),
            **money,
        )


@dataclass(frozen=True)
class Scheme:
    description: str
    subjects: list[str]  # whom its alerts may be about
    records: list[Wire]


@dataclass(frozen=True)
class Traffic:
    records: list[Wire]  # in time order
    schemes: list[Scheme]
    bystander: Customer  # has an ordinary history and is in no scheme
    customers: list[Customer]
    earlier: list[Scheme]  # the same schemes on earlier days, by others


def generate(customers: int, end: datetime, seed: int = 1, earlier_days: int = 0) -> Traffic:
    """`DAYS` of records before the midnight `end`. There are as many earlier days as customers allow."""
    chance = random.Random(seed)
    people = [
        Customer(f"c-{n:05}", f"a-{n:05}", f"phone-{n}", chance.choice((_ACCRA, _KUMASI, _TAMALE)))
        for n in range(customers)
    ]
    bystander, *cast = chance.sample(people, 31)
    schemes = list(_schemes(iter(cast), end - timedelta(hours=3)))
    others = [each for each in people if each != bystander and each not in cast]
    free = iter(others)
    earlier = [
        scheme
        for day in range(1, min(earlier_days, len(others) // _CAST) + 1)
        for scheme in _schemes(free, end - timedelta(days=day, hours=3 + day % 5 * 2), f"-{day}")
    ]
    records = [record for n, person in enumerate(people) for record in _ordinary(n, person, end, chance)]
    records += [record for scheme in schemes + earlier for record in scheme.records]
    records.sort(key=lambda record: record.occurred_at)
    for number, record in enumerate(records):
        record.external_id = f"t-{number:06}"
    return Traffic(records, schemes, bystander, people, earlier)


def live(sent: Traffic, scheme_every: int) -> Iterator[list[Wire]]:
    """Without end: a few records of the present moment, and now and then a scheme that has just ended."""
    chance, numbers = random.Random(2), count()
    cast = cycle(sent.customers[len(sent.customers) // 2 :])
    for turn in count(1):
        now = datetime.now(UTC)
        records = []
        for number in chance.sample(range(len(sent.customers) // 2), 3):
            records.append(next(_ordinary(number, sent.customers[number], now, chance)))
            records[-1].occurred_at = now
        if turn % scheme_every == 0:
            planted = chance.choice(list(_schemes(cast, now, f"-live-{turn}"))).records
            ahead = max(record.occurred_at for record in planted) - now
            records += (
                msgspec.structs.replace(each, occurred_at=each.occurred_at - ahead) for each in planted
            )
        for record in records:
            record.external_id = f"n-{next(numbers):06}"
        yield records


def _ordinary(number: int, person: Customer, end: datetime, chance: random.Random) -> Iterator[Wire]:
    for direction, kind in chance.choices(list(_KINDS), list(_KINDS.values()), k=RECORDS_PER_CUSTOMER):
        daytime = timedelta(seconds=chance.randrange(6 * 3600, 20 * 3600))
        at = end - timedelta(days=chance.randint(1, DAYS)) + daytime
        if kind == "payment":
            party = f"shop-{int(_MERCHANTS * chance.random() ** 3)}"  # a few shops take most payments
        elif kind == "transfer":
            party = f"wallet-{number}-{chance.randrange(_CONTACTS)}"
        else:
            party = f"agent-{(number + chance.randrange(3)) % _AGENTS}"
        amount = min(1 + chance.lognormvariate(4.2, 1.1), _LARGEST_ORDINARY)
        yield person.record(at, direction, kind, amount, party)


def _schemes(cast: Iterator[Customer], start: datetime, tag: str = "") -> Iterator[Scheme]:
    def at(minutes: float) -> datetime:
        return start + timedelta(minutes=minutes)

    who = next(cast)
    deposits = [who.record(at(40 * n), "in", "cash_in", 17_500, f"agent-{n}") for n in range(3)]
    yield Scheme("Cash split into deposits under the reporting threshold", [who.reference], deposits)

    who = next(cast)
    receipts = [who.record(at(4 * n), "in", "transfer", 1_150, f"wallet-sender-{n}") for n in range(10)]
    cash_out = who.record(at(50), "out", "cash_out", 11_400, "agent-9")
    yield Scheme(
        "A mule collects from ten senders and cashes out", [who.account, who.reference], [*receipts, cash_out]
    )

    # All within one bucket, so that whichever reaches its worker last sees the others.
    payers = [next(cast) for _ in range(15)]
    stakes = [
        each.record(at(n), "out", "transfer", 1_400, f"wallet-lotto{tag}") for n, each in enumerate(payers)
    ]
    yield Scheme("Fifteen customers pay one collection wallet", [f"wallet-lotto{tag}"], stakes)

    who = next(cast)
    deposits = [who.record(at(5 * n), "in", "cash_in", 500, f"agent-777{tag}") for n in range(4)]
    yield Scheme("An agent splits a deposit to earn four commissions", [f"agent-777{tag}"], deposits)

    thief = replace(next(cast), device="phone-thief")
    drain = [
        thief.record(at(0), "event", "sim_swap"),
        thief.record(at(24), "out", "transfer", 4_800, "wallet-x"),
    ]
    yield Scheme("A SIM swap, then the wallet is emptied from a new phone", [thief.reference], drain)

    who = next(cast)
    guesses = [who.record(at(n), "event", "otp_failed") for n in range(4)]
    payment = who.record(at(6), "out", "transfer", 950, "wallet-y")
    yield Scheme("Guessed one-time passwords, then a payment", [who.reference], [*guesses, payment])

    who = next(cast)
    far_away = replace(who, place=_ACCRA if who.place == _TAMALE else _TAMALE)
    trip = [
        who.record(at(0), "out", "payment", 35, "shop-1"),
        far_away.record(at(12), "out", "cash_out", 800, "agent-3"),
    ]
    yield Scheme("One wallet used in two cities twelve minutes apart", [who.reference], trip)

    ring, hops = [next(cast) for _ in range(4)], []
    for n, (payer, payee) in enumerate(pairwise([*ring, ring[0]])):
        hop = payer.record(at(35 * n), "out", "transfer", 1_850 - 50 * n)
        hop.counterparty = WireCounterparty(
            identifier=payee.account, name=name_of(payee.reference), customer_external_id=payee.reference
        )
        hops.append(hop)
    yield Scheme("Money goes round a ring of four wallets", [ring[0].reference], hops)
