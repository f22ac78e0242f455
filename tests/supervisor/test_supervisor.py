"""The supervisor's care of real forked processes."""

import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from speculapro.dev.supervised import Supervised, child_environment
from speculapro.servers.process import free_port
from tests.support.stack import eventually, is_running


class Toy(Supervised):
    def __init__(self, directory: Path, env: dict[str, str]) -> None:
        self.role, self.metrics_port, self._log = "toy", free_port(), directory / "log"
        env = {"SP_METRICS_ADDR": f"127.0.0.1:{self.metrics_port}"} | env
        with self._log.open("w") as log:
            argv = [sys.executable, Path(__file__).with_name("toy.py")]
            self.process = subprocess.Popen(argv, cwd=directory, env=child_environment(env), stderr=log)
        self.pid = self.process.pid

    def says(self, text: str, times: int = 1) -> "Toy":
        eventually(lambda: self.log().count(text) >= times)
        return self


@pytest.fixture
def start(tmp_path):
    (tmp_path / "env").write_text("SP_STREAM_WORKERS=2\n")
    toys = []

    def starter(wait=True, **env):
        toys.append(Toy(tmp_path, env))
        return toys[-1].says("supervisor started") if wait else toys[-1]

    yield starter
    for toy in toys:
        toy.process.kill()
        toy.process.wait()


def test_it_serves_each_workers_metrics_and_names_its_processes(start):
    toy = start()
    samples = {(s.name, *sorted(s.labels.items())): s.value for s in toy.metrics()}
    for worker in (("worker", "0"), ("worker", "1")):
        assert samples["speculapro_consumer_lag", ("partition", "3"), worker] == 7
        assert samples["speculapro_record_delay_seconds_bucket", ("le", "0.5"), worker] == 2
        assert samples["speculapro_record_delay_seconds_count", worker] == 3
        assert samples["speculapro_worker_memory_bytes", worker] > 1e6
    titles = sorted(" ".join(psutil.Process(pid).cmdline()).strip() for pid in toy.worker_pids())
    assert titles == ["speculapro-toy: worker 0", "speculapro-toy: worker 1"]
    assert psutil.Process(toy.pid).num_threads() == 1


def test_readiness_follows_the_workers_and_health_does_not(start, tmp_path):
    toy = start()
    assert toy.get("/readyz")[0] == 200
    (tmp_path / "unable-1").touch()
    eventually(lambda: toy.get("/readyz") == (503, "workers not ready: 1\n"))
    assert (toy.get("/healthz")[0], toy.get("/other")[0]) == (200, 404)


def test_silent_and_garbled_clients_hold_up_no_scrape(start):
    toy = start()
    clients = [socket.create_connection(("127.0.0.1", toy.metrics_port)) for _ in range(80)]
    for client, request in zip(clients[-3:], [b"\r\n\r\n", b"\xff\x00 \n\n", b"x" * 100_000], strict=True):
        with suppress(ConnectionError):
            client.sendall(request)
    assert toy.get("/metrics?x=1")[0] == 200
    for client in clients:
        client.close()


def test_dead_workers_are_replaced_and_their_counts_carried_on(start):
    toy = start()
    for pid in toy.worker_pids():
        os.kill(pid, signal.SIGKILL)
    eventually(lambda: toy.total("speculapro_records_total") == 40)
    assert toy.total("speculapro_worker_restarts_total", reason="exit") == 2
    assert toy.total("speculapro_consumer_lag") == 14
    assert 'err="killed by signal 9"' in toy.log()


def test_a_worker_that_keeps_failing_waits_longer_and_spares_its_sibling(start, tmp_path):
    toy = start()
    failing, sibling = toy.worker_pids()
    (tmp_path / "refuse").touch()
    os.kill(failing, signal.SIGKILL)
    toy.says("backoff=1s")
    assert re.findall(r"backoff=(\S+)", toy.log())[:3] == ["0.25s", "0.5s", "1s"]
    assert sibling in toy.worker_pids()


@pytest.mark.slow
def test_a_hung_worker_shows_its_stack_and_is_replaced(start, tmp_path):
    toy = start(SP_WORKER_TIMEOUT="5s")
    (tmp_path / "hang-1").touch()
    toy.says("toy started", 3)
    assert "stuck_in_a_call" in toy.log()
    assert toy.total("speculapro_worker_restarts_total", reason="hung", worker="1") == 1


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT])
def test_a_stop_lets_workers_finish(start, how):
    toy = start()
    toy.process.send_signal(how)
    assert toy.process.wait(60) == 0
    assert toy.log().count("toy drained") == 2


def test_a_worker_that_will_not_stop_is_killed_at_the_deadline(start, tmp_path):
    toy = start(SP_STOP_TIMEOUT="1s")
    (tmp_path / "linger-0").touch()
    assert toy.stop() == 1
    assert "did not stop in time" in toy.log()


def test_no_worker_outlives_a_killed_supervisor_even_if_frozen(start):
    toy = start()
    workers = toy.worker_pids()
    os.kill(workers[0], signal.SIGSTOP)
    toy.process.kill()
    eventually(lambda: not any(map(is_running, workers)))


def test_a_refusal_at_start_up_is_one_line(start, tmp_path):
    (tmp_path / "refuse").touch()
    toy = start(wait=False)
    assert toy.process.wait(60) == 1
    assert toy.log() == "error: the toy refuses to start\n"


def test_a_busy_port_is_refused_with_the_setting_to_change(start):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        toy = start(wait=False, SP_METRICS_ADDR=f"127.0.0.1:{taken.getsockname()[1]}")
        toy.process.wait(60)
    assert re.fullmatch(r"error: config: SP_METRICS_ADDR: cannot listen .*\n", toy.log())


def test_sighup_restarts_one_worker_at_a_time_with_new_settings(start, tmp_path):
    toy = start()
    (tmp_path / "env").write_text("SP_STREAM_GROUP=second\n")
    toy.process.send_signal(signal.SIGHUP)
    toy.says("workers restarted")
    events = re.findall(r'msg="toy (\w+)"(?: group=(\w+))? worker=(\d)', toy.log().partition("at a time")[2])
    assert events == [(*step, worker) for worker in "01" for step in [("drained", ""), ("started", "second")]]


def test_sighup_goes_no_further_than_bad_settings_or_a_failed_replacement(start, tmp_path):
    toy = start()
    before = toy.worker_pids()
    (tmp_path / "env").write_text("SP_STREAM_REPLAY_TTL=30s\n")
    toy.process.send_signal(signal.SIGHUP)
    assert toy.says("reload refused").worker_pids() == before
    (tmp_path / "env").write_text("")
    (tmp_path / "refuse").touch()
    toy.process.send_signal(signal.SIGHUP)
    assert before[1] in toy.says("the toy refuses", 2).worker_pids()


def test_systemd_hears_ready_only_after_every_worker_has_booted(start, tmp_path):
    (tmp_path / "hold-1").touch()
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind("")  # any free abstract name
        systemd.settimeout(60)
        name = "@" + systemd.getsockname()[1:].decode()
        toy = start(wait=False, NOTIFY_SOCKET=name, WATCHDOG_USEC="400000").says("toy started")
        messages = iter(lambda: systemd.recv(1000).decode(), None)
        assert [next(messages) for _ in range(3)] == ["WATCHDOG=1"] * 3
        (tmp_path / "hold-1").unlink()
        assert next(m for m in messages if m != "WATCHDOG=1").startswith("READY=1\n")
        toy.process.terminate()
        assert next(m for m in messages if m != "WATCHDOG=1") == "STOPPING=1"
