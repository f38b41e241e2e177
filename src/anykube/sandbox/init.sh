# A machine's PID 1, run by busybox. It starts the services whose names arrive on a pipe, or signals them.
set -eu

busybox=/opt/anykube/busybox/bin/busybox
state=/var/lib/anykube
substitutes=/run/anykube/substitutes
own=/opt/anykube/own

boot() {
    # Pods may ask for mounts that propagate to and from their node.
    $busybox mount --make-rshared /

    for file in "$@"; do
        content=/etc/anykube/substitutes$file
        [ -e "$content" ] || content=$file
        $busybox mkdir -p "$substitutes${file%/*}"
        # One that can only be written, such as drop_caches, begins empty.
        $busybox cat "$content" >"$substitutes$file" || true
        $busybox mount --bind "$substitutes$file" "$file"
    done

    # On v2, a cgroup that hands controllers to its children may hold no process itself.
    if [ -e /sys/fs/cgroup/cgroup.controllers ]; then
        $busybox mkdir -p /sys/fs/cgroup/init
        echo $$ >/sys/fs/cgroup/init/cgroup.procs
        read -r controllers </sys/fs/cgroup/cgroup.controllers
        for controller in $controllers; do
            echo "+$controller" >/sys/fs/cgroup/cgroup.subtree_control
        done
    fi

    listen <>$state/start &
    # While it waits, the shell also reaps orphans.
    wait
}

# An OCI hook. It runs in a new container's mounts, before they become its root.
substitute_in_container() {
    bundle=$($busybox sed 's/.*"bundle":"\([^"]*\)".*/\1/')
    for copy in $($busybox find $substitutes -type f); do
        file=$bundle/rootfs${copy#"$substitutes"}
        [ -f "$file" ] || continue
        $busybox mount --bind "$copy" "$file"
        # Only a privileged container has none, and may write to the real files.
        if $busybox grep -q '"readonlyPaths"' "$bundle/config.json"; then
            $busybox mount -o remount,bind,ro "$file"
        fi
    done
}

listen() {
    while read -r service signal; do
        if [ -n "$signal" ]; then
            ! is_started "$service" || kill "-$signal" "-$group" || true
        elif ! is_started "$service"; then
            : >"$state/$service.pid"
            # In a process group of its own, so that one signal stops the service and its keeper.
            # It is not our child but PID 1's, which reaps it at once when it ends.
            (
                $busybox setsid $busybox sh "$0" keep "$service" &
                echo $! >"$state/$service.group"
            )
            until is_started "$service"; do $busybox sleep 0.002; done
        fi
    done
}

is_started() {
    [ -e "$state/$1.group" ] && read -r group <"$state/$1.group" && kill -0 "-$group" 2>/dev/null
}

service_start() {
    echo "$1" >$state/start
    until is_started "$1" && [ -s "$state/$1.pid" ]; do $busybox sleep 0.02; done
}

# The second argument is how many seconds it gets to end by itself.
service_stop() {
    tries=0
    while is_started "$1"; do
        case $tries in
        0) kill -TERM "-$group" || true ;;
        "$((${2:-10} * 50))") kill -KILL "-$group" || true ;;
        esac
        tries=$((tries + 1))
        $busybox sleep 0.02
    done
    $busybox rm -f "$state/$1.group"
}

service_restart() {
    service_stop "$@"
    service_start "$1"
}

# Prints systemd's two words for a service's state. For one that runs, its process and the time of its start follow.
service_state() {
    if ! is_started "$1"; then
        echo inactive dead
    elif read -r pid <"$state/$1.pid" && kill -0 "$pid" 2>/dev/null; then
        echo active running "$pid" "$($busybox date -r "$state/$1.pid" '+%a %F %T %Z')"
    else
        echo activating auto-restart
    fi
}

# Prints the offset in a service's log at which this boot's lines begin.
service_log_start() {
    $busybox cat "$state/$1.offset" 2>/dev/null || $busybox stat -c %s "/var/log/$1.log" 2>/dev/null || echo 0
}

keep() {
    log=/var/log/$1.log
    if [ ! -e "$state/$1.offset" ]; then
        if [ -s "$log" ]; then $busybox stat -c %s "$log"; else echo 0; fi >"$state/$1.offset"
    fi
    while :; do
        status=0
        [ ! -f "$own/$1" ] || renew "$1" 2>>"$log" || echo "anykube: $1 runs its previous build" >>"$log"
        $busybox sh "/etc/anykube/services/$1" >>"$log" 2>&1 &
        echo $! >"$state/$1.pid"
        wait $! || status=$?
        echo "$status" >>"$state/$1.exits"
        $busybox sleep 1
    done
}

# The user's binary is mounted from the host, and a mount keeps the old file when a new one is renamed over it.
renew() {
    have=$($busybox cat "$state/$1.stamp" 2>/dev/null || $busybox stat -c %d:%i "$own/$1")
    receive "$own/$1" own "$1" "$have" || return
    [ -z "$stamp" ] || echo "$stamp" >"$state/$1.stamp"
}

# Asks the supervisor for a program, and puts it at the path in $1. supervisor/supplier.py describes the exchange.
receive() {
    target=$1 draft=$1.$$ pipe=answer.$$ stamp=''
    shift
    $busybox rm -f "$state/$pipe"
    $busybox mkfifo "$state/$pipe" || return
    # Until the supervisor has opened the pipe, we are its writer. Without one, reading would end at once.
    exec 4<>"$state/$pipe" 3<"$state/$pipe"
    echo "$pipe $*" >>$state/requests
    while read -r word rest <&3 && exec 4>&- && [ "$word" = say ]; do
        echo "anykube: $rest" >&2
    done
    $busybox rm -f "$state/$pipe"
    if [ "$word" = file ] && $busybox cat <&3 >"$draft" && [ "$($busybox stat -c %s "$draft")" = "${rest#* }" ]; then
        $busybox chmod 755 "$draft"
        $busybox umount -l "$target" 2>/dev/null || true
        $busybox mv "$draft" "$target" && stamp=${rest% *}
    fi
    exec 3<&-
    [ "$word" = keep ] || [ -n "$stamp" ] || { $busybox rm -f "$draft" && false; }
}

"$@"
