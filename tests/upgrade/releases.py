"""The releases that users may be running, each installed from this repository's history."""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from speculapro.servers import programs
from tests.support.deployment import ROOT

RELEASES = ["ef303419bb45724002e26058eea69d340a15bd31"]


def install(commit: str) -> Path:
    """The bin folder of an environment that holds the release, at the versions that it was tested with."""
    if subprocess.run(["git", "-C", ROOT, "cat-file", "-e", commit], capture_output=True).returncode:
        pytest.fail(
            f"{ROOT} lacks the released commit {commit}; the upgrade test needs a clone with its history"
            " (in a shallow one, run `git fetch --unshallow`)",
            pytrace=False,
        )

    def fill(folder: Path) -> None:
        with TemporaryDirectory() as source:
            pip = ["-m", "pip", "--python", f"{folder}/bin/python", "install", "--quiet"]
            for step in (
                ["git", "-C", str(ROOT), "archive", f"--output={source}/release.tar", commit],
                ["tar", "--extract", "--file=release.tar"],
                [sys.executable, "-m", "venv", "--without-pip", str(folder)],
                [sys.executable, *pip, "--constraint=constraints.txt", "."],
            ):
                programs.run(step, f"cannot install release {commit}", cwd=source)
        assert any(folder.glob("lib/*/site-packages/speculapro/**/kernel/*.so")), (
            f"the kernel of release {commit} was not compiled; install a C compiler and Python's headers"
        )

    name = f"release-{commit}-{sys.implementation.cache_tag}"
    return programs.cached(name, f"release {commit[:7]}", fill) / "bin"
