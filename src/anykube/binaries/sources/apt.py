"""Debian's packages, unpacked into the cache and never installed.

The machine's apt fetches them from Debian trixie, or from sid if trixie's version does not fit, with a configuration
and state of our own. Only the mirror, the keyring and the connection settings are the host's. Its hooks are never read.
"""

import asyncio
import os
import platform
import re
import shutil
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from anykube.binaries import cache, tasks
from anykube.binaries.archives import unpack
from anykube.binaries.packages import RECIPES, Pin, UnavailableError, UnreachableError
from anykube.binaries.sources.base import Source
from anykube.binaries.web import wrong_checksum
from anykube.errors import DiskFullError
from anykube.files import write_atomically
from anykube.progress import Progress
from anykube.redaction import redact
from anykube.settings import PACKAGES

_SUITES = ("trixie", "sid")
"""In the order in which they are tried. Each has its own index, so sid's is read only when it is needed."""
_KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
_INDEX_LIFETIME = 3600
_CONNECTION_SETTING = re.compile(r"(Acquire::(https?::|Force|Check-Valid-Until|Check-Date)|APT::Sandbox::)", re.I)
_LISTED = re.compile(r"^'\S+' (([^\s_/]+)_([^\s_/]+)_[^\s/]+) (\d+) ", re.M)


# Runs a program with Debian's own glibc, which may be newer than the host's. It forks nothing, since kube-proxy calls
# such programs often.
_WRAPPER = """\
#!/bin/sh
root=${{0%/*}}/..
[ -e "$root/libexec/{program}" ] || root={in_node}
export XTABLES_LIBDIR="$root/lib/xtables"
exec "$root/lib/{loader}" --library-path "$root/lib" --argv0 {name} "$root/libexec/{program}" "$@"
"""


@dataclass(frozen=True)
class _Suite:
    name: str
    arch: str


@dataclass(frozen=True)
class _Deb:
    filename: str
    version: str
    size: int


class Apt(Source):
    """Debian's packages, downloaded by apt and unpacked without being installed."""

    name = "apt"
    packages = tuple(name for name, recipe in RECIPES.items() if recipe.apt)

    def __init__(self, progress: Progress, arch: str) -> None:
        self._progress = progress
        self._arch = arch
        self._updates: dict[_Suite, asyncio.Task[None]] = {}

    async def fetch(self, pin: Pin, root: Path, scratch: Path) -> str:
        parts = RECIPES[pin.name].apt
        suite, version, debs = await self._find(pin)
        await self._download(f"{pin.name} {version} from apt", suite, debs, scratch)
        for name, layout in parts.items():
            await unpack(await _contents(scratch / debs[name].filename), layout, root)
        if "libc6" in parts:
            _wrap(pin.name, root)
        return version

    async def verify(self, pin: Pin, scratch: Path) -> str:
        suite, version, _ = await self._find(pin)
        return f"{version} and all its parts are in the signed index of {suite.name}"

    async def _find(self, pin: Pin) -> tuple[_Suite, str, dict[str, _Deb]]:
        """The first suite whose version fits, that version, and the suite's packages."""
        names, passed_over = list(RECIPES[pin.name].apt), []
        for suite in (_Suite(name, self._arch) for name in _SUITES):
            if suite not in self._updates:
                self._updates[suite] = asyncio.create_task(_update(suite))
            await asyncio.shield(self._updates[suite])
            debs = await _describe(suite, names)
            version = debs[names[0]].version
            if pin.accepts(version, self.name):
                return suite, version, debs
            passed_over.append(f"{version} in {suite.name}")
        raise UnavailableError(f"its versions, {' and '.join(passed_over)}, do not suit this cluster")

    async def _download(self, title: str, suite: _Suite, debs: dict[str, _Deb], directory: Path) -> None:
        with self._progress.download(title, sum(deb.size for deb in debs.values())) as report:
            download = asyncio.create_task(_download(suite, list(debs), directory))
            try:
                while not download.done():
                    await asyncio.wait([download], timeout=0.1)
                    with suppress(FileNotFoundError):
                        report(sum(path.stat().st_size for path in directory.glob("*.deb")))
            finally:
                download.cancel()
                await download


def runs_debian() -> bool:
    return bool(_KEYRING.exists() and shutil.which("apt-get") and _os_release().get("ID") == "debian")


def upstream_version(debian_version: str) -> str:
    """The project's own version within Debian's: `1.37.0` for `1:1.37.0-6+b9`."""
    return re.split(r"[^0-9.]", debian_version.split(":")[-1])[0]


def pick_mirror(targets: str, codename: str) -> str | None:
    """Debian's own archive among lines of `URI SUITE COMPONENT`, where other vendors use Debian's suite names too."""
    entries = [fields for line in targets.splitlines() if len(fields := line.split()) == 3 and fields[2] == "main"]
    with_updates = {uri for uri, suite, _ in entries if suite.endswith("-updates")}
    suites = (codename, "stable", "oldstable", "testing", "unstable", "sid")
    candidates = [(uri, suite) for uri, suite, _ in entries if suite in suites]
    candidates.sort(key=lambda each: (each[0] not in with_updates, "debian" not in each[0], each[1] != codename))
    return candidates[0][0] if candidates else None


