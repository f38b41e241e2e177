"""What patches do to a plan."""

import json
import re
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from anykube import InputError, Progress, goyaml
from anykube.cluster.prepare import plan_here
from anykube.config.loader import load_cluster
from anykube.plan.containerd import uses_only_overlayfs
from anykube.plan.host import Host
from anykube.plan.patching.patcher import merge
from anykube.plan.planner import review

CRI = 'plugins."io.containerd.grpc.v1.cri"'


def spec_of(**config):
    return load_cluster(config, Progress(), default_name="p")


def planned(minor=34, **config):
    return plan_here(spec_of(**config).with_version(f"v1.{minor}.0"), Host(millicores=4000, memory=2**33), {})


def component(plan, name, node=0):
    return next(each for each in plan.nodes[node].components if each.name == name)


def kubeadm(kind, version=None, **fields):
    return json.dumps({"kind": kind, **({"apiVersion": f"kubeadm.k8s.io/{version}"} if version else {}), **fields})


def cluster_patch(**fields):
    return kubeadm("ClusterConfiguration", **fields)


def volume_at_conf(source):
    return {"extraVolumes": [{"name": "conf", "hostPath": source, "mountPath": "/conf"}]}


@pytest.mark.parametrize(("minor", "version"), [(18, "v1beta2"), (22, "v1beta2"), (23, "v1beta3"), (36, "v1beta4")])
def test_of_twin_patches_the_versions_own_applies(minor, version):
    flags = {"v1beta2": {"v": "v1beta2"}, "v1beta3": {"v": "v1beta3"}, "v1beta4": [{"name": "v", "value": "v1beta4"}]}
    twins = [kubeadm("ClusterConfiguration", each, scheduler={"extraArgs": flags[each]}) for each in flags]
    unversioned = kubeadm("ClusterConfiguration", apiServer={"extraArgs": {"authorization-mode": "RBAC"}})
    plan = planned(minor, kubeadmConfigPatches=[*twins, unversioned])
    assert f"--v={version}" in component(plan, "kube-scheduler").arguments
    modes = [each for each in component(plan, "kube-apiserver").arguments if "authorization-mode" in each]
    assert modes == ["--authorization-mode=RBAC"]
    assert len(plan.warnings) == 2


def test_a_patched_flag_replaces_what_the_config_generated():
    labels = kubeadm("JoinConfiguration", nodeRegistration={"kubeletExtraArgs": {"node-labels": "zone=b"}})
    gates = kubeadm("ClusterConfiguration", scheduler={"extraArgs": {"feature-gates": None}})
    nodes = [{"role": "control-plane"}, {"role": "worker", "labels": {"a": "1"}, "kubeadmConfigPatches": [labels]}]
    plan = planned(nodes=nodes, featureGates={"A": True}, kubeadmConfigPatches=[gates])
    assert plan.nodes[1].labels == {"zone": "b"}
    assert "--feature-gates=A=true" in component(plan, "kube-apiserver").arguments
    assert "--feature-gates=A=true" not in component(plan, "kube-scheduler").arguments


def test_the_first_control_planes_kubelet_patch_reaches_all_and_its_taints_can_go():
    patches = [
        kubeadm("KubeletConfiguration", maxPods=7),
        kubeadm("InitConfiguration", nodeRegistration={"taints": []}),
    ]
    plan = planned(nodes=[{"role": "control-plane", "kubeadmConfigPatches": patches}, {"role": "worker"}])
    for node in (0, 1):
        config = component(plan, "kubelet", node).files["/var/lib/kubelet/config.yaml"]
        assert "maxPods: 7" in config
        assert "Taints" not in config


@pytest.mark.parametrize(
    ("config", "warning"),
    [
        ({"kubeadmConfigPatches": [kubeadm("JoinConfiguration", skipPhases=[])]}, "matches nothing"),
        ({"kubeadmConfigPatches": [kubeadm("KubeletConfig", maxPods=1)]}, "KubeletConfig patch matches nothing"),
        ({"kubeadmConfigPatches": [kubeadm("KubeletConfiguration", cgroupDriver="systemd")]}, "cgroupDriver has no"),
        (
            {"kubeadmConfigPatches": [kubeadm("KubeProxyConfiguration", conntrack={"maxPerCore": 9})]},
            "maxPerCore has no",
        ),
        ({"kubeadmConfigPatches": [kubeadm("ClusterConfiguration", apiserver={"x": 1})]}, "apiserver.x has no"),
        (
            {"kubeadmConfigPatches": [kubeadm("InitConfiguration", nodeRegistration={"name": "n"})]},
            "nodeRegistration.name",
        ),
        (
            {"kubeadmConfigPatches": [cluster_patch(controllerManager={"extraArgs": {"node-cidr-mask-size": 22}})]},
            "mask-size",
        ),
        (
            {
                "kubeadmConfigPatches": [kubeadm("KubeletConfiguration", systemReserved={"cpu": "100m"})],
                "nodes": [{"role": "control-plane", "resources": {"cpu": 1}}],
            },
            "systemReserved.cpu has no",
        ),
        ({"containerdConfigPatches": ["version = 4"]}, "matches nothing"),
        (
            {"containerdConfigPatches": [f"[{CRI}.containerd.runtimes.runc.options]\nSystemdCgroup = true"]},
            "SystemdCgroup",
        ),
    ],
)
def test_what_has_no_effect_is_named_by_plan_and_check_alike(config, warning):
    (seen,) = planned(**config).warnings
    assert warning in seen
    assert review(spec_of(**config)) == [seen]


