"""What a user should know about rows that were not refused."""

import re
from collections import Counter
from collections.abc import Iterator

from speculapro.base.errors import Field, Message
from speculapro.files.cells.text import as_digits
from speculapro.files.columns import Values
from speculapro.files.fillers import is_filler
from speculapro.files.mapping import REFERENCES, Mapping
from speculapro.files.row_filter import Pattern
from speculapro.records.model import Workspace
from speculapro.records.phones import phone_number
from speculapro.records.wallets import is_wallet
from speculapro.records.wire import quoted

SKIPPED = "left out by `skip`"
NEITHER_OURS = "left out, as neither side is ours"
UNFINISHED_REVERSAL = "left out, as a reversal that is pending or has failed undoes nothing"
LEFT_OUT = (SKIPPED, NEITHER_OURS, UNFINISHED_REVERSAL)
FILLER_ID = "with a filler such as NOTPROVIDED for an ID, and so given one by content"
NOT_A_REVERSAL = (
    "with `reverses` but not the status reversal, so nothing is undone; "
    "map `status`, or say which rows are `reversals`"
)
NAMES_NO_PAYMENT = "with the status reversal but no ID in `reverses`, so nothing is undone"
MAX_SPELLINGS = 50_000  # a habit of spelling shows long before

_LIKE_A_PHONE_NUMBER = re.compile(r"\+?[0-9 ]{9,18}")


class Remarks:
    """Each is made once for a file, with the number of its rows."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._first_lines: dict[str, int] = {}

    def add(self, remark: str, line: int) -> None:
        self._counts[remark] += 1
        self._first_lines.setdefault(remark, line)

    @property
    def left_out(self) -> int:
        return sum(self._counts[remark] for remark in LEFT_OUT)

    def notes(self, file: str) -> Iterator[str]:
        for remark, count in self._counts.items():
            rows = "1 row" if count == 1 else f"the first of {count:,} rows"
            yield f"{file}:{self._first_lines[remark]}: {rows} {remark}"


def doubts_about_references(mapping: Mapping, workspace: Workspace, sample: list[Values]) -> Iterator[str]:
    if "sender" in mapping.fields and mapping.ours is None:
        yield (
            "every sender and receiver is taken for a customer; if some are billers or other networks' "
            "wallets, set `ours` in the mapping, and otherwise `ours: both`"
        )
    for name in REFERENCES:
        cells = {cell for fields in sample if type(cell := fields.get(name)) is str and not cell.isdigit()}
        if formatted := min((cell for cell in cells if _is_formatted(cell, workspace)), default=""):
            remedy = f"if it is {as_digits(formatted)[:60]}, map `type: digits`"
            yield f"{name}: {quoted(formatted)} is read as it stands; {remedy}"
        if name not in ("external_id", "reverses") and (filler := min(filter(is_filler, cells), default="")):
            yield (
                f"{name}: all rows with {quoted(filler)} share it; "
                f'if it means none, map `values: {{{quoted(filler)}: ""}}`'
            )
    if not workspace.country and (mapping.ours == "imported" or isinstance(mapping.ours, Pattern)):
        cells = {str(fields.get(name)) for fields in sample for name in ("sender", "receiver")}
        if any(map(_LIKE_A_PHONE_NUMBER.fullmatch, cells)):
            yield "the workspace has no country, so `ours` cannot match a phone number in another spelling"


def _is_formatted(cell: str, workspace: Workspace) -> bool:
    return cell[:1].isdigit() and as_digits(cell) != cell and not is_wallet(workspace, cell)


class Spellings:
    """Notices one phone number that is several customers, where the workspace is not one of wallets."""

    def __init__(self, workspace: Workspace) -> None:
        self._country = workspace.country
        self._by_number: dict[str, str] = {}
        self.seen: set[str] = set()
        self.is_done = workspace.wallets

    def hint(self, customer: str) -> Message:
        """For a customer that is not in `seen`. Empty for all but the first that is another's number."""
        self.seen.add(customer)
        number = phone_number(customer, self._country)
        first = self._by_number.setdefault(number, customer) if number else customer
        self.is_done = first != customer or len(self.seen) >= MAX_SPELLINGS
        if first == customer:
            return ()
        return (
            f"{quoted(first)} and {quoted(customer)} are one phone number, but count as two customers; ",
            *("to make them one, give ", Field("wallets"), " to a backtest or a new workspace, "),
            "or map the column with `type: phone`",
        )
