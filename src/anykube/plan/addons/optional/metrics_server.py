"""metrics-server, under the names that its own manifests use. It verifies the kubelets' certificates.

For simulated nodes, its pod has a second kwok, which only reads. That asks nobody who they are, so it listens on the
pod's loopback.
"""

from collections.abc import Sequence
from dataclasses import replace

from anykube.plan import rbac, simulated, workloads
from anykube.plan.addons import kwok
from anykube.plan.context import Context
from anykube.plan.model import Addon, KubectlProbe, Manifest, ProgramImage, Readiness, TlsSecret, as_arguments
from anykube.plan.workloads import NAMESPACE

SUMMARY = "The resource metrics API, for HorizontalPodAutoscalers and `kubectl top`"
OLDEST = 19
NEEDS = ()

_NAME = "metrics-server"
_IMAGE = "anykube.local/metrics-server:1"
_LABELS = {"k8s-app": _NAME}
_METADATA = {"name": _NAME, "namespace": NAMESPACE, "labels": _LABELS}
_PORT = 10250
_READ = ["get", "list", "watch"]
_CONFINED = {"runAsUser": 1000, "readOnlyRootFilesystem": True, "allowPrivilegeEscalation": False}
_KWOK_IMAGE = "anykube.local/kwok:1"
_KWOK_FILES = f"{_NAME}-kwok"
_DEFAULT_USAGE = {"cpu": "1m", "memory": "1Mi"}


def plan(first: Context, _nodes: Sequence[Context]) -> Addon:
    deployment = {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": _METADATA,
        "spec": {
            "selector": {"matchLabels": _LABELS},
            "template": {"metadata": {"labels": _LABELS}, "spec": _pod(first)},
        },
    }
    # kubectl first asks discovery, which lags behind the API itself.
    has_metrics = KubectlProbe("the metrics of each node", ("top", "node", "{node}"))
    addon = Addon(
        objects=(*_rights(), deployment, *_registration()),
        packages=(_NAME,),
        images=(ProgramImage(_IMAGE, f"/{_NAME}", package=_NAME),),
        roles=("control-plane",),
        readiness=Readiness(
            _NAME, deployment, (has_metrics,), lag=2 * simulated.scale_of(first.cluster).metrics_seconds
        ),
    )
    if not first.cluster.pools:
        return addon
    metadata = {**_METADATA, "name": _KWOK_FILES}
    config_map = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"kwok.yaml": _kwok_config()}}
    return replace(
        addon,
        objects=(config_map, *addon.objects),
        secrets=(TlsSecret(_KWOK_FILES, NAMESPACE, simulated.METRICS_HOST, is_trusted=True),),
        images=(*addon.images, ProgramImage(_KWOK_IMAGE, f"/{kwok.NAME}", package=kwok.NAME)),
    )


def _pod(context: Context) -> Manifest:
    period = simulated.scale_of(context.cluster).metrics_seconds
    container = {
        "name": _NAME,
        "image": _IMAGE,
        "args": [
            "--cert-dir=/tmp",
            f"--secure-port={_PORT}",
            "--kubelet-certificate-authority=/var/run/secrets/kubernetes.io/serviceaccount/ca.crt",
            f"--kubelet-preferred-address-types={'InternalDNS,' if context.cluster.pools else ''}InternalIP",
            "--kubelet-use-node-status-port",
            # It has no figures until it has scraped twice, and allows no period below 10 s.
            f"--metric-resolution={period}s",
            f"--kubelet-request-timeout={period * 9 // 10}s",
        ],
        "ports": [{"name": "https", "containerPort": _PORT}],
        "readinessProbe": {
            "httpGet": {"path": "/readyz", "port": "https", "scheme": "HTTPS"},
            "periodSeconds": 1,
            # A busy machine must not take the API away from a test.
            "timeoutSeconds": 5,
            "failureThreshold": 30,
        },
        "securityContext": _CONFINED,
        "volumeMounts": [{"name": "tmp", "mountPath": "/tmp"}],
    }
    pod = {
        "serviceAccountName": _NAME,
        "priorityClassName": "system-cluster-critical",
        **workloads.on_control_plane(context),
        "containers": [container],
        "volumes": [{"name": "tmp", "emptyDir": {}}],
    }
    return _with_kwok(pod) if context.cluster.pools else pod


