"""create_environment.py PREFIX SPEC...: what ./run has py-rattler do, on a machine without a conda client."""

import asyncio
import os
import sys

import rattler


async def create(prefix: str, specs: list[str]) -> None:
    wanted = [rattler.MatchSpec(spec) for spec in specs]  # solve() itself refuses conda's name=version=build.
    records = await rattler.solve(["conda-forge"], wanted, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, show_progress=sys.stderr.isatty())


asyncio.run(create(sys.argv[1], sys.argv[2:]))
os._exit(0)  # rattler's own threads may still be running, and must not meet an interpreter that is shutting down.
