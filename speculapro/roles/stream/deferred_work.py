"""Does deferred work between batches, a moment for each workspace in turn."""

import time
from collections import deque
from collections.abc import Callable
from uuid import UUID

import msgspec
from msgspec.structs import replace

from speculapro.base.errors import UserError
from speculapro.base.telemetry import log
from speculapro.base.telemetry import metrics as catalogue
from speculapro.casework import deferred
from speculapro.casework.deferred import Kind, Piece
from speculapro.engine.evaluator import Evaluator, Outcome, RuleError
from speculapro.engine.pipeline import Facts
from speculapro.engine.prepared import Setups
from speculapro.engine.setup import Setup
from speculapro.engine.slow_rules import Unevaluated, evaluate_until
from speculapro.roles.stream.hit_recorder import HitRecorder, count_errors
from speculapro.rules.definition import RunningRule
from speculapro.services.postgres.connect import Connection
from speculapro.workspace import counts
from speculapro.workspace.parties.lookup import look_up
from speculapro.workspace.rules.activity import record_activity
from speculapro.workspace.rules.rule_versions import load_version

_MOMENT_S = 0.25
_FOLD_EVERY_S = 5.0
HIT_PIECES = 500
_decode = msgspec.json.Decoder(Unevaluated).decode


class DeferredWork:
    def __init__(self, metrics: catalogue.Metrics, idle_limit_s: float) -> None:
        self.locked: dict[tuple[UUID, str, str], float] = {}
        self.due: deque[tuple[str, Kind]] = deque()
        self._metrics = metrics
        self._idle_limit = f"{idle_limit_s:.3f}s"
        self._evaluators: dict[str, tuple[object, Evaluator]] = {}  # each with what it was made from
        self._throttle = log.Throttle()
        self._fold_at = 0.0

    def note(self, name: str, kind: Kind) -> None:
        if (name, kind) not in self.due:
            self.due.append((name, kind))

    async def look(self, conn: Connection) -> None:
        """For work that others have left."""
        if time.monotonic() >= self._fold_at:
            self._fold_at = time.monotonic() + _FOLD_EVERY_S
            await counts.fold(conn)
        ages_s: dict[str, float] = {}
        for each in await deferred.waiting(conn):
            self.note(each.workspace, each.kind)
            ages_s[each.workspace] = max(each.age_s, ages_s.get(each.workspace, 0.0))
        self._metrics.replace(catalogue.DEFERRED_AGE, ages_s)
        self._evaluators = {name: known for name, known in self._evaluators.items() if name in ages_s}

    async def do_some(self, conn: Connection, setups: Setups, beat: Callable[[], None]) -> None:
        """If this fails, the next `look` finds the work again."""
        name, kind = self.due.popleft()
        if (prepared := await setups.get(conn, name)) is None:
            return
        setup, outcome = prepared.evaluator.setup, Outcome([], [])
        async with conn.transaction():
            await conn.execute(
                "SELECT set_config('idle_in_transaction_session_timeout', %s, true)", [self._idle_limit]
            )
            if not (
                pieces := await deferred.take(
                    conn, setup.workspace, kind, HIT_PIECES if kind == "hits" else 1
                )
            ):
                return
            if kind == "hits":
                outcome.hits = deferred.hits_in(pieces)
            else:
                setups.forget(name)  # whoever deferred the piece may have had newer rules than we
                setup = (await setups.get(conn, name) or prepared).evaluator.setup
                outcome = await self._evaluate(conn, setup, pieces[0], beat)
                await record_activity(conn, setup.workspace, outcome.errors)
            recorder = HitRecorder(conn, self.locked)
            await recorder.add(setup.workspace, outcome.hits, min(piece.since for piece in pieces))
        recorder.count(self._metrics)
        count_errors(self._metrics, self._throttle, name, outcome.errors)
        self.note(name, kind)

    async def _evaluate(
        self, conn: Connection, setup: Setup, piece: Piece, beat: Callable[[], None]
    ) -> Outcome:
        work, workspace = _decode(piece.work), setup.workspace
        evaluator, errors = await self._evaluator(conn, setup, work)
        facts = Facts(
            work.records, work.readings_for(evaluator), await look_up(conn, workspace, work.records)
        )
        outcome, done = evaluate_until(evaluator, facts, time.monotonic() + _MOMENT_S, beat)
        if (rest := work.part(done)).records:
            await deferred.defer(conn, workspace, "rules", [(len(rest.records), rest)], piece.since)
        for error in errors:
            error.count = len(work.records) - len(rest.records)
        return Outcome(outcome.hits, outcome.errors + errors)

    async def _evaluator(
        self, conn: Connection, setup: Setup, work: Unevaluated
    ) -> tuple[Evaluator, list[RuleError]]:
        """The versions that were running then, but for rules that have been disabled since."""
        name, enabled = setup.workspace.name, {each.rule.id for each in setup.rules}
        enabled.update(each.rule for each in setup.unloadable)
        wanted = [rule for rule in work.rules if rule[0] in enabled]
        if (known := self._evaluators.get(name)) and known[0] == (setup, wanted):
            return known[1], []
        rules, errors = [], []
        for rule_id, version, shadow in wanted:
            try:
                rules.append(
                    RunningRule(await load_version(conn, setup.workspace, rule_id, version), version, shadow)
                )
            except UserError as error:
                errors.append(RuleError(rule_id, version, 0, str(error), shadow))
        evaluator = Evaluator(replace(setup, rules=rules, unloadable=[]))
        if not errors:
            self._evaluators[name] = (setup, wanted), evaluator
        return evaluator, errors
