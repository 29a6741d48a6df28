# shellcheck shell=sh
# What `up` does on a host, as root. The client sends this file, then the line `uid=UID` and one call.
# `uid` is the Host's. Nothing is taken back on a host that `up` has not marked with it.

state=/var/lib/bootstrap-api/up
work=/run/bootstrap-api-up
etcd_pod=/etc/kubernetes/manifests/etcd.yaml
unit=bootstrap-api-up
node=/etc/kubernetes/kubelet.conf
uid=''

fail() {
    echo "$*" >&2
    exit 1
}

is_marked() {
    [ "$(cat "$state/host" 2>/dev/null)" = "$uid" ]
}

mark() {
    mkdir -p "${state%/*}"
    is_marked || rm -rf "$state"
    [ -d "$state" ] || mkdir -m 700 "$state"
    echo "$uid" >"$state/host"
}

mark_if_node() {
    [ ! -e "$node" ] || mark
}

has_etcd_data() {
    [ -n "$(find /var/lib/etcd/ -mindepth 1 -maxdepth 1 ! -name lost+found 2>/dev/null)" ]
}

is_running() {
    systemctl --quiet is-active "$unit"
}

# Prints how the last run went. One that a reboot has cut short has failed, and one that fails late has
# got through kubeadm.
describe_run() {
    if is_running; then
        echo running
    elif ! is_marked || [ ! -e "$state/output" ]; then
        echo none
    elif [ "$(cat "$state/status" 2>/dev/null)" = 0 ]; then
        echo succeeded
    elif [ -e "$node" ] && [ -e "$state/joined" ]; then
        echo failed-late
    else
        echo failed
    fi
}

look() {
    echo "$(describe_run) $([ -e "$node" ] && echo node || echo stock) $(cat /etc/machine-id 2>/dev/null)"
}

# A minimal system lacks curl. If this fails, the script that follows says so.
get_curl='command -v curl >/dev/null || dnf -qy install curl 2>/dev/null || {
    apt-get -q update
    DEBIAN_FRONTEND=noninteractive apt-get -qy -o DPkg::Lock::Timeout=600 --no-install-recommends install curl ca-certificates
} || :'

install_curl() {
    eval "$get_curl" >/dev/null 2>&1
}

# start SCRIPT  Runs it in a unit of its own, which outlives the SSH connection.
start() {
    ! is_running || return 0
    [ ! -e "$node" ] || fail "This host is a node already. To join it anew, run \`kubeadm reset\` there."
    is_marked || ! has_etcd_data || { mark && : >"$state/had-etcd-data"; }
    mark
    umask 077
    mkdir -p "$work"
    printf %s "$1" >"$work/script"
    cat >"$work/run" <<END
{ $get_curl; } >>$state/output 2>&1
/bin/sh $work/script >>$state/output 2>&1
status=\$?
cksum $node >$state/node 2>/dev/null
[ ! -e $node ] || cp /run/cluster-api/bootstrap-success.complete $state/joined 2>/dev/null
echo \$status >$state/status
rm -r $work
END
    rm -f "$state/status" "$state/node" "$state/joined"
    : >"$state/output"
    # As under cloud-init, a daemon that the config's commands start stays.
    systemd-run --quiet --collect --unit "$unit" --property KillMode=process \
        --setenv SUDO_USER="${SUDO_USER-}" --setenv HOME=/root /bin/sh "$work/run" || is_running
}

# Waits for the end of the run. Its output may hold a token, so only the script's own last word is quoted.
follow() {
    pid=$(systemctl show --value --property MainPID "$unit")
    [ "$pid" = 0 ] || tail --pid "$pid" --sleep-interval 0.2 -f /dev/null
    [ -e "$state/status" ] || fail "The run was cut short, perhaps by a reboot."
    [ "$(cat "$state/status")" = 0 ] ||
        fail "$(sed -n 's/^bootstrap-api: //p' "$state/output" | tail -n 1) (The whole output is in $state/output.)"
}

# Without a pod of etcd this phase empties /var/lib/etcd, which may be that of an etcd outside the cluster.
list_skipped_phases() {
    if [ ! -e "$etcd_pod" ] || [ -e "$state/had-etcd-data" ]; then echo remove-etcd-member; fi
}

# Takes Kubernetes' state and the agent off the host. The packages and their settings stay.
wipe() {
    for each in "$unit" bootstrap-api-agent bootstrap-api-step bootstrap-api-virtual-ip; do
        systemctl stop "$each" 2>/dev/null || :
        systemctl disable "$each" 2>/dev/null || :
    done
    if command -v kubeadm >/dev/null; then
        # The service has seen to etcd's members. With a kubeconfig, kubeadm would wait for the cluster.
        said=$(kubeadm reset --force --kubeconfig "$work/none" --skip-phases "$(list_skipped_phases)" 2>&1) ||
            fail "kubeadm reset failed: $said"
    fi
    rm -rf /etc/systemd/system/bootstrap-api-agent.service /etc/bootstrap-api/agent /etc/bootstrap-api/url \
        /var/lib/bootstrap-api/agent /run/kubeadm /run/bootstrap-api "$work" "$state/output"
    systemctl daemon-reload
}

# A node that somebody has made since the failure is not this run's to take back.
undo_failed_run() {
    [ "$(describe_run)" = failed ] || return 0
    [ ! -e "$node" ] || [ "$(cksum "$node")" = "$(cat "$state/node" 2>/dev/null)" ] || return 0
    wipe
}

leave() {
    is_marked || return 0
    wipe
    echo wiped
    rm -r "$state"
}
