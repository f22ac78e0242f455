"""The main function of a worker's child that works on PostgreSQL."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

import psycopg

from speculapro.base.child import serve
from speculapro.base.errors import Unavailable
from speculapro.base.telemetry import log

Order = TypeVar("Order")


def serve_on_postgres(kind: type[Order], work: Callable[[Order], Coroutine[Any, Any, object]]) -> None:
    def run(order: Order) -> object:
        try:
            return asyncio.run(work(order))
        except psycopg.Error as error:
            raise Unavailable(f"PostgreSQL: {log.describe(error)}") from None

    serve(kind, run)
