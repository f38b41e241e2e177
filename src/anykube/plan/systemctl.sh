#!/bin/sh
# Nodes have no systemd. This does what scripts written for kind ask of it.
verb=${1-}
[ $# -gt 0 ] && shift
case $verb in
daemon-reload) exit 0 ;;
start | stop | restart | is-active) ;;
*)
    echo "systemctl: a node knows start, stop, restart, is-active and daemon-reload, and not '$verb'" >&2
    exit 1
    ;;
esac
[ $# -gt 0 ] || { echo "systemctl: name a service" >&2; exit 1; }
for unit in "$@"; do
    service=${unit%.service}
    if [ ! -f "/etc/anykube/services/$service" ]; then
        echo "systemctl: there is no service $unit. This node has:" $(ls /etc/anykube/services) >&2
        exit 5
    fi
    /opt/anykube/busybox/bin/busybox sh /etc/anykube/init "service_$(echo "$verb" | tr - _)" "$service" || exit
done
