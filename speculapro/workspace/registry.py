"""Creates and finds workspaces, and guards the generation of their tallies."""

import re
import zoneinfo
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from difflib import get_close_matches
from uuid import UUID, uuid4

import msgspec
from psycopg import errors
from psycopg.rows import dict_row

from speculapro.base.errors import (
    Action,
    Conflict,
    Message,
    NotFound,
    UsageError,
    require_one_of,
    with_fields,
)
from speculapro.records.model import Workspace
from speculapro.records.money import exponent
from speculapro.services.postgres import rows
from speculapro.services.postgres.connect import Connection
from speculapro.services.postgres.sql import load_queries
from speculapro.workspace import audit
from speculapro.workspace.access.requester import Actor, Requester

SQL = load_queries(__file__)
COUNTERPARTY_KEYS = ("full", "identifier")
# No colon or brace: the name goes into Kafka keys and metric labels.
is_name = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,62}").fullmatch


class StaleSetup(Exception):
    """The workspace was deleted, or a rebuild switched its tallies, since its setup was loaded."""

    def __init__(self, name: str) -> None:
        super().__init__(f"workspace {name} has been rebuilt or deleted")
        self.name = name


def define(
    name: str,
    *,
    currency: str,
    timezone: str = "UTC",
    country: str = "",
    counterparty_key: str = "full",
    four_eyes: bool = False,
    wallets: bool = False,
    events_set_profile: bool = False,
) -> Workspace:
    """A checked workspace that is not stored anywhere yet."""
    if not is_name(name):
        raise UsageError(
            f"{name!r} cannot name a workspace; use up to 63 letters, digits, '_', '.' and '-',"
            " starting with a letter or digit"
        )
    require_one_of(COUNTERPARTY_KEYS, counterparty_key=counterparty_key)
    if wallets and not country.strip():
        raise UsageError(*with_fields("{wallets} needs {country}, such as GH, to read local phone numbers"))
    currency = currency.strip().upper()
    return Workspace(
        id=uuid4(),
        name=name,
        currency=currency,
        exponent=exponent(currency),
        timezone=_checked_timezone(timezone.strip()),
        country=_checked_country(country.strip().upper()),
        counterparty_key=counterparty_key,
        four_eyes=four_eyes,
        wallets=wallets,
        events_set_profile=events_set_profile,
    )


def _checked_timezone(name: str) -> str:
    # "localtime" would mean something else on each host.
    zones = {zone.lower(): zone for zone in zoneinfo.available_timezones() - {"localtime"}}
    if name.lower() not in zones:
        nearest = get_close_matches(name.lower(), zones, n=1)
        example = zones[nearest[0]] if nearest else "Africa/Accra"
        raise UsageError(f"unknown time zone {name!r}; give an IANA name, such as {example}")
    return zones[name.lower()]


def _checked_country(code: str) -> str:
    from phonenumbers import SUPPORTED_REGIONS

    if code and code not in SUPPORTED_REGIONS:
        raise UsageError(f"unknown country {code!r}; give a two-letter ISO 3166 code, such as GH")
    return code


async def create(conn: Connection, actor: Actor, workspace: Workspace) -> Workspace:
    """Store a workspace that `define` has checked."""
    by, name = Requester(conn, workspace, actor), workspace.name
    if moving := await _about_move(conn, name):
        raise Conflict(*moving)
    facts = msgspec.structs.asdict(workspace)
    del facts["wrapped_device_key"]
    try:
        async with by.transaction():
            await conn.execute(SQL["create"], facts)
            await audit.record(by, "workspace.create", name, after=facts)
    except errors.UniqueViolation:
        raise Conflict(f"workspace {name} already exists; see ", Action("workspace list")) from None
    return workspace


