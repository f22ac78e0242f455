"""Use cases serve commands, routes and pages alike."""

import ast
import re
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import pytest
from msgspec.structs import replace

from speculapro.base.errors import Field, UsageError
from speculapro.casework import alert_actions, case_actions, case_closing, policy
from speculapro.workspace import registry, suppressions
from speculapro.workspace.access.requester import Actor
from tests.support.books import book, new_book  # noqa: F401
from tests.support.deployment import ROOT

PACKAGES = ("files", "rules", "workspace", "casework", "detection", "removal", "backtest", "operations")
MODULES = [path for package in PACKAGES for path in sorted((ROOT / "speculapro" / package).rglob("*.py"))]
FLAG = re.compile(r"(?<![\w-])--[a-z]")


def faults(source: str) -> list[str]:
    found = []
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Raise(exc=ast.Call(func=ast.Name(id="UserError"))):
                found.append(f"line {node.lineno}: say which kind of error it is")
            # A whole command in backticks is a remedy for an operator, who has a terminal.
            case ast.Constant(value=str(text)) if FLAG.search(re.sub(r"`speculapro[^`]*", "", text)):
                found.append(f"line {node.lineno}: name the input as a Field, not as a flag")
            case ast.Import(names=[ast.alias(name="click")]):
                found.append(f"line {node.lineno}: leave printing to the command")
    return found


def test_use_cases_raise_typed_errors_and_know_no_flag():
    assert {str(path): found for path in MODULES if (found := faults(path.read_text()))} == {}


@pytest.mark.parametrize("source", ["raise UserError('x')", "x = f'{y}; add --force'", "import click"])
def test_the_check_finds_each_fault(source):
    assert faults(source)


TOMORROW = datetime.now(UTC) + timedelta(1)


async def define(by):
    registry.define("acme", currency="GHS", counterparty_key="name")


@pytest.mark.parametrize(
    ("field", "call"),
    [
        ("disposition", lambda by: alert_actions.close_alert(by, uuid4(), "fine")),
        ("disposition", lambda by: case_closing.close_case(by, uuid4(), "fine")),
        ("disposition", lambda by: alert_actions.close_alert(by, uuid4(), None)),
        ("reason", lambda by: alert_actions.close_alert(replace(by, actor=Actor()), uuid4(), "duplicate")),
        ("subject_type", lambda by: case_actions.open_case(by, None, "device", "d-1")),
        ("priority", lambda by: case_actions.open_case(by, subject="c-1", priority="urgent")),
        ("priority", lambda by: policy.set_policy(by, {"urgent": 1})),
        ("high", lambda by: policy.set_policy(by, {"high": 0})),
        ("party_type", lambda by: suppressions.create(by, "device", "d-1", expires_at=TOMORROW)),
        ("counterparty_key", define),
    ],
)
def test_a_use_case_checks_its_own_inputs(book, field, call):  # noqa: F811
    with pytest.raises(UsageError) as refused:
        book.run(call(book.by()))
    assert [each.name for each in refused.value.message if isinstance(each, Field)] == [field]
