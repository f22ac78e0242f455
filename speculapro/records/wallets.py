"""In a workspace of wallets a phone number is one party, however it is spelled."""

import re
from collections.abc import Iterable
from functools import lru_cache

from phonenumbers import country_code_for_region

from speculapro.records.model import Counterparty, Workspace
from speculapro.records.phones import _is_international, international

_WRITTEN_NUMBER = re.compile(r"[\s(]*\+?[0-9\s().-]{6,40}")


@lru_cache(65536)
def wallet_number(text: str, country: str) -> str:
    """Such as +233240000056, or "" if the text is not a phone number."""
    if not _WRITTEN_NUMBER.fullmatch(text):
        return ""
    has_plus = "+" in text
    written = re.sub(r"\D", "", text.replace("(0)", "") if has_plus else text)
    digits = international(written, has_plus, country)
    is_marked = has_plus or digits != written or digits.startswith(str(country_code_for_region(country)))
    return "+" + digits if is_marked and _is_international(digits) else ""


def reference_in(workspace: Workspace, text: str) -> str:
    """A customer's or an account's reference, or a counterparty's identifier, as the workspace keeps it."""
    return (workspace.wallets and wallet_number(text, workspace.country)) or text


def is_wallet(workspace: Workspace, reference: str) -> bool:
    return workspace.wallets and wallet_number(reference, workspace.country) != ""


def possible_customer(workspace: Workspace, other: Counterparty) -> str:
    """The customer that a record says its counterparty is, or else the wallet that may be one of ours."""
    return other.customer or (other.identifier if is_wallet(workspace, other.identifier) else "")


class _WalletList(frozenset[str]):
    """Holds a phone number in every spelling."""

    country: str

    def __contains__(self, value: object) -> bool:
        if isinstance(value, str):
            value = wallet_number(value, self.country) or value
            # A number from abroad is often written with no plus, and is then kept as it came.
            spellings = (value, value[1:] if value.startswith("+") else "+" + value)
            return any(map(super().__contains__, spellings))
        return super().__contains__(value)


def listed_in(workspace: Workspace, items: Iterable[str]) -> frozenset[str]:
    """A list as the workspace's rules read it."""
    if not workspace.wallets:
        return frozenset(items)
    listed = _WalletList(reference_in(workspace, item) for item in items)
    listed.country = workspace.country
    return listed