async def _update(suite: _Suite) -> None:
    """Reads a suite's package index, unless that was done within the hour."""
    state = _state(suite)
    async with tasks.locked(state):
        await _configure(suite, state)
        stamp = state / "updated"
        if stamp.exists() and 0 <= time.time() - stamp.stat().st_mtime < _INDEX_LIFETIME:
            return
        try:
            await _apt_get(suite, "update", "--error-on=any")
        except DiskFullError:
            stamp.unlink(missing_ok=True)
            for part in ("lists", "cache"):
                shutil.rmtree(state / part, ignore_errors=True)
            raise
        stamp.touch()


async def _describe(suite: _Suite, names: list[str]) -> dict[str, _Deb]:
    listed = _LISTED.findall(await _apt_get(suite, "download", "--print-uris", *names, cwd=_state(suite)))
    debs = {name: _Deb(file, upstream_version(unquote(version)), int(size)) for file, name, version, size in listed}
    if missing := set(names) - set(debs):
        raise UnavailableError(f"Debian {suite.name} has no {min(missing)}")
    return debs


async def _download(suite: _Suite, names: list[str], directory: Path) -> None:
    """Downloads packages, which apt checks against the signed index."""
    await _apt_get(suite, "download", *names, cwd=directory)


async def _configure(suite: _Suite, state: Path) -> None:
    if not runs_debian():
        raise UnavailableError("this machine does not run Debian")
    _, targets = await tasks.command(
        *("apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI) $(RELEASE) $(COMPONENT)"),
        *("-o", "Dir::Cache::pkgcache=", "-o", "Dir::Cache::srcpkgcache="),
        env=os.environ,
    )
    mirror = pick_mirror(targets, _os_release().get("VERSION_CODENAME", ""))
    if not mirror:
        raise UnavailableError("this machine's apt has no Debian mirror")
    _, host_settings = await tasks.command("apt-config", "dump", "--no-empty", env=os.environ)

    for name in ("empty", "lists/partial", "cache/archives/partial"):
        (state / name).mkdir(parents=True, exist_ok=True)
    (state / "status").touch()
    ours = {
        "Dir::Etc::Main": state / "empty/none",
        "Dir::Etc::Parts": state / "empty",
        "Dir::Etc::SourceList": state / "sources.list",
        "Dir::Etc::SourceParts": state / "empty",
        "Dir::Etc::Preferences": state / "empty/none",
        "Dir::Etc::PreferencesParts": state / "empty",
        "Dir::State": state,
        "Dir::State::status": state / "status",
        "Dir::Cache": state / "cache",
        "Dir::Cache::srcpkgcache": "",
        "Dir::Log": state,
        "APT::Architecture": suite.arch,
        "APT::Architectures": suite.arch,
        "Acquire::Languages": "none",
        "Acquire::Retries": "2",
    }
    lines = [f'{key} "{value}";' for key, value in ours.items()]
    lines += filter(_CONNECTION_SETTING.match, host_settings.splitlines())
    # Private, as the address of a proxy or a mirror may hold a password.
    write_atomically(state / "apt.conf", "\n".join(lines) + "\n", mode=0o600)
    write_atomically(state / "sources.list", f"deb [signed-by={_KEYRING}] {mirror} {suite.name} main\n", mode=0o600)


async def _apt_get(suite: _Suite, *arguments: str, cwd: Path | None = None) -> str:
    env = {**os.environ, "APT_CONFIG": str(_state(suite) / "apt.conf"), "LC_ALL": "C"}
    status, output = await tasks.command("apt-get", "--quiet", *arguments, env=env, cwd=cwd)
    if status == 0:
        return output
    cache.raise_if_full(output)
    errors = [line.removeprefix("E: ") for line in redact(output).splitlines() if line.startswith("E: ")]
    reason = errors[0] if errors else f"apt-get ended with status {status}"
    if arguments[0] == "download" and re.search("Hash Sum mismatch|File has unexpected size", output):
        raise wrong_checksum(reason)
    raise UnreachableError(reason)


async def _contents(deb: Path) -> Path:
    tar = deb.with_suffix(".tar")
    status, output = await tasks.command("sh", "-c", 'dpkg-deb --fsys-tarfile "$0" > "$1"', deb, tar, env=os.environ)
    if status != 0:
        raise UnavailableError(f"{deb.name} cannot be unpacked: {output}")
    return tar


def _wrap(package: str, root: Path) -> None:
    """Writes a script in bin for each program in libexec."""
    loader = next((root / "lib").glob("ld-linux*")).name
    (root / "bin").mkdir()
    for name in RECIPES[package].programs:
        program = RECIPES[package].aliases.get(name, name)
        script = _WRAPPER.format(name=name, program=program, loader=loader, in_node=f"{PACKAGES}/{package}")
        (root / "bin" / name).write_text(script)


def _state(suite: _Suite) -> Path:
    return cache.directory("index", f"apt-{suite.name}-{suite.arch}")


def _os_release() -> dict[str, str]:
    try:
        return platform.freedesktop_os_release()
    except OSError:
        return {}
