"""A seeded 60-day export as a mobile-money operator's core system writes it, with its parties file.

    python -m tests.support.operator_export DIRECTORY [--seed N] [--persons N]

Ordinary amounts have long tails, and are not held under any rule's threshold. A ledger keeps persons' and
billers' balances, so a payment that one cannot afford fails. The schemes are in `operator_schemes`.
"""

import argparse
import csv
import random
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path

START, DAYS = datetime(2026, 3, 1, tzinfo=UTC), 60
AIRTIME, BANK, POWER = "AIRTIME", "BANK", "POWER"
COLUMNS = (
    *(
        "TRANS_ID",
        "TRANS_DATE",
        "TRANS_TYPE",
        "STATUS",
        "FROM_MSISDN",
        "TO_MSISDN",
        "AGENT_ID",
        "AMOUNT",
        "FEE",
    ),
    *("ORIG_TRANS_ID", "IMEI", "FROM_BALANCE"),
)
EVERYTHING = -1.0  # as an amount: whatever the sender has
_SPELLINGS = ("0{}{}{}", "233{}{}{}", "+233{}{}{}", "+233 {} {} {}", "0{} {} {}")
_TIERS = {"tier1": 0.5, "tier2": 1.0, "tier3": 3.0}  # how large each one's payments are
# How a payment ends: the statuses of its rows under one ID, and then whether it is reversed.
_FATES = {
    ("SUCCESSFUL",): 915,
    ("FAILED",): 30,
    ("PENDING", "SUCCESSFUL"): 25,
    ("PENDING", "FAILED"): 8,
    ("FAILED", "SUCCESSFUL"): 8,
    ("PENDING",): 4,
    ("SUCCESSFUL", "REVERSAL"): 10,
}


@dataclass
class Wallet:
    number: str  # in its international form
    segment: str
    tier: str = "tier3"
    opened: datetime = START - timedelta(days=400)
    balance: float = 0.0
    designations: str = ""

    @property
    def imei(self) -> str:
        return f"350000{self.number[-9:]}"


@dataclass
class Payment:
    at: datetime
    kind: str
    sender: Wallet | str  # a text is a biller, a bank or another network's number
    receiver: Wallet | str
    amount: float
    fate: tuple[str, ...] = ("SUCCESSFUL",)
    imei: str = ""  # if not the sender's own
    first_amount: float = 0.0  # of its first row, if it settles at another


@dataclass
class Operator:
    chance: random.Random
    wallets: list[Wallet] = field(default_factory=list)
    payments: list[Payment] = field(default_factory=list)
    outside_billers: list[str] = field(default_factory=list)

    def open(self, segment, **details):
        number = f"+233{self.chance.choice((24, 54, 55))}{len(self.wallets):07}"
        self.wallets.append(Wallet(number, segment, **details))
        return self.wallets[-1]

    def of(self, segment):
        return [wallet for wallet in self.wallets if wallet.segment == segment]

    def outsider(self):
        return f"+233{self.chance.choice((20, 27))}{self.chance.randrange(10**7):07}"

    def time(self, day, opens=6, closes=21):
        return START + timedelta(days=day, seconds=self.chance.randrange(opens * 3600, closes * 3600))

    def amount(self, median, spread=0.9):
        return float(max(1, round(median * self.chance.lognormvariate(0, spread))))

    def pay(self, *payment):
        """One that may go wrong in any of the usual ways."""
        [fate] = self.chance.choices(list(_FATES), list(_FATES.values()))
        self.payments.append(Payment(*payment, fate))

    def plant(self, *payment, **details):
        self.payments.append(Payment(*payment, **details))


