"""The options that commands share, and the way from a command to the database."""

import functools
import os
import sys
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from speculapro.base.errors import Unavailable, UsageError
from speculapro.base.text import fault_in
from speculapro.cli.output import FORMATS, safe_text
from speculapro.records.entities import ENTITIES, PARTY_KINDS

if TYPE_CHECKING:
    from speculapro.base.settings import Settings

Result = TypeVar("Result")
Body = Callable[..., Any]


class _Text(click.ParamType[str]):
    """Typed text that PostgreSQL can hold, without the spaces around it."""

    name = "text"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        text = str(value).strip()
        if fault := fault_in(text):
            self.fail(f"it {fault}", param, ctx)
        return text


TEXT = _Text()
FILE = click.Path(exists=True, dir_okay=False, allow_dash=True, path_type=Path)

env_file_option = click.option(
    "--env-file",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Read SP_* settings from this file.",
)
workspace_option = click.option(
    "-w", "--workspace", "workspace_name", required=True, metavar="NAME", help="The workspace."
)
format_option = click.option(
    "--format", "output_format", type=click.Choice(FORMATS), default="table", show_default=True
)
detail_format_option = click.option(
    "--format", "output_format", type=click.Choice(["table", "jsonl"]), default="table", show_default=True
)
rule_filter_option = click.option("--rule", type=TEXT, metavar="RULE", help="Only those of this rule.")
subject_filter_option = click.option(
    "--subject", type=TEXT, metavar="REF", help="Only those about this reference or identifier."
)
since_option = click.option(
    "--since", metavar="TIME", help="A date, a time, or how long ago: 2026-03-01, 2026-03-01T09:00, 24h, 7d."
)
limit_option = click.option("--limit", type=click.IntRange(1, 10**12), metavar="N", help="Only the newest N.")


def out_option(*, required: bool, help: str = "The file to write.") -> Callable[[Body], Body]:
    def in_a_folder(ctx: click.Context, param: click.Parameter, path: Path | None) -> Path | None:
        if path and not os.access(path.parent, os.W_OK):  # before anything is recorded as done
            raise click.BadParameter(f"there is no folder {str(path.parent)!r} to write in")
        return path

    kind = click.Path(dir_okay=False, writable=True, path_type=Path)
    return click.option(
        "--out", type=kind, required=required, callback=in_a_folder, metavar="FILE", help=help
    )


def days_option(help: str) -> Callable[[Body], Body]:
    """How far back stored records are counted into Redis."""
    from speculapro.workspace.stored_records import REBUILD_DAYS

    days = click.IntRange(REBUILD_DAYS, 36_500)
    return click.option("--days", type=days, default=REBUILD_DAYS, show_default=True, help=help)


def save(path: Path, content: bytes) -> None:
    try:
        path.write_bytes(content)
    except OSError as error:
        raise Unavailable(f"cannot write {path}: {error.strerror}") from None


def _actor_options(body: Body, *, needs_reason: bool) -> Body:
    @click.option("--as", "actor_name", type=TEXT, metavar="NAME", help="Who you are. [default: the OS user]")
    @click.option("--reason", type=TEXT, required=needs_reason, help="Why, for the audit log.")
    @functools.wraps(body)
    def with_actor(*args: Any, actor_name: str | None, reason: str | None, **options: Any) -> Any:
        from speculapro.workspace.access.requester import Actor, os_user

        return body(*args, asker=Actor(actor_name or os_user(), reason or ""), **options)

    return with_actor


def actor_options(body: Body) -> Body:
    """Adds --as and --reason, and passes them as `asker`."""
    return _actor_options(body, needs_reason=False)


def actor_with_reason_options(body: Body) -> Body:
    return _actor_options(body, needs_reason=True)


def party_options(body: Body) -> Body:
    """Adds an option for each kind of party, and passes `party`: (kind, reference) or None."""

    @functools.wraps(body)
    def with_party(*args: Any, **options: Any) -> Any:
        given = [(kind, ref) for kind in PARTY_KINDS if (ref := options.pop(kind))]
        if len(given) > 1:
            *first, last = (f"--{kind}" for kind in PARTY_KINDS)
            raise UsageError(f"give only one of {', '.join(first)} and {last}")
        return body(*args, party=given[0] if given else None, **options)

    for kind in reversed(PARTY_KINDS):
        what = f"The {kind}'s {'identifier' if ENTITIES[kind].label else 'reference'}."
        click.option(f"--{kind}", type=TEXT, metavar="REF", help=what)(with_party)
    return with_party


def run(work: Coroutine[Any, Any, Result]) -> Result:
    import asyncio

    with naming_failed_servers():
        return asyncio.run(work)


@contextmanager
def naming_failed_servers() -> Iterator[None]:
    """A server that is down or refuses becomes one line."""
    try:
        yield
    except Exception as error:
        if message := describe_failure(error):
            raise Unavailable(message) from error
        raise


def describe_failure(error: Exception) -> str | None:
    cause = safe_text(str(error).strip().partition("\n")[0])
    # A library that was never imported cannot have raised.
    if psycopg := sys.modules.get("psycopg"):
        if isinstance(error, psycopg.errors.InsufficientPrivilege):
            return f"PostgreSQL refused: {cause}; use a login that is a member of speculapro_app"
        if isinstance(error, psycopg.OperationalError | psycopg.errors.ReadOnlySqlTransaction):
            return f"PostgreSQL: {cause}; run `speculapro doctor`"
    if (redis := sys.modules.get("redis")) and isinstance(
        error, redis.RedisError | redis.exceptions.RedisClusterException
    ):
        return f"Redis: {cause}; run `speculapro doctor`"
    if (kafka := sys.modules.get("confluent_kafka")) and isinstance(error, kafka.KafkaException):
        return f"Kafka: {cause}; run `speculapro doctor`"
    return None


def loaded_settings() -> "Settings":
    """In a command that has --env-file."""
    from speculapro.base import settings

    return settings.load(click.get_current_context().params["env_file"])


def for_requester(body: Callable[..., Coroutine[Any, Any, None]]) -> Body:
    """Makes `async def body(by, ...)` a command's callback, with -w and --env-file."""

    @workspace_option
    @env_file_option
    @functools.wraps(body)
    def callback(workspace_name: str, env_file: Path | None, asker: Any = None, **options: Any) -> None:
        from speculapro.base import settings
        from speculapro.cli.identity import requester
        from speculapro.services.postgres.migrate import database

        async def work() -> None:
            loaded = settings.load(env_file)
            async with database(loaded.db_url) as conn:
                await body(await requester(conn, workspace_name, asker, loaded.user_key), **options)

        run(work())

    return callback
