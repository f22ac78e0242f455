import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from speculapro.dev.stack import Stack
from speculapro.dev.supervised import child_environment
from tests.support.deployment import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def prose(page: Path) -> str:
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.*)", prose(page), flags=re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(page)):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in readme] == []


@pytest.mark.slow
def test_the_first_alert_can_be_followed_as_written(tmp_path):
    page = (ROOT / "docs/start/first-alert.md").read_text()
    _install, *steps = re.findall(r"```sh\n(.*?)```", page, flags=re.DOTALL)
    env = child_environment({})
    env["PATH"] = f"{Path(sys.executable).parent}:{env['PATH']}"
    script = "\n".join(["trap 'jobs -p | xargs -r kill' EXIT", *steps])
    try:
        done = subprocess.run(
            [shutil.which("bash"), "-ec", script],
            cwd=tmp_path,
            env=env,
            capture_output=True,
            text=True,
            timeout=300,
        )
    finally:
        Stack(tmp_path / ".speculapro").delete()
    assert done.returncode == 0, done.stderr
    [promised] = re.findall(r"```text\n(.*?)```", page, flags=re.DOTALL)
    assert set(promised.splitlines()) <= set(done.stdout.splitlines())
    assert "alert.close" in done.stdout
