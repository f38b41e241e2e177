"""Kubernetes' git repository, and which of its revisions a selector means.

The repository is read through a mirror in the cache. The mirror has every commit, since versions are worked out from
the history, but the files of only those commits that were built.
"""

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from anykube import locks
from anykube.binaries import cache, options
from anykube.binaries.builder import builds, stamps
from anykube.binaries.builder.stamps import Stamp
from anykube.binaries.selectors import Ci, Found, Newest, Next, Range
from anykube.errors import DownloadError, InputError
from anykube.programs import Failure, git
from anykube.progress import Progress
from anykube.redaction import learn, redact
from anykube.repository import stall_limit
from anykube.versions import Version

_TAGS = "+refs/tags/v*:refs/tags/v*"
_COMMIT = re.compile(r"[0-9a-f]{7,40}")
_VERSION_TAG = re.compile(r"refs/tags/(v1(?:\.(?:0|[1-9][0-9]{0,5})){2}(?:-(?:alpha|beta|rc)\.[0-9]{1,5})?)")


class Repository:
    """A git repository of Kubernetes, and its mirror in the cache."""

    def __init__(self, url: str, progress: Progress) -> None:
        learn({"": url})
        self.title = redact(url)
        self._url = url
        self._progress = progress
        # A mirror outlasts a token, and `cache list` shows its name.
        place = re.sub(r"(?<=://)(?:[^/:]*:(?!\d*/).*|[^/]*)@", "", url)
        name = "-".join(re.findall(r"[A-Za-z0-9]+", place)[-3:])[-60:]
        self._id = f"{name}-{hashlib.sha256(place.encode()).hexdigest()[:8]}"

    def versions(self) -> list[Version]:
        """The versions that have a tag, oldest first."""
        with self._mirror() as mirror:
            try:
                refs = self._ask(mirror, "ls-remote", "--tags", "--refs", "origin").split()
            except DownloadError:
                if not (refs := _refs(mirror, "refs/tags")):
                    raise
                self._progress.warn(f"{self.title} could not be asked, so only the tags in the cache are known")
        return sorted(Version.parse(tag[1]) for ref in refs if (tag := _VERSION_TAG.fullmatch(ref)))

    def snapshot(self, ref: str) -> builds.Snapshot:
        title = f"git:{ref}"
        with self._mirror() as mirror:
            commit = _settled(mirror, ref) or self._fetch(mirror, ref)
            git(mirror, "update-ref", f"refs/anykube/commits/{commit}", commit)
            # A release's commit may also carry the first tag of the next minor, which `describe` could prefer.
            tag = _VERSION_TAG.fullmatch(f"refs/tags/{ref}") if _refs(mirror, f"refs/tags/{ref}") else None
            if tag:
                stamp = Stamp(Version.parse(tag[1]), commit, "clean")
            else:
                stamp = stamps.of_commit(mirror, commit, dirty=False, title=title)
        return builds.Snapshot(title, stamp, "", lambda target, _progress: self._export(commit, target))

    def commit(self, ref: str) -> str:
        return self.snapshot(ref).stamp.commit

    def merge_base(self, one: str, other: str) -> str:
        with self._mirror() as mirror, suppress(Failure):
            return git(mirror, "merge-base", one, other).strip()
        raise InputError(f"{one[:12]} and {other[:12]} have no history in common")

    def between(self, start: str, end: str) -> list[str]:
        """The commits on the way from one to another, each a parent or a child of the last where the history allows.

        The way follows first parents, back to where the two part and then forward. If `end` merges something into
        `start`, it is through what was merged.
        """
        is_merge = self.is_merge_onto(start, end)
        with self._mirror() as mirror:

            def line(*revisions: str) -> list[str]:
                return git(mirror, "rev-list", "--first-parent", *revisions).split()

            back = [] if is_merge else line(start, f"^{end}")
            fork = line("-1", f"{back[-1]}^@") if back else []
            commits = [*back, *fork, *reversed(line(f"{end}^2" if is_merge else end, f"^{start}"))]
        return [commit for commit in commits if commit not in (start, end)]

    def is_merge_onto(self, parent: str, commit: str) -> bool:
        with self._mirror() as mirror:
            parents = git(mirror, "rev-parse", f"{commit}^@").split()
        return len(parents) > 1 and parents[0] == parent

    def subject(self, commit: str) -> str:
        with self._mirror() as mirror:
            return git(mirror, "log", "-1", "--format=%s", commit).strip()

    def _fetch(self, mirror: Path, ref: str) -> str:
        last_seen = f"refs/anykube/names/{hashlib.sha256(ref.encode()).hexdigest()}"
        try:
            offered = self._ask(mirror, "ls-remote", "origin", ref).split()
        except DownloadError:
            if not (commit := _commit(mirror, last_seen)):
                raise
            self._progress.warn(f"{self.title} could not be asked, so {ref} is what it last was, {commit[:12]}")
            return commit
        names = [name for prefix in ("", "refs/", "refs/tags/", "refs/heads/") if (name := prefix + ref) in offered]
        fetch = ("fetch", "--quiet", "--no-tags", "--filter=tree:0", "origin", _TAGS)
        commit = None
        if names or _COMMIT.fullmatch(ref):
            with self._progress.step(f"Fetching {ref} from {self.title}"):
                self._ask(mirror, *fetch, f"+{names[0]}:{last_seen}" if names else "+refs/heads/*:refs/heads/*")
                commit = _commit(mirror, last_seen if names else ref)
        if not commit:
            raise InputError(
                f"{self.title} has no branch, tag or commit {ref}",
                remedy="Check its spelling, or name another repository in ANYKUBE_GIT_REPOSITORY.",
            )
        return commit

    def _export(self, commit: str, target: Path) -> None:
        with self._mirror() as mirror:
            # Unlike `git archive`, this fetches all missing files in one request.
            plain = ("-c", "core.autocrlf=false", "-c", "core.symlinks=true", f"--work-tree={target}")
            self._ask(mirror, *plain, "read-tree", "--reset", "-u", commit, index=target.with_name("index"))

    def _ask(self, mirror: Path, *arguments: str, index: Path | None = None) -> str:
        try:
            return git(mirror, *stall_limit(), *arguments, index=index)
        except Failure as failure:
            cache.raise_if_full(failure)
            # git cuts an address at its first @, and shows the rest of a password that has one.
            reason = re.sub(r"(?<=://)\S*@", "", str(failure)).partition("\n\n")[0].replace("\n", "\n  ")
            raise DownloadError(
                f"The repository {self.title} cannot be read:\n  {reason}",
                remedy="Check the network and any proxy, or name another repository in ANYKUBE_GIT_REPOSITORY.",
            ) from None

    @contextmanager
    def _mirror(self) -> Iterator[Path]:
        store, waiting = cache.store("git", self._id), f"Waiting for another run to fetch from {self.title}"
        with locks.held(cache.directory("locks", f"git-{self._id}"), on_wait=lambda: self._progress.note(waiting)):
            mirror = store / "mirror.git"
            mirror.mkdir(mode=0o700, exist_ok=True)  # Private, as the address may hold a password.
            _remove_unfinished(mirror)
            try:
                git(mirror, "init", "--quiet", "--bare", "--template=")
                git(mirror, "config", "--", "remote.origin.url", self._url)
                yield mirror
            except Failure as failure:
                cache.raise_if_full(failure)
                raise DownloadError(
                    f"The mirror of {self.title} cannot be used: {failure}", remedy="Run `anykube cache prune`."
                ) from None
            finally:
                _remove_unfinished(mirror)


