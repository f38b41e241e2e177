"""The table of packages: each one's programs, its version for each Kubernetes minor, and where each source gets it.

To add a package, add a `Recipe` to `RECIPES`. The sources read the table, and `provide(extras=...)` takes the new name.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from anykube.errors import DownloadError
from anykube.settings import TOOLS
from anykube.versions import Version

Layout = Mapping[str, str]
"""Patterns of paths in an archive, each with the package's directory in which its matches go."""

MANIFESTS = "manifests"


class UnavailableError(DownloadError):
    """This source cannot supply the package, and the next one may be tried."""


class UnreachableError(UnavailableError):
    """This source gave no answer, so what it has is unknown."""


@dataclass(frozen=True)
class Package:
    """Programs in `root/bin`. They need no environment, and also run with `root` mounted at /opt/anykube/NAME."""

    name: str
    version: str
    source: str
    root: Path


class Versions(NamedTuple):
    """The version to take from upstream, and bounds for the distributions, which carry only a few versions."""

    upstream: str
    oldest: str = "0"
    below: str | None = None


@dataclass(frozen=True)
class Pin:
    """A request for a package: its name and its `Versions`. With `exact`, every source must match `version`."""

    name: str
    version: str
    oldest: str = "0"
    below: str | None = None
    exact: bool = False

    def accepts(self, version: str, source: str) -> bool:
        if self.exact or self.name in OF_KUBERNETES or source == "upstream":
            return version == self.version
        found = numbers(version)
        return found >= numbers(self.oldest) and (self.below is None or found < numbers(self.below))


@dataclass(frozen=True)
class GitHubRelease:
    """A file of the release vVERSION, and the file of that release that holds its SHA-256.

    Both names may use {version} and {arch}, and the second also {file}. Without a layout, the file is the program.
    """

    repository: str
    file: str
    checksums: str
    layout: Layout | None = None


@dataclass(frozen=True)
class ManifestFile:
    """A YAML file of the release vVERSION on GitHub, which is the same for all architectures."""

    repository: str
    file: str
    digests: Mapping[str, str]
    """Its SHA-256 in each pinned version."""


@dataclass(frozen=True)
class ImageLayer:
    """A layer of one of Docker's official images. Its address is its SHA-256, so it stays when tags move on."""

    image: str
    digests: Mapping[str, str]
    """Its SHA-256 for each architecture."""
    layout: Layout
    on_github: Mapping[str, str]
    """For each architecture, the path of the same file on GitHub, for as long as that keeps its commit."""


@dataclass(frozen=True)
class KubernetesImage:
    """An image that the Kubernetes project publishes, whose last layer holds the program."""

    repository: str
    digests: Mapping[str, str]
    """The SHA-256 of each version's index, which vouches for the files of every architecture."""
    layout: Layout


@dataclass(frozen=True)
class GoProgram:
    """A main package in one version of a Go module. `go install` must accept it, so its go.mod replaces nothing."""

    module: str
    directory: str
    version: str
    toolchain: str
    """The version of Go that builds it."""
    version_variable: str | None = None
    """The variable from which it prints its version, which the linker sets."""


@dataclass(frozen=True)
class GoManifests:
    """The YAML files of a directory in one version of a Go module. go downloads and checks it, and builds nothing."""

    module: str
    directory: str
    version: str
    toolchain: str


