"""A mapping file: how the columns of somebody's export become records."""

import io
from collections.abc import Collection
from pathlib import Path
from typing import Literal
from zoneinfo import available_timezones

import msgspec

from speculapro.base.errors import Invalid
from speculapro.base.yaml_file import Document, read_documents, suggest
from speculapro.files.cells.times import check_format
from speculapro.files.row_filter import Conditions, Pattern, RowFilter
from speculapro.files.tables import Layout, column_key
from speculapro.files.tables.model import ATTRIBUTE

# Read from the column of the same name, unless the mapping says otherwise.
RECORD_FIELDS = (
    "tenant",
    "external_id",
    "occurred_at",
    "customer_external_id",
    "account_external_id",
    "direction",
    "type",
    "channel",
    "status",
    "reverses",
    "amount",
    "currency",
    "base_amount",
    "counterparty_identifier",
    "counterparty_provider",
    "counterparty_name",
    "counterparty_customer_external_id",
    "device_fingerprint",
    "ip",
    "country",
    "lat",
    "lon",
    "backfill",
)
AMOUNT_FIELDS = ("signed_amount", "debit", "credit")
TRANSFER_FIELDS = tuple(
    side + part for side in ("sender", "receiver") for part in ("", "_account", "_provider", "_name")
)
SIDE_ATTRIBUTES = ("sender_" + ATTRIBUTE, "receiver_" + ATTRIBUTE)
# In a file of transfers these come from the sender and the receiver.
PARTY_FIELDS = (
    "customer_external_id",
    "account_external_id",
    "counterparty_identifier",
    "counterparty_provider",
    "counterparty_name",
    "counterparty_customer_external_id",
)
PARTY_REFERENCES = (
    *("customer_external_id", "account_external_id", "counterparty_identifier"),
    *("counterparty_customer_external_id", "sender", "sender_account", "receiver", "receiver_account"),
)
REFERENCES = ("external_id", "reverses", "device_fingerprint", *PARTY_REFERENCES)
REFERENCE_TYPES = ("phone", "digits")
_FIELDS = (*RECORD_FIELDS, *AMOUNT_FIELDS, *TRANSFER_FIELDS)
_FILTERS = ("skip", "reversals", "fees")

Ours = Literal["both", "sender", "receiver", "imported"] | Pattern


class Source(msgspec.Struct, kw_only=True):
    """Where one field's value comes from."""

    column: str | None = None
    columns: list[str] = []
    join: str = " "
    value: str | None = None
    values: dict[str, str] = {}
    otherwise: str | None = None
    default: str | None = None
    optional: bool = False  # a file may lack the column
    type: Literal["text", "number", "integer", "boolean", "phone", "digits"] | None = None

    @property
    def headers(self) -> list[str]:
        return self.columns if self.column is None else [self.column]


class Mapping(Layout, kw_only=True):
    date_format: str = ""
    timezone: str = ""
    decimal_mark: Literal[".", ","] | None = None
    positive: Literal["in", "out"] = "in"
    debit_sign: Literal["positive", "negative"] | None = None
    ours: Ours | None = None
    neither_ours: Literal["reject", "skip"] = "reject"
    skip: Conditions = msgspec.field(default_factory=list)
    reversals: Conditions = msgspec.field(default_factory=list)
    fees: Conditions = msgspec.field(default_factory=list)
    fields: dict[str, str | Source] = msgspec.field(default_factory=dict)

    def columns(self, *, optional: bool = True) -> list[str]:
        """The keys of the columns that it names."""
        sources = (source for source in self.sources().values() if optional or not source.optional)
        read = [column_key(header) for source in sources for header in source.headers]
        return read + [key for name in _FILTERS for key in RowFilter(getattr(self, name)).columns]

    def sources(self) -> dict[str, Source]:
        """The fields that the mapping names. A source without a column or a value reads the field's own."""
        sources = {}
        for name, source in self.fields.items():
            if isinstance(source, str):
                source = Source(column=source)
            elif not source.headers and source.value is None:
                source = msgspec.structs.replace(source, column=name)
            sources[name] = source
        return sources


