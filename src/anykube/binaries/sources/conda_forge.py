"""The conda-forge channel. Single files are taken from its packages; no conda environment is made."""

import asyncio
import re
import time
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from anykube import settings
from anykube.binaries import cache, options, tasks
from anykube.binaries.archives import unpack, unpack_go
from anykube.binaries.packages import OF_KUBERNETES, RECIPES, Layout, Pin, Recipe, UnavailableError, UnreachableError
from anykube.binaries.sources.base import Source
from anykube.binaries.web import Web
from anykube.redaction import redact
from anykube.versions import OLDEST_MINOR, Version

if TYPE_CHECKING:
    from rattler import RepoDataRecord

# Shared libraries that come along with any conda package that depends on them.
_SONAMES = {"lib/lib*.so.[0-9]": "lib", "lib/lib*.so.[0-9][0-9]": "lib"}
_TERMINALS = ("linux", "screen", "screen-256color", "tmux", "tmux-256color", "vt100", "xterm", "xterm-256color")
_LIBRARIES: dict[str, Layout] = {
    **dict.fromkeys(("keyutils", "libcurl", "libiconv", "libnghttp2", "libseccomp", "libssh2", "libuuid"), _SONAMES),
    **dict.fromkeys(("krb5", "libzlib", "oniguruma", "openssl", "readline", "zstd"), _SONAMES),
    "pcre2": {"lib/libpcre2-8.so.0": "lib"},
    "ncurses": _SONAMES | {f"share/terminfo/*/{name}": f"share/terminfo/{ord(name[0]):x}" for name in _TERMINALS},
}
_SUBDIRS: dict[str, Literal["linux-64", "linux-aarch64"]] = {"amd64": "linux-64", "arm64": "linux-aarch64"}
_INDEX_TIMEOUT = 120
_INDEX_LIFETIME = 30
# A run first looks a version up and then fetches it, and reading even a cached index takes a second.
_recent: dict[tuple[Path, str, str], tuple[float, list["RepoDataRecord"]]] = {}


class CondaForge(Source):
    """conda-forge's packages, of which only the programs are kept."""

    name = "conda-forge"
    packages = tuple(name for name, recipe in RECIPES.items() if recipe.conda_forge)

    def __init__(self, web: Web, arch: str) -> None:
        self._web = web
        self._arch = arch
        self._index: asyncio.Task[list[RepoDataRecord]] | None = None

    async def versions(self) -> list[Version]:
        releases = [text for text in await self._builds("kubernetes") if re.fullmatch(r"v1(\.(0|[1-9]\d*)){2}", text)]
        return [version for version in map(Version.parse, releases) if version.minor >= OLDEST_MINOR]

    async def fetch(self, pin: Pin, root: Path, scratch: Path) -> str:
        version, parts = await self._resolve(pin)
        parts.sort(key=lambda part: -(part[0].size or 0))
        await tasks.together(self._take(record, layout, root, scratch) for record, layout in parts)
        return version

    async def verify(self, pin: Pin, scratch: Path) -> str:
        version, _ = await self._resolve(pin)
        return f"{version} and all its parts are in the index of {_SUBDIRS[self._arch]}, with checksums"

    async def _resolve(self, pin: Pin) -> tuple[str, list[tuple["RepoDataRecord", Layout]]]:
        """The newest version that fits, and the conda packages that make it up, with what to take from each."""
        builds = await self._builds(pin.name)
        fitting = [version for version in builds if pin.accepts(version, self.name)]
        if not fitting:
            raise UnavailableError(f"it has no suitable version for {self._arch}")
        records = builds[fitting[-1]]
        layouts = {**RECIPES[pin.name].conda_forge, **_LIBRARIES}
        for spec, layout in _companions(RECIPES[pin.name], self._arch).items():
            records.append(await self._newest([spec]))
            layouts[records[-1].name.normalized] = layout
        records += await self._libraries(records)
        return fitting[-1], [(each, layouts[each.name.normalized]) for each in records]

    async def _take(self, record: "RepoDataRecord", layout: Layout, root: Path, scratch: Path) -> None:
        assert record.sha256
        archive = scratch / Path(record.file_name).name
        title = f"{record.name.normalized} {record.version} from conda-forge"
        await self._web.download(record.url, archive, sha256=record.sha256.hex(), title=title)
        await (unpack(archive, layout, root) if layout else unpack_go(archive, root))

    async def _builds(self, name: str) -> dict[str, list["RepoDataRecord"]]:
        """For each version that has all its parts, oldest first, the newest build of each part."""
        prefix = "v" if name in OF_KUBERNETES else ""
        wanted = RECIPES[name].conda_forge
        found: dict[str, dict[str, RepoDataRecord]] = {}
        for record in await self._records():
            if record.name.normalized in wanted:
                found.setdefault(f"{prefix}{record.version}", {})[record.name.normalized] = record
        return {version: list(parts.values()) for version, parts in found.items() if len(parts) == len(wanted)}

    async def _libraries(self, records: list["RepoDataRecord"]) -> list["RepoDataRecord"]:
        """The libraries that some packages need, and those that the libraries need in turn."""
        libraries: dict[str, RepoDataRecord] = {}
        while True:
            needs = defaultdict(list)
            for need in (need for record in (*records, *libraries.values()) for need in record.depends):
                needs[need.split()[0]].append(need)
            if not (name := next((name for name in needs if name in _LIBRARIES and name not in libraries), None)):
                return list(libraries.values())
            libraries[name] = await self._newest(needs[name])

    async def _newest(self, specs: list[str]) -> "RepoDataRecord":
        """The newest build that meets all of some match specs, which are for one package."""
        from rattler import MatchSpec

        fitting = [record for record in await self._records() if record.name.normalized == specs[0].split()[0]]
        for spec in specs:
            fitting = list(filter(MatchSpec(spec).matches, fitting))
        if not fitting:
            raise UnavailableError(f"it has no {' and '.join(sorted(set(specs)))} for {self._arch}")
        return fitting[-1]

    async def _records(self) -> list["RepoDataRecord"]:
        self._index = self._index or asyncio.create_task(_recent_index(self._arch))
        return await asyncio.shield(self._index)


