import phonenumbers
import pytest
from msgspec.structs import replace

from speculapro.records.fingerprint import DeviceHasher, device_key, fingerprint, identifier_key
from tests.records.samples import record, workspace

GHANA = workspace(country="GH")
BY_IDENTIFIER = workspace(country="GH", counterparty_key="identifier")


# Stored tallies are named by these. They were made with b2sum and openssl, and must never change.
@pytest.mark.parametrize(
    ("within", "parts", "golden"),
    [
        (GHANA, ("024 000 0089", "MTN", "Example Shop"), "602b9ae40dc052fd43808a7255f4c3df"),
        (BY_IDENTIFIER, ("024 000 0089", "MTN", "Example Shop"), "2b6c18c20045daa5da979c07828a0149"),
        (workspace(), ("024 000 0089", "", ""), "56a49a684810747c687523d470fc2132"),
        (GHANA, ("", "", "Café Straße"), "9a243fb9acc141402acaa143cb116de6"),
        (GHANA, ("Pay@Example.org", "", ""), "afe3b545b0b35748c90cf245e9f9b140"),
    ],
)
def test_golden_fingerprints(within, parts, golden):
    assert fingerprint(within, *parts) == golden


def test_golden_device_hash():
    assert record(device_fingerprint=" f00d ").device == "345cbcc8beb06da276926aebbfb25b82"


def test_a_device_hash_depends_on_key_workspace_and_fingerprint():
    inputs = [(b"key", "a", "f00d"), (b"k" * 500, "a", "f00d"), (b"key", "b", "f00d"), (b"key", "a", "F00D")]
    keyed = [(device_key(key, replace(GHANA, name=name)), device) for key, name, device in inputs]
    assert len({DeviceHasher(key).hash(device) for key, device in keyed}) == 4


def test_the_stream_and_a_lookup_agree_on_a_fingerprint():
    parts = {"identifier": "GB33 BUKB", "provider": "Bank", "name": "Shop"}
    assert record(counterparty=parts).counterparty.fingerprint == fingerprint(workspace(), **parts)


@pytest.mark.parametrize(
    "name", ["CAFÉ NO 1", "cafe\u0301-no.1", "\uff23afé\xa0No\u200b_1", "Café № \u0661", " café\tno/1 "]
)
def test_case_form_spacing_and_separators_do_not_matter(name):
    assert fingerprint(GHANA, "", "", name) == fingerprint(GHANA, "", "", "Café No 1")


def test_different_counterparties_stay_apart():
    parties = [("ab", "c", ""), ("a", "bc", ""), ("a", "b", "c"), ("", "", "cafe"), ("", "", "café")]
    parties += [("", "", "राम"), ("", "", "रीम"), ("0012345", "", ""), ("12345", "", "")]
    assert len({fingerprint(GHANA, *party) for party in parties}) == len(parties)


def test_without_an_identifier_the_name_still_tells_counterparties_apart():
    assert fingerprint(BY_IDENTIFIER, "", "mtn", "One") != fingerprint(BY_IDENTIFIER, "", "mtn", "Two")


def test_a_provider_or_punctuation_alone_identifies_nobody():
    assert fingerprint(GHANA, "--", "mtn", " . ") == ""


@pytest.mark.parametrize(
    ("country", "written", "key"),
    [
        *(
            ("GH", written, "233240000089")
            for written in ("0240000089", "240000089", "233240000089", "00233240000089", "+2330240000089")
        ),
        ("GH", "+44 (0)20 7946 0000", "442079460000"),
        ("GH", "0044 20 7946 0000", "442079460000"),
        ("US", "1 (415) 555-0100", "14155550100"),
        ("US", "011 44 20 7946 0000", "442079460000"),
        ("DE", "49 30 1234567", "49301234567"),
        ("GH", "0000123456789", "0000123456789"),
        ("GH", "1234567890123", "1234567890123"),
        ("ZZ", "0240000089", "0240000089"),
    ],
)
def test_phone_numbers_become_international_and_other_numbers_stay(country, written, key):
    assert identifier_key(written, country) == key


def test_each_countrys_example_mobile_number_is_one_counterparty_in_every_format():
    formats = phonenumbers.PhoneNumberFormat
    differing = []
    for country in sorted(phonenumbers.SUPPORTED_REGIONS):
        number = phonenumbers.example_number_for_type(country, phonenumbers.PhoneNumberType.MOBILE)
        if number:
            ways = (formats.NATIONAL, formats.INTERNATIONAL, formats.E164)
            keys = {identifier_key(phonenumbers.format_number(number, way), country) for way in ways}
            if len(keys) > 1:
                differing.append((country, keys))
    assert differing == []


@pytest.mark.parametrize(
    ("country", "written", "key", "first_key"),
    [("KE", "254722***345", "254722345", "254254722345"), ("CI", "505000012", "2250505000012", "505000012")],
)
def test_a_workspace_of_an_earlier_release_keeps_its_fingerprints(country, written, key, first_key):
    for keeps, expected in ((False, key), (True, first_key)):
        within = workspace(country=country, keeps_first_fingerprints=keeps)
        assert fingerprint(within, written) == fingerprint(workspace(), expected)
