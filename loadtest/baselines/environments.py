"""Each baseline's packages, in a cached environment of its own."""

import sys
import tomllib
from pathlib import Path

from speculapro.servers import programs


def install(group: str, title: str, option: str) -> str:
    """Returns the Python that has this dependency group. `option` names one that the user has made."""
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())
    packages = project["dependency-groups"][group]

    def fill(folder: Path) -> None:
        programs.run([sys.executable, "-m", "venv", "--without-pip", str(folder)], f"cannot set up {title}")
        pip = [sys.executable, "-m", "pip", "--python", str(folder / "bin" / "python"), "install", "--quiet"]
        failure = f"cannot install {' '.join(packages)}; install it yourself and pass {option}"
        programs.run([*pip, "--no-compile", *packages], failure)

    return str(programs.cached(group, title, fill) / "bin" / "python")
