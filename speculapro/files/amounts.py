"""A row's amount and direction, from an amount, a signed amount, or debit and credit columns."""

from decimal import Decimal

from speculapro.files.cells.convention import Ambiguous
from speculapro.files.cells.numbers import NumberColumn, sign_of
from speculapro.files.cells.text import as_text
from speculapro.files.columns import Values
from speculapro.files.mapping import Mapping
from speculapro.records.money import currencies
from speculapro.records.wire import Unreadable, missing, quoted

OPPOSITE = {"in": "out", "out": "in"}
_MONEY_FIELDS = ("amount", "signed_amount", "debit", "credit", "base_amount")


class Amounts:
    def __init__(self, mapping: Mapping, base_currency: str, is_json: bool, sample: list[Values]) -> None:
        self._base_currency = base_currency
        self._positive = mapping.positive
        self._is_signed = "signed_amount" in mapping.fields
        self._has_two_columns = "debit" in mapping.fields
        # Banks write all their debits with a minus or none. The few that differ are money coming back.
        signs = [sign for fields in sample if "debit" in fields and (sign := sign_of(fields["debit"]))]
        self._debit_sign = {"positive": 1, "negative": -1}.get(mapping.debit_sign or "") or sum(signs)
        self._debit_sign_is_in_doubt = bool(signs) and not self._debit_sign
        # Dinars have three decimals, so there 1.500 is what it seems.
        used = {str(fields.get("currency", base_currency)).upper() for fields in sample}
        in_thousandths = all(currencies().get(currency) == 3 for currency in used)
        self._numbers = NumberColumn(mapping.decimal_mark or "", likely_dot=is_json or in_thousandths)
        self._numbers.survey(fields.get(name) for fields in sample for name in _MONEY_FIELDS)

    def read(self, fields: Values, currency: str) -> tuple[str, Decimal | None, Decimal | None]:
        """Direction, amount and base amount."""
        direction = as_text(fields.get("direction", ""), "direction").lower()
        if direction == "event":
            return direction, None, None
        currency = currency.upper() or self._base_currency
        base = self._number(fields, "base_amount", self._base_currency) if "base_amount" in fields else None
        if not self._is_signed and not self._has_two_columns:
            amount = self._number(fields, "amount", currency)
            if amount is not None and amount < 0:
                reason = f"{quoted(fields['amount'])} is negative; if the sign gives the direction, "
                raise Unreadable(reason + "map the column as `signed_amount`", "amount")
            return direction, amount, base
        by_sign, amount = (self._signed if self._is_signed else self._debit_or_credit)(fields, currency)
        if amount and direction == OPPOSITE[by_sign]:
            raise Unreadable(f"is {direction}, but the amount says {by_sign}", "direction")
        return direction or by_sign, amount.copy_abs(), None if base is None else base.copy_abs()

    def _signed(self, fields: Values, currency: str) -> tuple[str, Decimal]:
        amount = self._number(fields, "signed_amount", currency)
        if amount is None:
            raise missing("signed_amount")
        return OPPOSITE[self._positive] if amount.is_signed() else self._positive, amount

    def _debit_or_credit(self, fields: Values, currency: str) -> tuple[str, Decimal]:
        debit, credit = self._number(fields, "debit", currency), self._number(fields, "credit", currency)
        if debit and credit:
            raise Unreadable("has both a debit and a credit; make it two rows")
        if credit is not None and not debit:
            if credit < 0:
                raise Unreadable("is negative; write a correction as a debit or a reversal", "credit")
            return "in", credit
        if debit is None:
            raise Unreadable("has neither a debit nor a credit", kind="missing")
        if debit:
            self._check_sign(debit, fields["debit"])
        return "out", debit

    def _check_sign(self, debit: Decimal, cell: object) -> None:
        if self._debit_sign_is_in_doubt:
            doubt = "debit: as many are negative as are positive, so either may be money coming back"
            raise Ambiguous(doubt, "`debit_sign: negative` or `debit_sign: positive`")
        self._debit_sign = self._debit_sign or (-1 if debit < 0 else 1)
        if (debit < 0) != (self._debit_sign < 0):
            raise Unreadable("has the opposite sign to the other debits; write a refund as a credit", "debit")
        if type(cell) is str and not cell[-1].isdigit() and cell.upper().rstrip(".").endswith("CR"):
            raise Unreadable("is marked CR; write a refund as a credit", "debit")

    def _number(self, fields: Values, name: str, currency: str) -> Decimal | None:
        value = fields.get(name)
        return None if value is None else self._numbers.read(value, name, currency)
