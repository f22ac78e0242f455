"""In a workspace of wallets a phone number is one party, however it is spelled."""

import re
from collections.abc import Iterable

from phonenumbers import country_code_for_region, ndd_prefix_for_region

from speculapro.records.model import Counterparty, Workspace
from speculapro.records.phones import phone_number


def reference_in(workspace: Workspace, text: str) -> str:
    """A customer's or an account's reference, or a counterparty's identifier, as the workspace keeps it."""
    return (workspace.wallets and phone_number(text, workspace.country)) or text


def started_number(workspace: Workspace, text: str) -> str:
    """How the references start of the wallets whose numbers start like this: +23324 for 024. Else ""."""
    if not workspace.wallets or is_wallet(workspace, text) or not re.fullmatch(r"\+?[0-9][0-9 -]{2,}", text):
        return ""
    digits, code = re.sub(r"\D", "", text), str(country_code_for_region(workspace.country))
    if text.startswith("+") or digits.startswith(code):
        return "+" + digits
    return f"+{code}{digits.removeprefix(ndd_prefix_for_region(workspace.country, True) or '')}"


def is_wallet(workspace: Workspace, reference: str) -> bool:
    return workspace.wallets and phone_number(reference, workspace.country) != ""


def possible_customer(workspace: Workspace, other: Counterparty) -> str:
    """The customer that a record says its counterparty is, or else the wallet that may be one of ours."""
    return other.customer or (other.identifier if is_wallet(workspace, other.identifier) else "")


class _WalletList(frozenset[str]):
    """Holds a phone number in every spelling."""

    country: str

    def __contains__(self, value: object) -> bool:
        holds = super().__contains__
        if not isinstance(value, str):
            return holds(value)
        # A number from abroad that was written with no plus is kept as it came, in a list or in a record.
        if number := phone_number(value, self.country):
            return holds(number) or holds(number[1:])
        return holds(value) or (value.isdigit() and holds("+" + value))


def listed_in(workspace: Workspace, items: Iterable[str]) -> frozenset[str]:
    """A list as the workspace's rules read it."""
    return stored_list_in(workspace, (reference_in(workspace, item) for item in items))


def stored_list_in(workspace: Workspace, items: Iterable[str]) -> frozenset[str]:
    """The same of items that have their form already. Respelling millions would stall a worker."""
    if not workspace.wallets:
        return frozenset(items)
    listed = _WalletList(items)
    listed.country = workspace.country
    return listed
