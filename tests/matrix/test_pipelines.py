"""Scripts that make their own cluster, or need none, under `anykube test`."""

import json
import shlex
from xml.etree import ElementTree

import pytest

from anykube import Cluster
from anykube.matrix.results import UNUSED, RunResult
from support import host
from support.clusters import NEWEST, TOOLBOX, anykube, manifest
from support.standins import write_script

CONFIG = """
apiVersion: kind.x-k8s.io/v1alpha4
kind: Cluster
nodes: [{role: control-plane, image: "kindest/node:v1.36.1", labels: {made-by: the-script}}]
"""


def pod(name, container, **spec):
    spec = {"containers": [{"name": "main", "image": TOOLBOX, **container}], "terminationGracePeriodSeconds": 0, **spec}
    return shlex.quote(json.dumps(manifest("Pod", name, metadata={"namespace": "e2e"}, spec=spec)))


def test_a_scripts_cluster_gives_its_evidence_before_the_script_deletes_it(project, shared, tmp_path):
    write_script(project.path / "agent", "sleep 600")
    (project.path / "kind.yaml").write_text(CONFIG)
    crashing = {
        "command": ["sh", "-c", "echo last words $TOKEN; exit 7"],
        "env": [{"name": "TOKEN", "value": "hushpod"}],
    }
    pods = [
        pod("crashes", crashing),
        pod("as-root", {"image": "agent:dev"}, securityContext={"runAsNonRoot": True}),
        pod("too-large", {"resources": {"requests": {"cpu": 999}}}),
        pod("fine", {}),
    ]
    write_script(
        project.path / "e2e.sh",
        f"""set -e
        # The user has a cluster of this name too.
        [ -z "$(kind get clusters)" ]
        kind delete cluster --name {shared.name}
        kind build node-image v1.99.0 --image node:next
        kind create cluster --name {shared.name} --image node:next --config kind.yaml
        kubectl --context kind-{shared.name} get nodes -l made-by=the-script
        echo "mode $(docker exec {shared.name}-control-plane printenv ANYKUBE_RUNTIME_MODE)"
        anykube load binary agent --tag agent:dev -n {shared.name}
        kubectl create namespace e2e
        until kubectl -n e2e get serviceaccount default; do sleep 0.1; done
        echo {" ".join(pods)} | kubectl create -f -
        wait_for() {{ kubectl -n e2e wait --timeout=120s "$@"; }}
        main='.status.containerStatuses[0]'
        wait_for pod/crashes --for=jsonpath="{{$main.lastState.terminated.exitCode}}"=7
        wait_for pod/as-root --for=jsonpath="{{$main.state.waiting.reason}}"=CreateContainerConfigError
        wait_for pod/fine --for=condition=Ready
        kubectl delete namespace e2e
        kind delete cluster --name {shared.name}
        exit 5""",
    )
    options = ["-k", NEWEST, "--runtime-mode=nri", "--no-cluster", "--report-dir", tmp_path / "report"]
    result = anykube("test", *options, "--", "./e2e.sh", status=1)
    (cell,) = RunResult.load(tmp_path / "report").cells
    assert (cell.exit_status, cell.unused, cell.cluster_seconds) == (5, False, None), result.stderr
    assert f" v{NEWEST}." in result.stdout and "mode nri\n" in result.stdout
    assert shared.running and [each.name for each in Cluster.all()] == [shared.name]

    assert {each.name for each in cell.unhealthy_pods} == {"crashes", "as-root", "too-large"}
    for shown in (result.stdout, *((tmp_path / "report" / name).read_text() for name in ("summary.md", "index.html"))):
        for said in ("e2e/crashes (since deleted)", "exit status 7", "without --user", "Insufficient cpu"):
            assert said in shown
    logs = tmp_path / "report" / cell.name / "logs" / shared.name
    assert "e2e pod/too-large FailedScheduling" in (logs / "warnings.txt").read_text()
    crashed = [path.read_text() for path in logs.glob("*/pods/e2e_crashes_*/main/*.log")]
    # The container's next run may have begun, and not yet have said anything.
    assert any(crashed) and all("last words ***" in text for text in crashed if text)
    assert (logs / f"{shared.name}-control-plane/kubelet.log").stat().st_size
    calls = json.loads((tmp_path / "report" / cell.name / "calls.json").read_text())["calls"]
    assert any(call["resource"] == "namespaces" and "create" in call["verbs"] for call in calls)


@pytest.mark.slow
def test_cells_side_by_side_each_make_the_default_cluster_beside_their_own(project, state, tmp_path):
    (project.path / "kind.yaml").write_text(CONFIG)
    script = """
        kind create cluster; kubectl --context kind-kind get nodes; kind delete cluster
        kind create cluster --config kind.yaml
        kubectl get nodes -l made-by=the-script | grep "kind-control-plane .* v$ANYKUBE_KUBERNETES_MINOR"
        [ "$(kind get nodes)" = kind-control-plane ]
        kind get kubeconfig --internal --name "$ANYKUBE_CLUSTER" |
            docker exec -i kind-control-plane sh -c 'cat >/tmp/own; kubectl --kubeconfig /tmp/own get nodes'"""
    anykube("test", "-k1.22,1.34", "-j2", "--report-dir", tmp_path / "report", "--", "sh", "-ec", script)
    assert not list((tmp_path / "report").glob("*/logs"))
    assert Cluster.all() == [] and not host.traces("kind-")