def load_mapping(path: Path | None, fields: Collection[str] = _FIELDS) -> Mapping:
    """`fields` are those that it may name, besides attributes."""
    if path is None:
        return Mapping()
    documents = read_documents(path)
    if len(documents) != 1:
        raise Invalid(f"{path}: a mapping is one YAML document, and this file has {len(documents)}")
    mapping = documents[0].convert(Mapping)
    if mapping.separator.lower() in ("tab", "\\t"):
        mapping.separator = "\t"
    _check_settings(mapping, documents[0])
    _check_sides(mapping, documents[0])
    for name, source in mapping.sources().items():
        if problem := _field_problem(name, source, fields) or _clash(name, mapping):
            raise documents[0].error(("fields", name), problem)
    return mapping


def _check_settings(mapping: Mapping, document: Document) -> None:
    for name in _FILTERS:
        try:
            RowFilter(getattr(mapping, name))
        except ValueError as error:
            raise document.error((name,), f"{name}: {error}") from None
    if not mapping.header and (named := [key for key in mapping.columns() if not key.isdecimal()]):
        message = f"without a header, columns go by their numbers, from 1; give one for {named[0]!r}"
        raise document.error(("header",), message)
    if len(mapping.separator) > 1 or mapping.separator in ('"', "\r", "\n"):
        raise document.error(("separator",), 'separator must be one character, such as ";", or tab')
    if mapping.timezone and mapping.timezone not in available_timezones():
        raise document.error(
            ("timezone",), f"unknown time zone {mapping.timezone!r}; use one like Africa/Accra"
        )
    try:
        io.TextIOWrapper(io.BytesIO(), mapping.encoding or "utf-8")
    except LookupError:
        message = f"unknown encoding {mapping.encoding!r}; use one like utf-8, windows-1252 or utf-16"
        raise document.error(("encoding",), message) from None
    try:
        check_format(mapping.date_format or "day_first")
    except ValueError:
        message = (
            "date_format must be day_first, month_first, year_first, a pattern with year, month and day "
            'such as "%d/%m/%Y %H:%M", or a count such as "days since 2026-01-01"'
        )
        raise document.error(("date_format",), message) from None


def _check_sides(mapping: Mapping, document: Document) -> None:
    if mapping.ours and "sender" not in mapping.fields:
        raise document.error(("ours",), "ours chooses between sender and receiver; map both, or remove it")
    if isinstance(mapping.ours, Pattern):
        try:
            mapping.ours.compiled()
        except ValueError as error:
            raise document.error(("ours", "matches"), f"ours: {error}") from None


def _field_problem(name: str, source: Source, fields: Collection[str]) -> str:
    is_attribute = name.startswith((ATTRIBUTE, *SIDE_ATTRIBUTES)) and name.partition(".")[2] != ""
    if name not in fields and not is_attribute:
        return f"unknown field {name!r}; {suggest(name, (*fields, ATTRIBUTE + 'NAME'))}"
    if (source.column is not None) + bool(source.columns) + (source.value is not None) > 1:
        return f"{name} takes only one of column, columns and value"
    is_reference = source.type in REFERENCE_TYPES and name in REFERENCES
    if source.type and not is_attribute and not is_reference:
        return f"only attributes take a type, and references `phone` or `digits`; remove it from {name}"
    if source.otherwise is not None and not source.values:
        return f"{name} has `otherwise` without `values`; for an empty cell use `default`"
    if len({key.strip().casefold() for key in source.values}) < len(source.values):
        return f"two of the values of {name} differ only in case, which is ignored; keep one"
    return ""


def _clash(name: str, mapping: Mapping) -> str:
    named = mapping.fields.keys()
    if name in AMOUNT_FIELDS and (
        "amount" in named or (name != "signed_amount" and "signed_amount" in named)
    ):
        return "use one of amount, signed_amount, and debit with credit"
    for one, other in (("debit", "credit"), ("credit", "debit")):
        if name == one and other not in named:
            return f"{one} needs {other}; if all rows go one way, use amount and a direction"
    if (name in TRANSFER_FIELDS or name.startswith(SIDE_ATTRIBUTES)) and not {"sender", "receiver"} <= named:
        return f"{name} needs both sender and receiver"
    if name in PARTY_FIELDS and "sender" in named:
        return f"{name} comes from sender and receiver; remove it"
    return ""
