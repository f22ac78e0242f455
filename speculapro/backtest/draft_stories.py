"""Runs the stories of a rule that is being edited, in a child process."""

import threading

import msgspec

from speculapro.base.child import run_child
from speculapro.base.errors import Unavailable
from speculapro.workspace.access.requester import Requester
from speculapro.workspace.rules.drafts import Problem, read_draft

TIMEOUT_S = 30
_places = threading.BoundedSemaphore(2)  # each has a Redis, and its caller a connection


class StoryOutcome(msgspec.Struct):
    story: str
    passed: bool
    failures: list[Problem]


async def test_draft(by: Requester, text: str) -> list[StoryOutcome]:
    """Run a rule's stories, on a private Redis. Nothing is saved."""
    by.require("write_rules")
    if not (await read_draft(text)).tests:
        return []
    if not _places.acquire(blocking=False):
        raise Unavailable("too many rules are being tested at once; try again in a moment")
    try:
        reply = await run_child("speculapro.backtest.draft_stories_child", text, TIMEOUT_S)
    except Unavailable as error:
        raise Unavailable(f"the test did not finish: {error}") from None
    finally:
        _places.release()
    return msgspec.json.decode(reply, type=list[StoryOutcome])