def _with_kwok(pod: Manifest) -> Manifest:
    flags = {
        "config": "/etc/kwok/kwok.yaml",
        "manage-nodes-with-label-selector": kwok.SELECTOR,
        "server-address": f"127.0.0.1:{simulated.METRICS_PORT}",
        "tls-cert-file": "/etc/kwok/tls.crt",
        "tls-private-key-file": "/etc/kwok/tls.key",
        "v": "ERROR",
    }
    container = {
        "name": kwok.NAME,
        "image": _KWOK_IMAGE,
        "args": list(as_arguments(flags)),
        "securityContext": _CONFINED,
        "volumeMounts": [{"name": kwok.NAME, "mountPath": "/etc/kwok"}],
    }
    files = {"sources": [{"configMap": {"name": _KWOK_FILES}}, {"secret": {"name": _KWOK_FILES}}]}
    return pod | {
        "hostAliases": [{"ip": "127.0.0.1", "hostnames": [simulated.METRICS_HOST]}],
        "containers": [*pod["containers"], container],
        "volumes": [*pod["volumes"], {"name": kwok.NAME, "projected": files}],
    }


def _kwok_config() -> str:
    def usage(resource: str) -> Manifest:
        key, annotations = f'"kwok.x-k8s.io/usage-{resource}"', "pod.metadata.annotations"
        amount = f'{key} in {annotations} ? {annotations}[{key}] : "{_DEFAULT_USAGE[resource]}"'
        # kwok asks for each container.
        return {"expression": f"Quantity({amount}) / size(pod.spec.containers)"}

    def metric(name: str, kind: str, value: str) -> Manifest:
        dimension = name.partition("_")[0]
        names = {"container": "container.name", "pod": "pod.metadata.name", "namespace": "pod.metadata.namespace"}
        labels = [{"name": name, "value": value} for name, value in names.items()] if dimension == "container" else []
        return {"name": name, "kind": kind, "dimension": dimension, "labels": labels, "value": value}

    metrics = [
        metric("container_cpu_usage_seconds_total", "counter", 'pod.CumulativeUsage("cpu", container.name)'),
        metric("container_memory_working_set_bytes", "gauge", 'pod.Usage("memory", container.name)'),
        # metrics-server passes over a node that uses nothing.
        metric("node_cpu_usage_seconds_total", "counter", 'node.CumulativeUsage("cpu") + node.SinceSecond() / 1000.0'),
        metric("node_memory_working_set_bytes", "gauge", 'node.Usage("memory") + 1048576.0'),
    ]
    return kwok.config(
        # It follows only the kinds that have a stage.
        *(kwok.stage(kind, f"no-{kind.lower()}", "false", {"delete": False}) for kind in ("Node", "Pod")),
        kwok.document(
            "ClusterResourceUsage", "annotated", {"usages": [{"usage": {r: usage(r) for r in _DEFAULT_USAGE}}]}
        ),
        kwok.document("Metric", "resources", {"path": simulated.metrics_path("{nodeName}"), "metrics": metrics}),
    )


def _rights() -> list[Manifest]:
    scraping = [
        {"apiGroups": [""], "resources": ["nodes/metrics"], "verbs": ["get"]},
        {"apiGroups": [""], "resources": ["pods", "nodes"], "verbs": _READ},
    ]
    reading = {"apiGroups": ["metrics.k8s.io"], "resources": ["pods", "nodes"], "verbs": _READ}
    viewers = {f"{rbac.GROUP}/aggregate-to-{role}": "true" for role in ("view", "edit", "admin")}
    own = rbac.account(_NAME)
    return [
        *workloads.account(_NAME, f"system:{_NAME}", scraping),
        rbac.cluster_binding(f"{_NAME}:system:auth-delegator", "system:auth-delegator", own),
        rbac.binding(f"{_NAME}-auth-reader", NAMESPACE, "extension-apiserver-authentication-reader", own),
        rbac.cluster_role("system:aggregated-metrics-reader", reading, labels=viewers),
    ]


def _registration() -> list[Manifest]:
    return [
        {
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": _METADATA,
            "spec": {
                "selector": _LABELS,
                "ports": [{"name": "https", "port": 443, "protocol": "TCP", "targetPort": "https"}],
            },
        },
        {
            "apiVersion": "apiregistration.k8s.io/v1",
            "kind": "APIService",
            "metadata": {"name": "v1beta1.metrics.k8s.io", "labels": _LABELS},
            "spec": {
                "group": "metrics.k8s.io",
                "version": "v1beta1",
                "groupPriorityMinimum": 100,
                "versionPriority": 100,
                "service": {"name": _NAME, "namespace": NAMESPACE},
                # It signs its own serving certificate, as it does wherever its own manifests install it.
                "insecureSkipTLSVerify": True,
            },
        },
    ]
