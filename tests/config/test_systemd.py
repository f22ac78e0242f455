import re
import sys
from pathlib import Path

import pytest

from speculapro.base.settings import DEFAULTS, parse_duration_s
from speculapro_supervisor.main import ROLES, command
from tests.support.deployment import ROOT, SCRAPE_CONFIG, needs, read_yaml, succeeds


def unit(role):
    return ROOT / "systemd" / f"speculapro-{role}.service"


def value(role, start):
    return re.search(f"^{start}=(.*)", unit(role).read_text(), re.MULTILINE)[1]


@needs("systemd-analyze")
@pytest.mark.parametrize("role", ROLES)
def test_systemd_accepts_the_unit_and_finds_it_hardened(role, tmp_path):
    installed = tmp_path / unit(role).name
    text = unit(role).read_text().replace("/opt/speculapro/bin", str(Path(sys.executable).parent))
    installed.write_text(text)
    succeeds("systemd-analyze", "verify", "--recursive-errors=no", installed)
    succeeds("systemd-analyze", "security", "--offline=true", "--threshold=20", installed)


@pytest.mark.parametrize("role", ROLES)
def test_the_unit_runs_its_role_on_the_port_that_prometheus_scrapes(role):
    arguments = value(role, "ExecStart").replace("${WORKERS}", "1").split()[1:]
    assert command.make_context("supervisor", arguments).params["role"] == role
    targets = read_yaml(SCRAPE_CONFIG)["scrape_configs"][0]["static_configs"]
    assert {"targets": [value(role, "Environment=SP_METRICS_ADDR")], "labels": {"role": role}} in targets
    assert int(value(role, "TimeoutStopSec")) > parse_duration_s(DEFAULTS["SP_STOP_TIMEOUT"])


def test_the_units_differ_only_in_their_role():
    own = ("Description=", "Environment=", "ExecStart=", "SyslogIdentifier=", "#")
    shared = [
        [line for line in unit(role).read_text().splitlines() if not line.startswith(own)] for role in ROLES
    ]
    assert all(each == shared[0] for each in shared)


@needs("systemd-sysusers")
def test_sysusers_makes_the_user_that_the_units_name(tmp_path):
    (tmp_path / "etc").mkdir()
    succeeds("systemd-sysusers", f"--root={tmp_path}", ROOT / "systemd/speculapro.sysusers")
    assert (tmp_path / "etc/passwd").read_text().startswith(f"{value('stream', 'User')}:")
    assert (tmp_path / "etc/group").read_text().startswith(f"{value('stream', 'Group')}:")