@dataclass(frozen=True)
class Recipe:
    """All that is known about one package. A source whose field is left out does not carry it."""

    programs: Mapping[str, str | None]
    """Each program that it must hold, and arguments with which that succeeds. They are run after a download.

    None stands for a program that needs a node's C library, which the host may lack. A package without programs is one
    of manifests, which are YAML files in its directory `MANIFESTS`.
    """
    pins: Mapping[int, Versions] = field(default_factory=dict)
    """Its versions from a Kubernetes minor on, oldest first. So a minor that we have never seen takes the last."""
    upstream: GitHubRelease | ManifestFile | ImageLayer | KubernetesImage | None = None
    conda_forge: Mapping[str, Layout] = field(default_factory=dict)
    """The conda packages that it is made of, all in one version."""
    conda_companions: Mapping[str, Layout] = field(default_factory=dict)
    """Further conda packages, each in a version of its own. A key is a match spec, which may name {subdir}."""
    apt: Mapping[str, Layout] = field(default_factory=dict)
    """The Debian packages that it is made of. The first gives the version.

    With libc6 among them, the programs go in libexec, and are run with the libraries in lib.
    """
    go: Sequence[GoProgram | GoManifests] = ()
    """What is built if no source has a release, oldest first. The newest that the pin and the proxy allow is taken."""
    aliases: Mapping[str, str] = field(default_factory=dict)
    """Programs that are only other names for a multi-call program."""
    prints: Collection[str] = ()
    """Words that its programs must print when they are run after a download."""
    prefix: str = ""
    """The directory of the package that holds `bin` and the rest, if that is not the package's root."""
    title: str = "{name}"
    """What messages call it."""


def _in_bin(*paths: str) -> Layout:
    return dict.fromkeys(paths, "bin")


def _conda_programs(names: str) -> Layout:
    return _in_bin(*(f"*bin/{name}" for name in names.split()))


_DEBIAN_LIBRARY = {"usr/lib/*/*.so.[0-9]": "lib", "usr/lib/*/*.so.[0-9][0-9]": "lib"}


def _debian_libraries(*names: str) -> dict[str, Layout]:
    """These libraries, and those that all of netfilter's programs need."""
    return dict.fromkeys(("libc6", "libmnl0", "libnftnl11", "libxtables12", *names), _DEBIAN_LIBRARY)


def _k3s_root(*paths: str) -> GitHubRelease:
    """netfilter publishes source only, so its programs come from k3s's static builds, under k3s-root's version."""
    return GitHubRelease("k3s-io/k3s-root", "k3s-root-{arch}.tar", "sha256sum-{arch}.txt", _in_bin(*paths))


_BUSYBOX = "docker-library/busybox/raw"
_KUBE_ROUTER = "github.com/cloudnativelabs/kube-router/v2"
CNI_PLUGINS = ("bandwidth", "bridge", "host-local", "loopback", "portmap", "ptp")
IPTABLES = ("iptables", "iptables-save", "iptables-restore", "ip6tables", "ip6tables-save", "ip6tables-restore")

CONTAINERD = {
    "1": Versions("1.7.34", oldest="1.7", below="2"),  # 1.6 has no NRI.
    "1.7": Versions("1.7.34", oldest="1.7", below="1.8"),
    "2": Versions("2.2.7", oldest="2", below="3"),
    "2.0": Versions("2.0.11", oldest="2.0", below="2.1"),
    "2.1": Versions("2.1.9", oldest="2.1", below="2.2"),
    "2.2": Versions("2.2.7", oldest="2.2", below="2.3"),
    "2.3": Versions("2.3.4", oldest="2.3", below="2.4"),
}
"""The series of containerd that a cluster can ask for by name. It can also ask for any exact release."""
CONTAINERD_2_FROM = 36
"""The first Kubernetes minor for which containerd no longer supports its 1.7."""

_ETCD_RELEASE = "etcd-v{version}-linux-{arch}.tar.gz"
# The series are kubeadm's.
_ETCD = {
    18: Versions("3.5.33", oldest="3.5"),
    34: Versions("3.6.14", oldest="3.5"),
    37: Versions("3.7.1", oldest="3.5"),
}
ETCD_UPGRADES_FROM: dict[tuple[int, ...], tuple[int, ...]] = {(3, 6): (3, 5, 32), (3, 7): (3, 6, 11)}
"""The oldest release that each series of etcd can take over from."""

