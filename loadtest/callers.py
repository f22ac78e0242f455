"""Asks for decisions at a fixed rate, however slowly they are answered.

It speaks just enough HTTP, since it shares cores with the API and a client library costs three times as much.
"""

import asyncio
import time
from urllib.parse import urlsplit

import msgspec

_Socket = tuple[asyncio.StreamReader, asyncio.StreamWriter]


async def decide_all(url: str, key: str, payloads: list[bytes], rate: int) -> list[tuple[float, bool]]:
    """Each request's latency in seconds, from when it was due, and whether the rules decided it."""
    address, idle = urlsplit(url), list[_Socket]()
    head = (
        f"POST /v1/decisions HTTP/1.1\r\nHost: {address.netloc}\r\nAuthorization: Bearer {key}\r\n".encode()
    )

    async def decide(payload: bytes, due: float) -> tuple[float, bool]:
        reader, writer = idle.pop() if idle else await asyncio.open_connection(address.hostname, address.port)
        writer.write(b"%bContent-Length: %d\r\n\r\n%b" % (head, len(payload), payload))
        headers = await reader.readuntil(b"\r\n\r\n")
        body = await reader.readexactly(int(headers.partition(b"Content-Length: ")[2].partition(b"\r")[0]))
        latency_s = time.monotonic() - due
        idle.append((reader, writer))
        return latency_s, headers.startswith(b"HTTP/1.1 200") and not msgspec.json.decode(body)["degraded"]

    started, requests = time.monotonic(), []
    for number, payload in enumerate(payloads):
        due = started + number / rate
        while (early_s := due - time.monotonic()) > 0:
            await asyncio.sleep(max(early_s, 0.001))
        requests.append(asyncio.create_task(decide(payload, due)))
    answers = await asyncio.gather(*requests)
    for _, writer in idle:
        writer.close()
    return answers
