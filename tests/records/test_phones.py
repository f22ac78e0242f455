import random

import phonenumbers
import pytest

from speculapro.records.fingerprint import identifier_key
from speculapro.records.phones import international, is_masked, national, phone_number


@pytest.mark.parametrize(
    "written",
    [
        *("0550000012", "550000012", "233550000012", "00233550000012", "+233 (0)55 000 0012"),
        *(
            "(055) 000-0012",
            "+2330550000012",
            "233550000012.0",
            "233,550,000,012",
            "\u202a+233\xa055\u2011000\u20110012\u202c",
        ),
    ],
)
def test_every_spelling_of_a_number_has_one_form(written):
    assert phone_number(written, "GH") == "+233550000012"


@pytest.mark.parametrize("text", ["", "AIRTIME", "c-0550000012", "1234", "0000123456789", "447700900123"])
def test_other_references_are_no_phone_numbers(text):
    assert phone_number(text, "GH") == ""


@pytest.mark.parametrize(
    ("country", "text"),
    [("GH", "123456789"), ("GH", "0123456789"), ("NG", "3012345678"), ("CI", "1234567890")],
)
def test_digits_that_no_number_of_the_country_starts_with_are_none(country, text):
    assert phone_number(text, country) == ""


@pytest.mark.parametrize(
    "masked", ["254722***345", "254722###345", "254722...345", "254722\u2022\u2022\u2022345"]
)
def test_the_digits_around_a_mask_are_no_phone_number(masked):
    assert is_masked(masked)
    assert phone_number(masked, "KE") == ""


@pytest.mark.parametrize(
    ("country", "written", "whole"),
    [
        ("CI", "505000012", "2250505000012"),
        ("CI", "+225 5 05 00 00 12", "2250505000012"),
        ("CI", "+225 (0)5 05 00 00 12", "2250505000012"),
        ("BJ", "197000012", "2290197000012"),
        ("CG", "66000012", "242066000012"),
    ],
)
def test_a_dropped_zero_that_belongs_to_the_number_is_put_back(country, written, whole):
    assert identifier_key(written, country) == whole
    assert phone_number(written, country) == "+" + whole


@pytest.mark.parametrize(
    ("country", "digits"), [("CI", "505000012"), ("CI", "225505000012"), ("GH", "00225505000012")]
)
def test_older_fingerprints_can_still_be_made_without_the_zero(country, digits):
    assert international(digits, False, country, restores_zero=False) == digits


def test_nine_digits_that_no_ivorian_mobile_starts_with_stay():
    assert identifier_key("905000012", "CI") == "905000012"


def test_each_countrys_example_mobile_number_has_its_international_form_and_comes_back_from_the_national():
    differing = []
    for country in sorted(phonenumbers.SUPPORTED_REGIONS):
        if number := phonenumbers.example_number_for_type(country, phonenumbers.PhoneNumberType.MOBILE):
            whole = phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.E164)
            local = phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.NATIONAL)
            forms = {phone_number(text, country) for text in (local, whole, national(whole, country))}
            if len(whole) > 8 and forms != {whole}:
                differing.append((country, forms))
    assert differing == []


def test_a_number_in_its_form_keeps_it_and_names_the_same_counterparty():
    draw, found = random.Random(1), 0
    for _ in range(5000):
        country = draw.choice(["GH", "KE", "CI", "US", "DE", "NG"])
        start = draw.choice(["", "0", "+", "00", "233", "+225", "1"])
        if number := phone_number(start + str(draw.randrange(10**7, 10 ** draw.randrange(8, 13))), country):
            found += 1
            assert phone_number(number, country) == number
            assert identifier_key(number, country) == number[1:]
    assert found > 500
