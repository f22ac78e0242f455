"""One request: who sent it, and what it holds."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

from aiohttp import web

from speculapro.roles.api.answers import unauthorised
from speculapro.roles.api.backend import OUTAGES, Backend
from speculapro.roles.api.bodies import MissingRate, Purpose, Submitted, read_body
from speculapro.roles.api.compression import inflate
from speculapro.roles.api.decisions import Decisions
from speculapro.roles.api.intake import STEP_LIMIT_S
from speculapro.web import serving, waiting
from speculapro.web.problems import Refusal
from speculapro.workspace.access.keys import Caller


@dataclass(frozen=True, slots=True)
class Call:
    request: web.Request
    backend: Backend
    decisions: Decisions

    @property
    def key(self) -> str:
        if key := serving.bearer_key(self.request):
            return key
        raise unauthorised()

    async def caller(self, allowed_s: float = STEP_LIMIT_S) -> Caller:
        return self.backend.known_caller(self.key) or await waiting.finish_by(
            self.backend.authenticate(self.key), waiting.now() + allowed_s
        )

    async def body(self) -> bytes:
        body = await serving.read_body(self.request)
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
