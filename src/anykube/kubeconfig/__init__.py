"""Making kubeconfigs, and adding them to the user's own without disturbing it."""

import base64
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from anykube.errors import InputError
from anykube.kubeconfig.document import CURRENT, Document
from anykube.kubeconfig.storage import candidates, discards, explained, locked, require_writable
from anykube.kubeconfig.text import dump

__all__ = ["build", "check", "dump", "merge", "remove"]


def build(name: str, *, server: str, ca: bytes, certificate: bytes, key: bytes) -> dict[str, Any]:
    """A kubeconfig whose cluster, user and context are all called `name`. Certificates and key are PEM."""
    ca_data, certificate_data, key_data = (base64.b64encode(pem).decode() for pem in (ca, certificate, key))
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": name, "cluster": {"server": server, "certificate-authority-data": ca_data}}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "users": [{"name": name, "user": {"client-certificate-data": certificate_data, "client-key-data": key_data}}],
        CURRENT: name,
    }


def check(explicit: Path | None = None) -> Path:
    """The file that `merge` would write, once it is known to parse and be writable. Changes nothing."""
    files = candidates(explicit)
    path = next((file for file in files if os.path.exists(file)), files[-1])  # noqa: PTH110 - never raises
    with explained(path):
        if not discards(path):
            Document(path)
            require_writable(path)
    return path


def merge(config: Mapping[str, Any], explicit: Path | None = None) -> Path:
    """Add a kubeconfig's entries to the user's, in place of any of the same name, and switch to its context."""
    path = check(explicit)
    if not discards(path):
        with explained(path), locked(path):
            Document(path).merge(config)
    return path


def remove(name: str, explicit: Path | None = None) -> list[Path]:
    """Take `name` out of every file in use, and return those that changed. One bad file does not spare the others."""
    changed, errors = [], []
    for path in candidates(explicit):
        try:
            with explained(path):
                # The lock is a file too, so look first: one that is not ours may be in a read-only folder.
                if path.is_file() and Document(path).mentions(name):
                    require_writable(path)
                    with locked(path):
                        Document(path).remove(name)
                    changed.append(path)
        except InputError as error:
            errors.append(error)
    if errors:
        raise errors[0]
    return changed
