"""Fetches packages: tries the sources in order, checks that what came runs here, and lands it in the cache."""

import asyncio
from collections.abc import Collection
from pathlib import Path

from anykube import settings
from anykube.binaries import cache, options, rpath, tasks
from anykube.binaries.packages import RECIPES, Package, Pin, UnavailableError
from anykube.binaries.sources import open_sources
from anykube.binaries.sources.base import Source, require_programs
from anykube.binaries.sources.go import GoModules
from anykube.progress import Progress

_CHECK_TIMEOUT = 60


def fetch(pins: list[Pin], progress: Progress) -> list[Package]:
    async def fetch_all() -> list[Package]:
        async with open_sources(progress) as releases:
            sources = [*releases, go_source(releases, progress)] if options.go_builds() else releases
            # Downloads take turns, and the large ones must come first, so that they are unpacked while the rest arrive.
            ordered = sorted(pins, key=lambda pin: len(RECIPES[pin.name].conda_companions))
            return await tasks.together(_fetch_once(pin, sources, progress) for pin in ordered)

    return tasks.run(fetch_all())


def go_source(releases: list[Source], progress: Progress) -> Source:
    return GoModules(lambda toolchain: _fetch_once(toolchain, releases, progress), progress)


async def _fetch_once(pin: Pin, sources: list[Source], progress: Progress) -> Package:
    title = RECIPES[pin.name].title.format(name=pin.name, version=pin.version)
    lock = cache.directory("locks", pin.version if pin.name == "kubernetes" else pin.name)
    async with tasks.locked(lock, on_wait=lambda: progress.note(f"Waiting for another run to fetch {title}")):
        if package := cache.take(pin):
            return package
        reasons: list[str] = []
        for source in sources:
            if pin.name not in source.packages:
                continue
            try:
                package = await _fetch_from(source, pin)
            except UnavailableError as error:
                reasons.append(f"{source.name}: {error}")
                continue
            if reasons:
                progress.note(f"{title} came from {source.name}, after passing over {'; '.join(reasons)}")
            return package
    if RECIPES[pin.name].go and not options.go_builds():
        reasons.append("go: ANYKUBE_GO_BUILDS is off")
    raise UnavailableError(
        "\n  ".join([f"No source could supply {title}", *(reasons or ["none of those allowed carries it"])]),
        remedy="Check the network and any proxy or mirror, or allow more sources in ANYKUBE_SOURCES.",
    )


async def _fetch_from(source: Source, pin: Pin) -> Package:
    with cache.scratch() as scratch:
        draft = scratch / "package"
        root = draft / RECIPES[pin.name].prefix
        root.mkdir(parents=True)
        version = await source.fetch(pin, root, scratch)
        await check(pin.name, root, linked=rpath.is_needed(pin.name, source.name))
        return cache.land(pin.name, version, source.name, draft)


async def check(package: str, draft: Path, *, linked: bool = False) -> None:
    """Makes a package's programs executable, and runs each of them."""
    for path in [draft, *draft.rglob("*")]:
        if path.exists():
            path.chmod(0o755)
    require_programs(package, draft)
    if linked:
        rpath.link(draft, home=draft)
    # A package that has a C library in lib64 does not depend on the host's.
    libc = draft / "lib64"
    loader = (
        [str(next(draft.glob("lib*/ld-linux*"))), "--inhibit-cache", "--library-path", str(libc)]
        if libc.is_dir() and settings.runs_our_glibc()
        else []
    )
    for name, arguments in RECIPES[package].programs.items():
        if arguments is not None:
            await _check_runs(loader, draft / "bin" / name, arguments, RECIPES[package].prints)


async def _check_runs(loader: list[str], program: Path, arguments: str, prints: Collection[str]) -> None:
    try:
        async with asyncio.timeout(_CHECK_TIMEOUT * settings.timeout_factor()):
            status, output = await tasks.command(*loader, program, *arguments.split(), env={})
    except OSError as error:
        status, output = 1, error.strerror or "it did not end"
    if status != 0:
        reason = output.replace(f"{program.parent}/", "").partition("\n")[0] or f"status {status}"
        raise UnavailableError(f"its {program.name} does not run on this machine: {reason}")
    if missing := set(prints) - set(output.split()):
        raise UnavailableError(f"its {program.name} lacks {', '.join(sorted(missing))}")
