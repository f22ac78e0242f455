"""Who is running a command: the user whose key it has, or else whoever they say they are."""

from msgspec.structs import replace

from speculapro.base.errors import ConfigError, Forbidden, UsageError
from speculapro.cli.output import note
from speculapro.services.postgres.connect import Connection
from speculapro.workspace import registry
from speculapro.workspace.access import keys, users
from speculapro.workspace.access.requester import Actor, Requester, os_user


async def requester(conn: Connection, workspace_name: str, asker: Actor | None, user_key: str) -> Requester:
    claimed = Requester(conn, await registry.find(conn, workspace_name), asker or Actor())
    if not user_key:
        if asker and await users.look_up(claimed, asker.name):
            note(
                f"warning: --as {asker.name} is recorded as a claim, and not as that user;"
                " to sign in, set SP_USER_KEY to a key from `speculapro keys create --user`"
            )
        return claimed
    try:
        by = await keys.sign_in(conn, user_key)
    except Forbidden as error:
        raise ConfigError("config: SP_USER_KEY: ", *error.message) from None
    if by.workspace.id != claimed.workspace.id:
        raise ConfigError(f"config: SP_USER_KEY is a key of {by.workspace.name}, not of {workspace_name}")
    if claimed.actor.name.lower() not in (os_user().lower(), by.actor.name):
        raise UsageError(f"SP_USER_KEY signs you in as {by.actor.name}; leave out --as")
    return replace(by, actor=replace(by.actor, reason=claimed.actor.reason))
