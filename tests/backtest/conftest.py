import json

import pytest

from tests.support.commands import run_command


class Runner:
    """Runs `speculapro backtest` in a directory of its own."""

    def __init__(self, directory):
        self.directory = directory

    def write(self, **files):
        """The last _ of a name stands for its dot."""
        for name, text in files.items():
            (self.directory / ".".join(name.rsplit("_", 1))).write_text(text)

    def attempt(self, *arguments, **options):
        return run_command("backtest", *arguments, **options)

    def run(self, *arguments, **options):
        result = self.attempt(*arguments, catch_exceptions=False, **options)
        assert result.exit_code == 0, result.output
        return result

    def hits(self, *arguments):
        return [json.loads(line) for line in self.run(*arguments, "--format", "jsonl").stdout.splitlines()]

    def table(self, *arguments):
        """Each printed line, with single spaces."""
        return [" ".join(line.split()) for line in self.run(*arguments).stdout.splitlines() if line]


@pytest.fixture
def backtest(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Runner(tmp_path)
