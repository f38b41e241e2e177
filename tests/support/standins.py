"""What tests of the kind and docker stand-ins have in common."""

import asyncio
import subprocess

from anykube import Progress, settings
from anykube.binaries import options, resolve
from support.clusters import NEWEST


def run(*command, status=0, **keywords):
    keywords = {"text": True, "timeout": 900, **keywords}
    result = subprocess.run([*map(str, command)], capture_output=True, **keywords)
    assert "Traceback" not in str(result.stderr), result.stderr
    assert result.returncode == status, result.stdout + result.stderr
    return result


def kind(*arguments, **keywords):
    return run("kind", *arguments, **keywords)


def docker(*arguments, **keywords):
    return run("docker", *arguments, **keywords)


def node_image():
    return f"kindest/node:{resolve(NEWEST, Progress())}"


def write_script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def from_conda_forge(prefix, *packages):
    """Installs programs that only tests need, and returns their folder."""
    import rattler

    async def install():
        present = rattler.VirtualPackage.detect()
        records = await rattler.solve([options.conda_channel()], packages, virtual_packages=present)
        await rattler.install(records, prefix, cache_dir=settings.cache_dir() / "index/tests", show_progress=False)

    asyncio.run(install())
    return prefix / "bin"
