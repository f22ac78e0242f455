"""What a console worker's requests share."""

import asyncio
import operator
from contextlib import AbstractAsyncContextManager
from itertools import product

from jinja2 import Environment, PackageLoader, StrictUndefined

from speculapro.backtest.jobs import DatabaseUrl
from speculapro.base.settings import Settings
from speculapro.base.telemetry.metrics import SIGN_INS, Metrics
from speculapro.deliveries.addresses import AllowedRanges
from speculapro.reports import pages
from speculapro.roles.console import formats
from speculapro.services.postgres.connect import Connection, Pool, borrow
from speculapro.workspace.access import sessions
from speculapro.workspace.access.oidc import provider_for


class Console:
    def __init__(self, settings: Settings, pool: Pool, metrics: Metrics) -> None:
        self.settings = settings
        self.metrics = metrics
        self._pool = pool
        for way, result in product(("password", "oidc"), ("admitted", "refused", "failed")):
            metrics.add(SIGN_INS, 0, way, result)  # a rate cannot see a series' first step
        self.limits = sessions.Limits(settings.console.session_idle_s, settings.console.session_max_s)
        self.supplied = {DatabaseUrl: settings.db_url, AllowedRanges: settings.webhook_allow}
        self.provider = provider_for(settings.console)
        self.is_https = settings.console.url.startswith("https:")
        # These hold a connection for long, and must leave some for the pages.
        self.signing_in, self.exporting = asyncio.Semaphore(2), asyncio.Semaphore(2)
        self.templates = Environment(
            loader=PackageLoader(__package__),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
        )
        self.templates.filters |= formats.FILTERS
        self.templates.tests["contains"] = operator.contains
        self.templates.tests["figure"] = pages.is_number
        self.templates.globals |= formats.GLOBALS

    def connection(self) -> AbstractAsyncContextManager[Connection]:
        """It admits no workspace's rows until a use case's transaction names one."""
        return borrow(self._pool)
