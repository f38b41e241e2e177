"""What an add-on needs that a pure plan cannot spell out: the CRDs in a package, and Secrets with new keys.

Each is made only if the cluster lacks it, and is never changed. So one that the user has made stays theirs.
"""

import base64
from collections.abc import Callable, Iterator
from functools import partial
from http import HTTPStatus
from pathlib import Path

from anykube.binaries.packages import MANIFESTS
from anykube.cluster.client import Api, NotYet, name_of
from anykube.cluster.credentials import Keys
from anykube.cluster.record import PackageUsed
from anykube.cluster.state import ClusterState
from anykube.cluster.wait import Waiter
from anykube.errors import InputError
from anykube.plan.model import Addon, Manifest, TlsSecret


def provide(
    cluster: ClusterState, api: Api, waiter: Waiter, addon: Addon, note: Callable[[Manifest], None] = lambda _: None
) -> None:
    """Make those that the cluster lacks. `note` is told of each beforehand."""
    record = cluster.record
    crds = list(_crds_in(record.own_packages[addon.crds])) if addon.crds else []
    missing: list[Manifest] = []

    def look_for(manifest: Manifest) -> None:
        if not (found := api.find(manifest)):
            missing.append(manifest)
        elif addon.crds and manifest in crds:
            _require_served(manifest, found, f"{addon.crds} {record.own_packages[addon.crds].version}")

    # All are looked at first, so that a refusal leaves nothing behind.
    for manifest in (*crds, *(_with_new_key(secret, cluster) for secret in addon.secrets)):
        waiter.until(f"the {name_of(manifest)}", partial(look_for, manifest))
    for manifest in missing:
        waiter.until(f"the {name_of(manifest)}", partial(note, manifest))
        waiter.until(f"the {name_of(manifest)}", partial(_create, api, manifest))
    for crd in crds:
        waiter.until(f"the {name_of(crd)}", partial(_is_established, api, crd))


def _crds_in(package: PackageUsed) -> Iterator[Manifest]:
    from anykube import goyaml

    for file in sorted(Path(package.root, MANIFESTS).glob("*.yaml")):
        yield from (each for each in goyaml.load_all(file.read_bytes()) if each)


def _require_served(ours: Manifest, theirs: Manifest, release: str) -> None:
    """Refuse a CRD that lacks the version which ours stores, since the add-on would wait for that for ever."""
    needed = next(version["name"] for version in ours["spec"]["versions"] if version["storage"])
    if needed not in (version["name"] for version in theirs["spec"]["versions"] if version["served"]):
        raise InputError(
            f"the cluster has its own {name_of(ours)}, which does not serve {needed} as the add-on needs",
            remedy=f"Replace it with that of {release}, or delete it, and then add the add-on again.",
        )


def _with_new_key(secret: TlsSecret, cluster: ClusterState) -> Manifest:
    from anykube.pki import KeyPair

    signer = Keys(cluster.directory.keys).authority() if secret.is_trusted else KeyPair.authority(secret.name)
    # A client's certificate from the cluster's CA would be a credential.
    pair = signer.issue(secret.host, hosts=[secret.host], is_client=False)
    files = {"tls.crt": pair.public, "tls.key": pair.private}
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": secret.name, "namespace": secret.namespace},
        "type": "kubernetes.io/tls",
        "data": {name: base64.b64encode(content).decode() for name, content in files.items()},
    }


def _create(api: Api, manifest: Manifest) -> None:
    api.request("POST", api.path_of(manifest).rpartition("/")[0], json=manifest, tolerate=HTTPStatus.CONFLICT)


def _is_established(api: Api, crd: Manifest) -> None:
    conditions = api.get(api.path_of(crd))["status"].get("conditions") or []
    if not any(each["type"] == "Established" and each["status"] == "True" for each in conditions):
        raise NotYet(f"it is not established: {'; '.join(each.get('message', '') for each in conditions)}")
