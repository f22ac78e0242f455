"""One request: who sent it, and what it holds."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

from aiohttp import web

from speculapro.roles.api import waiting
from speculapro.roles.api.answers import Refusal, unauthorised
from speculapro.roles.api.backend import OUTAGES, Backend
from speculapro.roles.api.bodies import MissingRate, Purpose, Submitted, read_body
from speculapro.roles.api.compression import inflate
from speculapro.roles.api.decisions import Decisions
from speculapro.roles.api.intake import STEP_LIMIT_S
from speculapro.workspace.access.keys import Caller

_BODY_LIMIT_S = 30.0


@dataclass(frozen=True, slots=True)
class Call:
    request: web.Request
    backend: Backend
    decisions: Decisions

    @property
    def key(self) -> str:
        scheme, _, key = self.request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not key.strip():
            raise unauthorised()
        return key.strip()

    async def caller(self, allowed_s: float = STEP_LIMIT_S) -> Caller:
        return self.backend.known_caller(self.key) or await waiting.finish_by(
            self.backend.authenticate(self.key), waiting.now() + allowed_s
        )

    async def body(self) -> bytes:
        try:
            async with asyncio.timeout(_BODY_LIMIT_S):
                body = await self.request.read()
        except (TimeoutError, ConnectionError, web.RequestPayloadError):
            raise Refusal(400, "invalid_body", "the body was cut off, or too slow") from None
        encoding = self.request.headers.get("Content-Encoding", "").lower()
        if encoding in ("br", "zstd"):
            raise Refusal(400, "invalid_body", f"{encoding} is not supported; use gzip")
        return await asyncio.to_thread(inflate, body, encoding) if encoding in ("gzip", "deflate") else body

    async def records(
        self, caller: Caller, purpose: Purpose, body: bytes, deadline: float
    ) -> list[Submitted]:
        backend = self.backend

        def read() -> list[Submitted]:
            loaded = backend.workspaces[caller]
            return read_body(body, purpose, loaded.normaliser, loaded.rates, backend.settings.partition_by)

        try:
            return read()
        except MissingRate:
            with suppress(*OUTAGES):
                await waiting.finish_by(backend.catch_up(caller), deadline)
            return read()