def ordinary_trade(seed, persons):
    operator = Operator(chance := random.Random(seed))
    for segment, count in (("agent", 3 + persons // 150), ("merchant", 3 + persons // 100), ("biller", 2)):
        for number in range(count):
            age = timedelta(days=chance.randint(100, 2000) if number else 2)
            operator.open(segment, opened=START - age)
    for _ in range(persons):
        [tier] = chance.choices(list(_TIERS), (30, 58, 12))
        opened = START - timedelta(days=chance.randint(1, 2000))
        operator.open("person", tier=tier, opened=opened, balance=operator.amount(400 * _TIERS[tier]))
    everyone = operator.of("person")
    for person in everyone:
        _live(operator, person, everyone)
    _run_agencies(operator, everyone)
    _run_businesses(operator, everyone)
    return operator


def _live(operator, person, everyone):
    chance, size = operator.chance, _TIERS[person.tier]
    agents, merchants = operator.of("agent"), operator.of("merchant")
    usual_agents = chance.choices(agents, [1 / (rank + 1) for rank in range(len(agents))], k=3)
    friends = [each for each in chance.sample(everyone, 4) if each is not person] + [operator.outsider()]
    empties = chance.random() < 0.25  # takes out all that is there
    for _ in range(int(operator.amount(30, 0.7))):
        at = operator.time(chance.randrange(DAYS))
        agent = chance.choice(usual_agents if chance.random() < 0.85 else agents)
        cash = EVERYTHING if empties else operator.amount(120 * size)
        habits = (
            (26, "AIRTIME", person, AIRTIME, operator.amount(6)),
            (18, "P2P", person, chance.choice(friends), operator.amount(80 * size, 1.1)),
            (5, "P2P", friends[-1], person, operator.amount(150 * size, 1.1)),
            (20, "CASH IN", agent, person, operator.amount(200 * size, 1.1)),
            (14, "CASH OUT", person, agent, cash),
            (13, "MERCHANT PAY", person, chance.choice(merchants), operator.amount(50 * size)),
            (4, "BILL PAY", person, POWER, operator.amount(60 * size)),
        )
        [(_, *payment)] = chance.choices(habits, [habit[0] for habit in habits])
        operator.pay(at, *payment)


def _run_agencies(operator, everyone):
    """Float in round sums, some of it passed on at once, and a queue on market days."""
    chance, agents = operator.chance, operator.of("agent")
    for agent in agents:
        for day in range(0, DAYS, 2):
            at, float_ = operator.time(day, 7, 9), 1000.0 * chance.choice((10, 20, 30, 45, 48, 49))
            operator.pay(at, "P2P", BANK, agent, float_)
            if chance.random() < 0.4:
                other = chance.choice([each for each in agents if each is not agent])
                operator.pay(at + timedelta(minutes=25), "P2P", agent, other, float_)
        for day in range(chance.randrange(7), DAYS, 7):
            at = operator.time(day, 9, 16)
            for place, person in enumerate(chance.sample(everyone, 14)):
                at += timedelta(seconds=chance.randint(20, 70))
                receiver = person if place % 4 else operator.outsider()
                operator.pay(at, "CASH IN" if place % 4 else "P2P", agent, receiver, operator.amount(450))


def _run_businesses(operator, everyone):
    """Wages and bills at the month's end, fees to a school on another network, and takings drawn in cash."""
    chance = operator.chance
    for merchant in operator.of("merchant"):
        staff = {
            person.number: (person, operator.amount(1800, 0.6)) for person in chance.sample(everyone, 12)
        }
        for day in (26, 57):
            at = operator.time(day, 9, 12)
            for place, (person, wage) in enumerate(staff.values()):
                operator.pay(at + timedelta(seconds=5 * place), "P2P", merchant, person, wage)
        till = chance.choice(operator.of("agent"))
        for day in range(DAYS):
            operator.pay(operator.time(day, 17, 20), "CASH OUT", merchant, till, operator.amount(12_000, 0.5))
    operator.outside_billers.append(school := operator.outsider())
    for biller in (*operator.of("biller"), school):
        payers = chance.sample(everyone, len(everyone) // 4)
        for due in (chance.randrange(5, 25), chance.randrange(35, 55)):
            for person in payers:
                at, bill = operator.time(due - (chance.random() < 0.2)), operator.amount(600, 0.5)
                operator.pay(
                    at - timedelta(minutes=30),
                    "CASH IN",
                    chance.choice(operator.of("agent")),
                    person,
                    bill + 10,
                )
                operator.pay(at, "P2P" if biller is school else "BILL PAY", person, biller, bill)
            if biller is not school:
                operator.pay(operator.time(due + 4), "P2P", biller, BANK, EVERYTHING)


def write(operator, directory):
    """The paths of the export and the parties file."""
    export, parties = directory / "export.csv", directory / "parties.csv"
    rows = sorted(_rows(operator), key=lambda row: row[1])
    with export.open("w", newline="") as file:
        table = csv.writer(file)
        table.writerows([["TRANSACTION REPORT"], COLUMNS])
        table.writerows([row[0], f"{row[1]:%d/%m/%Y %H:%M:%S}", *map(_cell, row[2:])] for row in rows)
        table.writerow(["TOTAL", *[""] * 6, _cell(sum(row[7] for row in rows)), *[""] * 4])
    with parties.open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["kind", "external_id", "segment", "kyc_level", "opened_at", "designations"])
        table.writerows(
            ["customer", _spell(operator, it), it.segment, it.tier, it.opened.date(), it.designations]
            for it in operator.wallets
        )
        table.writerows(["counterparty", each, "biller", "", "", ""] for each in operator.outside_billers)
    return export, parties


def _rows(operator):
    balances = {wallet.number: wallet.balance for wallet in (*operator.of("person"), *operator.of("biller"))}
    for number, payment in enumerate(sorted(operator.payments, key=lambda each: each.at)):
        payer, payee = (getattr(each, "number", each) for each in (payment.sender, payment.receiver))
        amount, fate, held = payment.amount, payment.fate, balances.get(payer)
        if amount == EVERYTHING and not (amount := held):
            continue
        if held is not None and amount > held:
            fate = ("FAILED",)
        if fate[-1] in ("SUCCESSFUL", "PENDING"):
            for wallet, change in ((payer, -amount), (payee, amount)):
                if wallet in balances:
                    balances[wallet] += change
        agent = {"CASH IN": payer, "CASH OUT": payee}.get(payment.kind)
        imei = payment.imei or getattr(payment.sender, "imei", "")
        at, payment_id = payment.at, f"T{number:07}"
        for place, status in enumerate(fate):
            parties = [_spell(operator, payment.sender), _spell(operator, payment.receiver)]
            if status == "REVERSAL":
                yield (
                    f"R{number:07}",
                    at,
                    status,
                    "SUCCESSFUL",
                    *parties[::-1],
                    "",
                    amount,
                    0.0,
                    payment_id,
                    "",
                    "",
                )
            else:
                shown = payment.first_amount if payment.first_amount and not place else amount
                fee = round(min(shown * 0.0075, 15.0), 2) if payment.kind in ("P2P", "CASH OUT") else 0.0
                left = "" if held is None else held - shown * (status != "FAILED")
                till = f"AG{agent[-4:]}" if agent else ""
                yield payment_id, at, payment.kind, status, *parties, till, shown, fee, "", imei, left
            at += timedelta(seconds=operator.chance.randint(20, 240))


def _spell(operator, party):
    number = getattr(party, "number", party)
    if not number.startswith("+"):
        return number
    return operator.chance.choice(_SPELLINGS).format(number[4:6], number[6:9], number[9:])


def _cell(value):
    return f"{value:,.2f}" if isinstance(value, float) else value


def main():
    from tests.support.operator_schemes import plant_schemes

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("directory", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--persons", type=int, default=1000)
    asked = parser.parse_args()
    operator = ordinary_trade(asked.seed, asked.persons)
    for story in plant_schemes(operator):
        print(f"{'hits' if story.hits else 'spares':6}  {story.rule:36}{story.subject}  {story.name}")
    asked.directory.mkdir(parents=True, exist_ok=True)
    write(operator, asked.directory)


if __name__ == "__main__":
    main()
