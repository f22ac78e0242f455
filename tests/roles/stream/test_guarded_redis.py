"""The roles on a Redis with TLS and the documented ACLs, through failovers."""

import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

import pytest

from speculapro.services.kafka.producer import Publisher
from tests.chaos.check import check
from tests.faults import traffic
from tests.support.guarded_redis import GuardedRedis
from tests.support.pipeline import as_message, invoke, send
from tests.support.stack import eventually
from tests.support.writers import PATIENT, Client, addressed, settle

pytestmark = pytest.mark.slow


class Bank:
    """Seeded traffic, sent bit by bit, and compared at the end with a recount."""

    def __init__(self, stack, redis, stream, api) -> None:
        self.stack, self.redis, self.stream = stack, redis, stream
        self.client = Client(stack, traffic.RULES, api)
        self._records = traffic.records(1, 900)
        self._unsent = addressed(self.client.name, self._records)

    def send(self, count: int) -> None:
        send(self.stack, self._unsent[:count])
        del self._unsent[:count]

    @contextmanager
    def flowing(self):
        """Records keep coming while the block lasts, ever more slowly, so that they do not run out."""
        done, publisher = Event(), Publisher(self.stack.settings)

        def trickle():
            pause_s = 0.002
            while not done.wait(pause_s := pause_s * 1.02):
                publisher.publish(*as_message(self._unsent.pop(0)))
                publisher.flush()

        with ThreadPoolExecutor() as pool:
            sender = pool.submit(trickle)
            try:
                yield
            finally:
                done.set()
            sender.result()

    def wait_for_counting(self) -> None:
        before = self.stream.total("speculapro_records_total")
        eventually(lambda: self.stream.total("speculapro_records_total") > before)

    def kill_primary(self, primary: int, replica: int) -> None:
        """Once its replica has every write. Records that come meanwhile meet the dead server."""
        settle(self.stack)
        self.redis.wait_for_replica(primary, replica)
        self.redis.processes[primary].send(signal.SIGKILL)
        self.send(100)
        eventually(lambda: self.redis.replication(replica).get("role") == "master")

    def finish(self) -> None:
        stack, name, [payment] = self.stack, self.client.name, traffic.decisions(1, 1)
        self.send(len(self._unsent))
        settle(stack)
        assert self.stream.total("speculapro_feature_store_emptied") == 0
        assert invoke(stack, "rebuild", "-w", name, env=self.redis.env).exit_code == 0
        answer = eventually(lambda: not (given := self.client.decide(payment))["degraded"] and given)
        for records in ([], traffic.probes()):
            send(stack, addressed(name, records))
            settle(stack)
        verdict = check(stack, name, [*self._records, payment, *traffic.probes()], [answer])
        assert (verdict.differences, verdict.hits > 800) == ([], True)
        doctor = invoke(stack, "doctor", env=self.redis.env)
        assert (doctor.exit_code, "its ACL refuses INFO" in doctor.stdout) == (0, True), doctor.stdout
        assert self.stream.total("speculapro_worker_restarts_total") == 0


@pytest.fixture
def bank(request, new_stack, tmp_path):
    stack = new_stack(kafka="builtin")
    with (
        GuardedRedis(tmp_path, request.param).start_new() as redis,
        stack.supervisor("persist"),
        stack.supervisor("stream", **redis.env) as stream,
        stack.supervisor("api", **redis.env, **PATIENT) as api,
    ):
        yield Bank(stack, redis, stream, api)


@pytest.mark.parametrize("bank", ["standalone"], indirect=True)
def test_the_documented_acl_is_enough_and_a_mistake_is_named(bank):
    bank.finish()
    assert "level=ERROR" not in bank.stream.log()
    for mistake, said in [
        ({"SP_REDIS_PASSWORD": "another"}, "invalid username-password"),
        ({"SP_REDIS_TLS_CA_FILE": ""}, "certificate verify failed"),
        ({"SP_REDIS_URL": bank.redis.env["SP_REDIS_URL"].replace("127.0.0.1", "localhost")}, "mismatch"),
    ]:
        assert said in invoke(bank.stack, "doctor", env=bank.redis.env | mistake).stdout
    bank.redis.ask(0, "ACL", "SETUSER", "speculapro", "+info")
    assert "INFO" not in invoke(bank.stack, "doctor", env=bank.redis.env).stdout


@pytest.mark.parametrize("bank", ["sentinel"], indirect=True)
def test_sentinel_is_asked_as_its_own_user_and_its_failover_is_followed(bank):
    bank.send(300)
    bank.kill_primary(0, 1)
    bank.finish()
    mistake = bank.redis.env | {"SP_REDIS_SENTINEL_USERNAME": ""}
    assert "invalid username-password" in invoke(bank.stack, "doctor", env=mistake).stdout


@pytest.mark.parametrize("bank", ["cluster"], indirect=True)
def test_a_cluster_fails_over_under_traffic_on_purpose_and_then_by_a_death(bank):
    with bank.flowing():
        bank.wait_for_counting()
        bank.redis.hand_over_to(1)
        bank.wait_for_counting()
    bank.kill_primary(1, 0)
    bank.finish()
