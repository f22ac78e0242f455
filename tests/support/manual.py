"""The code blocks of the docs, for tests that follow a page."""

import re

from tests.support.deployment import ROOT


def page(name: str) -> str:
    return (ROOT / "docs" / name).read_text()


def blocks(name: str, language: str) -> list[str]:
    return re.findall(rf"```{language}\n(.*?)```", page(name), flags=re.DOTALL)
