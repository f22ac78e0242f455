"""The check that a second person agrees."""

import msgspec

from speculapro.base.errors import Forbidden
from speculapro.workspace.access.requester import Requester


class Person(msgspec.Struct, frozen=True):
    """What is known of whoever did something."""

    name: str
    login: str  # to the database; everyone behind one pool of connections shares it
    is_verified: bool = False

    def has_name(self, name: str) -> bool:
        return self.name.casefold() == name.casefold()


def is_own_work(by: Requester, author: Person) -> bool:
    """In any workspace. Two names that are both only claimed show nothing."""
    return (author.is_verified or by.actor.is_verified) and author.has_name(by.actor.name)


async def person_asking(by: Requester) -> Person:
    [(login,)] = await (await by.conn.execute("SELECT session_user")).fetchall()
    return Person(by.actor.name, login, by.actor.is_verified)


async def require_second_person(by: Requester, first: Person, deed: str) -> None:
    """Verified people differ by name. Anyone else could claim any name, so needs a login of their own."""
    second = await person_asking(by)
    if first.is_verified != second.is_verified:
        # Nothing ties a login to a person, so one person could hold both.
        way = "signed in" if first.is_verified else "with a database login of their own"
        raise Forbidden(
            f"{first.name!r} {deed}; this workspace needs a second person who comes as they did, {way}"
        )
    if first.is_verified and first.has_name(second.name):
        raise Forbidden(f"{first.name!r} {deed}; this workspace needs a second person")
    if not first.is_verified and first.login == second.login:
        raise Forbidden(
            f"the database login {first.login} {deed}; this workspace needs a second person,"
            " with their own login in SP_DB_URL"
        )
