"""An operator's profile: who reports, the unit's codes, and where each element's value comes from."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, Literal

import msgspec

from speculapro.base.errors import Invalid
from speculapro.base.yaml_file import MAX_BYTES, Document, Keys, parse_documents, suggest
from speculapro.cel.api import check, compile_function
from speculapro.cel.errors import CelError, EvaluationError, MissingKey
from speculapro.reports.goaml.facts import DECLARATIONS

ANY_OTHER = "*"
_EXPRESSION = re.compile(r"\$\{(.*?)(?:(?<!\|)\|\s*(\w+)\s*)?\}", re.DOTALL)
_ELEMENT_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,99}")

Facts = Mapping[str, Any]


class CashTerms(msgspec.Struct, frozen=True):
    types: list[str]
    threshold: str  # in the base currency
    per: Literal["day", "payment"] = "day"


class _Written(msgspec.Struct, frozen=True, kw_only=True):
    schema: str = ""
    codes: dict[str, dict[str, str]] = {}
    cash_payments: CashTerms | None = None
    report: dict[str, Any]
    suspicious: dict[str, Any] = {}
    cash: dict[str, Any] = {}
    transaction: dict[str, Any]
    client: dict[str, Any]
    other: dict[str, Any]
    subject: dict[str, Any] = {}


@dataclass
class Element:
    """As the profile fills it, before the schema has put its children in order."""

    name: str
    owner: str  # the party or transaction that it is about
    text: str = ""
    children: list["Element"] | None = None
    source: str = ""  # the expressions that it comes from
    fault: str = ""
    has_data: bool = False  # one of those gave something

    @property
    def is_empty(self) -> bool:
        """A group's fixed values, such as an address's type, are not worth writing by themselves."""
        return not (self.fault or (self.has_data if self.source else self.text or self.children))

    @classmethod
    def holding(cls, name: str, owner: str, children: list["Element"]) -> "Element":
        source = next((each.source for each in children if each.source), "")
        return cls(
            name, owner, "", children, source, has_data=any(it.has_data or it.fault for it in children)
        )


Template = Callable[[Facts, str], list[Element]]  # from the facts and the owner


@dataclass
class Profile:
    schema_path: str
    cash_terms: CashTerms | None
    templates: dict[str, Template] = field(default_factory=dict)  # of the sections that it has


def read_profile(text: str, source: str) -> Profile:
    documents = parse_documents(text, source) if len(text) <= MAX_BYTES else []
    if len(documents) != 1:
        raise Invalid(f"{source}: a profile is one YAML document, of up to {MAX_BYTES:,} characters")
    written = documents[0].convert(_Written)
    terms, reader = written.cash_payments, _Reader(documents[0], written.codes)
    if terms and not (terms.types and re.fullmatch(r"\d{1,15}(\.\d{1,6})?", terms.threshold)):
        raise documents[0].error(
            ("cash_payments",), "give its types, and a threshold such as 50000, without commas"
        )
    profile = Profile(written.schema, terms)
    for name in ("suspicious", "cash", "transaction", "client", "other", "subject"):
        if section := getattr(written, name):
            shared = written.report if name in ("suspicious", "cash") else {}
            profile.templates[name] = reader.group(
                {key: (("report", key), value) for key, value in shared.items()}
                | {key: ((name, key), value) for key, value in section.items()}
            )
    return profile


class _Reader:
    def __init__(self, document: Document, codes: dict[str, dict[str, str]]) -> None:
        self._document = document
        self._codes = codes

    def group(self, members: dict[str, tuple[Keys, Any]]) -> Template:
        parts = [self._element(name, *each) for name, each in members.items()]
        return lambda facts, owner: [element for part in parts for element in part(facts, owner)]

    def _element(self, name: str, keys: Keys, value: Any) -> Template:
        if not _ELEMENT_NAME.fullmatch(name) or name == "when":
            raise self._document.error(keys, f"{name[:60]!r} cannot be the name of an element here")
        if isinstance(value, list):
            each = [self._element(name, (*keys, at), item) for at, item in enumerate(value)]
            return lambda facts, owner: [element for part in each for element in part(facts, owner)]
        if isinstance(value, dict):
            return self._holder(name, keys, value)
        if value is None or isinstance(value, float):
            raise self._document.error(keys, f"give {name} a value, with quotes around one that has a point")
        return self._text(name, keys, _as_text(value))

    def _holder(self, name: str, keys: Keys, members: dict[str, Any]) -> Template:
        if not isinstance(when := members.get("when", True), str | bool):
            raise self._document.error((*keys, "when"), "`when` is one condition; join several with &&")
        applies = self._compiled(_as_text(when), (*keys, "when"), is_condition=True)
        inner = self.group({key: ((*keys, key), value) for key, value in members.items() if key != "when"})

        def fill(facts: Facts, owner: str) -> list[Element]:
            try:
                return [Element.holding(name, owner, inner(facts, owner))] if applies(facts) else []
            except EvaluationError as error:
                return [Element(name, owner, fault=f"has a `when` that fails: {error}")]

        return fill

    def _compiled(self, text: str, keys: Keys, *, is_condition: bool = False) -> Callable[[Facts], Any]:
        try:
            return compile_function(check(text.strip(), DECLARATIONS, is_condition=is_condition))
        except CelError as error:
            raise self._document.error(keys, str(error)) from None

    def _text(self, name: str, keys: Keys, text: str) -> Template:
        found, fixed = list(_EXPRESSION.finditer(text)), _EXPRESSION.split(text)[::3]
        if any("${" in each for each in fixed):
            raise self._document.error(keys, "a ${ has no } to close it")
        if unknown := [each[2] for each in found if each[2] and each[2] not in self._codes]:
            remedy = suggest(unknown[0], self._codes) if self._codes else "add it under codes"
            raise self._document.error(keys, f"there is no code list {unknown[0]}; {remedy}")
        reads = [(self._compiled(each[1], keys), each[2]) for each in found]
        source = " and ".join(each[1].strip() for each in found)

        def fill(facts: Facts, owner: str) -> list[Element]:
            try:
                values = [list(dict.fromkeys(self._coded(read, facts, codes))) for read, codes in reads]
            except EvaluationError as error:
                fault = "" if isinstance(error, MissingKey) else f"cannot be worked out: {error}"
                return [Element(name, owner, source=source, fault=fault)]
            if fixed == ["", ""]:  # a list by itself gives an element for each of its items
                texts = values[0] or [""]
            else:
                texts = ["".join(a + ", ".join(b) for a, b in zip(fixed, [*values, []], strict=True)).strip()]
            has_data = any(any(each) for each in values)
            return [
                Element(name, owner, each, source=source, has_data=has_data and bool(each)) for each in texts
            ]

        return fill

    def _coded(self, read: Callable[[Facts], Any], facts: Facts, list_name: str | None) -> Iterator[str]:
        value, codes = read(facts), self._codes.get(list_name or "")
        for text in map(_as_text, (value or [""]) if isinstance(value, list) else [value]):
            if codes is None or not (text or ANY_OTHER in codes):
                yield text
            elif code := codes.get(text) or codes.get(ANY_OTHER):
                yield code
            else:
                raise EvaluationError(f"the code list {list_name} has nothing for {text[:60]!r}")


def _as_text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{Decimal(repr(value)).normalize():f}"
    if isinstance(value, dict | list | bytes):
        raise EvaluationError("it gives a list, a map or bytes, and not text")
    return "" if value is None else str(value).strip()