def locate(ref: str, progress: Progress) -> Found:
    repository = of_kubernetes(f"git:{ref}", progress)
    snapshot = repository.snapshot(ref)
    return builds.found(snapshot, f"Built from {ref} of {repository.title}, at commit {snapshot.stamp.commit[:12]}.")


def instead_of(selector: Version | Newest | Next | Ci, progress: Progress, *, unpublished: bool = False) -> Found:
    """The git revision of a version that could also be a download."""
    repository = of_kubernetes(f"Building {selector} from source", progress)
    if isinstance(selector, Ci):
        ref = what = _ref_of_ci(selector)
    else:
        ref = str(selector if isinstance(selector, Version) else _newest(selector, repository.versions(), repository))
        what = f"the tag {ref}"
    snapshot = repository.snapshot(ref)
    why = f"No source has a {'CI build' if isinstance(selector, Ci) else 'release'} for {selector}, so it is built"
    return builds.found(
        snapshot,
        f"{why if unpublished else 'Built'} from {what} of {repository.title}, at commit {snapshot.stamp.commit[:12]}.",
    )


def tagged_minors(span: Range, progress: Progress) -> list[Newest]:
    repository = of_kubernetes(f"Building {span} from source", progress)
    tags = repository.versions()
    first, last = (end.minor or _newest(end, tags, repository).minor for end in (span.first, span.last))
    released = {tag.minor for tag in tags if not tag.prerelease}
    minors = range(first, last + 1)
    if not released.intersection(minors):
        raise InputError(f"{repository.title} has no release tag for {span}", remedy="Pick another range.")
    if absent := [f"1.{minor}" for minor in minors if minor not in released]:
        progress.warn(f"{span} passes over what has no release tag: {', '.join(absent)}")
    return [Newest(minor) for minor in minors if minor in released]


