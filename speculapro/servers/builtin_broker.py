"""librdkafka's own broker as a process, whose arguments are PORT and any number of TOPIC=PARTITIONS.

That broker cannot choose its port, so a relay gives it one that lasts across restarts.
SIGUSR2 opens the port; SIGUSR1 closes it and every connection.
"""

import asyncio
import ctypes
import signal
import sys
from contextlib import suppress
from ctypes import c_char_p, c_int, c_size_t, c_void_p
from importlib.util import find_spec
from typing import Any

import uvloop

HOST = "127.0.0.1"
_HEARTBEAT_MS = 200
_SESSION_TIMEOUT_MS = 6000


def start_broker(advertised_port: int, topics: dict[str, int]) -> int:
    """Start it on a thread of librdkafka's, and return its real port."""
    # The extension links to librdkafka, wherever that is installed, and so leads to its symbols.
    extension = find_spec("confluent_kafka.cimpl")
    assert extension and extension.origin
    library = ctypes.CDLL(extension.origin)

    def call(name: str, returns: Any, *arguments: Any) -> Any:
        function = getattr(library, f"rd_kafka_{name}")
        function.restype = returns
        return function(*arguments)

    error = ctypes.create_string_buffer(512)
    config = c_void_p(call("conf_new", c_void_p))
    call("conf_set", c_int, config, b"log_level", b"3", error, c_size_t(len(error)))
    client = c_void_p(call("new", c_void_p, 0, config, error, c_size_t(len(error))))
    cluster = c_void_p(call("mock_cluster_new", c_void_p, client, 1))
    port = int(call("mock_cluster_bootstraps", c_char_p, cluster).rpartition(b":")[2])
    call("mock_broker_set_host_port", None, cluster, 1, HOST.encode(), advertised_port)
    call("mock_set_controller_id", None, cluster, 1)  # or questions about topics wait for a controller
    call("mock_group_initial_rebalance_delay_ms", None, cluster, 0)
    call("mock_set_group_consumer_heartbeat_interval_ms", None, cluster, _HEARTBEAT_MS)
    call("mock_set_group_consumer_session_timeout_ms", None, cluster, _SESSION_TIMEOUT_MS)
    for topic, partitions in topics.items():
        call("mock_topic_create", c_int, cluster, topic.encode(), partitions, 1)
    return port


async def _copy(source: asyncio.StreamReader, target: asyncio.StreamWriter) -> None:
    with suppress(OSError, RuntimeError):  # uvloop's error for a write after the connection was cut
        while data := await source.read(1 << 20):
            target.write(data)
            await target.drain()
    target.close()


async def relay(port: int, broker_port: int) -> None:
    clients: set[asyncio.StreamWriter] = set()

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        clients.add(writer)
        broker_reader, broker_writer = await asyncio.open_connection(HOST, broker_port)
        await asyncio.gather(_copy(reader, broker_writer), _copy(broker_reader, writer))
        clients.discard(writer)

    signals: asyncio.Queue[int] = asyncio.Queue()
    for number in (signal.SIGUSR1, signal.SIGUSR2):
        asyncio.get_running_loop().add_signal_handler(number, signals.put_nowait, number)
    print("started", flush=True)
    listener = None
    while True:
        if await signals.get() == signal.SIGUSR2:
            listener = listener or await asyncio.start_server(serve, HOST, port)
        elif listener:
            listener.close()
            listener = None
            for client in list(clients):
                client.transport.abort()
        print("listening" if listener else "closed", flush=True)


if __name__ == "__main__":
    public_port = int(sys.argv[1])
    partitions_by_topic = {name: int(count) for name, count in (each.split("=") for each in sys.argv[2:])}
    uvloop.run(relay(public_port, start_broker(public_port, partitions_by_topic)))
