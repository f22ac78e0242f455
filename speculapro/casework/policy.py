"""How a workspace wants its casework done: the hours allowed, and who may close."""

import msgspec

from speculapro.base.errors import Field, UsageError, require_one_of
from speculapro.records.hit import SEVERITIES
from speculapro.services.postgres import rows
from speculapro.services.postgres.sql import as_json, load_queries
from speculapro.workspace import audit
from speculapro.workspace.access.requester import Requester
from speculapro.workspace.registry import changing_setup

SQL = load_queries(__file__)
MAX_SLA_HOURS = 87_600


class Policy(msgspec.Struct):
    sla_hours: dict[str, int]  # how long an alert of each severity, or a case of that priority, may take
    second_person_closes: bool
    requires_sign_in: bool


async def show_policy(by: Requester) -> Policy:
    [row] = await by.fetch_all(rows.untyped, SQL["show"])
    return msgspec.convert(row, Policy)


async def set_policy(
    by: Requester,
    sla_hours: dict[str, int] | None = None,
    second_person_closes: bool | None = None,
    requires_sign_in: bool | None = None,
) -> Policy:
    """What is left out stays. So do deadlines that are already set."""
    by.require("administer")
    for priority, value in (sla_hours or {}).items():
        require_one_of(SEVERITIES, priority=priority)
        if not 1 <= value <= MAX_SLA_HOURS:
            raise UsageError(Field(priority, value), f": give 1 to {MAX_SLA_HOURS:,} hours")
    switches = {"second_person_closes": second_person_closes, "requires_sign_in": requires_sign_in}
    async with changing_setup(by):
        before = await show_policy(by)
        await by.execute(SQL["set"], hours=as_json(sla_hours or {}), **switches)
        for action, old, new in (
            ("workspace.set_sla", before.sla_hours, sla_hours or {}),
            ("workspace.set_policy", msgspec.structs.asdict(before), switches),
        ):
            if changed := {name: value for name, value in new.items() if value not in (None, old[name])}:
                await audit.record(
                    by, action, by.workspace.name, {name: old[name] for name in changed}, changed
                )
        return await show_policy(by)
