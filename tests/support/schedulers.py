"""A real kube-scheduler as a cluster's second scheduler, and a webhook and an extender to go with it."""

import base64
import json
import subprocess
from contextlib import chdir, contextmanager
from pathlib import Path

from anykube import binaries, kubeconfig
from anykube.binaries.supply import provide_only
from anykube.cluster.credentials import Keys
from anykube.pki import KeyPair
from anykube.plan.network import API_PORT, url
from anykube.progress import Progress
from anykube.versions import Version
from support.clusters import apply, eventually, manifest, pod, running, wait_ready

NAME = "second"


def program(minor):
    package = provide_only(["kubernetes"], binaries.resolve(minor, Progress()), Progress())["kubernetes"]
    return package.root / "bin/kube-scheduler"


def arguments(minor, folder, kubeconfig_path):
    config = {
        "apiVersion": f"kubescheduler.config.k8s.io/{'v1beta3' if minor == '1.24' else 'v1'}",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": str(kubeconfig_path)},
        "leaderElection": {"leaderElect": False},
        "profiles": [{"schedulerName": NAME}],
    }
    (folder / "scheduler.json").write_text(json.dumps(config))
    return [program(minor), f"--config={folder / 'scheduler.json'}", "--secure-port=0"]


def kubeconfig_of(cluster, user, path, *, bridged=True, groups=()):
    """It works `--inside` only, unless it is `bridged`."""
    state = cluster._state
    authority = Keys(state.directory.keys).authority()
    pair = authority.issue(user, groups=groups)
    direct = url(cluster.nodes[0].address, API_PORT)
    server = state.api_url if bridged else direct
    config = kubeconfig.build(user, server=server, ca=authority.public, certificate=pair.public, key=pair.private)
    path.write_text(kubeconfig.dump(config))
    return path


@contextmanager
def second_scheduler(cluster, minor, folder, *, bridged):
    """Yields a function that reads its log."""
    identity = kubeconfig_of(cluster, "system:kube-scheduler", folder / "scheduler.conf", bridged=bridged)
    inside = ["anykube", "exec", "-n", cluster.name, "--inside", "--"]
    log = folder / f"scheduler-{bridged}.log"
    with (
        log.open("w") as file,
        running(*inside, *arguments(minor, folder, identity), stdin=subprocess.DEVNULL, stderr=file),
    ):
        yield log.read_text


def run_webhook(cluster, directory):
    """Runs support/webhook behind the Service `webhook`, and sends it the pods that are labelled `app=load`."""
    authority = KeyPair.authority("webhook")
    pair = authority.issue("webhook", hosts=["webhook.default.svc"])
    (directory / "crt").write_bytes(pair.public)
    (directory / "key").write_bytes(pair.private)
    with chdir(Path(__file__).with_name("webhook")):
        image = cluster.load_go(
            ".", tag="webhook:dev", files={f"/tls/{name}": directory / name for name in ("crt", "key")}
        )
    ports = [{"name": "https", "port": 443, "targetPort": 8443}, {"name": "http", "port": 80, "targetPort": 8080}]
    service = {"name": "webhook", "namespace": "default", "path": "/admit"}
    webhook = {
        "name": "label.example.test",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "objectSelector": {"matchLabels": {"app": "load"}},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}],
        "clientConfig": {"service": service, "caBundle": base64.b64encode(authority.public).decode()},
    }
    apply(
        cluster,
        pod("webhook", container={"image": image}),
        manifest("Service", "webhook", spec={"selector": {"app": "webhook"}, "ports": ports}),
        manifest("MutatingWebhookConfiguration", "label", "admissionregistration.k8s.io/v1", webhooks=[webhook]),
    )
    trial = [
        "run",
        "trial",
        "--image=none",
        "--labels=app=load",
        "--dry-run=server",
        "-ojsonpath={.metadata.labels.admitted}",
    ]
    eventually(lambda: cluster.kubectl(*trial) == "yes")


def run_in_a_pod(cluster, name, directory, **settings):
    """Runs the cluster's own kube-scheduler a second time, in a pod and under another name."""
    minor = Version.parse(cluster.kubernetes).minor
    config = {
        "apiVersion": f"kubescheduler.config.k8s.io/{'v1beta2' if minor < 25 else 'v1'}",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"qps": 5000, "burst": 5000},
        "leaderElection": {"leaderElect": False},
        "profiles": [{"schedulerName": name}],
        **settings,
    }
    (directory / f"{name}.json").write_text(json.dumps(config))
    image = cluster.load_binary(
        program(f"1.{minor}"), tag=f"{name}:dev", files={"/config.json": directory / f"{name}.json"}
    )
    cluster.kubectl("create", "serviceaccount", name)
    cluster.kubectl(
        "create", "clusterrolebinding", name, "--clusterrole=cluster-admin", f"--serviceaccount=default:{name}"
    )
    container = {"image": image, "args": ["--config=/config.json", "--secure-port=0"]}
    eventually(lambda: apply(cluster, pod(f"{name}-scheduler", container=container, serviceAccountName=name)) is None)
    wait_ready(cluster, f"{name}-scheduler")
