import os
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

import psutil
import pytest

from speculapro.base.errors import UserError
from speculapro.servers.postgres import PostgresServer
from speculapro.servers.process import Launch, Process, free_port
from tests.support.stack import eventually, is_running


def shell(directory, script="echo ready; exec sleep 600"):
    return Process(directory, Launch(name="toy", argv=["sh", "-c", script], cwd="/", ready_text="ready"))


def test_a_later_command_stops_the_process_and_its_children(tmp_path):
    first = shell(tmp_path, "sleep 600 & echo ready; wait")
    first.start(tied=True)
    first.wait_for_log("ready")
    pid = int((tmp_path / "toy.pid").read_text())
    [child] = psutil.Process(pid).children()

    shell(tmp_path).stop()

    assert not is_running(pid)
    eventually(lambda: not is_running(child.pid))
    assert not (tmp_path / "toy.pid").exists()


def test_a_reused_pid_is_left_alone(tmp_path):
    ours = shell(tmp_path)
    ours.start(tied=True)
    pid, boot, tick = (tmp_path / "toy.birth").read_text().split()
    (tmp_path / "toy.birth").write_text(f"{pid} {boot} {int(tick) - 1}")
    try:
        shell(tmp_path).stop()
        assert is_running(int(pid))
    finally:
        os.kill(int(pid), signal.SIGKILL)


def test_a_frozen_process_stops(tmp_path):
    process = shell(tmp_path)
    process.start(tied=True)
    pid = process.pid
    process.send(signal.SIGSTOP)
    process.stop()
    assert not is_running(pid)


def test_a_failed_start_quotes_this_attempt_s_log(tmp_path):
    (tmp_path / "toy.log").write_text("ready, in an earlier life\n")
    process = shell(tmp_path, "echo port in use; exit 1")
    process.start(tied=True)
    with pytest.raises(UserError, match=r"toy exited: port in use \(see .*toy.log\)"):
        process.wait_for_log("ready")


def test_a_tied_process_outlives_the_thread_that_started_it(tmp_path):
    process = shell(tmp_path, f"until [ -e {tmp_path}/go ]; do sleep 0.05; done; echo ready; exec sleep 600")
    thread = threading.Thread(target=process.start, kwargs={"tied": True})
    thread.start()
    thread.join()
    eventually(lambda: not Path(f"/proc/self/task/{thread.native_id}").exists())
    (tmp_path / "go").touch()
    process.wait_for_log("ready")
    assert is_running(process.pid)
    process.stop()


def test_tied_servers_end_when_their_owner_is_killed(tmp_path):
    script = (
        "import os, pathlib, sys\n"
        "from speculapro.servers import postgres, redis\n"
        "directory = pathlib.Path(sys.argv[1])\n"
        "servers = [postgres.start_postgres(directory, durable=False), redis.start_redis(directory)]\n"
        "servers[0].save()\n"
        "print(*(server.pids[0] for server in servers), flush=True)\n"
        "os.kill(os.getpid(), 9)\n"
    )
    owner = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True)
    pids = [int(pid) for pid in owner.stdout.split()]
    assert (owner.returncode, len(pids)) == (-signal.SIGKILL, 2), owner.stderr
    eventually(lambda: not any(map(is_running, pids)))
    PostgresServer.find(tmp_path).delete()


def test_free_ports_differ_and_can_be_bound():
    ports = [free_port() for _ in range(300)]
    assert len(set(ports)) == 300
    socket.create_server(("127.0.0.1", ports[-1])).close()
