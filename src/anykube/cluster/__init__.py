"""Making, changing and using clusters.

Other packages use what this module offers, and of the modules below it only `standby`, `cell`, `enclosing`,
`environment` and `network_policy`. Each name is imported on first use, so a quick command loads only what it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from anykube.settings import require_linux

if TYPE_CHECKING:
    from anykube.cluster.bare import BareServer as BareServer
    from anykube.cluster.bulk import Bulk as Bulk
    from anykube.cluster.bulk import Call as Call
    from anykube.cluster.bulk import Metadata as Metadata
    from anykube.cluster.bulk import Refused as Refused
    from anykube.cluster.client import Api as Api
    from anykube.cluster.client import NotYet as NotYet
    from anykube.cluster.cluster import Cluster as Cluster
    from anykube.cluster.cluster import Node as Node
    from anykube.cluster.create import create_cluster as create_cluster
    from anykube.cluster.create import create_from_snapshot as create_from_snapshot
    from anykube.cluster.create import fetch_packages as fetch_packages
    from anykube.cluster.create import reserve as reserve
    from anykube.cluster.delete import delete_abandoned as delete_abandoned
    from anykube.cluster.delete import delete_named as delete_named
    from anykube.cluster.envtest import provide_assets as provide_assets
    from anykube.cluster.exec import Job as Job
    from anykube.cluster.exec import Starter as Starter
    from anykube.cluster.exec import capture as capture
    from anykube.cluster.exec import local as local
    from anykube.cluster.exec import require_program as require_program
    from anykube.cluster.managed import ManagedCluster as ManagedCluster
    from anykube.cluster.prepare import Pinned as Pinned
    from anykube.cluster.prepare import Prepared as Prepared
    from anykube.cluster.prepare import pin_as_saved as pin_as_saved
    from anykube.cluster.prepare import pin_versions as pin_versions
    from anykube.cluster.prepare import prepare_cluster as prepare_cluster
    from anykube.cluster.snapshots.store import Snapshot as Snapshot
    from anykube.cluster.snapshots.store import StoredSnapshot as StoredSnapshot
    from anykube.cluster.snapshots.store import delete_snapshot as delete_snapshot
    from anykube.cluster.state import new_id as new_id
    from anykube.cluster.trial import diagnose as diagnose
else:
    _OFFERED = {
        "bare": ("BareServer",),
        "bulk": ("Bulk", "Call", "Metadata", "Refused"),
        "client": ("Api", "NotYet"),
        "cluster": ("Cluster", "Node"),
        "create": ("create_cluster", "create_from_snapshot", "fetch_packages", "reserve"),
        "delete": ("delete_abandoned", "delete_named"),
        "envtest": ("provide_assets",),
        "exec": ("Job", "Starter", "capture", "local", "require_program"),
        "managed": ("ManagedCluster",),
        "prepare": ("Pinned", "Prepared", "pin_as_saved", "pin_versions", "prepare_cluster"),
        "snapshots.store": ("Snapshot", "StoredSnapshot", "delete_snapshot"),
        "state": ("new_id",),
        "trial": ("diagnose",),
    }

    def __getattr__(name):
        for module, names in _OFFERED.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


require_linux()
