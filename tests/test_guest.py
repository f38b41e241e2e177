"""cgroup v2, ordinary users and systemd, in a QEMU guest. `make test-guest` runs these alone."""

import json

import pytest

from support.clusters import NEWEST, pod
from support.guest import Guest

pytestmark = pytest.mark.slow

LIMITED = pod(
    "limited",
    "cat /sys/fs/cgroup/cpu.max /sys/fs/cgroup/memory.max; id -u; touch /scratch/owned;"
    " wget -qO- http://kube-dns.kube-system:9153/metrics | grep -om1 coredns_build_info",
    container={
        "resources": {"limits": {"cpu": "250m", "memory": "64Mi"}},
        "volumeMounts": [{"name": "scratch", "mountPath": "/scratch"}],
    },
    volumes=[{"name": "scratch", "emptyDir": {}}],
    securityContext={"runAsUser": 1234},
)
RUN_POD = """anykube exec -- sh -ec '
    kubectl create -f - >&2
    kubectl wait pod/limited --for=jsonpath={.status.containerStatuses[0].state.terminated} --timeout=10m >&2
    kubectl logs limited'
"""
TRACES = """
    find /sys/fs/cgroup /var/lib/anykube ~tester/.local/state/anykube/clusters ~root/.local/state/anykube/clusters \
        -name 'anykube-*' -o -path '*/clusters/*' 2>/dev/null
    pgrep -af 'anykube[.]supervisor|/opt/anykub[e]|kubele[t]|container[d]|slirp4netn[s]' || true
"""


class User:
    def __init__(self, guest, name, prelude=""):
        self.guest, self.name, self.prelude = guest, name, prelude
        self.create = f"anykube create cluster -k {guest.kubernetes[0]} --workers 1"

    def run(self, script, status=0, input=""):
        result = self.guest.run(f"{self.prelude}\n{script}", user=self.name, timeout=1800, input=input.encode())
        assert result.returncode == status, result.stdout + result.stderr
        return result.stdout

    def runs_a_limited_pod(self):
        log = self.run(RUN_POD, input=json.dumps(LIMITED))
        assert log.splitlines() == ["25000 100000", str(64 * 2**20), "1234", "coredns_build_info"]

    def kubelet_users(self):
        return self.run("ps -C kubelet -o user=").split()

    def deletes_without_a_trace(self):
        self.run("anykube delete cluster")
        assert self.guest.run(f"set +e; {TRACES}").stdout == ""


class TestWithoutSystemd:
    @pytest.fixture(scope="class")
    @staticmethod
    def guest():
        with Guest(systemd=False, kubernetes=[NEWEST]) as guest:
            yield guest

    def test_root_and_a_reboot(self, guest):
        root = User(guest, "root")
        root.run(root.create)
        root.runs_a_limited_pod()
        guest.reboot()
        assert root.run("anykube get clusters").split()[-1] == "stopped"
        assert "limited" in root.run("anykube start cluster; anykube exec -- kubectl get pods")
        root.deletes_without_a_trace()

    def test_an_ordinary_user_with_a_delegated_cgroup(self, guest):
        tester = User(guest, "tester", "export ANYKUBE_PRIVILEGE=rootless")
        assert "is delegated to you" in tester.run("anykube doctor", status=1)
        User(guest, "root").run("""
            cd /sys/fs/cgroup; echo +cpu +memory +pids >cgroup.subtree_control
            mkdir -p tester; chown -R tester tester
        """)
        tester.prelude += """ ANYKUBE_MOVE_PROCESSES=yes ANYKUBE_EGRESS=on
            [ -e /sys/fs/cgroup/tester/init ] && leaf=init || leaf=.
            echo $$ | sudo tee /sys/fs/cgroup/tester/$leaf/cgroup.procs >/dev/null
        """
        tester.run(tester.create)
        assert tester.kubelet_users() == ["tester", "tester"]
        tester.runs_a_limited_pod()
        # Its pod has left a file that belongs to a subordinate id.
        tester.run("kill -KILL $(pgrep -f 'anykube[.]supervisor')")
        tester.deletes_without_a_trace()

    def test_a_privileged_container(self, guest):
        """Its cgroup namespace's root holds its processes, and its files are on overlayfs."""
        container = f"""
            echo +cpu +memory +pids >/sys/fs/cgroup/cgroup.subtree_control
            mkdir -p /sys/fs/cgroup/container /layers/{{lower,upper,work,state}}
            echo $$ >/sys/fs/cgroup/container/cgroup.procs
            exec unshare --cgroup --mount bash -ec '
                umount /sys/fs/cgroup; mount -t cgroup2 none /sys/fs/cgroup; cd /layers
                mount -t overlay none -o lowerdir=lower,upperdir=upper,workdir=work state
                export ANYKUBE_STATE=/layers/state
                anykube doctor | grep ANYKUBE_MOVE_PROCESSES=yes
                ANYKUBE_MOVE_PROCESSES=yes anykube test -k {guest.kubernetes[0]} -- kubectl get nodes'
        """
        assert " Ready " in User(guest, "root").run(container)


