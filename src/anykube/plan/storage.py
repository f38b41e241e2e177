"""The default StorageClass. The controller manager makes its volumes in a folder that all nodes share."""

from anykube.plan.model import Manifest

VOLUMES = "/tmp/hostpath_pv"
"""Kubernetes' host-path provisioner fixes this path."""

STORAGE_CLASS: Manifest = {
    "apiVersion": "storage.k8s.io/v1",
    "kind": "StorageClass",
    "metadata": {"name": "standard", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}},
    "provisioner": "kubernetes.io/host-path",
    "volumeBindingMode": "WaitForFirstConsumer",
}
