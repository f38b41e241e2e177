"""A create with an empty cache, and its floor: the same files, fetched by curl and unpacked by tar and the like."""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from measuring import ANYKUBE, NAME, run, timed

from anykube.versions import Version

_TESTS = Path(__file__).parents[2] / "tests"
_FETCH = """
cd "$(mktemp -d -p .)"
get() { curl -fsSL -H "Authorization: Bearer anybody" "$@"; }
case $1 in
  *.conda) get -o file "$1" && unzip -p file 'pkg-*' | zstd -d | tar -x ;;
  *.deb) get -o file "$1" && dpkg-deb -x file . ;;
  *.tar.bz2) get "$1" | tar -xj ;;
  *.tar.gz | *.tgz | */blobs/*) get "$1" | tar -xz ;;
  *.tar) get "$1" | tar -x ;;
  *) get -o file "$1" ;;
esac
"""
# Put before a command line, it makes that name each file that it downloads.
_TELLING = """
import sys
from anykube.binaries.sources import apt
from anykube.binaries.web import Web

async def download(self, url, *rest, real=Web.download, **options):
    print("gets", url, file=sys.stderr)
    await real(self, url, *rest, **options)

async def download_debs(suite, names, directory, real=apt._download):
    for line in (await apt._apt_get(suite, "download", "--print-uris", *names, cwd=directory)).splitlines():
        print("gets", line.split()[0].strip("'"), file=sys.stderr)
    await real(suite, names, directory)

Web.download, apt._download = download, download_debs
"""


@dataclass
class Source:
    title: str
    script: str = "import runpy; runpy.run_module('anykube', run_name='__main__')"
    arguments: Sequence[str] = ()
    variables: Mapping[str, str] = field(default_factory=dict)
    config: str = ""
    files: Sequence[str] = ()
    cache_size: float = 0
    """MiB of what the GitHub Action saves."""


@contextmanager
def sources(version: Version) -> Iterator[list[Source]]:
    """The sources that are set, and upstream's layout on a local server."""
    command, variables = [sys.executable, "-m", "support.real_upstream", str(version)], {"PYTHONPATH": str(_TESTS)}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=os.environ | variables) as server:
        assert server.stdout
        local = json.loads(server.stdout.readline())
        _, _, script, *arguments = local["anykube"]
        found = [
            Source(os.environ.get("ANYKUBE_SOURCES", "the default sources")),
            Source("upstream's layout, locally", script, arguments, local["variables"], local["config"]),
        ]
        for source in found:
            with _empty_cache(source) as (environment, cache):
                command = _create(source, version, _TELLING)
                told = subprocess.run(
                    command, input=source.config, env=environment, capture_output=True, text=True, check=True
                )
                source.files = sorted({*re.findall(r"^gets (\w+://\S+)", told.stderr, re.MULTILINE)})
                source.cache_size = int(run("du", "-sm", f"{cache}/packages").split()[0])
        yield found


def create(source: Source, version: Version) -> float:
    with _empty_cache(source) as (environment, _):
        return timed(*_create(source, version), input=source.config, env=environment)


def fetch(source: Source) -> float:
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
        command = ("xargs", "-n1", "-P16", "bash", "-eo", "pipefail", "-c", _FETCH, "fetch")
        return timed("env", "-C", scratch, *command, input="\n".join(source.files))


def _create(source: Source, version: Version, prelude: str = "") -> list[str]:
    options = ["-n", NAME, "-k", str(version), *(["--config=-"] if source.config else [])]
    return [sys.executable, "-c", prelude + source.script, *source.arguments, "create", "cluster", *options]


@contextmanager
def _empty_cache(source: Source) -> Iterator[tuple[dict[str, str], str]]:
    with tempfile.TemporaryDirectory(dir="/var/tmp") as cache:
        try:
            yield {**os.environ, **source.variables, "ANYKUBE_CACHE": cache}, cache
        finally:
            run(ANYKUBE, "delete", "cluster", "-n", NAME)
