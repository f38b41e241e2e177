"""Narrowing a change down between two candidates, with as few trials as halving allows."""

from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, TypeVar

T = TypeVar("T")


class Gap(NamedTuple, Generic[T]):
    """Where a change lies: after `before`, and at `after` or at one of those between that could not be tried."""

    before: T
    after: T
    untried: tuple[T, ...] = ()


def narrow(
    gap: Gap[T], between: Sequence[T], has_changed: Callable[[T], bool | None], *, likely_first: bool = False
) -> Gap[T]:
    """`between` is in order, and `has_changed` gives None for a candidate that cannot tell.

    With `likely_first`, the first that can tell is tried before any halving.
    """
    every = [gap.before, *between, gap.after]
    low, high, skipped = 0, len(every) - 1, set[int]()
    while open_places := [place for place in range(low + 1, high) if place not in skipped]:
        place = open_places[0 if likely_first else len(open_places) // 2]
        if (verdict := has_changed(every[place])) is None:
            skipped.add(place)
        else:
            low, high, likely_first = (low, place, False) if verdict else (place, high, False)
    return Gap(every[low], every[high], tuple(every[low + 1 : high]))