def test_containerd_patches_of_both_sorts():
    tls = f'[{CRI}.registry.configs."own.example".tls]\ninsecure_skip_verify = true'
    mirror = f'[{CRI}.registry.mirrors."docker.io"]\nendpoint = ["https://own.example"]'
    operation = json.dumps([{"op": "add", "path": "/oom_score", "value": 5}])
    plan = planned(containerdConfigPatches=[tls, mirror], containerdConfigPatchesJSON6902=[operation])
    files = {path: text for path, text in component(plan, "containerd").files.items() if path.endswith(".toml")}
    config = tomllib.loads(files["/etc/containerd/config.toml"])
    assert config["oom_score"] == 5
    assert "mirrors" not in config["plugins"]["io.containerd.grpc.v1.cri"]["registry"]
    assert tomllib.loads(files["/etc/containerd/certs.d/docker.io/hosts.toml"])["host"]["https://own.example"][
        "skip_verify"
    ]


@pytest.mark.parametrize("placement", ["processes", "pods"])
def test_a_patch_folder(tmp_path, placement):
    (tmp_path / "etcd+json.yaml").write_text("- {op: add, path: /spec/containers/0/command/-, value: --log-level=warn}")
    (tmp_path / "kube-scheduler.yaml").write_text("spec: {containers: [{name: kube-scheduler, workingDir: /tmp}]}")
    (tmp_path / "corednsdeployment.yaml").write_text("metadata: {annotations: {since: 2024-01-02}}")
    patch = kubeadm("InitConfiguration", patches={"directory": "/patches"})
    node = {"role": "control-plane", "extraMounts": [{"hostPath": str(tmp_path), "containerPath": "/patches"}]}
    plan = planned(nodes=[node], kubeadmConfigPatches=[patch], controlPlane=placement)
    assert not plan.fast_start.early_objects
    assert '{"since": "2024-01-02"}' in json.dumps(plan.objects)
    assert not any("election" in argument for argument in component(plan, "etcd").arguments)
    if placement == "processes":
        assert component(plan, "etcd").arguments[-1] == "--log-level=warn"
        assert ["kube-scheduler's pod" in warning for warning in plan.warnings] == [True]
    else:
        text = component(plan, "kube-scheduler").files["/etc/kubernetes/manifests/kube-scheduler.yaml"]
        (container,) = goyaml.load(text)["spec"]["containers"]
        assert (container["workingDir"], container["command"][0]) == ("/tmp", "kube-scheduler")


def planned_with_directory(directory, files, **config):
    for name, text in files.items():
        (directory / name).write_text(text)
    patch = kubeadm("InitConfiguration", patches={"directory": "/patches"})
    node = {"role": "control-plane", "extraMounts": [{"hostPath": str(directory), "containerPath": "/patches"}]}
    return planned(nodes=[node], kubeadmConfigPatches=[patch], **config)


def test_a_process_gets_the_variables_and_volumes_of_its_pods_patch(tmp_path):
    patch = """
    spec:
      containers: [{name: etcd, env: [{name: GOGC, value: "50"}], volumeMounts: [{name: own, mountPath: /own}]}]
      volumes: [{name: own, hostPath: {path: /data, type: DirectoryOrCreate}}]
    """
    plan = planned_with_directory(tmp_path, {"etcd.yaml": patch})
    etcd = component(plan, "etcd")
    assert (etcd.environment["GOGC"], plan.warnings) == ("50", ())
    assert [(each.node_path, each.create) for each in etcd.volumes if each.own_path == "/own"] == [("/data", True)]


def test_a_patch_file_that_kubeadm_would_pass_over_is_named(tmp_path):
    [warning] = planned_with_directory(tmp_path, {"etcd.yml": "spec: {}", "README.md": "Patches."}).warnings
    assert "etcd.yml has no effect" in warning


def test_a_patch_file_means_what_it_means_to_kubeadm(tmp_path, kubectl_reads):
    patch = """
    metadata: {labels: {zone: "08"}}
    spec: {hostPID: yes, volumes: [{name: keys, secret: {defaultMode: 0644}}]}
    """
    plan = planned_with_directory(tmp_path, {"etcd.yaml": patch}, controlPlane="pods")
    [pod] = kubectl_reads(component(plan, "etcd").files["/etc/kubernetes/manifests/etcd.yaml"].encode())
    assert (pod["metadata"]["labels"]["zone"], pod["spec"]["hostPID"]) == ("08", True)
    assert {"name": "keys", "secret": {"defaultMode": 0o644}} in pod["spec"]["volumes"]


