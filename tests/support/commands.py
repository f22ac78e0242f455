"""Runs a command in this process."""

import re
from contextlib import contextmanager

import pytest
from click.testing import CliRunner, Result

from speculapro.base.errors import UserError
from speculapro.cli.main import cli
from speculapro.cli.spelling import for_terminal


def run_command(*words, **options) -> Result:
    """A refusal is in the result's `exception`, and reads as it would in a terminal."""
    result = CliRunner().invoke(cli, list(map(str, words)), **options)
    if isinstance(result.exception, UserError):
        result.exception.args = (for_terminal(result.exception.message),)
    return result


@contextmanager
def refused(pattern: str):
    """The block must raise an error whose message, as a terminal shows it, has the pattern."""
    with pytest.raises(UserError) as caught:
        yield
    assert re.search(pattern, for_terminal(caught.value.message))
