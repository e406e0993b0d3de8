"""Install conda packages. Run as a script: PREFIX SCRATCH SPEC...

It has a process to itself because rattler starts threads, and the caller goes on to fork.
"""

import asyncio
import os
import sys
from pathlib import Path

from rattler import Client, Gateway, VirtualPackage, exceptions, install, solve

FAILURES = (
    OSError,
    exceptions.DetectVirtualPackageError,
    exceptions.FetchRepoDataError,
    exceptions.GatewayError,
    exceptions.InstallerError,
    exceptions.InvalidChannelError,
    exceptions.InvalidUrlError,
    exceptions.IoError,
    exceptions.SolverError,
)


async def download(prefix: Path, scratch: Path, specs: list[str]) -> None:
    client = Client.default_client(max_retries=2, timeout=600)
    records = await solve(
        [os.environ.get("GITILES_INGEST_CONDA_MIRROR") or "conda-forge"],
        specs,
        gateway=Gateway(cache_dir=scratch / "index", client=client),
        virtual_packages=VirtualPackage.detect(),
    )
    await install(
        records, prefix, cache_dir=scratch / "packages", client=client, show_progress=False
    )


def main(prefix: str, scratch: str, *specs: str) -> int:
    try:
        asyncio.run(download(Path(prefix), Path(scratch), list(specs)))
    except FAILURES as error:
        print(" ".join(str(error).split()), file=sys.stderr, flush=True)
        return 1
    return 0


if __name__ == "__main__":
    # Rattler's threads can outlive the interpreter and crash an ordinary exit.
    os._exit(main(*sys.argv[1:]))
