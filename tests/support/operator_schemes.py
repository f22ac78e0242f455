"""What is planted in the export: schemes that a rule must hit, and look-alikes that it must not."""

from datetime import timedelta
from typing import NamedTuple

from tests.support.operator_export import BANK, EVERYTHING


class Planted(NamedTuple):
    name: str
    rule: str
    subject: str
    hits: bool = True


def plant_schemes(operator):
    """Each has persons of its own, who also live ordinary lives."""
    scene = _Scene(operator)
    stories = (_structuring, _mules, _takeovers, _changing_payments, _sanctions, _repetitions, _rogue_agents)
    return [planted for story in stories for planted in story(scene)]


class _Scene:
    def __init__(self, operator):
        self.operator, self.chance = operator, operator.chance
        self.agents, self.persons = operator.of("agent"), operator.of("person")
        self._cast = iter(self.chance.sample(self.persons, len(self.persons)))

    def begin(self, tier="tier3", balance=0.0):
        """The next person, on a night of their own, so that no ordinary payment comes between."""
        self.start = self.operator.time(self.chance.randrange(30, 55), 1, 2)
        who = next(self._cast)
        who.tier = tier
        if balance:
            self.pay(-1, "P2P", BANK, who, balance)
        return who

    def pay(self, minutes, *payment, **details):
        self.operator.plant(self.start + timedelta(minutes=minutes), *payment, **details)


def _structuring(scene):
    who = scene.begin()
    for n in range(3):
        scene.pay(50 * n, "CASH IN", scene.agents[n], who, 17_500.0)
    yield Planted("Cash split over three agents", "structuring.split_cash_in", who.number)
    yield Planted("The same cash, against the wallet's habits", "behaviour.surge", who.number)
    for day in range(25):
        scene.pay(-1440 * (day + 2), "P2P", BANK, who, 20.0)

    who = scene.begin()
    scene.pay(0, "CASH IN", scene.agents[0], who, 60_000.0, ("SUCCESSFUL", "REVERSAL"))
    for n in (1, 2):
        scene.pay(20 * n, "CASH IN", scene.agents[0], who, 30_000.0)
    yield Planted(
        "A reportable deposit reversed, and made again in halves", "structuring.split_cash_in", who.number
    )

    who = scene.begin()
    for day in range(3):
        scene.pay(1440 * day - 1, "P2P", BANK, who, 17_200.0)
        scene.pay(1440 * day, "CASH OUT", who, scene.agents[day], 17_200.0)
    yield Planted("Cash drawn over three days", "structuring.split_cash_out", who.number)

    who = scene.begin()
    for day in (0, 2, 4):
        scene.pay(1440 * day, "P2P", scene.operator.outsider(), who, 49_400.0)
    yield Planted("Three payments just under the threshold", "structuring.just_under", who.number)

    who, rogue = scene.begin(), scene.operator.open("agent")
    for n in range(5):
        scene.pay(3 * n, "CASH IN", rogue, who, 400.0)
    yield Planted(
        "An agent splits a deposit for the commission", "structuring.agent_deposit_splitting", rogue.number
    )


def _mules(scene):
    who = scene.begin()
    for n in range(12):
        scene.pay(4 * n, "P2P", scene.operator.outsider(), who, 1_150.0)
    scene.pay(70, "CASH OUT", who, scene.agents[1], 13_500.0)
    yield Planted("A mule collects from twelve senders", "mules.fan_in", who.number)
    yield Planted("The mule cashes out", "mules.pass_through", who.number)

    who = scene.begin(balance=9_000.0)
    for n, payee in enumerate(scene.chance.sample([each for each in scene.persons if each is not who], 11)):
        scene.pay(6 * n, "P2P", who, payee, 800.0)
    yield Planted("Money scattered over eleven wallets", "mules.fan_out", who.number)

    scene.begin()
    collector = scene.operator.outsider()
    for n, payer in enumerate(scene.chance.sample(scene.persons, 16)):
        scene.pay(5 * n, "CASH IN", scene.agents[n % 3], payer, 1_400.0)
        scene.pay(5 * n + 2, "P2P", payer, collector, 1_400.0)
    yield Planted("Sixteen customers pay one wallet on another network", "mules.collection_wallet", collector)


