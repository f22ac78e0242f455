"""Everything by which one customer is known, and what takes its place where a row has to stay."""

import secrets
from collections.abc import Iterable, Iterator
from hashlib import blake2b
from typing import Any

import msgspec
import phonenumbers
from msgspec.structs import replace

from speculapro.records.fingerprint import folded
from speculapro.records.model import Counterparty, Record
from speculapro.records.party import new_alias
from speculapro.records.phones import phone_number
from speculapro.removal.mentions import Mentions, is_telling, is_telling_value, like_patterns
from speculapro.services.postgres import rows
from speculapro.services.postgres.sql import load_queries
from speculapro.workspace.access.requester import Requester
from speculapro.workspace.parties.book import Details
from speculapro.workspace.parties.names import counterparties_with, known_parties

SQL = load_queries(__file__)
_PHONE_FORMATS = (phonenumbers.PhoneNumberFormat.NATIONAL, phonenumbers.PhoneNumberFormat.INTERNATIONAL)
_PHONE_ATTRIBUTES = ("phone", "msisdn", "mobile")


class Footprint:
    def __init__(self, by: Requester, ref: str) -> None:
        self._by = by
        self.ref = ref
        self.accounts: set[str] = set()  # that are theirs alone
        self.fingerprints: set[str] = set()  # under which they are other customers' counterparty
        self.identifiers: set[str] = set()  # as others' records spell them
        # Nobody else's records, and no alert or import, name these.
        self.sole_counterparties: set[str] = set()
        self.sole_devices: set[str] = set()
        self.alias, self._salt = new_alias(), secrets.token_bytes(16)  # neither is kept
        self.in_any_text = self.in_prose = self.in_their_payments = self.loosely = Mentions([ref])
        self.is_ambiguous = False  # a reference or a name of theirs is in none of the first two

    @property
    def refs(self) -> set[str]:
        return {self.ref, *self.accounts}

    @property
    def subjects(self) -> list[tuple[str, str]]:
        others = (("account", self.accounts), ("counterparty", self.fingerprints))
        return [("customer", self.ref), *((kind, ref) for kind, refs in others for ref in sorted(refs))]

    @property
    def params(self) -> dict[str, Any]:
        kinds, refs = zip(*self.subjects, strict=True)
        return {
            "customer": self.ref,
            "fingerprints": sorted(self.fingerprints),
            "sole_counterparties": sorted(self.sole_counterparties),
            "identifiers": sorted(self.identifiers),
            "kinds": list(kinds),
            "refs": list(refs),
            "patterns": like_patterns(self.loosely.terms),
            "byte_patterns": like_patterns(self.loosely.terms, in_bytes=True),
        }

    async def outline(self) -> "Footprint":
        """What indexes can tell: their accounts, and the counterparties that have one of their numbers."""
        self.accounts = await self._values("accounts", wallets=self._by.workspace.wallets)
        await self._add_counterparties(filter(is_telling, self.refs))
        return self

    async def complete(self) -> "Footprint":
        """It reads every record and every party."""
        await self.outline()
        self.fingerprints |= await self._theirs(await self._values("linked"))
        self.sole_devices = await self._values("sole_devices")
        self.sole_counterparties = await self._values("sole_counterparties")
        details = [each.details for each in await known_parties(self._by, self.subjects) if each.details]
        names = {name for each in details for name in each.names}
        values = {text for each in details for text in _texts_in(each.attributes) if is_telling_value(text)}
        phones = {
            str(it.attributes[key]) for it in details for key in _PHONE_ATTRIBUTES if key in it.attributes
        }
        self.loosely = Mentions(self.refs, names | values | phones)
        others = await self._others()

        def is_theirs(text: str) -> bool:
            return is_telling(text) and text.casefold() not in others.identities

        phones = {each for each in phones if is_theirs(each) and each.casefold() not in others.values}
        await self._add_counterparties(phones)
        self.fingerprints |= await self._theirs(
            {
                ref
                for ref, name in others.only_named.items()
                if folded(name) in map(folded, filter(is_theirs, names))
            }
        )
        given = await self._by.fetch_all(lambda given: given, SQL["given"], **self.params)
        names |= {name for _, _, name in given if name}
        refs = self.refs | phones | {identifier for identifier, _, _ in given if identifier}
        refs |= {each for ref in refs for each in _spellings(ref, self._by.workspace.country)}
        self.loosely, self.identifiers = Mentions(refs, names | values), set(filter(is_telling, refs))
        others = await self._others()
        self.is_ambiguous = not all(map(is_theirs, self.refs | names))
        values = {each for each in values - names if is_theirs(each) and each.casefold() not in others.values}
        own_refs, own_names = set(filter(is_theirs, refs)), set(filter(is_theirs, names))
        longer = {each for each in others.identities.values() if Mentions(own_refs, own_names).are_in(each)}
        self.in_any_text = Mentions(own_refs, own_names, longer)
        self.in_prose = Mentions(own_refs, own_names | values, longer)
        self.in_their_payments = Mentions(filter(is_telling, refs), names | values, longer)
        return self

    async def _values(self, query: str, **params: Any) -> set[str]:
        return set(await self._by.fetch_all(lambda value: value, SQL[query], **self.params, **params))

    async def _theirs(self, fingerprints: set[str]) -> set[str]:
        """Not one, such as a bank's collection number, that some record gives as another customer."""
        return fingerprints - await self._values("someone_elses", candidates=sorted(fingerprints))

    async def _add_counterparties(self, identifiers: Iterable[str]) -> None:
        found = {each.ref for it in identifiers for each in await counterparties_with(self._by, it)}
        self.fingerprints |= await self._theirs(found)

    async def _others(self) -> "_Others":
        others = _Others()
        for row in await self._by.fetch_all(rows.untyped, SQL["others"], **self.params):
            details = msgspec.convert(row["details"] or {}, Details)
            identifier, _, name = row["given"] or ("", "", "")
            if name and not identifier:
                others.only_named[row["ref"]] = name
            else:
                others.identities |= {it.casefold(): it for it in (row["ref"], name, *details.names) if it}
            others.values |= {text.casefold() for text in _texts_in(details.attributes)}
        return others

    def alias_of(self, reference: str) -> str:
        """For one of their accounts or payments. Equal ones stay equal, and nothing leads back."""
        return f"{self.alias}-{blake2b(reference.encode(), key=self._salt, digest_size=8).hexdigest()}"

    def account(self, account: str) -> str:
        return self.alias_of(account) if account in self.accounts else account

    def device(self, device: str) -> str:
        return "" if device in self.sole_devices else device

    def is_counterparty(self, other: Counterparty | None) -> bool:
        return other is not None and (other.customer == self.ref or other.fingerprint in self.fingerprints)

    def counterparty(self, other: Counterparty | None) -> Counterparty | None:
        """The fingerprint stays, since other customers' tallies have counted it."""
        if other is None or not self.is_counterparty(other):
            return other
        customer = other.customer and self.alias
        if other.fingerprint in self.fingerprints or not other.fingerprint:
            return Counterparty(other.fingerprint, self.alias, other.provider, "", customer)
        return replace(other, customer=customer, name=self.in_their_payments.without(other.name))

    def counts_for_others(self, record: Record) -> bool:
        """Of one of their own records: it is in a tally that another customer's payment can read."""
        shared = record.counterparty and record.counterparty.fingerprint not in self.sole_counterparties
        return bool(
            shared or self.device(record.device) or (record.account and record.account not in self.accounts)
        )


class _Others:
    """Of the other parties that resemble the customer."""

    def __init__(self) -> None:
        self.identities: dict[str, str] = {}  # references and names, by their folded case
        self.values: set[str] = set()
        self.only_named: dict[str, str] = {}  # by fingerprint, counterparties that have no identifier


def _texts_in(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(item)
    elif isinstance(value, str | int):
        yield str(value).strip()


def _spellings(text: str, country: str) -> set[str]:
    """The usual ways to write it, if it is a phone number."""
    if not (country and (number := phone_number(text, country))):
        return set()
    spaced = {phonenumbers.format_number(phonenumbers.parse(number), form) for form in _PHONE_FORMATS}
    return {number, *spaced, *map(folded, spaced)}
