"""The Kafka ACLs of docs/how-to/topics.md are enough, and one that is missing is named."""

import json

import pytest
from confluent_kafka.admin import AclBinding, AclPermissionType, AdminClient, ResourcePatternType

from speculapro.base.settings import from_mapping
from speculapro.consumer.topic_guard import can_read, refuse_compacted
from speculapro.servers.kafka import start_apache_kafka
from speculapro.services.kafka.admin import Admin
from speculapro.services.kafka.config import client_config
from speculapro.services.kafka.producer import Publisher
from tests.support.pipeline import as_message, create_workspace, invoke, listing, payment
from tests.support.stack import StackUnderTest, eventually
from tests.support.writers import PATIENT, Client

pytestmark = pytest.mark.slow
RECORDS, DEAD = "sp.txn.ingested", "sp.txn.dead"
STREAM, PERSIST = "speculapro-stream", "speculapro-persist"
ACLS = {
    "migrate": [
        (operation, "topic", name) for operation in ("create", "describe") for name in (RECORDS, DEAD)
    ],
    "stream": [("read", "topic", RECORDS), ("read", "group", STREAM)],
    "persist": [("read", "topic", RECORDS), ("read", "group", PERSIST), ("write", "topic", DEAD)],
    "writer": [("write", "topic", RECORDS)],
    "watcher": [("describe", "topic", RECORDS)],
    "letters": [("read", "topic", DEAD), ("describe", "group", PERSIST), ("write", "topic", RECORDS)],
    "mover": [("read", "topic", RECORDS), ("describe", "group", STREAM), ("describe", "group", PERSIST)],
    "doctor": [
        *(("read", "group", name) for name in (STREAM, PERSIST)),
        *(("describe_configs", "topic", name) for name in (RECORDS, DEAD)),
        ("read", "topic", RECORDS),
        ("describe", "topic", DEAD),
    ],
    "no_topic": [("describe", "topic", RECORDS), ("read", "group", STREAM)],
    "no_group": [("read", "topic", RECORDS), ("describe_configs", "topic", RECORDS)],
    "nothing": [],
    "topic_later": [("describe", "topic", RECORDS), ("describe", "topic", DEAD), ("read", "group", STREAM)],
    "group_later": [("read", "topic", RECORDS), ("describe", "topic", DEAD)],
}
LOGINS = " ".join(f'user_{name}="secret"' for name in ("admin", *ACLS))
PROPERTIES = {
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "super.users": "User:admin;User:ANONYMOUS",  # the controller's listener has no logins
    "listener.security.protocol.map": "PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT",
    "inter.broker.listener.name": "PLAINTEXT",
    "sasl.enabled.mechanisms": "PLAIN",
    "sasl.mechanism.inter.broker.protocol": "PLAIN",
    "listener.name.plaintext.plain.sasl.jaas.config": (
        "org.apache.kafka.common.security.plain.PlainLoginModule required"
        f' username="admin" password="secret" {LOGINS};'
    ),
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


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with StackUnderTest(tmp_path_factory.mktemp("stack")).up(kafka="builtin", durable=False) as private:
        yield private


@pytest.fixture(scope="module")
def login(stack, tmp_path_factory):
    """Gives the settings that turn the stack to a guarded broker, as one of its logins."""
    with start_apache_kafka(tmp_path_factory.mktemp("guarded"), properties=PROPERTIES) as broker:

        def login(name):
            sasl = {"MECHANISM": "PLAIN", "USERNAME": name, "PASSWORD": "secret"}
            return broker.env | {f"SP_KAFKA_SASL_{key}": value for key, value in sasl.items()}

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
    with (
        stack.supervisor("stream", **login("stream") | env),
        stack.supervisor("persist", **login("persist") | env),
        stack.supervisor("api", **login("writer"), **PATIENT) as api,
    ):
        client = Client(stack, api=api)
        assert not client.decide(payment("", "t-3"))["degraded"]
        assert client.post("transactions", [payment("", "t-4")], 202)["accepted"] == 1
        assert "lacks an ACL" not in run("doctor", "doctor", "--format", "csv")
        for role in ("stream", "persist"):
            run("watcher", "status", "--role", role, "--wait", 120)
        assert len(listing(stack, "hits", "list", "-w", name)) == 1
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