def _takeovers(scene):
    who, thief = scene.begin(), "359999999999901"
    scene.pay(-1440 * 4, "P2P", BANK, who, 14_000.0)
    scene.operator.payments[:] = [  # the savings rest
        each
        for each in scene.operator.payments
        if each.sender is not who or not timedelta(0) < scene.start - each.at < timedelta(days=4)
    ]
    for n in range(4):
        scene.pay(n, "P2P", who, scene.operator.outsider(), 900_000.0 - 100_000 * n, imei=thief)
    scene.pay(6, "P2P", who, scene.operator.outsider(), EVERYTHING, imei=thief)
    yield Planted("A thief guesses the balance", "behaviour.failed_attempts", who.number)
    yield Planted("The thief pays from another phone", "takeover.new_device", who.number)
    yield Planted("The thief leaves nothing", "takeover.drained_balance", who.number)

    who = scene.begin()
    for n, wallet in enumerate(
        [*scene.chance.sample([each for each in scene.persons if each is not who], 3), who]
    ):
        scene.pay(10 * n, "P2P", BANK, wallet, 50.0)
        scene.pay(10 * n + 1, "P2P", wallet, scene.operator.outsider(), 50.0, imei="359999999999902")
    yield Planted("Four wallets on one phone", "takeover.shared_device", who.number)

    scene.begin()
    agent = scene.operator.open("agent")
    for day in range(1, 9):
        scene.pay(-1440 * day, "CASH IN", agent, scene.chance.choice(scene.persons), 150.0)
    scene.pay(0, "P2P", agent, scene.operator.outsider(), 8_000.0, imei="359999999999903")
    yield Planted("An agent's float is sent away from another phone", "takeover.new_device", agent.number)


def _changing_payments(scene):
    who = scene.begin("tier1", 6_000.0)
    scene.pay(5, "P2P", who, scene.operator.outsider(), 6_000.0, ("FAILED", "SUCCESSFUL"))
    yield Planted("A payment over the limit fails, and then completes", "limits.daily", who.number)

    who = scene.begin("tier1", 6_000.0)
    scene.pay(5, "P2P", who, scene.operator.outsider(), 6_000.0, ("PENDING", "SUCCESSFUL"), first_amount=1.0)
    yield Planted("A pending 1.00 settles over the limit", "limits.daily", who.number)

    for name, fate in (("is reversed", ("SUCCESSFUL", "REVERSAL")), ("fails", ("PENDING", "FAILED"))):
        who = scene.begin()
        scene.pay(0, "CASH IN", scene.agents[0], who, 30_000.0, fate)
        scene.pay(10, "CASH IN", scene.agents[0], who, 30_000.0)
        yield Planted(
            f"A deposit {name}, and is keyed again", "structuring.split_cash_in", who.number, hits=False
        )


def _sanctions(scene):
    who = scene.begin(balance=200.0)
    listed = scene.operator.open("merchant", designations="sanctioned")
    scene.pay(5, "MERCHANT PAY", who, listed, 200.0)
    yield Planted("A customer pays a sanctioned merchant", "watchlists.sanctioned_party", who.number)
    yield Planted("The sanctioned merchant is paid", "watchlists.sanctioned_party", listed.number)


def _repetitions(scene):
    who = scene.begin()
    for day, amount in enumerate((3_000.0, 4_400.0, 2_100.0)):
        scene.pay(2880 * day, "P2P", scene.operator.outsider(), who, amount)
        scene.pay(2880 * day + 40, "P2P", who, scene.operator.outsider(), amount * 0.9)
    yield Planted("Three transfers are passed on, less a tenth", "mules.forwarding", who.number)

    who = scene.begin()
    for n, amount in enumerate((2_980.0, 3_000.0, 3_020.0, 2_990.0, 3_010.0)):
        scene.pay(300 * n, "CASH IN", scene.agents[n % 3], who, amount)
    yield Planted("Five deposits near 3,000", "structuring.like_amounts", who.number)

    who, promoter = scene.begin(balance=4_000.0), scene.operator.outsider()
    for n in range(5):
        scene.pay(30 * n, "P2P", who, promoter, 400.0 + 200 * n)
    yield Planted("A victim pays one fee after another", "scams.same_payee", who.number)

    who, stranger = scene.begin(balance=800.0), scene.operator.outsider()
    scene.pay(0, "P2P", stranger, who, 800.0, ("SUCCESSFUL", "REVERSAL"))
    scene.pay(1, "P2P", who, stranger, 800.0)
    yield Planted("Money sent by mistake is both returned and reversed", "scams.sent_by_mistake", stranger)


def _rogue_agents(scene):
    who, rogue = scene.begin(), scene.operator.open("agent")
    for n in range(3):
        scene.pay(80 * n, "CASH IN", rogue, who, 1_000.0)
        scene.pay(80 * n + 5, "CASH OUT", who, rogue, 990.0)
    yield Planted("An agent turns the same cash over three times", "agents.commission_farming", rogue.number)

    rogue = scene.operator.open("agent")
    for n in range(9):
        scene.pay(10 * n, "CASH OUT", scene.operator.open("merchant"), rogue, 24_000.0)
    yield Planted("An agent pays out 216,000 in a night", "agents.cash_out_ceiling", rogue.number)