def _companions(recipe: Recipe, arch: str) -> dict[str, Layout]:
    subdir = _SUBDIRS[arch]
    return {spec.format(subdir=subdir): layout for spec, layout in recipe.conda_companions.items()}


async def _recent_index(arch: str) -> list["RepoDataRecord"]:
    key = settings.cache_dir(), options.conda_channel(), arch
    if key not in _recent or time.monotonic() > _recent[key][0]:
        records = await _query(arch)
        _recent[key] = time.monotonic() + _INDEX_LIFETIME, records
    return _recent[key][1]


async def _query(arch: str) -> list["RepoDataRecord"]:
    """Every build of the packages that we use, oldest first."""
    from rattler import Gateway
    from rattler.exceptions import GatewayError
    from rattler.networking import Client

    parts = (part for recipe in RECIPES.values() for part in (*recipe.conda_forge, *_companions(recipe, arch)))
    names = [*(part.split()[0] for part in parts), *_LIBRARIES]
    try:
        client = Client.default_client(max_retries=2)
    except ValueError:
        raise UnreachableError("no HTTPS client can be made: check the CA certificates and proxy settings") from None
    index = cache.directory("index") / "conda-forge"
    index.mkdir(mode=0o700, exist_ok=True)  # Private, as it notes the channel's address, which may hold a password.
    gateway = Gateway(cache_dir=index, client=client)
    subdir = _SUBDIRS[arch]
    try:
        async with asyncio.timeout(_INDEX_TIMEOUT * settings.timeout_factor()):
            answers = await gateway.query([options.conda_channel()], [subdir, "noarch"], names, recursive=False)
    except (GatewayError, TimeoutError) as error:
        cache.raise_if_full(error)
        # rattler hides only what it takes for the password, after which we would not know the rest.
        reason = re.sub(r"://\S*@", "://***@", redact(str(error))).partition("\n")[0] or "timed out"
        raise UnreachableError(f"its index cannot be read: {reason}") from None
    records = [record for answer in answers for record in answer if record.sha256 and not _needs_c(record)]
    return sorted(records, key=lambda each: (each.version, each.build_number, each.file_name.endswith(".conda")))


def _needs_c(record: "RepoDataRecord") -> bool:
    """Whether this is the one of Go's two builds that is tied to conda's C compiler and libraries."""
    return any(need.startswith("_go_select") and need.endswith(" cgo") for need in record.depends)
