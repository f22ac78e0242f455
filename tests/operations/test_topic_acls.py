"""With SCRAM over TLS, the ACLs of docs/how-to/topics.md are enough, and a missing one is named."""

import json
import re

import pytest
from confluent_kafka.admin import (
    AclBinding,
    AclPermissionType,
    AdminClient,
    ResourcePatternType,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from speculapro.base.settings import from_mapping
from speculapro.consumer.topic_guard import can_read, refuse_compacted
from speculapro.servers.kafka import start_apache_kafka
from speculapro.services.kafka.admin import Admin, KafkaUnavailable
from speculapro.services.kafka.config import client_config
from speculapro.services.kafka.producer import Publisher
from tests.support.manual import page
from tests.support.pipeline import as_message, create_workspace, invoke, listing, payment
from tests.support.stack import StackUnderTest, eventually
from tests.support.tls import certificate
from tests.support.writers import PATIENT, Client

pytestmark = pytest.mark.slow
RECORDS, DEAD = "sp.txn.ingested", "sp.txn.dead"
STREAM, PERSIST = "speculapro-stream", "speculapro-persist"
ALERTS = "sp.alerts"


def documented(part: str) -> list[tuple[str, str, str]]:
    """A row of the page's table."""
    [row] = re.findall(
        rf"(?m)^\| {re.escape(part)} \|(.*)\|$", page("how-to/topics.md").partition("## Kafka ACLs")[2]
    )
    *topics, groups = row.split("|")
    named = {"SP_STREAM_GROUP": [STREAM], "SP_PERSIST_GROUP": [PERSIST], "both": [STREAM, PERSIST]}
    cells = [("topic", name, cell) for name, cell in zip((RECORDS, DEAD, ALERTS), topics, strict=True)]
    cells += [("group", name, groups) for word, names in named.items() if word in groups for name in names]
    return [
        (each.lower(), kind, name)
        for kind, name, cell in cells
        for each in re.findall(r"`([A-Z][a-z]+)`", cell)
    ]


ACLS = {
    "migrate": documented("`migrate`"),
    "stream": documented("The stream role"),
    "persist": documented("The persist role"),
    "worker": documented("The worker role"),
    "writer": documented("The API, `ingest`"),
    "watcher": documented("`status`, `rebuild`"),
    "letters": documented("`dead-letters`"),
    "mover": documented("`topic start`"),
    "doctor": [*documented("`doctor`"), *(("describe_configs", "topic", name) for name in (RECORDS, DEAD))],
    "no_topic": [("describe", "topic", RECORDS), ("read", "group", STREAM)],
    "no_group": [("read", "topic", RECORDS), ("describe_configs", "topic", RECORDS)],
    "nothing": [],
    "topic_later": [("describe", "topic", RECORDS), ("describe", "topic", DEAD), ("read", "group", STREAM)],
    "group_later": [("read", "topic", RECORDS), ("describe", "topic", DEAD)],
}
PROPERTIES = {
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "super.users": "User:admin;User:ANONYMOUS",  # the controller's listener has no logins
    "listener.security.protocol.map": "PLAINTEXT:SASL_SSL,CONTROLLER:PLAINTEXT",
    "inter.broker.listener.name": "PLAINTEXT",
    "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",  # the first for the admin, who makes the other logins
    "sasl.mechanism.inter.broker.protocol": "PLAIN",
    "listener.name.plaintext.plain.sasl.jaas.config": (
        "org.apache.kafka.common.security.plain.PlainLoginModule required"
        ' username="admin" password="secret" user_admin="secret";'
    ),
    "listener.name.plaintext.scram-sha-512.sasl.jaas.config": (
        "org.apache.kafka.common.security.scram.ScramLoginModule required;"
    ),
    "ssl.keystore.type": "PEM",
    "ssl.truststore.type": "PEM",
}


def grant(admin, acls_by_user):
    client = AdminClient(client_config(from_mapping(admin)))
    literal, allow = ResourcePatternType.LITERAL, AclPermissionType.ALLOW
    bindings = [
        AclBinding(kind, name, literal, f"User:{user}", "*", operation, allow)
        for user, acls in acls_by_user.items()
        for operation, kind, name in acls
    ]
    for granting in client.create_acls(bindings).values():
        granting.result()


def create_logins(admin):
    client = AdminClient(client_config(from_mapping(admin)))
    scram = ScramCredentialInfo(ScramMechanism.SCRAM_SHA_512, 4096)
    logins = [UserScramCredentialUpsertion(name, scram, b"secret") for name in ACLS]
    for creating in client.alter_user_scram_credentials(logins).values():
        creating.result()


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with StackUnderTest(tmp_path_factory.mktemp("stack")).up(kafka="builtin", durable=False) as private:
        yield private


@pytest.fixture(scope="module")
def login(stack, tmp_path_factory):
    """Gives the settings that turn the stack to a guarded broker, as one of its logins."""
    directory = tmp_path_factory.mktemp("guarded")
    cert, key = certificate(directory)
    (directory / "broker.pem").write_text(key.read_text() + cert.read_text())
    stores = {"ssl.keystore.location": directory / "broker.pem", "ssl.truststore.location": cert}
    with start_apache_kafka(directory, properties=PROPERTIES | stores) as broker:

        def login(name):
            return broker.env | {
                "SP_KAFKA_ALERTS_TOPIC": ALERTS,
                "SP_KAFKA_TLS": "true",
                "SP_KAFKA_TLS_CA_FILE": str(cert),
                "SP_KAFKA_SASL_MECHANISM": "PLAIN" if name == "admin" else "SCRAM-SHA-512",
                "SP_KAFKA_SASL_USERNAME": name,
                "SP_KAFKA_SASL_PASSWORD": "secret",
            }

        create_logins(login("admin"))
        grant(login("admin"), ACLS)
        eventually(lambda: invoke(stack, "migrate", "--partitions", 2, env=login("migrate")).exit_code == 0)
        yield login


@pytest.mark.parametrize(
    ("user", "lacks"),
    [
        ("stream", ""),
        ("admin", ""),
        ("no_topic", f"Read on topic {RECORDS}"),
        ("no_group", f"Read on group {STREAM}"),
        ("mover", f"Read on group {STREAM}"),
        ("nothing", f"Read on topic {RECORDS}"),
    ],
)
def test_a_missing_read_acl_is_named(login, user, lacks):
    found = can_read(from_mapping(login(user)), STREAM)
    assert lacks in found if lacks else found == ""


@pytest.mark.parametrize(
    ("mistake", "said"),
    [
        ({"SP_KAFKA_SASL_PASSWORD": "another"}, "invalid credentials"),
        ({"SP_KAFKA_TLS_CA_FILE": ""}, "certificate verify failed"),
    ],
)
def test_a_wrong_password_or_an_untrusted_certificate_is_named(login, mistake, said):
    def is_named():
        with pytest.raises(KafkaUnavailable) as refusal:
            Admin(from_mapping(login("stream") | mistake), timeout_s=1).topic(RECORDS)
        return said in str(refusal.value)

    eventually(is_named)


def test_without_describe_configs_compaction_goes_unchecked_and_that_is_said(stack, login):
    assert refuse_compacted(Admin(from_mapping(login("no_group"))), RECORDS) == ""
    unchecked = refuse_compacted(Admin(from_mapping(login("stream"))), RECORDS)
    assert f"grant it DescribeConfigs on topic {RECORDS}" in unchecked
    migrated = invoke(stack, "migrate", "--retention", "3d", env=login("migrate"))
    assert (migrated.exit_code, unchecked in migrated.stderr) == (0, True)


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_each_role_and_command_works_with_its_own_acls(stack, login, tmp_path, protocol):
    def run(user, *args):
        return stack.run(*args, env=login(user)).stdout

    name = create_workspace(stack, "id: custom.any\nwhen: txn.amount > 0.0\n")
    (tmp_path / "book.jsonl").write_text(json.dumps(payment(name, "t-1")))
    run("writer", "ingest", tmp_path / "book.jsonl", "-w", name)
    publisher = Publisher(from_mapping(login("writer")))
    publisher.publish(*as_message(payment(f"{name}-later", "t-2")))
    publisher.flush()
    env = {"SP_KAFKA_GROUP_PROTOCOL": protocol}
    alerts = Admin(from_mapping(login("admin")))
    published = sum(alerts.end_offsets(ALERTS, range(4)).values())
    with (
        stack.supervisor("stream", **login("stream") | env),
        stack.supervisor("persist", **login("persist") | env),
        stack.supervisor("api", **login("writer"), **PATIENT) as api,
        stack.supervisor("worker", **login("worker")),
    ):
        client = Client(stack, api=api)
        assert not client.decide(payment("", "t-3"))["degraded"]
        assert client.post("transactions", [payment("", "t-4")], 202)["accepted"] == 1
        assert "lacks an ACL" not in run("doctor", "doctor", "--format", "csv")
        for role in ("stream", "persist"):
            run("watcher", "status", "--role", role, "--wait", 120)
        assert len(listing(stack, "hits", "list", "-w", name)) == 1
        eventually(lambda: sum(alerts.end_offsets(ALERTS, range(4)).values()) > published)
        run("watcher", "rebuild", "-w", name)
        stack.run("workspace", "create", f"{name}-later", "--currency", "GHS")
        assert "t-2" in run("letters", "dead-letters", "list", "-w", f"{name}-later")
        run("letters", "dead-letters", "retry", "-w", f"{name}-later")
    for place in ("group", "1h"):
        assert "persist" in run("mover", "topic", "start", "--at", place, "--force", "--dry-run")


@pytest.mark.parametrize(
    ("user", "kind", "resource", "protocol"),
    [("topic_later", "topic", RECORDS, "classic"), ("group_later", "group", STREAM, "consumer")],
)
def test_a_worker_that_may_not_read_says_so_and_goes_on_once_it_may(
    stack, login, user, kind, resource, protocol
):
    name = create_workspace(stack, "id: custom.any\nwhen: txn.amount > 0.0\n")
    publisher = Publisher(from_mapping(login("writer")))
    publisher.publish(*as_message(payment(name, "t-1")))
    publisher.flush()
    stream = stack.supervisor("stream", **login(user), SP_KAFKA_GROUP_PROTOCOL=protocol)
    try:
        eventually(lambda: "allow Read" in invoke(stack, "status", env=login("watcher")).stderr)
        eventually(lambda: stream.get("/readyz")[0] == 503)
        assert f"Read on {kind} {resource}" in invoke(stack, "doctor", env=login(user)).stdout
        grant(login("admin"), {user: [("read", kind, resource)]})
        eventually(lambda: listing(stack, "hits", "list", "-w", name))
        eventually(lambda: stream.get("/readyz")[0] == 200)
        assert stream.total("speculapro_worker_restarts_total") == 0
    finally:
        stream.stop()
