import random
from decimal import Decimal
from fractions import Fraction

import pytest

from speculapro.records.money import MAX_MINOR, to_minor
from speculapro.records.wire import Unreadable


def test_every_spelling_of_an_amount_rounds_as_a_fraction_does():
    draw = random.Random(1)
    for _ in range(5000):
        digits, exponent = draw.randrange(10 ** draw.randint(1, 18)), draw.choice([0, 2, 3, 4])
        amount = Decimal(f"{draw.choice('+++-')}{digits}e{draw.choice([-exponent, draw.randint(-9, 3)])}")
        expected = round(Fraction(amount) * 10**exponent)
        if amount < 0 or expected > MAX_MINOR:
            with pytest.raises(Unreadable):
                to_minor(amount, exponent)
        else:
            assert to_minor(amount, exponent) == expected
