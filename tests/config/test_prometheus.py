"""The shipped scrape config, rules and dashboard, on a real Prometheus scraping real workers."""

import json
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from http.client import HTTPConnection
from itertools import count
from urllib.parse import urlencode

import pytest
import redis

from speculapro.servers.process import HOST, Launch, Process, free_port
from speculapro.services.kafka.producer import Publisher
from tests.support.deployment import RULE_FILE, SCRAPE_CONFIG, dashboard_targets, needs, read_yaml
from tests.support.stack import eventually

pytestmark = [pytest.mark.slow, needs("prometheus")]

RULES = """
id: always
realtime: true
when: txn.amount > 0.0
---
id: broken
when: txn.attributes.absent == "x"
---
id: ring
schedule: 5s
lookback: 1h
pattern: {shape: cycle}
"""


def fetch(port, path, body=None, headers=None):
    connection = HTTPConnection(HOST, port, timeout=60)
    try:
        connection.request("POST" if body else "GET", path, body, headers or {})
        return json.load(connection.getresponse())
    finally:
        connection.close()


@contextmanager
def prometheus(directory, supervisors):
    config = read_yaml(SCRAPE_CONFIG)
    config |= {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(RULE_FILE)],
    }
    for group in config["scrape_configs"][0]["static_configs"]:
        group["targets"] = [f"{HOST}:{supervisors[group['labels']['role']].metrics_port}"]
    (directory / "prometheus.yml").write_text(json.dumps(config))
    port = free_port()
    options = [
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        f"--web.listen-address={HOST}:{port}",
    ]
    launch = Launch(
        name="prometheus", argv=["prometheus", *options], cwd=str(directory), ready_text="ready to receive"
    )
    server = Process(directory, launch)
    server.start(tied=True)
    try:
        server.wait_for_log(launch.ready_text)
        yield lambda query: fetch(port, f"/api/v1/query?{urlencode({'query': query})}")["data"]["result"]
    finally:
        server.stop()


def as_grafana_sends(query):
    return query.replace("$__rate_interval", "2m").replace("$role", ".*").replace("$instance", ".*")


def test_real_faults_raise_their_alerts_and_every_panel_has_data(new_stack, tmp_path):
    stack = new_stack(kafka="builtin")
    (tmp_path / "rules.yaml").write_text(RULES)
    stack.run("workspace", "create", "acme", "--currency", "GHS")
    stack.run("rules", "apply", tmp_path / "rules.yaml", "-w", "acme", "--deploy")
    headers = {"Authorization": f"Bearer {stack.run('keys', 'create', '-w', 'acme').stdout.strip()}"}
    publisher, numbers = Publisher(stack.settings), count()

    def send_traffic():
        payment = {
            "tenant": "acme",
            "external_id": f"t-{next(numbers)}",
            "occurred_at": datetime.now(UTC).isoformat(),
            "customer_external_id": "c-1",
            "direction": "out",
            "type": "transfer",
            "amount": "5",
        }
        assert "decision" in fetch(roles["api"].api_port, "/v1/decisions", json.dumps(payment), headers)
        for payload in (json.dumps(payment).encode(), b"not JSON"):
            publisher.publish(b"acme:c-1", payload)
        publisher.flush()
        fetch(roles["console"].api_port, "/healthz")

    def firing():
        return {series["metric"]["alertname"] for series in ask('ALERTS{alertstate="firing"}')}

    def fill_panels():
        send_traffic()
        empty[:] = [query for query in empty if not ask(as_grafana_sends(query))]
        return not empty

    with ExitStack() as running:
        roles = {
            role: running.enter_context(stack.supervisor(role, SP_DECISION_DEADLINE="20s"))
            for role in ("stream", "persist", "api", "console", "worker")
        }
        ask = running.enter_context(prometheus(tmp_path, roles))
        eventually(lambda: len(ask('up{job="speculapro"} == 1')) == 5)
        assert firing() == set()

        send_traffic()
        expected = {"SpeculaProRuleErrors", "SpeculaProUnreadableRecords", "SpeculaProDeadLetters"}
        eventually(lambda: firing() == expected)

        redis.Redis.from_url(stack.env["SP_REDIS_URL"]).flushall()
        send_traffic()
        eventually(lambda: "SpeculaProFeatureStoreEmptied" in firing())

        empty = [target["expr"] for target in dashboard_targets()]
        try:
            eventually(fill_panels, timeout_s=60)
        finally:
            assert empty == []
