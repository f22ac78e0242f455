"""Takes a customer out of Redis: their own journals, and their records in the replay window."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime

import msgspec
from msgspec.structs import replace

from speculapro.base.errors import UserError
from speculapro.features import forgetting
from speculapro.features.definitions import Feature, define
from speculapro.features.keys import Keys
from speculapro.records.entities import ALWAYS_TALLIED
from speculapro.records.lifecycle import payment_id_of
from speculapro.records.model import MONEY_DIRECTIONS, Record
from speculapro.records.party import Parties
from speculapro.removal.footprint import Footprint
from speculapro.services.redis import RedisClient
from speculapro.workspace.access.requester import Requester
from speculapro.workspace.parties.lookup import look_up
from speculapro.workspace.rules import rule_versions

_MOST_ADJUSTMENTS = 3  # that one update or reversal makes


class Tallies:
    def __init__(self, by: Requester, footprint: Footprint, *, spares_shared: bool) -> None:
        """With `spares_shared`, every counterparty's and device's journal stays."""
        self._by, self._who, self._keys = by, footprint, Keys(by.workspace)
        self._own = {"customer": {footprint.ref}, "account": footprint.accounts}
        self._own["counterparty"] = set() if spares_shared else footprint.sole_counterparties
        self._own["device"] = set() if spares_shared else footprint.sole_devices
        self._features: list[Feature] = []
        self._journals: set[bytes] = set()
        self._entries: set[bytes] = set()
        self._versions = Counter[str]()  # of each payment

    async def start(self) -> None:
        """A journal outlives its rule, so this goes by every version that was ever saved."""
        features = [define(entity=entity, agg="count", window="1h") for entity in ALWAYS_TALLIED]
        for version in await rule_versions.every_version(self._by):
            with suppress(UserError):
                features += version.load().features_in(self._by.workspace).values()
        self._features = list({each.journal: each for each in features}.values())
        blank = _blank(self._who.ref)  # for those whose records are not stored
        await self.note([blank, *(replace(blank, account=each) for each in self._who.accounts)])

    async def note(self, records: Sequence[Record]) -> None:
        """Their own, before they are erased."""
        kinds = frozenset[str]().union(*(each.party_kinds for each in self._features))
        parties = await look_up(self._by.conn, self._by.workspace, records, kinds=kinds, read_only=True)
        for record in records:
            self._note_journals(record, parties)
        self._entries.update(forgetting.entries_of(self._keys, records))
        self._versions.update(map(payment_id_of, records))

    def _note_journals(self, record: Record, parties: Parties) -> None:
        is_own = {
            "customer": True,
            "account": record.account in self._own["account"],
            "counterparty": record.counterparty
            and record.counterparty.fingerprint in self._own["counterparty"],
            "device": record.device in self._own["device"],
        }
        by_field = {
            "customer.external_id": True,
            "account.external_id": is_own["account"],
            "device.id": is_own["device"],
        }
        for feature in self._features:
            kinds = feature.kind.pair_of or (feature.entity,)
            is_theirs = any(map(is_own.get, kinds)) or any(by_field.get(part.text) for part in feature.by)
            if is_theirs and (name := feature.name_of(record, parties)):
                self._journals.add(forgetting.journal_of(self._keys, feature, name))

    async def erase(self, redis: RedisClient) -> int:
        """Returns how many journals they had."""
        adjustments = [
            replace(_blank(self._who.ref), external_id=payment, direction=direction, update=-number)
            for payment, versions in self._versions.items()
            for number in range(1, 1 + _MOST_ADJUSTMENTS * (versions - 1))
            for direction in MONEY_DIRECTIONS
        ]
        await forgetting.drop_entries(
            redis, self._keys, {*self._entries, *forgetting.entries_of(self._keys, adjustments)}
        )
        await forgetting.revise_records(redis, self._keys, self._revised)
        return await forgetting.drop_journals(redis, self._keys, self._journals)

    def _revised(self, record: Record) -> Record | None:
        who = self._who
        if record.customer == who.ref:
            return None
        mentions = who.in_their_payments if who.is_counterparty(record.counterparty) else who.in_any_text
        attributes = record.attributes and msgspec.json.decode(
            mentions.json_without(msgspec.Raw(msgspec.json.encode(record.attributes)))
        )
        return replace(record, counterparty=who.counterparty(record.counterparty), attributes=attributes)


def _blank(customer: str) -> Record:
    at = datetime.fromtimestamp(0, UTC)
    return Record(
        external_id="",
        direction="in",
        type="",
        occurred_at=at,
        occurred_ms=0,
        received_ms=0,
        customer=customer,
    )
