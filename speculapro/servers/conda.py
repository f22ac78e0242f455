"""`python -m speculapro.servers.conda REQUIREMENT PREFIX` installs a package from conda-forge."""

import asyncio
import os
import sys
from pathlib import Path

import rattler


async def install(requirement: str, prefix: Path) -> None:
    downloads = prefix.parent / "downloads"
    records = await rattler.solve(
        ["conda-forge"],
        [requirement],
        gateway=rattler.Gateway(cache_dir=downloads / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=False)


if __name__ == "__main__":
    os.umask(0o022)  # PostgreSQL may run as another user
    status = 0
    try:
        asyncio.run(install(sys.argv[1], Path(sys.argv[2])))
    except Exception as error:  # rattler's errors share no base class
        print(error, flush=True)
        status = 1
    os._exit(status)  # without waiting on rattler's threads, which outlive the work
