from anykube.sandbox import rootfs
from anykube.sandbox.spec import MachineSpec


def test_rewriting_hosts_keeps_the_users_lines_and_follows_no_link(tmp_path):
    root, hosts = tmp_path / "root", tmp_path / "root/etc/hosts"
    rootfs.populate(root, MachineSpec("node", [], files={"/etc/hosts": "10.0.0.1 gone\n"}))
    hosts.write_text(hosts.read_text() + "10.9.9.9 theirs\n")
    rootfs.write_hosts(root, "10.0.0.2 new\n")
    assert hosts.read_text() == "10.0.0.2 new\n10.9.9.9 theirs\n"

    (tmp_path / "outside").write_text("untouched")
    hosts.unlink()
    hosts.symlink_to(tmp_path / "outside")
    rootfs.write_hosts(root, "10.0.0.3 newer\n")
    assert (tmp_path / "outside").read_text() == "untouched"
