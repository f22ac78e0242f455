"""`speculapro demo --serve`, known only by what it prints."""

import json
import os
import re
import signal
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import psutil

from speculapro.dev.supervised import child_environment
from speculapro.servers.process import Launch, spawn
from tests.support.stack import SPECULAPRO, eventually, is_running, speculapro


class Demo:
    def __init__(self, printed: str) -> None:
        self.url = re.search(r"The console is at (\S+)", printed)[1]
        self.emails = dict(re.findall(r"^  (\w+) +(\S+@\S+)$", printed, re.MULTILINE))
        self.password = re.search(r"^  password +(\S+)$", printed, re.MULTILINE)[1]
        self.env_file = Path(re.search(r"--env-file (.+)", printed)[1])

    def run(self, *words: object, workspace: str | None = "demo", **options) -> str:
        where = ("-w", workspace) if workspace else ()
        return speculapro(*words, *where, "--env-file", self.env_file, **options).stdout

    def rows(self, *words: object) -> list[dict]:
        return [json.loads(line) for line in self.run(*words, "--format", "jsonl").splitlines()]

    def send(self, *records: dict) -> None:
        self.run("ingest", "-", input="".join(f"{json.dumps(each)}\n" for each in records))


def new_name(start: str = "c") -> str:
    """Of something that neither live traffic nor another test touches."""
    return f"{start}{uuid.uuid4().hex[:8]}"


def payment(customer: str, payee: str = "", **fields: object) -> dict:
    return {
        "external_id": new_name("p"),
        "occurred_at": datetime.now(UTC).isoformat(),
        "customer_external_id": customer,
        "account_external_id": f"a-{customer}",
        "direction": "out",
        "type": "transfer",
        "amount": "120.00",
        "counterparty": {"identifier": payee or new_name("wallet-")},
    } | fields


def suspect_payment(customer: str, **fields: object) -> dict:
    """It makes one hit, of `watchlists.listed_country`."""
    return payment(customer, country="KP", **fields)


@contextmanager
def serving(folder: Path) -> Iterator[Demo]:
    """Leaving presses Ctrl-C, and checks that nothing is left."""
    output = folder / "output"
    # A shell's background jobs inherit an ignored Ctrl-C, and would pass that on.
    argv = ["env", "--default-signal=INT", SPECULAPRO, "demo", "--serve", "--port", "0", "--customers", "200"]
    launch = Launch(name="demo", argv=argv, cwd=str(folder), ready_text="Ctrl-C stops it all")
    process = spawn(launch, output, tied=True, env=child_environment({}))
    try:
        eventually(lambda: launch.ready_text in output.read_text() or process.poll() is not None, 240)
        printed = output.read_text()
        assert process.poll() is None, printed
        yield (demo := Demo(printed))

        assert process.poll() is None, output.read_text()
        started = psutil.Process(process.pid).children(recursive=True)
        assert any(each.name() == "postgres" for each in started)
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(90) == 0, output.read_text()
        assert output.read_text() == printed
        assert not [each for each in started if is_running(each.pid)]
        assert not demo.env_file.parent.exists()
    finally:
        process.terminate()
        process.wait(90)
