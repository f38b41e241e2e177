"""Labels and taints, with the rules that Kubernetes has for their names, and in the forms that kubectl takes."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from anykube.errors import InputError

_WORD = r"[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?"
_DNS_LABEL = r"[a-z0-9]([a-z0-9-]*[a-z0-9])?"
_KEY = rf"((?=[^/]{{1,253}}/){_DNS_LABEL}(\.{_DNS_LABEL})*/)?{_WORD}"
_RULE = "at most 63 letters, digits, '-', '_' and '.', with a letter or digit at each end"
_EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")


@dataclass(frozen=True)
class Taint:
    key: str
    value: str
    effect: str

    def __str__(self) -> str:
        return f"{self.key}{f'={self.value}' if self.value else ''}:{self.effect}"

    def manifest(self) -> dict[str, str]:
        return {"key": self.key, **({"value": self.value} if self.value else {}), "effect": self.effect}


def check_key(key: str, what: str = "label") -> None:
    _require_text(key)
    if not re.fullmatch(_KEY, key):
        raise InputError(f"a {what}'s name has {_RULE}, after an optional domain and '/', unlike {key[:100]!r}")


def check_value(value: str, what: str = "label") -> None:
    _require_text(value)
    if value and not re.fullmatch(_WORD, value):
        raise InputError(f"a {what}'s value has {_RULE}, unlike {value[:100]!r}")


def check_labels(labels: dict[str, str]) -> None:
    for key, value in labels.items():
        check_key(key)
        check_value(value)


def parse_pairs(texts: Iterable[str], what: str) -> dict[str, str]:
    """The names and values of texts like `NAME=VALUE`."""
    pairs: dict[str, str] = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not equals:
            raise InputError(f"{text[:100]!r} is not a {what}", remedy="Write NAME=VALUE.")
        if pairs.setdefault(name, value) != value:
            raise InputError(f"the {what} {name[:100]} is given twice")
    return pairs


def parse_taints(texts: Iterable[str]) -> tuple[Taint, ...]:
    taints: dict[tuple[str, str], Taint] = {}
    for text in [texts] if isinstance(texts, str) else texts:
        _require_text(text)
        pair, _, effect = text.rpartition(":")
        key, _, value = pair.partition("=")
        if not pair or effect not in _EFFECTS:
            remedy = f"Write KEY=VALUE:EFFECT or KEY:EFFECT, where EFFECT is one of {', '.join(_EFFECTS)}."
            raise InputError(f"{text[:100]!r} is not a taint", remedy=remedy)
        check_key(key, "taint")
        check_value(value, "taint")
        if key in ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"):
            raise InputError(f"the taint {key} is the node controller's", remedy="To get it, stop the node.")
        if taints.setdefault((key, effect), taint := Taint(key, value, effect)) != taint:
            raise InputError(f"the taint {key}:{effect} is given twice")
    return tuple(taints.values())


def _require_text(value: object) -> None:
    if not isinstance(value, str):
        raise InputError(f"{value!r} is not text", remedy="Put it in quotes.")
