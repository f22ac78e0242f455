"""The process that runs a draft's stories."""

import asyncio

from speculapro.backtest.draft_stories import StoryOutcome
from speculapro.backtest.stories import run_stories
from speculapro.base.child import serve
from speculapro.rules.files import load_draft
from speculapro.workspace.rules.drafts import as_problem


def _run(text: str) -> list[StoryOutcome]:
    return [
        StoryOutcome(result.story, not result.failures, [as_problem(each) for each in result.failures])
        for result in asyncio.run(run_stories([load_draft(text)]))
    ]


if __name__ == "__main__":
    serve(str, _run)
