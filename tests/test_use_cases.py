"""Use cases serve commands, routes and pages alike."""

import ast
import re

import pytest

from tests.support.deployment import ROOT

PACKAGES = ("files", "rules", "workspace", "casework", "backtest", "operations")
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
