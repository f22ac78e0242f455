"""Signed-in people in a book's workspace."""

from msgspec.structs import replace

from speculapro.workspace import registry
from speculapro.workspace.access import users


def person(book, name: str, *roles: str):
    """A requester with a connection of their own, who gives a reason for everything."""
    by = book.by()
    user = book.run(users.add(by, f"{name}@bank.example", list(roles), no_password=True))
    workspace = book.run(registry.find(by.conn, book.workspace.name))
    return replace(by, workspace=workspace, actor=replace(user.actor, reason="looked into it"))
