"""The files that operators install, and the programs that check them."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
from ruamel.yaml import YAML

ROOT = Path(__file__).parents[2]
SCRAPE_CONFIG = ROOT / "config/prometheus/prometheus.yml"
RULE_FILE = ROOT / "config/prometheus/speculapro.rules.yml"


def needs(program: str):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


def succeeds(*argv) -> str:
    done = subprocess.run(argv, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def read_yaml(path: Path):
    return YAML(typ="safe").load(path)


def alert_rules() -> dict[str, dict]:
    return {rule["alert"]: rule for group in read_yaml(RULE_FILE)["groups"] for rule in group["rules"]}


def dashboard_targets() -> list[dict]:
    panels = json.loads((ROOT / "config/grafana/speculapro.json").read_text())["panels"]
    return [target for panel in panels for target in panel["targets"]]