class TestUnderSystemd:
    @pytest.fixture(scope="class")
    @staticmethod
    def guest():
        with Guest(systemd=True, kubernetes=[NEWEST]) as guest:
            yield guest

    def test_rootless_by_default(self, guest):
        tester = User(guest, "tester")
        tester.run(tester.create)
        assert tester.kubelet_users() == ["tester", "tester"]
        tester.runs_a_limited_pod()
        assert tester.run("anykube exec --inside -- getent hosts kubernetes").startswith("10.96.0.1 ")
        tester.deletes_without_a_trace()

    def test_static_pods_and_a_snapshot_rootless(self, guest):
        tester = User(guest, "tester")
        config = {"apiVersion": "anykube/v1", "kind": "Cluster", "controlPlane": "pods"}
        tester.run(f"anykube create cluster -k {guest.kubernetes[0]} --config -", input=json.dumps(config))
        tester.run("anykube exec -- kubectl create configmap saved; anykube snapshot save mine; anykube delete cluster")
        tester.run("anykube create cluster --snapshot mine; anykube exec -- kubectl get configmap saved")
        assert tester.kubelet_users() == ["tester"]
        tester.runs_a_limited_pod()
        tester.deletes_without_a_trace()
        tester.run("anykube snapshot delete mine")

    def test_through_sudo_where_rootless_is_blocked(self, guest):
        User(guest, "root").run("echo 0 >/proc/sys/kernel/unprivileged_userns_clone")
        tester = User(guest, "tester")
        assert "kernel.unprivileged_userns_clone=1" in tester.run("anykube doctor")
        assert "Using sudo" in tester.run(f"{tester.create} 2>&1")
        self.is_roots_and_yet_the_users(tester)
        tester.runs_a_limited_pod()
        tester.deletes_without_a_trace()

    def test_sudo_anykube(self, guest):
        tester = User(guest, "tester")
        tester.run(f"sudo {tester.create}")
        self.is_roots_and_yet_the_users(tester)
        assert "anykube-anykube" in tester.run("cat ~/.kube/config")
        tester.run("anykube stop cluster")
        tester.deletes_without_a_trace()

    def test_doctor_gives_a_user_without_subordinate_ids_the_command(self, guest):
        report = User(guest, "other").run("ANYKUBE_PRIVILEGE=rootless anykube doctor", status=1)
        (command,) = [line.partition("Run: sudo ")[2] for line in report.splitlines() if "usermod" in line]
        User(guest, "root").run(command)
        assert "subordinate ids: you have enough" in User(guest, "other").run(
            "ANYKUBE_PRIVILEGE=rootless anykube doctor || true"
        )

    @staticmethod
    def is_roots_and_yet_the_users(tester):
        assert tester.kubelet_users() == ["root", "root"]
        assert tester.run("find ~ -xdev -user root -not -name lost+found") == ""
        assert tester.run("anykube exec --inside -- id -un") == "tester\n"