async def find_with_revision(conn: Connection, name: str) -> tuple[Workspace, int] | None:
    """The workspace and the revision of its setup, if it exists."""
    if not is_name(name):
        return None
    cursor = await conn.cursor(row_factory=dict_row).execute(SQL["find"], [name])
    row = await cursor.fetchone()
    return (msgspec.convert(row, Workspace), row["setup_revision"]) if row else None


async def find_several(conn: Connection, names: list[str]) -> list[tuple[Workspace, int]]:
    """As `find_with_revision`, for names that are known to be valid."""
    cursor = await conn.cursor(row_factory=dict_row).execute(SQL["find_several"], [names])
    return [(msgspec.convert(row, Workspace), row["setup_revision"]) for row in await cursor.fetchall()]


async def find(conn: Connection, name: str) -> Workspace:
    if found := await find_with_revision(conn, name):
        return found[0]
    if is_name(name) and (moving := await _about_move(conn, name)):
        raise NotFound(*moving)
    raise NotFound(
        f"there is no workspace {name!r}; see ", Action("workspace list"), ", or `workspace create` it"
    )


async def _about_move(conn: Connection, name: str) -> Message:
    [(kind,)] = await (await conn.execute(SQL["unfinished_move"], [name])).fetchall()
    if kind is None:
        return ()
    state = "imported" if kind == "import" else "deleted"
    return (
        f"workspace {name} is being {state}; if that was interrupted, run ",
        Action(f"workspace {kind}"),
        " again",
    )


async def list_workspaces(conn: Connection) -> list[Workspace]:
    """Needs the system role."""
    cursor = await conn.cursor(row_factory=dict_row).execute(SQL["list"])
    return msgspec.convert(await cursor.fetchall(), list[Workspace])


@asynccontextmanager
async def changing_setup(by: Requester) -> AsyncIterator[None]:
    """A transaction that workers will notice. Such changes to a workspace take turns."""
    async with by.transaction():
        await by.execute(SQL["advance_setup"])
        yield


async def hold_generations(conn: Connection, workspaces: Iterable[Workspace]) -> None:
    """Keep a rebuild's switch, or a deletion, from these workspaces until the caller's transaction ends."""
    held = {workspace.id: workspace for workspace in workspaces}
    if not held:
        return
    await conn.execute(SQL["share_generations"], [sorted(held)])
    generations = await _generations(conn, held)
    for workspace in held.values():
        if generations.get(workspace.id) != workspace.generation:
            raise StaleSetup(workspace.name)


async def hold_existing(conn: Connection, workspaces: Iterable[Workspace]) -> None:
    """Keep them from being deleted until the caller's transaction ends. A rebuild can still switch them."""
    names = {workspace.id: workspace.name for workspace in workspaces}
    await conn.execute(SQL["share_names"], [sorted(names.values())])
    if gone := names.keys() - await _generations(conn, names):
        raise StaleSetup(names[gone.pop()])


async def _generations(conn: Connection, ids: Iterable[UUID]) -> dict[UUID, int]:
    """A statement of its own, so that it sees what committed during the wait for a lock."""
    return dict(await (await conn.execute(SQL["generations"], [list(ids)])).fetchall())


async def lock_name(conn: Connection, name: str) -> None:
    """Wait for whoever is storing its records or passing over them, and hold back others likewise."""
    await conn.execute(SQL["lock_name"], [name])


async def lock_generation(conn: Connection, workspace: Workspace) -> None:
    """Wait for batches that are committing, and hold back others until the caller's transaction ends."""
    await rows.execute(conn, workspace.id, SQL["lock_generation"])


async def switch_generation(conn: Connection, workspace: Workspace, to: int | None = None) -> Workspace:
    """Move to the next generation, or to the one given. Call inside a transaction."""
    to = to or workspace.generation + 1
    await lock_generation(conn, workspace)
    if not await rows.execute(conn, workspace.id, SQL["switch"], current=workspace.generation, to=to):
        raise StaleSetup(workspace.name)
    return msgspec.structs.replace(workspace, generation=to)
