"""The console as its operator sees it."""

import json

import pytest

from speculapro.servers.postgres import start_postgres
from tests.support.books import migrated_database
from tests.support.commands import run_command
from tests.support.console import Client, offices, settings_for, start_console
from tests.support.database import admit_tests
from tests.support.stack import eventually


@pytest.mark.slow
def test_it_refuses_a_login_that_bypasses_row_level_security(postgres_url, tmp_path):
    process = start_console(tmp_path, migrated_database(postgres_url), login="speculapro_system")
    try:
        eventually(lambda: "speculapro_system bypasses row-level security" in process.log())
        with pytest.raises(ConnectionError):
            Client(process).get("/healthz")
    finally:
        process.stop()


def test_requests_are_counted_by_route_and_sign_ins_by_result(office):
    total, requests = office.console.total, "speculapro_console_requests_total"
    Client(office.console).sign_in(office.add_user(), "wrong")
    office.api().get("/v1/parties/customer/private-ref")
    office.api().get("/private-path")
    eventually(lambda: total(requests, route="other", status="404"))
    eventually(lambda: total(requests, route="/v1/parties/{kind}/{ref}", status="404"))
    assert total("speculapro_console_sign_ins_total", way="password", result="refused")
    assert "private" not in office.console.get("/metrics")[1]


@pytest.mark.slow
def test_doctor_sees_the_console_and_warns_of_passwords_in_clear(office):
    env = settings_for(office.admin_url) | {"SP_CONSOLE_ADDR": "192.0.2.1:80"}
    del env["SP_KAFKA_BROKERS"], env["SP_REDIS_URL"]
    findings = map(json.loads, run_command("doctor", "--format", "jsonl", env=env).stdout.splitlines())
    running, exposed = (each for each in findings if each["check"] == "console")
    assert running["result"] == "ok" and "running, for" in str(running)
    assert exposed["result"] == "warn" and "in clear" in str(exposed)


@pytest.mark.slow
def test_without_postgresql_it_answers_503_and_then_recovers(tmp_path_factory):
    directory = tmp_path_factory.mktemp("outage")
    with (
        start_postgres(directory / "postgres") as server,
        start_console(directory, migrated_database(admit_tests(server).url)) as console,
        offices(console, server.url, directory, 1) as [office],
    ):
        api, browser, workers = office.api(), office.browser(), console.worker_pids()
        server.stop()
        refusal = api.get("/v1/alerts")
        assert (refusal.status, refusal.json["error"], refusal.headers["Retry-After"]) == (
            503,
            "unavailable",
            "1",
        )
        assert browser.get(office.page()).status == 503
        eventually(lambda: console.get("/readyz")[0] == 503)
        server.start()
        eventually(lambda: console.get("/readyz")[0] == 200)
        eventually(lambda: api.get("/v1/alerts").status == browser.get(office.page()).status == 200)
        assert console.worker_pids() == workers
