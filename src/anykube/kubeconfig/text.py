"""Kubeconfig entries as YAML in kubectl's style, without the cost of importing a YAML library."""

import json
import re
import textwrap
from collections.abc import Mapping
from typing import Any

# kubectl reads YAML 1.1, in which `no` and `on` are not text.
_NEEDS_NO_QUOTES = re.compile(r"(?!(y|n|yes|no|on|off|true|false|null)$)[a-z][\w.:/+=-]*(?<!:)", re.I | re.ASCII)


def dump(config: Mapping[str, Any]) -> str:
    return "".join(f"{scalar(key)}:{_after_colon(value)}" for key, value in config.items())


def scalar(value: object) -> str:
    plain = isinstance(value, str) and _NEEDS_NO_QUOTES.fullmatch(value)
    return str(value) if plain else json.dumps(value, ensure_ascii=False)


def _after_colon(value: object) -> str:
    if value and isinstance(value, dict):
        return "\n" + textwrap.indent(dump(value), "  ")
    if value and isinstance(value, list):
        return "\n" + "".join(map(list_item, value))
    return f" {scalar(value)}\n"


def list_item(value: object) -> str:
    return "-" + textwrap.indent(dump(value), "  ")[1:] if isinstance(value, dict) else f"- {scalar(value)}\n"
