# shellcheck shell=sh disable=SC2034,SC2154
# Puts a snapshot of etcd in place. The agent has all of this, and so has the script with which a new control
# plane starts a lost cluster. The new data is made inside etcd's own folder, which may be a disk of its own.

# read_member MANIFEST  Sets `data`, `image`, `name`, `peers`, and `member` as --initial-cluster has it.
read_member() {
    [ -f "$1" ] || fail "this host has no $1."
    flags=$(tr -d "\"'" <"$1")
    data=$(read_etcd_flag data-dir) name=$(read_etcd_flag name) peers=$(read_etcd_flag initial-advertise-peer-urls)
    for given in "$data" "$name" "$peers"; do
        [ -n "$given" ] || fail "$1 does not give etcd's folder, name and peer URL."
    done
    member=$name=$(echo "$peers" | sed "s/,/,$name=/g") draft=$data/restoring
    # containerd knows an image with a digest without its tag.
    image=$(echo "$flags" | sed -n 's/^[ -]*image: //p' | sed 's,:[^:/]*@,@,; q')
}

read_etcd_flag() {
    echo "$flags" | sed -n "s/^ *- --$1=//p" | tail -n 1
}

# Runs a program of etcd's image, which has no shell, with etcd's folder.
run_in_image() {
    ctr -n k8s.io tasks delete --force bootstrap-api-restore >/dev/null 2>&1 || :
    ctr -n k8s.io containers delete bootstrap-api-restore >/dev/null 2>&1 || :
    ctr -n k8s.io run --rm --mount "type=bind,src=$data,dst=/data,options=rbind:rw" "$image" bootstrap-api-restore "$@"
}

# check_etcd_version VERSION  Sets `tool` to the program that restores a snapshot of that etcd here.
check_etcd_version() {
    runs=$(run_in_image etcd --version | sed -n 's/^etcd Version: //p')
    [ -n "$runs" ] || fail "containerd cannot run $image."
    for least in 3.5.10 "${1%.*}"; do
        printf '%s\n' "$least" "$runs" | sort -CV ||
            fail "this host runs etcd $runs, and a restore of this snapshot needs $least or later."
    done
    # Kubernetes' images of 3.5 have no etcdutl, and from 3.6 on etcdctl restores nothing.
    case $runs in 3.5.*) tool=etcdctl ;; *) tool=etcdutl ;; esac
}

# call_patiently FILE OUTPUT CURL_OPTION...  The service may be restarting.
call_patiently() {
    file=$1 output=$2
    shift 2
    for _ in $(seq 60); do
        status=$(call_service "$file" --connect-timeout 20 --speed-limit 1000 --speed-time 60 --output "$output" "$@") ||
            status='no whole answer'
        case $status in 20?) return 0 ;; 4??) break ;; esac
        sleep 5
    done
    fail "the call for the $file failed ($status). $(head -c 4000 "$output" | read_refusal -)"
}

# inspect_member BYTES ETCD_VERSION  Fails unless this host can take the snapshot, and tells the service its member.
inspect_member() {
    [ -d "$data" ] || { mkdir -p "$data" && chmod 700 "$data"; }
    rm -rf "$draft"
    check_etcd_version "$2"
    free=$(df -Pm "$data" | awk 'NR == 2 { print $4 }') needed=$(($1 * 2 / 1048576 + 200))
    [ "$free" -ge "$needed" ] || fail "the disk of $data has $free MB free, and the restore needs $needed MB."
    (umask 077 && mkdir "$draft")
    call_patiently member "$draft/reply" --header 'Content-Type: text/plain' --data-binary "$member"
    rm -rf "$draft"
}

# unpack_snapshot MEMBERS BUMP  Makes this member's new data. The tool checks the snapshot's SHA-256.
unpack_snapshot() (
    rm -rf "$draft"
    (umask 077 && mkdir "$draft")
    trap 'rm -rf "$draft"' EXIT
    call_patiently snapshot "$draft/snapshot.db"
    run_in_image "$tool" snapshot restore /data/restoring/snapshot.db --data-dir /data/restoring/data \
        --name "$name" --initial-advertise-peer-urls "$peers" --initial-cluster "$1" \
        --initial-cluster-token "restored-$2" --bump-revision "$2" --mark-compacted >"$draft/log" 2>&1 ||
        fail "$tool cannot restore the snapshot: $(tail -n 1 "$draft/log")"
    rm "$draft/snapshot.db"
    chown -R "$(stat -c %u:%g "$data")" "$draft/data"
    sync -f "$draft"
    trap - EXIT
)

# restore_first_member CONFIG BYTES ETCD_VERSION BUMP  Runs just before `kubeadm init`, which writes the same pod.
restore_first_member() {
    manifest=/etc/kubernetes/manifests/etcd.yaml
    [ ! -e "$manifest" ] || fail "this host runs an etcd already. Wipe it first."
    kubeadm init phase etcd local --config "$1"
    read_member "$manifest"
    rm "$manifest"
    [ ! -e "$data/member" ] || mv "$data/member" "$data/replaced-$(date -u +%Y%m%d-%H%M%S)"
    ctr -n k8s.io images list -q | grep -qxF "$image" || kubeadm config images pull --config "$1"
    inspect_member "$2" "$3"
    unpack_snapshot "$member" "$4"
    mv "$draft/data/member" "$data/member"
    rm -rf "$draft"
}

# The rest is the agent's.

restore_in_place() {
    BOOT_URL=$(cat "$home/url")
    case $1 in answer | dismiss | register) ;; *) read_member "$manifests/etcd.yaml" ;; esac
    case $1 in
    inspect) inspect_member "$(value size)" "$(value etcd-version)" ;;
    unpack)
        check_etcd_version "$(value etcd-version)"
        unpack_snapshot "$(value members)" "$(value bump)"
        ;;
    answer) ;;
    dismiss) systemctl --quiet disable kubelet && stop_control_plane ;;
    stop) stop_control_plane ;;
    start) start_restored_member ;;
    register) systemctl restart kubelet ;;
    *) fail "this agent does not know that part of a restore." ;;
    esac
}

start_restored_member() {
    if [ -d "$draft/data/member" ]; then
        stop_control_plane # which a reboot may have started
        [ ! -e "$data/member/snap/db" ] || flock -w 60 "$data/member/snap/db" true ||
            fail "an etcd that the kubelet did not start is using $data. Stop it."
        : >"$work/swapping"
        sync "$work/swapping"
        [ ! -e "$data/member" ] || mv "$data/member" "$data/replaced-$(date -u +%Y%m%d-%H%M%S)"
        mv "$draft/data/member" "$data/member"
        sync "$data"
    fi
    [ -e "$work/swapping" ] || fail "the snapshot is no longer in $draft."
    rm -rf "$draft"
    watch_programs any
    note_activity settling
    for _ in 1 2 3; do # A restart ends the back-off of an API server that has died waiting for the other members.
        systemctl restart kubelet
        for _ in $(seq 100); do
            ! is_api_server_ready || return 0
            sleep 1
        done
    done
    fail "the API server did not become ready on the restored data.$(describe_deaths)"
}
