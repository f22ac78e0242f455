from base64 import b64encode

import pytest

from tests.support.stack import fresh_name

pytestmark = pytest.mark.slow


def test_a_program_imports_with_a_mapping_and_a_source(office):
    customer, source = fresh_name(), fresh_name()
    content = b64encode(f"Wallet,Holder\n{customer},Esi Quaye\n".encode()).decode()

    def send(fields, **more):
        return office.api().post("/v1/parties/import", content=content, mapping=f"fields: {fields}", **more)

    assert (
        send("{external_id: Wallet, name: Holder, designations: {value: pep}}", source=source).json["new"]
        == 1
    )
    assert send("{external_id: Wallet, designations: {value: watched}}").json["lifted"] == {}
    shown = office.api().get(f"/v1/parties/customer/{customer}").json
    assert shown["name"] == "Esi Quaye"
    assert [(each["name"], each["source"]) for each in shown["designation_periods"]] == [
        ("watched", ""),
        ("pep", source),
    ]
    refused = send("{external_id: Wallet, nmae: Holder}")
    assert refused.status == 400
    assert "mapping:1: unknown field 'nmae'" in refused.text
    assert "/tmp" not in refused.text
