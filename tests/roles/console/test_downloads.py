"""Attachments and exports."""

import csv
import re
from base64 import b64encode
from urllib.parse import unquote

import pytest
from aiohttp import ClientPayloadError
from aiohttp.test_utils import TestClient, TestServer

from speculapro.base import settings
from speculapro.base.telemetry.worker import Worker
from speculapro.roles.console import downloads
from speculapro.roles.console.app import application
from speculapro.roles.console.console import Console
from speculapro.services.postgres.connect import open_pool
from speculapro.workspace import audit
from tests.roles.console.calls import filled
from tests.support.console import ROLES, Upload

PAGE = b"<html><script>planted()</script>\xff\0"
FORMULA = '=HYPERLINK("x"),\r\n1'


def attach(office, case, name: str, content: bytes):
    return office.api().post(f"/v1/cases/{case.id}/attach", name=name, content=b64encode(content).decode())


def attachments_of(office, case) -> list[dict]:
    return office.api().get(f"/v1/cases/{case.id}").json["attachments"]


@pytest.mark.parametrize(
    ("name", "kept"),
    [
        ("page.html", "page.html"),
        ("../..\\up.svg", "up.svg"),
        ('a"; b\r\nSet-Cookie: c=d', 'a"; b__Set-Cookie: c=d'),
        ("Ɔsɛe\u202efdp.exe", "Ɔsɛe_fdp.exe"),
    ],
)
def test_an_attachment_is_only_downloaded_whatever_its_name(office, name, kept):
    attach(office, case := office.case(), name, PAGE)
    [attachment] = attachments_of(office, case)
    path = f"/cases/{case.id}/attachments/{attachment['id']}"
    for answer in (office.api().get(f"/v1{path}"), office.browser().get(office.page(path))):
        assert (answer.body, answer.headers["Content-Type"]) == (PAGE, "application/octet-stream")
        disposition = answer.headers["Content-Disposition"]
        named = re.fullmatch(
            r"""attachment; filename="[\w. -]+"; filename\*=UTF-8''([\w.%-]+)""", disposition
        )
        assert unquote(named[1]) == kept
    assert office.api().get(f"/v1/cases/{office.case().id}/attachments/{attachment['id']}").status == 404


@pytest.mark.slow
def test_an_attachment_may_have_ten_mebibytes_and_no_more(office):
    case, most = office.case(), b"x" * (10 << 20)
    assert attach(office, case, "full", most).status == 200
    assert attach(office, case, "over", most + b"x").json["error"] == "too_large"
    assert attach(office, case, "empty", b"").status == 400
    for content, status in ((b"x", 303), (most + b"x", 413), (most * 2, 413)):
        upload = Upload("form", content)
        assert (
            office.browser().submit(office.page(f"/cases/{case.id}"), do="attach", content=upload).status
            == status
        )
    assert [each["name"] for each in attachments_of(office, case)] == ["full", "form"]


@pytest.mark.parametrize(
    "path",
    [
        *(
            f"{root}/{noun}"
            for root in ("", "/v1")
            for noun in ("alerts", "cases", "hits", "audit", "parties")
        ),
        "/suppressions",
        "/lists/watched",
        "/party",
        "/v1/parties/customer/c-1/transactions",
    ],
)
def test_only_an_auditor_exports_and_the_log_says_so(office, path):
    filled(office)
    is_api, query = path.startswith("/v1"), {"format": "csv"} | ({"ref": "c-1"} if path == "/party" else {})
    clients = {role: office.api(role) if is_api else office.browser(role) for role in ROLES}
    path, entries = path if is_api else office.page(path), office.audit_length()
    answers = {role: client.get(path, **query) for role, client in clients.items()}
    exported = answers.pop("auditor")
    assert {each.status for each in answers.values()} == {403}
    assert exported.headers["Content-Disposition"].startswith("attachment;")
    assert list(csv.DictReader(exported.text.splitlines()))
    assert office.audit_length() == entries + 1
    [entry] = office.api().get("/v1/audit", limit=1, backwards=True).json["items"]
    assert (entry["action"], entry["actor"]) == ("export", office.email("auditor"))


def test_an_export_has_the_filtered_rows_and_no_formula(office):
    office.alert()
    office.alert("ama", subject_name=FORMULA)
    exported = office.api("auditor").get("/v1/alerts", subject="ama", format="csv")
    [row] = csv.DictReader(exported.text.splitlines())
    assert row["subject_name"] == '\'=HYPERLINK("x"),\\r\\n1'
    assert list(row) == list(office.rows("alerts", "list")[0])
    assert office.rows("audit", "list")[-1]["after"] == {"subject": "ama"}


@pytest.mark.slow
def test_an_export_that_nobody_reads_is_cut_off_and_frees_its_place(other, monkeypatch):
    monkeypatch.setattr(downloads, "_STALL_LIMIT_S", 0.05)
    monkeypatch.setenv("SP_DB_URL", url := other.url("speculapro_app"))
    headers = {"Authorization": f"Bearer {other.api('auditor').key}"}

    async def stall() -> None:
        async with other.operator.transaction():  # more than the sockets can hold
            await audit.record(other.operator, "list.add", "big", after="x" * (1 << 24))
        async with await open_pool(url, 1) as pool:
            console = Console(settings.load(), pool, Worker().metrics)
            async with TestClient(TestServer(application(console))) as client:
                unread = await client.get("/v1/audit?format=csv", headers=headers)
                # The pool's one connection must come back for this to be answered.
                assert (await client.get("/v1/policy", headers=headers)).status == 200
                with pytest.raises(ClientPayloadError):
                    await unread.read()

    other.run(stall())
