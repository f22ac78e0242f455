import json
import re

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

    def lines(self, *arguments):
        """Each printed line, with single spaces."""
        return [" ".join(line.split()) for line in self.run(*arguments).stdout.splitlines() if line]

    def table(self, *arguments):
        """The headings and tables, without the three columns and the paragraph on workload."""
        text = re.sub(r"\nPayments: .*?(\n\n|\Z)", "", self.run(*arguments).stdout, flags=re.DOTALL)
        rows = [re.split(" {2,}", line) for line in text.splitlines() if line]
        return [" ".join(cells[:-3] or cells) for cells in rows]

    def summary(self, *arguments, **options):
        self.run(*arguments, "--summary", "summary.json", **options)
        return json.loads((self.directory / "summary.json").read_text())


@pytest.fixture
def backtest(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Runner(tmp_path)