def _newest(selector: Newest | Next, tags: list[Version], repository: Repository) -> Version:
    if isinstance(selector, Newest):
        tags = [tag for tag in tags if not tag.prerelease and selector.minor in (None, tag.minor)]
    if not tags:
        raise InputError(
            f"{repository.title} has no release tag for {selector}",
            remedy="Name a pre-release exactly, like v1.36.0-rc.1, or a branch, like git:master.",
        )
    return tags[-1]


def _ref_of_ci(selector: Ci) -> str:
    if not selector.version:
        return "HEAD" if selector.minor is None else f"release-1.{selector.minor}"
    if not re.fullmatch(r"[0-9a-f]{7,40}", selector.version.build):
        raise InputError(f"{selector} names no commit", remedy="A CI version ends in + and a commit.")
    return selector.version.build


def of_kubernetes(wanted: str, progress: Progress) -> Repository:
    """The repository that the user has named, or the default. `wanted` says what it is for, if there is none."""
    if not (url := options.git_repository()):
        raise InputError(
            f"{wanted} needs a git repository, and the default one counts as upstream",
            remedy="Add upstream to ANYKUBE_SOURCES, or name a repository in ANYKUBE_GIT_REPOSITORY.",
        )
    return Repository(url, progress)


def _remove_unfinished(mirror: Path) -> None:
    """Removes the locks and temporary files of a git that was killed or had no room. None of ours is running."""
    for pattern in ("*.lock", "refs/**/*.lock", "objects/*/tmp_*"):
        for stale in mirror.glob(pattern):
            stale.unlink(missing_ok=True)


def _settled(mirror: Path, ref: str) -> str | None:
    """The commit of a tag or a hash that the mirror has seen. These do not move, so the remote is not asked."""
    if _refs(mirror, f"refs/tags/{ref}") == [f"refs/tags/{ref}"]:
        return _commit(mirror, f"refs/tags/{ref}")
    seen = _refs(mirror, f"refs/anykube/commits/{ref}*") if _COMMIT.fullmatch(ref) else []
    return _commit(mirror, seen[0]) if len(seen) == 1 else None


def _refs(mirror: Path, pattern: str) -> list[str]:
    return git(mirror, "for-each-ref", "--format=%(refname)", pattern).split()


def _commit(mirror: Path, name: str) -> str | None:
    with suppress(Failure):
        return git(mirror, "rev-parse", "--verify", "--quiet", f"{name}^{{commit}}").strip()
    return None
