import os
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from speculapro.cli.main import COMMANDS, cli

PROGRAM = Path(sys.executable).with_name("speculapro")


@pytest.mark.parametrize("name", COMMANDS)
def test_every_listed_command_has_help(name):
    result = CliRunner().invoke(cli, [name, "--help"])
    assert (result.exit_code, result.output.startswith("Usage:")) == (0, True)


def test_an_error_spells_out_escape_codes_in_a_users_text(tmp_path):
    rule = tmp_path / "\x1b]0;title\x07.yaml"
    rule.write_text("id: custom.x\nwhen: nonsense\n")
    result = subprocess.run([PROGRAM, "rules", "check", rule], capture_output=True, text=True)
    assert result.returncode == 1
    assert "\\x1b]0;title\\x07.yaml" in result.stderr
    assert "\x1b" not in result.stdout + result.stderr


def test_listings_are_utf8_in_an_ascii_locale(tmp_path):
    (tmp_path / "rule.yaml").write_text("id: custom.any\nwhen: txn.amount > 0.0\n")
    (tmp_path / "book.csv").write_text(
        "external_id,occurred_at,customer_external_id,direction,type,amount\n"
        "t-1,2026-03-03T14:35:00Z,Café,in,cash_in,5\n",
        encoding="utf-8",
    )
    command = [
        PROGRAM,
        "backtest",
        "book.csv",
        "--rules",
        "rule.yaml",
        "--currency",
        "GHS",
        "--format",
        "csv",
    ]
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    result = subprocess.run(command, cwd=tmp_path, env=ascii_only, capture_output=True, check=True)
    assert "Café".encode() in result.stdout
