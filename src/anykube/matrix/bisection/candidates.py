"""The search among minors, then releases, or among commits. Candidates are version selectors, oldest first."""

from collections.abc import Callable
from dataclasses import dataclass

from anykube import binaries
from anykube.binaries import selectors
from anykube.binaries.builder import repository
from anykube.binaries.selectors import Git, Newest, Origin
from anykube.errors import InputError
from anykube.matrix.bisection.search import Gap, narrow
from anykube.progress import Progress, Silent
from anykube.versions import Version

Test = Callable[[str], bool | None]
"""Whether a candidate behaves as the newer end does, or None if it cannot tell."""


@dataclass(frozen=True)
class Ends:
    """The two ends, as exact selectors."""

    good: str
    bad: str
    bad_is_newer: bool

    @property
    def gap(self) -> Gap[str]:
        return Gap(self.good, self.bad) if self.bad_is_newer else Gap(self.bad, self.good)

    @property
    def are_commits(self) -> bool:
        return self.good.startswith("git:")


def ends_of(good: str, bad: str, origin: Origin, progress: Progress) -> Ends:
    parsed = [selectors.parse(each) for each in (good, bad)]
    for selector in parsed:
        if not isinstance(selector, Git | Newest | Version):
            raise InputError(
                f"nothing is known to lie between {selector} and another version", remedy="Give a release, or git:REF."
            )

    def release(selector: object) -> Version:
        return binaries.locate(str(selector), progress, origin=origin).version.without_build

    if any(isinstance(each, Git) for each in parsed):
        history = repository.of_kubernetes("Bisecting commits", progress)
        first, second = (history.commit(each.ref if isinstance(each, Git) else str(release(each))) for each in parsed)
        ends = Ends(f"git:{first}", f"git:{second}", bad_is_newer=history.merge_base(first, second) != second)
    else:
        older, newer = map(release, parsed)
        ends = Ends(str(older), str(newer), bad_is_newer=older < newer)
    if ends.good == ends.bad:
        raise InputError(f"--good and --bad are both {ends.good}")
    return ends


def among_releases(gap: Gap[str], test: Test, origin: Origin, skip: Callable[[str, str], None]) -> Gap[str]:
    """First the minor, by its newest release, and then the release in it."""
    older, newer = Version.parse(gap.before), Version.parse(gap.after)

    def located(selector: str) -> str | None:
        try:
            return str(binaries.locate(selector, Silent(), origin=origin).version.without_build)
        except InputError as error:
            skip(selector, error.message)
            return None

    # Looked up first, so that each halving is of those that can be had.
    minors = {f"1.{minor}": located(f"1.{minor}") for minor in range(older.minor + 1, newer.minor)}
    gap = narrow(gap, [*filter(None, minors.values())], test)
    # The change may also have been backported to the older end's own minor.
    is_beside = gap.before == str(older) and older.minor != newer.minor
    if is_beside and (last := located(older.series)) and older < Version.parse(last):
        gap = narrow(gap, [last], test)
    before, after = Version.parse(gap.before), Version.parse(gap.after)
    untried = [exact or name for name, exact in minors.items() if before.minor < int(name[2:]) < after.minor]

    is_new_minor = before.minor != after.minor
    patches = [str(each) for patch in range(after.patch) if before < (each := Version(after.minor, patch))]
    # Nearly every change comes with a minor's first release.
    found = narrow(gap, patches, lambda exact: test(exact) if located(exact) else None, likely_first=is_new_minor)
    return Gap(found.before, found.after, (*(untried if found.before == gap.before else ()), *found.untried))


def among_commits(gap: Gap[str], test: Test, progress: Progress) -> Gap[str]:
    """First along the branch, where a merge stands for a whole pull request, and then among that one's commits."""
    history = repository.of_kubernetes("Bisecting commits", progress)
    while between := history.between(*(each.removeprefix("git:") for each in (gap.before, gap.after))):
        before, gap = gap, narrow(gap, [f"git:{commit}" for commit in between], test)
        if gap.untried or gap == before:
            break
        parent, merge = (each.removeprefix("git:") for each in (gap.before, gap.after))
        if not history.is_merge_onto(parent, merge):
            break
        # A pull request's commits can be judged only if the commit that it began from is like the merge's parent.
        if (fork := history.merge_base(parent, f"{merge}^2")) != parent and test(f"git:{fork}") is not False:
            break
    return gap
