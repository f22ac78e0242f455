"""Who is asking. Every use case in a workspace takes a Requester first."""

import getpass
import os

import msgspec

from speculapro.records.model import Workspace
from speculapro.services.postgres.connect import Connection


def os_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return f"uid {os.getuid()}"


class Actor(msgspec.Struct, frozen=True):
    """Who says they are making a change, and why. The database adds its own login."""

    name: str = msgspec.field(default_factory=os_user)
    reason: str = ""


SYSTEM = Actor("system")


class Requester(msgspec.Struct, frozen=True):
    conn: Connection
    workspace: Workspace
    actor: Actor
