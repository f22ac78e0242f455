from datetime import date
from decimal import Decimal

import pytest

from speculapro.base.errors import UserError
from speculapro.files.rates import read_rates
from speculapro.records.rates import Rate, Rates
from speculapro.records.wire import Unreadable, parse
from tests.records.samples import payload, workspace

RATES = Rates([Rate("USD", date(2026, 3, 4), Decimal(20)), Rate("USD", date(2026, 3, 1), Decimal("15.25"))])


def base_amount(timezone="UTC", **changes):
    wire = parse(payload(**{"amount": "0.10", "currency": "usd"} | changes))
    RATES.fill(wire, workspace(timezone=timezone))
    return wire.base_amount


def test_a_rate_lasts_from_its_local_date_until_the_next():
    assert base_amount() == Decimal("1.52")  # 1.525, to even
    assert base_amount("Pacific/Auckland") == Decimal("2.00")  # already the 4th there
    assert base_amount(occurred_at="2026-09-01T00:00:00Z") == Decimal("2.00")


def test_only_a_missing_base_amount_of_foreign_money_is_filled():
    assert base_amount(base_amount="7") == 7
    assert base_amount(currency="GHS") is None
    assert base_amount(currency="EUR", direction="event") is None


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"occurred_at": "2026-02-28T23:59:59Z"}, "no rate from USD to GHS on 2026-02-28"),
        ({"currency": "EUR"}, "no rate from EUR"),
        ({"amount": "NaN"}, "amount: must be a finite"),
        ({"amount": "1e12"}, "amount: is more than"),
        ({"occurred_at": "0001-01-01T00:00:00+14:00"}, "occurred_at"),
    ],
)
def test_what_cannot_be_converted_is_unreadable(changes, message):
    with pytest.raises(Unreadable, match=message):
        base_amount(**changes)


@pytest.mark.parametrize(
    "text",
    [
        "currency,date,rate\nUSD,2026-03-01,15.250\nUSD,2026-03-04,20\n",
        "Date;Currency;Rate\n04.03.2026;usd;20\n01.03.2026;usd;15,25\n01.03.2026;usd;15,25\n",
    ],
)
def test_rates_are_read_from_a_table(tmp_path, text):
    (tmp_path / "rates").write_text(text)
    assert read_rates(tmp_path / "rates").all == RATES.all


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("USD;2026-03-01;0", ":2: rate: must be a number above zero"),
        ("USD;;2", ":2: date: is required"),
        ("USD;2026-03-01;16.250", ":2: rate: '16.250' could be 16.25 or 16250"),
        ("USD;03/04/2026;2", ":2: date: '03/04/2026' could be"),
        ("USD;2026-03-01;2\nUSD;2026-03-01;3", ":3: a second rate for USD"),
    ],
)
def test_a_bad_rate_refuses_the_file(tmp_path, rows, message):
    (tmp_path / "rates").write_text(f"currency;date;rate\n{rows}\n")
    with pytest.raises(UserError, match=message):
        read_rates(tmp_path / "rates")
