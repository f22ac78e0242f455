import csv

import pytest

from tests.support.books import payment
from tests.support.stack import eventually
from tests.workspace.party_records import store

RULE = (
    "id: large\nparams: {least: 10.0, hour: 0}\nwhen: txn.amount >= params.least && txn.hour >= params.hour"
)
HOSTILE = "=<planted>"


@pytest.mark.slow
def test_a_job_is_ordered_through_the_api_and_read_there_on_its_page_and_as_csv(office):
    store(
        office, *(payment(f"t-{n}", n * 100, minutes=n * 1440, customer=f"{HOSTILE}{n}") for n in range(30))
    )
    api, sweeps = office.api(), ["large.least=10,20", "large.hour=0,23"]
    terms = {"sweep": sweeps, "together": True, "bad_customers": [f"{HOSTILE}3"], "alert_budget": 400}
    path = "/backtests/" + api.post("/v1/backtests", text=RULE, until="2026-04-01", **terms).json["id"]
    eventually(lambda: api.get(f"/v1{path}").json["status"] != "running", 60)
    found = api.get(f"/v1{path}").json["summary"]
    assert [line["workload"] for line in found["sweeps"][0]["lines"]] == [19, 0, 9, 0]
    assert [each["param"] for each in found["proposal"]["changes"]] == ["least"]

    auditor = office.browser("auditor")
    page = auditor.get(office.page(path)).text
    assert "Proposal for a budget of 400" in page and "&lt;planted&gt;3" in page and "<planted>" not in page
    exported = list(csv.DictReader(auditor.get(office.page(path), format="csv").text.splitlines()))
    assert [row["id"] for row in exported] == [hit["id"] for hit in api.get(f"/v1{path}/hits").json["items"]]
    assert (len(exported), exported[0]["subject_name"]) == (19, f"'{HOSTILE}10")
    assert office.browser("analyst").get(office.page(path), format="csv").status == 403


def test_a_job_of_an_earlier_release_is_still_shown(office):
    path = f"/backtests/{office.backtest('done')}"
    office.sql(
        "UPDATE backtests SET summary = NULL, lines = %(lines)s WHERE workspace_id = %(workspace)s",
        lines='[{"name": "old", "hits": 1234, "alerts": 1, "errors": 0}]',
    )
    page = office.browser().get(office.page(path)).text
    assert "1,234" in page and "Workload" not in page
    assert office.api().get(f"/v1{path}/hits").status == 409