@pytest.mark.slow
def test_retain_keeps_a_scripts_cluster(project, state):
    script = "kind create cluster --name own; false"
    result = anykube("test", "-k", NEWEST, "--no-cluster", "--retain", "--", "sh", "-ec", script, status=1)
    (kept,) = Cluster.all()
    assert f"anykube exec -n {kept.name} --" in result.stderr
    assert "own-control-plane" in kept.kubectl("get", "nodes")
    # Its nodes must not be taken for those of another cluster called `own`.
    (container,) = kept.exec("docker", "ps", "-q", "-f", f"label=io.x-k8s.kind.cluster={kept.name}").split()
    assert container == f"{kept.name}-control-plane"
    assert kept.exec("docker", "exec", container, "hostname") == "own-control-plane\n"


@pytest.mark.parametrize(
    ("options", "command", "unused"),
    [
        ("--no-cluster", "kubectl version --client", True),
        ("--no-cluster", '"$KUBEBUILDER_ASSETS/kube-apiserver" --version', False),
        pytest.param("", "kubectl version --client", True, marks=pytest.mark.slow),
        pytest.param("", "kubectl get --raw /version", False, marks=pytest.mark.slow),
        pytest.param("", "anykube exec --node control-plane -- true", False, marks=pytest.mark.slow),
    ],
)
def test_a_cell_that_used_no_cluster_says_so(project, state, tmp_path, options, command, unused):
    report = tmp_path / "report"
    result = anykube("test", "-k", NEWEST, *options.split(), "--report-dir", report, "--", "sh", "-c", command)
    shown = [result.stdout, result.stderr, (report / "summary.md").read_text()]
    assert [UNUSED in text for text in shown] == [unused] * 3
    assert RunResult.load(report).cells[0].unused == unused


def test_a_cell_without_a_cluster_reaches_none_of_the_users(project, shared, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(shared.kubeconfig))
    monkeypatch.setenv("ANYKUBE_CLUSTER", shared.name)
    monkeypatch.setenv("PATH", str(write_script(project.path / "engine/docker", "exit 1").parent), prepend=":")
    script = "! kubectl config current-context && ! anykube get nodes && ! docker exec shared-worker true"
    anykube("test", "-k", NEWEST, "--no-cluster", "--", "sh", "-c", script)


@pytest.mark.parametrize(
    ("options", "matrix", "named"),
    [
        ("--no-cluster --workers=1", "", "--workers"),
        ("--no-cluster --standby", "", "--standby"),
        ("--inside", "noCluster: true", "--inside"),
        ("--no-cluster", "load: [{image: a}]", "`load`"),
        ("", "noCluster: true\nworkers: 2", "workers"),
        ("", "load: [{image: a, user: 1}]", "`user`"),
    ],
)
def test_what_needs_a_cluster_is_refused_without_one(project, options, matrix, named):
    project.matrix(f"run: 'true'\n{matrix}")
    assert named in anykube("test", *options.split(), status=2).stderr


@pytest.mark.parametrize("jobs", ["-j1", "-j2"])
def test_fail_fast_ends_the_others_but_not_for_a_failure_that_is_allowed(project, state, tmp_path, jobs):
    project.matrix(f"""
kubernetes: [1.22, {NEWEST}]
runtimeModes: [standalone, nri]
noCluster: true
run: exit $(sleep $SLEEP; echo 1)
env: {{SLEEP: 600}}
rules:
- {{match: {{kubernetes: 1.22}}, env: {{SLEEP: 0}}}}
- {{match: {{kubernetes: 1.22, runtimeMode: standalone}}, allowFailure: true}}
""")
    result = anykube("test", "--fail-fast", jobs, "--report-dir", tmp_path / "report", status=1)
    cells = RunResult.load(tmp_path / "report").cells
    assert [cell.outcome for cell in cells[1:]] == ["failed", "skipped", "skipped"]
    assert "--fail-fast ended the run, since 1.22-nri did not pass" in result.stdout


def test_plain_go_test_fills_the_report_and_its_failure_counts_behind_a_pipe(project, state, tmp_path):
    (project.path / "go.mod").write_text("module m\n\ngo 1.22\n")
    (project.path / "m_test.go").write_text(
        'package m\nimport "testing"\nfunc TestGood(t *testing.T) {}\nfunc TestBad(t *testing.T) { t.Error("why") }\n'
    )
    options = ["-k", NEWEST, "--no-cluster", "--report-dir", tmp_path / "report"]
    result = anykube("test", *options, "--", "sh", "-c", "go test -v . | cat", status=1)
    assert "exit status 0, but its output says that 1 test failed" in result.stdout
    cases = ElementTree.parse(tmp_path / "report/junit.xml").iter("testcase")
    failures = {case.get("name"): [each.get("message") for each in case] for case in cases}
    assert (failures[f"TestGood [{NEWEST}]"], failures[f"TestBad [{NEWEST}]"]) == ([], ["m_test.go:4: why"])
