"""Earlier releases, each installed from this repository's history and measured by its own load test."""

import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from loadtest.results import Result, read_results
from loadtest.scenarios import Run
from speculapro.base.errors import UsageError, UserError
from speculapro.servers import programs
from speculapro.servers.process import log_tail

ROOT = Path(__file__).parents[1]


def full_name(commit: str) -> str:
    asking = ["git", "-C", str(ROOT), "rev-parse", "--verify", "--end-of-options", f"{commit}^{{commit}}"]
    found = subprocess.run(asking, capture_output=True, text=True, check=False)
    if found.returncode:
        raise UsageError(f"this clone has no commit {commit}; in a shallow one, run `git fetch --unshallow`")
    return found.stdout.strip()


def install(commit: str, *, with_loadtest: bool = False) -> Path:
    """The bin folder of an environment that holds the release, at the versions that it was tested with."""
    commit = full_name(commit)

    def fill(folder: Path) -> None:
        with TemporaryDirectory() as source:
            pip = ["-m", "pip", "--python", f"{folder}/bin/python", "install", "--quiet"]
            for step in (
                ["git", "-C", str(ROOT), "archive", f"--output={source}/release.tar", commit],
                ["tar", "--extract", "--file=release.tar"],
                [sys.executable, "-m", "venv", "--without-pip", str(folder)],
                [sys.executable, *pip, "--constraint=constraints.txt", "." + "[loadtest]" * with_loadtest],
            ):
                programs.run(step, f"cannot install release {commit}", cwd=source)
            shutil.move(Path(source, "loadtest"), folder)
        if not any(folder.glob("lib/*/site-packages/speculapro/**/kernel/*.so")):
            raise UserError(f"release {commit} was not compiled; install a C compiler and Python's headers")

    name = f"release-{commit}-{sys.implementation.cache_tag}" + "-loadtest" * with_loadtest
    return programs.cached(name, f"release {commit[:7]}", fill) / "bin"


def measure(bin_folder: Path, run: Run, scratch: Path) -> Result:
    """With only what every release's load test can be told, and with its own standard rules."""
    scenario, workload = "latency" if run.paced else "drain", run.workload
    options = {
        "customers": workload.customers,
        "history-days": workload.history_days,
        "seed": workload.seed,
        "records": run.records,
        "workers": run.workers,
        "rate": run.rate,
        "seconds": round(run.seconds),
    }
    with TemporaryDirectory(dir=scratch) as out:
        argv = [str(bin_folder / "python"), "-m", "loadtest", scenario, f"--out={out}"]
        argv += [f"--{name}={value}" for name, value in options.items()]
        argv += [f"--set={name}={value}" for name, value in run.settings.items()]
        done = subprocess.run(argv, cwd=bin_folder.parent, capture_output=True, text=True, check=False)
        if (result := read_results(Path(out, "results.json")).get(scenario)) is None:
            raise UserError(f"the earlier release's load test failed: {log_tail(done.stderr)}")
        return result
