# Runs once in the guest's new root, before that becomes a disk.
rm -f /etc/apt/sources.list /etc/apt/sources.list.d/* /etc/apt/apt.conf.d/99mmdebstrap
chmod 755 / /usr/local/sbin/guest-*
umask 022

echo guest >/etc/hostname
echo '127.0.0.1 localhost guest' >/etc/hosts
: >/etc/resolv.conf

useradd --create-home --shell /bin/bash --uid 1000 tester
useradd --create-home --shell /bin/bash --uid 1001 other
echo tester:100000:65536 | tee /etc/subuid >/etc/subgid
install -d -o tester -g tester /home/tester/.cache
cat >/etc/sudoers.d/tester <<'END'
Defaults env_keep += "ANYKUBE_*"
tester ALL=(ALL:ALL) NOPASSWD: ALL
END
chmod 440 /etc/sudoers.d/tester

printf '/opt/checkout/%s\n' src libraries >/usr/local/lib/python3.11/dist-packages/checkout.pth
cat >/usr/local/bin/anykube <<'END'
#!/usr/bin/python3
import sys

from anykube.cli.main import main

sys.exit(main())
END
chmod 755 /usr/local/bin/anykube

cat >/etc/systemd/system/guest-agent.service <<'END'
[Unit]
Wants=systemd-logind.service
After=systemd-logind.service systemd-user-sessions.service
[Service]
ExecStart=/usr/local/sbin/guest-agent.py
[Install]
WantedBy=multi-user.target
END
systemctl enable guest-agent.service
systemctl set-default multi-user.target
# Without udev, a getty would wait for its device, and static nodes would close /dev/net/tun again.
systemctl mask getty.target kmod-static-nodes.service timers.target e2scrub_reap.service
