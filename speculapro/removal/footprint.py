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

    async def outline(self, phones: Iterable[str] = ()) -> "Footprint":
        """What indexes can tell: their accounts, and the counterparties that have one of their numbers."""
        self.accounts = await self._values("accounts", wallets=self._by.workspace.wallets)
        await self._add_counterparties(filter(is_telling, (*self.refs, *phones)))
        return self

    async def complete(self) -> "Footprint":
        """It reads every record and every party."""
        await self.outline()
        await self._add_linked()
        self.sole_devices = await self._values("sole_devices")
        self.sole_counterparties = await self._values("sole_counterparties")
        names, values, phones = await self._imported()
        self.loosely = Mentions(self.refs, names | values | phones)
        others = await self._others()
        phones = set(filter(others.lack, phones))
        await self._add_counterparties(phones)
        spelled = {folded(each) for each in names if others.are_not(each)}
        self.fingerprints |= await self._theirs(
            {ref for ref, it in others.only_named.items() if folded(it) in spelled}
        )

        names, values, _ = await self._imported()  # now of those counterparties too
        given = await self._given()
        names |= {name for _, _, name in given if name}
        refs = self.refs | phones | {identifier for identifier, _, _ in given if identifier}
        refs |= {each for ref in refs for each in _spellings(ref, self._by.workspace.country)}
        self.loosely, self.identifiers = Mentions(refs, names | values), set(filter(is_telling, refs))
        others = await self._others()
        self.is_ambiguous = not all(map(others.are_not, self.refs | names))
        own_refs, own_names = set(filter(others.are_not, refs)), set(filter(others.are_not, names))
        longer = set(filter(Mentions(own_refs, own_names).are_in, others.identities.values()))
        values = set(filter(others.lack, values))
        self.in_any_text = Mentions(own_refs, own_names, longer)
        self.in_prose = Mentions(own_refs, own_names | values, longer)
        self.in_their_payments = Mentions(self.identifiers, names | values, longer)
        return self

    async def _imported(self) -> tuple[set[str], set[str], set[str]]:
        """Their names, telling attributes and phone numbers, also those that a later import has replaced."""
        found = await self._by.fetch_all(lambda details: details, SQL["details"], **self.params)
        every = msgspec.convert(found, list[Details])
        names = {name for each in every for name in each.names}
        values = {text for each in every for text in _texts_in(each.attributes) if is_telling_value(text)}
        return names, values, {phone for each in every for phone in _phones_in(each)}

    async def _given(self) -> list[list[str]]:
        """Each identifier, provider and name under which they are a counterparty."""
        return await self._by.fetch_all(lambda given: given, SQL["given"], **self.params)

    async def _add_linked(self) -> None:
        """Those that a record gives as them, and the same number under another name or none."""
        self.fingerprints |= await self._theirs(await self._values("linked", customers=[self.ref]))
        for identifier, provider in {
            (it[0], folded(it[1])) for it in await self._given() if is_telling(it[0])
        }:
            alike = await counterparties_with(self._by, identifier)
            same = {it.ref for it in alike if not it.given or folded(it.given.provider) in ("", provider)}
            if await self._theirs(same) == same:
                self.fingerprints |= same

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


async def fingerprints_of(by: Requester, customers: list[str]) -> list[str]:
    """Every counterparty that may be one of them. Unless there are none, it reads every record once."""
    if not customers:
        return []
    found = set(await by.fetch_all(lambda value: value, SQL["linked"], customers=customers))
    for each in await known_parties(by, [("customer", ref) for ref in customers]):
        found |= (await Footprint(by, each.ref).outline(_phones_in(each.details or Details()))).fingerprints
    return sorted(found)


class _Others:
    """Of the other parties that resemble the customer."""

    def __init__(self) -> None:
        self.identities: dict[str, str] = {}  # references and names, by their folded case
        self.values: set[str] = set()
        self.only_named: dict[str, str] = {}  # by fingerprint, counterparties that have no identifier

    def are_not(self, text: str) -> bool:
        return is_telling(text) and text.casefold() not in self.identities

    def lack(self, text: str) -> bool:
        return self.are_not(text) and text.casefold() not in self.values


def _phones_in(details: Details) -> list[str]:
    return [str(details.attributes[name]) for name in _PHONE_ATTRIBUTES if name in details.attributes]


def _texts_in(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(item)
    elif isinstance(value, str | int):
        yield str(value).strip()


def _spellings(text: str, country: str) -> set[str]:
    """The usual ways to write it, if it is a phone number."""
    # Without a country only a number with its calling code can be read, and any country will do for that.
    if not (number := (country or text.startswith("+")) and phone_number(text, country or "GH")):
        return set()
    spaced = {phonenumbers.format_number(phonenumbers.parse(number), form) for form in _PHONE_FORMATS}
    return {number, *spaced, *map(folded, spaced)}