@pytest.mark.parametrize(
    ("minor", "config", "message"),
    [
        (28, {"networking": {"kubeProxyMode": "nftables"}}, "needs Kubernetes 1.29"),
        (34, {"kubeadmConfigPatches": [cluster_patch(networking={"podSubnet": "172.18.0.0/16"})]}, "overlaps"),
        (34, {"kubeadmConfigPatches": [cluster_patch(apiServer={"certSANs": ["büro"]})]}, "as a host name"),
        (
            34,
            {"kubeadmConfigPatches": [cluster_patch(apiServer=volume_at_conf("/a"), scheduler=volume_at_conf("/b"))]},
            "/conf",
        ),
        (34, {"kubeadmConfigPatches": [cluster_patch(dns={"disabled": "false"})]}, "not to true or false"),
        (18, {"networking": {"ipFamily": "dual"}}, "needs Kubernetes 1.20"),
        (
            34,
            {"networking": {"podSubnet": "10.1.0.0/28"}, "nodes": [{"role": "control-plane", "replicas": 2}]},
            "no room",
        ),
        (34, {"containerdConfigPatchesJSON6902": ['[{"op": "remove", "path": "/absent"}]']}, "does not apply"),
        (
            34,
            {"kubeadmConfigPatches": [kubeadm("ClusterConfiguration", apiServer={"certSANs": "one"})]},
            "not to a list",
        ),
    ],
)
def test_what_cannot_work_is_refused(minor, config, message):
    with pytest.raises(InputError, match=message):
        planned(minor, **config)


documents = st.recursive(
    st.none() | st.integers(0, 3), lambda inner: st.dictionaries(st.sampled_from("abc"), inner), max_leaves=8
)


@given(documents, documents)
def test_merging_twice_changes_nothing_more_and_leaves_no_null_of_the_patch(target, patch):
    merged = merge(target, patch)
    assert merge(merged, patch) == merged
    if isinstance(patch, dict):
        assert all((key in merged) == (value is not None) for key, value in patch.items())


@pytest.mark.parametrize(
    "config",
    [
        {"minor": 19},
        {"bridge": True},
        {"kubeadmConfigPatches": [cluster_patch(apiServer={"extraArgs": {"admission-control-config-file": "/a"}})]},
        {"controlPlane": "pods"},
        {"networking": {"disableDefaultCNI": True}},
        {"components": {"kube-scheduler": {"args": ["--v=4"]}}},
        {"nodes": [{"role": "control-plane", "replicas": 3}]},
    ],
    ids=str,
)
def test_only_a_plain_cluster_starts_pods_early(config):
    assert planned().fast_start.early_objects[-1]["spec"]["containers"][0]["env"]
    plan = planned(**config)
    assert not plan.fast_start.early_objects
    assert not re.search("KUBERNETES_SERVICE_HOST|/opt/anykube/coredns", json.dumps(plan.objects))


def test_etcd_keeps_its_default_timing_beside_a_flag_of_the_users():
    assert "--election-timeout=100" in component(planned(), "etcd").arguments
    own = planned(kubeadmConfigPatches=[cluster_patch(etcd={"local": {"extraArgs": {"heartbeat-interval": "150"}}})])
    assert not any("election" in argument for argument in component(own, "etcd").arguments)


def test_default_roles_are_shared_only_by_servers_that_would_write_the_same():
    def with_flag(name, value):
        return planned(
            kubeadmConfigPatches=[cluster_patch(apiServer={"extraArgs": {name: value}})]
        ).fast_start.roles_key

    plain = planned().fast_start.roles_key
    assert plain == planned(name="other", nodes=[{"role": "control-plane"}, {"role": "worker"}]).fast_start.roles_key
    assert planned(featureGates={"AllAlpha": True}).fast_start.roles_key not in (plain, None)
    assert with_flag("event-ttl", "2h") not in (plain, None)
    assert with_flag("encryption-provider-config", "/keys.yaml") is None
    assert with_flag("etcd-prefix", "/other") is None
    assert planned(nodes=[{"role": "control-plane"}, {"role": "external-etcd"}]).fast_start.roles_key is None


def test_images_are_unpacked_directly_only_for_overlayfs():
    patches = [f'[{CRI}.containerd]\nsnapshotter = "native"', f'[{CRI}.containerd.runtimes.other]\nsnapshotter = "zfs"']
    assert uses_only_overlayfs(planned().nodes[0])
    assert not any(uses_only_overlayfs(planned(containerdConfigPatches=[each]).nodes[0]) for each in patches)


def test_a_schedulers_config_takes_the_kubeconfig_of_its_arguments(tmp_path):
    (config := tmp_path / "config.yaml").write_text(
        "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n"
    )
    own = {"config": str(config), "args": ["--kubeconfig=/etc/kubernetes/admin.conf"]}
    (text,) = component(planned(components={"kube-scheduler": own}), "kube-scheduler").files.values()
    assert goyaml.load(text.encode())["clientConnection"]["kubeconfig"] == "/etc/kubernetes/admin.conf"
