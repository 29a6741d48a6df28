# shellcheck shell=sh disable=SC2154
# Part of watch.sh and of the agent: finds out whether containerd, the kubelet or a static pod keeps dying, and why.
# It counts its looks instead of reading the clock, so a slow host is given more time.

# About 25 seconds of being down. A program that dies twice and then runs is down for less.
patience=13
errors='^[EF][0-9]+ |^([Ee]rror|panic|fatal|containerd:|flag provided|invalid )|level"?[=:]"?(error|fatal|panic)'
# With these words a pod dies while another is still starting, as the API server does until etcd is up.
waiting='connection refused|deadline exceeded|(i/o|handshake) timeout|timed out|leaderelection lost|is forbidden'
waiting="$waiting|no route to host|PostStartHook|: EOF"

redact() {
    LC_ALL=C tr -d '\000-\010\013-\037\177' | LC_ALL=C sed -E '
        s/-----BEGIN .*-----END [A-Z ]*-----/[redacted]/
        /-----BEGIN /,/-----END /s,^[[:space:]]*[A-Za-z0-9+/=]+[[:space:]]*$,[redacted],
        s,[A-Za-z0-9+/]{60}[A-Za-z0-9+/=]*,[redacted],g
        s/[a-z0-9]{6}\.[a-z0-9]{16}/[redacted]/g
        s/eyJ[A-Za-z0-9_-]+\.[A-Za-z0-9_.-]+/[redacted]/g
        s/\$[0-9a-z]{1,2}\$[^[:space:]]{8,}/[redacted]/g
        s,(://[^[:space:]]*/boot/)[^/[:space:]]+,\1[redacted],g
        s,://[^/@[:space:]]+@,://[redacted]@,g
        s/(Bearer |Authorization: Basic )[^[:space:]]+/\1[redacted]/gI
        s/((password|passwd|secret|token|[_-]key)"?(=|: *))("[^"]*"|[^[:space:]]+)/\1[redacted]/gI
    '
}

stamp_kubelet_flags() {
    stat -c %y /var/lib/kubelet/kubeadm-flags.env 2>/dev/null
}

# What an image or an earlier run has left tells nothing of this run.
note_leftovers() {
    old_flags=$(stamp_kubelet_flags)
    printf '%s\n' /var/log/pods/*/*/*.log >"$work/old-logs"
    : >"$work/down"
}

# Keeps the last error of a log, with the few lines that may continue it. Without one it keeps the end.
last_error() {
    LC_ALL=C errors=$errors awk '
        { line[NR] = $0 }
        $0 ~ ENVIRON["errors"] { from = NR }
        END { for (n = from ? from : NR - 4; n <= NR && shown++ < 5; n++) if (n > 0) print line[n] }'
}

read_journal() {
    journalctl --quiet --boot --all --output cat --lines 400 "_SYSTEMD_UNIT=$1.service" 2>/dev/null
}

is_service_down() {
    systemctl show --property SubState "$1" 2>/dev/null | grep -qE '=(auto-restart|failed)'
}

# is_container_down FOLDER  Sets `log` to that of its latest life. A first life that ended may be an init container's.
is_container_down() {
    log=$(printf '%s\n' "$1"/*.log | sort -V | tail -n 1)
    case $log in */0.log | *'*'*) return 1 ;; esac
    ! grep -qxF "$log" "$work/old-logs" || return 1
    # A successor from a changed manifest counts too. The old folder may seem the newer while it is cleared out.
    id=$(find /var/log/containers -lname "${1%_*}_*/${1##*/}/*.log" 2>/dev/null | sed 's/.*-//; s/\.log$//')
    [ -z "$id" ] || ! grep -qsF "$id" /proc/[0-9]*/cgroup
}

# Prints the name of each program that is down now, causes before their effects. Its error goes to error.NAME.
list_down() {
    # Until kubeadm runs, commands may yet mend containerd. The kubelet dies until kubeadm has configured it.
    grep -qx kubeadm "$work/steps" && services=containerd || services=
    [ "$(stamp_kubelet_flags)" = "$old_flags" ] || services='containerd kubelet'
    for name in $services; do
        is_service_down "$name" && read_journal "$name" | last_error >"$work/error.$name" && echo "$name"
    done
    [ "$services" = 'containerd kubelet' ] || return 0
    for folder in /var/log/pods/*/*; do
        pod=${folder%/*} name=${folder##*/}
        case ${pod##*_} in *-*) continue ;; esac # only a static pod's UID has no dashes
        is_container_down "$folder" || continue
        # shellcheck disable=SC2012 # A pod that a changed manifest has replaced leaves its folder for a while.
        [ "$(ls -dt "${pod%_*}"_*/"$name" | head -n 1)" = "$folder" ] || continue
        tail -n 400 "$log" | cut -d ' ' -f 4- | last_error >"$work/error.$name"
        # A program that could not be started has said nothing.
        [ -s "$work/error.$name" ] ||
            read_journal kubelet | grep -F "$name" | grep -F 'start failed' | tail -n 1 >"$work/error.$name"
        echo "$name"
    done
}

is_waiting_for_another() {
    case $1 in
    containerd | kubelet) return 1 ;;
    # An etcd on other hosts is not something that this boot starts.
    kube-apiserver) grep -qsE 'etcd-servers=https://(127\.0\.0\.1|\[::1\]):2379$' \
        /etc/kubernetes/manifests/kube-apiserver.yaml || return 1 ;;
    esac
    grep -qE "$waiting" "$work/error.$1"
}

# Looks once. Sets `suspects` to the programs that are down by their own fault, and `dying` to the first of
# them that has been down for too long.
look() {
    suspects='' dying=''
    for name in $(list_down); do
        ! is_waiting_for_another "$name" || continue
        suspects="$suspects $name"
        echo "$name" >>"$work/down"
        [ "$(grep -cxF "$name" "$work/down")" -lt "$patience" ] || dying=${dying:-$name}
    done
}

# Reports the first program that keeps dying. kubeadm goes on, and the report of its end replaces this one.
report_early() {
    trap 'exit 0' TERM # only after a report that is under way, which must not overtake the last one
    while kill -0 $$; do
        sleep 2 &
        wait $!
        look
        [ -n "$dying" ] || continue
        redact <"$work/error.$dying" | tail -c 4000 >"$work/report"
        ! send failure "dying/$dying" 1 || break
    done
}

# kubeadm does not wait for all that it starts. Succeeds, with `dying` set, if one of those keeps dying.
outlives_kubeadm() {
    while look; do
        for dying in $suspects ''; do
            case $dying in containerd | kubelet | etcd | kube-apiserver | kube-controller-manager | kube-scheduler) break ;; esac
        done
        [ -n "$dying" ] || return 1
        [ "$(grep -cxF "$dying" "$work/down")" -lt "$patience" ] || return 0
        sleep 2
    done
}

# For the report of a failed run: the errors of what is down, or was for long, with the likeliest cause last.
describe_deaths() {
    { list_down && sort "$work/down" | uniq -c | awk -v n="$patience" '$1 >= n { print $2 }'; } |
        awk '!seen[$0]++' | head -n 3 | tac | while read -r name; do
        printf '\n%s has died. Its last error:\n%s' "$name" "$(cat "$work/error.$name")"
    done
    # containerd goes on without a plugin that it cannot configure, and kubeadm then finds no runtime.
    ! grep -q 'unknown service runtime' "$work/output" ||
        printf '\n%s' "$(read_journal containerd | grep 'failed to load plugin.*\.cri' | tail -n 1)"
}