OF_KUBERNETES = ("kubernetes", "kubeadm")
"""The packages that are parts of a Kubernetes release, and so have its version."""

RECIPES = {
    # The user picks its version. sources/upstream.py has code of its own for it.
    "kubernetes": Recipe(
        title="Kubernetes {version}",
        programs={
            "kube-apiserver": "--version",
            "kube-controller-manager": "--version",
            "kube-scheduler": "--version",
            "kubelet": None,
            "kube-proxy": "--version",
            "kubectl": "version --client",
        },
        conda_forge={
            "kubernetes-server": _in_bin("bin/kube-apiserver", "bin/kube-controller-manager", "bin/kube-scheduler"),
            "kubernetes-node": _in_bin("bin/kubelet", "bin/kube-proxy"),
            "kubernetes-client": _in_bin("bin/kubectl"),
        },
    ),
    # No cluster needs it. Tests compare clusters with what it makes.
    "kubeadm": Recipe(
        title="kubeadm {version}",
        programs={"kubeadm": "version"},
        conda_forge={"kubernetes-node": _in_bin("bin/kubeadm")},
    ),
    "etcd": Recipe(
        programs={"etcd": "--version"},
        pins=_ETCD,
        upstream=GitHubRelease("etcd-io/etcd", _ETCD_RELEASE, "SHA256SUMS", _in_bin("*/etcd")),
        apt={"etcd-server": _in_bin("usr/bin/etcd")},
    ),
    # Only the restore of a snapshot needs it. It can raise the revision from 3.5.10 on.
    "etcdutl": Recipe(
        programs={"etcdutl": "version"},
        pins={minor: versions._replace(oldest="3.5.10") for minor, versions in _ETCD.items()},
        upstream=GitHubRelease("etcd-io/etcd", _ETCD_RELEASE, "SHA256SUMS", _in_bin("*/etcdutl")),
        apt={"etcd-server": _in_bin("usr/bin/etcdutl")},
    ),
    "containerd": Recipe(
        programs={"containerd": "--version", "containerd-shim-runc-v2": "-v", "ctr": "--version"},
        pins={
            18: CONTAINERD["1"],
            CONTAINERD_2_FROM: CONTAINERD["2"],
        },
        upstream=GitHubRelease(
            "containerd/containerd",
            "containerd-static-{version}-linux-{arch}.tar.gz",
            "{file}.sha256sum",
            _in_bin("bin/containerd", "bin/containerd-shim-runc-v2", "bin/ctr"),
        ),
        apt={"containerd": _in_bin("usr/bin/containerd", "usr/bin/containerd-shim-runc-v2", "usr/bin/ctr")},
    ),
    "runc": Recipe(
        programs={"runc": "--version"},
        pins={18: Versions("1.3.6", oldest="1.1")},
        upstream=GitHubRelease("opencontainers/runc", "runc.{arch}", "runc.sha256sum"),
        conda_forge={"runc": _in_bin("bin/runc")},  # rpath.py makes it find its libseccomp.
        apt={"runc": _in_bin("usr/*bin/runc")},
    ),
    "cni": Recipe(
        programs=dict.fromkeys(CNI_PLUGINS, ""),
        pins={18: Versions("1.8.0", oldest="1.1")},
        upstream=GitHubRelease(
            "containernetworking/plugins",
            "cni-plugins-linux-{arch}-v{version}.tgz",
            "{file}.sha256",
            _in_bin(*CNI_PLUGINS),
        ),
        conda_forge={"cni-plugins": _in_bin(*(f"lib/cni/{name}" for name in CNI_PLUGINS))},
    ),
    "coredns": Recipe(
        programs={"coredns": "-version"},
        pins={
            18: Versions("1.8.4", oldest="1.8", below="1.11"),  # 1.11 needs EndpointSlice v1.
            21: Versions("1.12.1", oldest="1.8"),
        },
        upstream=GitHubRelease(
            "coredns/coredns", "coredns_{version}_linux_{arch}.tgz", "{file}.sha256", _in_bin("coredns")
        ),
        conda_forge={"coredns": _in_bin("bin/coredns")},
    ),
    "busybox": Recipe(
        programs={"busybox": "--list"},
        prints=("sh", "sleep", "cat", "wget", "nslookup", "httpd", "mount", "tar", "ls", "cp", "mkdir", "rm"),
        pins={18: Versions("1.38.0", oldest="1.35")},
        # k3s's busybox has no httpd. These are the layers of the official static image of the version above.
        upstream=ImageLayer(
            "busybox",
            {
                "amd64": "5c3b447848a98e48dce106cb3e6acbd4fb6f9b26ee778798137349ce01f4d3c1",
                "arm64": "7e75e6d7d7c97e99528d165ddae068049dfd29846f693e5b35feba66c0e78912",
            },
            _in_bin("bin/busybox"),
            on_github={
                "amd64": f"{_BUSYBOX}/70ce0fb98bee360bbcce132660d727bf6ce55a99/latest/musl/amd64/rootfs.tar.gz",
                "arm64": f"{_BUSYBOX}/0436ae6a521e9e1bf3a524b0c3062a68d2af96e0/latest/musl/arm64v8/rootfs.tar.gz",
            },
        ),
        apt={"busybox-static": _in_bin("usr/bin/busybox")},
    ),
    # A node's /usr. Each version is an upper bound, so that every host gets the same, and no new dependency.
    "userland": Recipe(
        title="the nodes' tools",
        prefix=TOOLS.lstrip("/"),
        programs=dict.fromkeys(
            ("bash", "curl", "du", "find", "getent", "grep", "jq", "lsblk", "mount", "sed", "tar", "top"), "--version"
        ),
        pins={18: Versions("any", oldest="5.2", below="5.3")},
        conda_forge={"bash": _in_bin("bin/bash")},
        conda_companions={
            "coreutils <=9.11": _in_bin("bin/*"),
            "curl <8.19": _in_bin("bin/curl"),  # Later ones need 60 MiB of ICU.
            "findutils <4.11": _conda_programs("find xargs"),
            "grep <3.13": _conda_programs("grep"),
            "jq <1.9": {"bin/jq": "bin", "lib/libjq.so.1": "lib"},
            "libseccomp <2.7": {"lib/libseccomp.so.2": "lib64"},  # Debian's runc comes without one.
            "procps-ng <=4.0.6": {
                **_conda_programs("free pgrep pidof pkill ps sysctl top watch"),
                "lib/libproc2.so.?": "lib",
            },
            "sed <4.11": _conda_programs("sed"),
            "tar <1.36": _conda_programs("tar"),
            "util-linux <2.43": {
                **_conda_programs("blkid blockdev chrt column fallocate findmnt flock ionice losetup lsblk lscpu lsns"),
                **_conda_programs("mount mountpoint nsenter prlimit setsid taskset umount unshare uuidgen wipefs"),
                **dict.fromkeys((f"lib/lib{name}.so.1" for name in ("blkid", "mount", "smartcols")), "lib"),
            },
            # glibc. Later ones are built for x86-64-v3. On arm64, programs look for its loader in lib.
            "sysroot_{subdir} <=2.34": {
                "*/sysroot/lib*/ld-linux-aarch64.so.1": "lib",
                "*/sysroot/lib64/*.so.[0-9]": "lib64",
                "*/sysroot/usr/bin/getent": "bin",
            },
        },
    ),
    # What a node has besides busybox if conda-forge is not among the sources. It takes the host's C library.
    "static-userland": Recipe(
        title="the nodes' tools",
        prefix=TOOLS.lstrip("/"),
        programs={"du": "-s /dev/null", "find": "/dev/null", "nsenter": "--version", "losetup": "--version"},
        aliases=dict.fromkeys(("cp", "date", "df", "du", "ls", "sort", "stat", "tail", "timeout"), "coreutils"),
        pins={18: Versions("0.15.2")},
        upstream=_k3s_root(*(f"bin/{name}" for name in ("blkid", "coreutils", "find", "ip", "losetup", "nsenter"))),
    ),
    "iptables": Recipe(
        programs=dict.fromkeys((*IPTABLES, "conntrack"), "--version"),
        aliases=dict.fromkeys(IPTABLES, "xtables-nft-multi"),
        pins={18: Versions("0.15.2")},
        upstream=_k3s_root("bin/aux/xtables-nft-multi", "bin/conntrack"),
        apt={
            "iptables": {"usr/sbin/xtables-nft-multi": "libexec", "usr/lib/*/xtables/*.so": "lib/xtables"},
            "conntrack": {"usr/sbin/conntrack": "libexec"},
            **_debian_libraries("libnetfilter-conntrack3", "libnfnetlink0"),
        },
    ),
    "nftables": Recipe(
        programs={"nft": "--version", "ipset": "help"},
        pins={18: Versions("0.15.2")},
        upstream=_k3s_root("bin/aux/nft", "bin/ipset"),
        apt={
            "nftables": {"usr/sbin/nft": "libexec"},
            "ipset": {"usr/sbin/ipset": "libexec"},
            **_debian_libraries(
                "libnftables1", "libipset13t64", "libbsd0", "libedit2", "libgmp10", "libjansson4", "libmd0", "libtinfo6"
            ),
        },
    ),
    # Not pasta, which has no pinned static build for both architectures.
    "slirp4netns": Recipe(
        programs={"slirp4netns": "--version"},
        pins={18: Versions("0.15.2", oldest="1.2")},
        upstream=_k3s_root("bin/slirp4netns"),
        apt={
            "slirp4netns": {"usr/bin/slirp4netns": "libexec"},
            "libglib2.0-0t64": {"usr/lib/*/libglib-2.0.so.0": "lib"},
            **dict.fromkeys(("libc6", "libslirp0", "libseccomp2", "libpcre2-8-0", "libatomic1"), _DEBIAN_LIBRARY),
        },
    ),
    "crictl": Recipe(
        programs={"crictl": "--version"},
        # It has a release for each minor. It talks only to containerd, so any that speaks CRI v1 will do.
        pins={18: Versions("1.26.1"), **{minor: Versions(f"1.{minor}.0") for minor in range(27, 38)}},
        upstream=GitHubRelease(
            "kubernetes-sigs/cri-tools", "crictl-v{version}-linux-{arch}.tar.gz", "{file}.sha256", _in_bin("crictl")
        ),
        go=[
            GoProgram(
                "sigs.k8s.io/cri-tools", "cmd/crictl", "1.34.0", "1.24.6", "sigs.k8s.io/cri-tools/pkg/version.Version"
            )
        ],
    ),
    "traefik": Recipe(
        programs={"traefik": "version"},
        pins={
            18: Versions("2.11.2", oldest="2.11", below="2.12"),  # 3.1 needs EndpointSlice v1.
            # Each series is built for one version of Gateway API, and this one for the version below.
            21: Versions("3.6.12", oldest="3.6.9", below="3.7"),
        },
        upstream=GitHubRelease(
            "traefik/traefik",
            "traefik_v{version}_linux_{arch}.tar.gz",
            "traefik_v{version}_checksums.txt",
            _in_bin("traefik"),
        ),
        conda_forge={"traefik": _in_bin("bin/traefik")},
    ),
    "gateway-api": Recipe(
        title="Gateway API {version}",
        programs={},
        pins={18: Versions("1.4.1", oldest="1.4.1", below="1.5")},
        upstream=ManifestFile(
            "kubernetes-sigs/gateway-api",
            "standard-install.yaml",
            {"1.4.1": "73b91b77f6be023a8c92c969fc664e5bd3b1a28aea59eac9ebc904607354dad2"},
        ),
        go=[GoManifests("sigs.k8s.io/gateway-api", "config/crd/standard", "1.4.1", "1.24.6")],
    ),
    "metrics-server": Recipe(
        programs={"metrics-server": "--version"},
        # Each is the newest that supports the minor, by the table in the README of that release.
        pins={
            19: Versions("0.7.2", oldest="0.7", below="0.8"),
            31: Versions("0.8.1", oldest="0.8", below="0.9"),
        },
        # Its releases on GitHub have no checksums.
        upstream=KubernetesImage(
            "metrics-server/metrics-server",
            {
                "0.7.2": "ffcb2bf004d6aa0a17d90e0247cf94f2865c8901dcab4427034c341951c239f9",
                "0.8.1": "b2d2efaf5ac3b366ed0f839d2412a2c4279d4fc2a2a733f12c52133faed36c41",
            },
            _in_bin("metrics-server"),
        ),
        # 0.8.1 would need a toolchain of its own.
        go=[
            GoProgram("sigs.k8s.io/metrics-server", "cmd/metrics-server", version, "1.24.6")
            for version in ("0.7.2", "0.8.0")
        ],
    ),
    "kube-router": Recipe(
        programs={"kube-router": "--version"},
        pins={21: Versions("2.11.1", oldest="2.1")},
        upstream=GitHubRelease(
            "cloudnativelabs/kube-router",
            "kube-router_{version}_linux_{arch}.tar.gz",
            "checksums.txt",
            _in_bin("kube-router"),
        ),
        # 2.1.0 is only for module proxies that have no other. See plan/addons/optional/network_policy.sh.
        go=[
            GoProgram(_KUBE_ROUTER, "cmd/kube-router", version, toolchain, f"{_KUBE_ROUTER}/pkg/version.Version")
            for version, toolchain in (("2.1.0", "1.24.6"), ("2.11.1", "1.26.2"))
        ],
    ),
    "kwok": Recipe(
        programs={"kwok": "--version"},
        pins={18: Versions("0.8.0", oldest="0.8", below="0.9")},
        # Its releases on GitHub have no checksums.
        upstream=KubernetesImage(
            "kwok/kwok",
            {"0.8.0": "6d25aa8fbdfe78845423160bf125b5513f9522e2770981f0945c2a250c2b26f0"},
            _in_bin("usr/local/bin/kwok"),
        ),
        go=[GoProgram("sigs.k8s.io/kwok", "cmd/kwok", "0.8.0", "1.26.2")],
    ),
    # The tree that is being built picks its version. It is taken whole, and sources/upstream.py has code for it.
    "go": Recipe(title="Go {version}", programs={"go": "version"}, conda_forge={"go": {}}),
    "helm": Recipe(programs={"helm": "version"}, conda_forge={"kubernetes-helm": _in_bin("bin/helm")}),
    "kustomize": Recipe(programs={"kustomize": "version"}, conda_forge={"kustomize": _in_bin("bin/kustomize")}),
}


def pins_for(version: Version, containerd: str | None = None) -> dict[str, Pin]:
    """The pin of each package that goes with a version of Kubernetes, and with the user's choice of containerd."""
    pins = {name: Pin(name, str(version)) for name in OF_KUBERNETES}
    for name, recipe in RECIPES.items():
        if reached := [minor for minor in recipe.pins if minor <= version.minor]:
            pins[name] = Pin(name, *recipe.pins[max(reached)])
    if containerd in CONTAINERD:
        pins["containerd"] = Pin("containerd", *CONTAINERD[containerd])
    elif containerd:
        pins["containerd"] = Pin("containerd", containerd, exact=True)
    return pins


def numbers(version: str) -> tuple[int, ...]:
    """The numbers in a version of any package, for comparing."""
    return tuple(int(number) for number in re.findall(r"[0-9]+", version))
