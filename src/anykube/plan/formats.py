"""Configuration as the text that components, and people, read."""

import io
from typing import Any


def as_yaml(document: dict[str, Any]) -> str:
    from ruamel.yaml import YAML

    yaml = YAML(typ="rt", pure=True)
    yaml.width = 4096
    yaml.representer.ignore_aliases = lambda _: True
    yaml.representer.add_representer(str, _text)
    text = io.StringIO()
    yaml.dump(document, text)
    return text.getvalue()


def _text(representer: Any, text: str) -> Any:
    # Kubernetes reads YAML 1.1, in which these words are booleans.
    ambiguous = text.lower() in ("y", "n", "yes", "no", "on", "off")
    style = "|" if "\n" in text else '"' if ambiguous else None
    return representer.represent_scalar("tag:yaml.org,2002:str", text, style=style)
