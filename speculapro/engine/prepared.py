"""Each workspace's setup, with its rules compiled."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import inf

from msgspec.structs import replace

from speculapro.base.telemetry import log
from speculapro.cel.tree import LOOP_BODIES, Node
from speculapro.engine.evaluator import Evaluator
from speculapro.engine.setup import SetupCache
from speculapro.records.model import Workspace
from speculapro.records.normalise import Normaliser
from speculapro.rules.definition import Rule, RunningRule, check_when
from speculapro.services.postgres.connect import Connection

_FEW_TERMS = 1000  # in all of a rule's loops: a twentieth of the steps that a condition may take
_PLAIN = ("bool", "int", "uint", "double")  # the cost of anything else depends on its size


@dataclass(frozen=True)
class Prepared:
    workspace: Workspace
    normaliser: Normaliser
    evaluator: Evaluator

    @cached_property
    def looping(self) -> list[RunningRule]:
        """The rules whose cost depends on the data."""
        return [each for each in self.evaluator.setup.rules if _loops(each.rule)]

    @cached_property
    def plain_evaluator(self) -> Evaluator:
        """Of the other rules."""
        setup, looping = self.evaluator.setup, set(map(id, self.looping))
        return Evaluator(replace(setup, rules=[each for each in setup.rules if id(each) not in looping]))


def _loops(rule: Rule) -> bool:
    if not any(name in rule.when for name in LOOP_BODIES):  # spares nearly every rule a second check
        return False
    nodes = check_when(rule.written, rule.features).tree.walk()
    return sum(_terms_run(node, rule) for node in nodes if node.kind == "loop") > _FEW_TERMS


def _terms_run(loop: Node, rule: Rule) -> float:
    """At most. It is known only for plain work on a `recent` list, or on what loops have made of one."""
    items, *bodies = loop.args
    while items.kind == "loop":
        items = items.args[0]
    feature = rule.features.get(items.name.removeprefix("features.")) if items.kind == "read" else None
    terms = [node for body in bodies for node in body.walk()]
    if feature and feature.limit and all(node.type.kind in _PLAIN and node.kind != "loop" for node in terms):
        return feature.limit * len(terms)
    return inf


class Setups:
    def __init__(self, hash_key: bytes, beat: Callable[[], None] = lambda: None) -> None:
        self._beat = beat  # a batch can bring hundreds of workspaces to compile
        self._hash_key = hash_key
        self._cache = SetupCache()
        self._prepared: dict[str, Prepared] = {}
        self.loads = 0
        self.refresh = self._cache.refresh

    async def get(self, conn: Connection, name: str) -> Prepared | None:
        if (setup := await self._cache.get(conn, name)) is None:
            return None
        known = self._prepared.get(name)
        if known is None or known.evaluator.setup is not setup:
            normaliser = Normaliser(setup.workspace, self._hash_key, reads_topic=True)
            known = self._prepared[name] = Prepared(setup.workspace, normaliser, Evaluator(setup))
            log.info("stream: rules loaded", tenant=name, rules=len(setup.rules))
            self.loads += 1
            self._beat()
        return known

    async def normaliser(self, conn: Connection, name: str) -> Normaliser | None:
        return prepared.normaliser if (prepared := await self.get(conn, name)) else None

    def last(self, name: str) -> Prepared:
        """What `get` last gave."""
        return self._prepared[name]

    def forget(self, name: str) -> None:
        self._cache.forget(name)
