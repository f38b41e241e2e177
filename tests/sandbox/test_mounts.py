from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from anykube.sandbox.cgroups import locate
from anykube.sandbox.mounts import parse_mount_table, remove_tree


@given(st.text(" \t\n\\-a04é", min_size=1, max_size=12))
def test_mount_points_are_unescaped(name):
    escaped = "".join(f"\\{ord(char):03o}" if char in " \t\n\\" else char for char in name)
    (mount,) = parse_mount_table(f"36 27 0:32 / /mnt/{escaped} rw shared:1 - ext4 /dev/vda rw\n")
    assert (mount.path, mount.kind) == (Path("/mnt", name), "ext4")


def test_own_cgroups_are_found_in_a_container_that_sees_part_of_each_hierarchy():
    mounts = parse_mount_table(
        "1 0 0:1 /docker/abc /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n"
        "2 0 0:2 / /sys/fs/cgroup/systemd rw - cgroup cgroup rw,name=systemd\n"
        "3 0 0:3 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n"
    )
    membership = "3:cpu,cpuacct:/docker/abc/job\n2:name=systemd:/a:b\n1:rdma:/\n0::/\n"
    assert [str(path.relative_to("/sys/fs/cgroup")) for path in locate(membership, mounts)] == [
        "cpu,cpuacct/job",
        "systemd/a:b",
        "unified",
    ]


def test_removal_does_not_follow_links(tmp_path):
    (tmp_path / "theirs").mkdir()
    (tmp_path / "theirs/file").touch()
    (tmp_path / "ours").mkdir()
    for link in ("ours/link", "link"):
        (tmp_path / link).symlink_to(tmp_path / "theirs")
    remove_tree(tmp_path / "ours")
    remove_tree(tmp_path / "link")
    assert sorted(str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*")) == ["theirs", "theirs/file"]
