# shellcheck shell=sh disable=SC2034,SC2154
# The steps that an agent knows. render/agent/work.py writes the values that they read.

manifests=/etc/kubernetes/manifests
profile=/etc/bootstrap-api/profile
kubelet_flags=/var/lib/kubelet/kubeadm-flags.env
control_plane='etcd kube-apiserver kube-controller-manager kube-scheduler'

do_step() {
    umask 022
    case $(value step) in
    prepare) prepare_upgrade ;;
    profile) change_or_take_back apply_profile ;;
    configure) change_or_take_back configure ;;
    etcd) change_or_take_back raise_etcd ;;
    reboot) reboot_host ;;
    restore) restore_in_place "$(value part)" ;;
    renew) change_or_take_back renew_control_plane ;;
    revive) revive_control_plane ;;
    sign-kubelet) sign_kubelet_certificate ;;
    renew-kubelet) renew_kubelet ;;
    keys) change_or_take_back set_keys ;;
    keys-kubelet) move_kubelet_to_new_ca ;;
    keys-server) change_or_take_back move_server_to_new_ca ;;
    *) fail "this agent does not know the step." ;;
    esac
}

value() {
    cat "$work/values/$1" 2>/dev/null || :
}

has_value() {
    [ -s "$work/values/$1" ]
}

# list_values PREFIX  Prints PREFIX.N for each item of a list.
list_values() {
    find "$work/values" -name "$1.*.path" | sed 's,.*/,,; s/\.path$//' | sort
}

# The service has a sentence for each activity.
note_activity() {
    echo "$1" >"$work/activity"
}

# expand NAME  Prints a value with its placeholders filled in, as they were at the host's first boot.
expand() {
    if has_value "$1.jinja"; then
        cloud-init devel render "$work/values/$1.jinja" || fail "cloud-init could not fill in the placeholders."
    elif has_value "$1.salt"; then
        full_name=$(uname -n | tr '[:upper:]' '[:lower:]' | tr -cd 'a-z0-9._-') salt=$(value "$1.salt")
        sed "s/@full_name-$salt@/$full_name/g; s/@short_name-$salt@/${full_name%%.*}/g" "$work/values/$1"
    else
        value "$1"
    fi
}

# keep PATH  Copies a file, or notes that there is none, as it was before the first try of this step.
keep() {
    kept=$work/kept/$(printf %s "$1" | sha256sum | cut -c 1-32)
    [ ! -d "$kept" ] || return 0
    rm -rf "$work/keeping"
    mkdir -p "$work/keeping" "$work/kept"
    printf %s "$1" >"$work/keeping/path"
    [ ! -e "$1" ] || cp -p "$1" "$work/keeping/file"
    sync "$work"/keeping/*
    mv "$work/keeping" "$kept"
}

# replace_file SOURCE PATH  The kubelet reads no manifest whose name starts with a dot.
replace_file() {
    mkdir -p "${2%/*}/"
    target=$(readlink -f "$2")
    cp -p "$1" "${target%/*}/.bootstrap-api.new"
    sync "${target%/*}/.bootstrap-api.new"
    mv -f "${target%/*}/.bootstrap-api.new" "$target"
}

write_files() {
    for item in $(list_values "$1"); do
        path=$(value "$item.path")
        expand "$item.content" >"$work/content"
        chown -- "$(value "$item.owner")" "$work/content"
        chmod "$(value "$item.mode")" "$work/content"
        keep "$path"
        replace_file "$work/content" "$path"
    done
}

remove_file() {
    keep "$1"
    rm -f -- "$1"
}

remove_files() {
    for item in $(list_values gone); do
        remove_file "$(value "$item.path")"
    done
}

# watch_programs NAME...  From now on, one of these that keeps dying fails the step.
watch_programs() {
    watched=" $* "
    echo kubeadm >"$work/steps"
    note_leftovers
    old_flags=none
}

# Looks once, after a pause. Succeeds if none of the watched programs is down.
look_for_deaths() {
    sleep 2
    look || :
    is_well=yes
    for name in $suspects; do
        case $watched in *" $name "* | *' any '*) is_well='' ;; *) continue ;; esac
        # kubeadm takes back a failed upgrade of etcd, with its data.
        [ "$name" != etcd ] || [ -z "$running" ] || ! has_value upgrade || continue
        [ "$(grep -cxF "$name" "$work/down")" -ge "$patience" ] || continue
        [ -z "$running" ] || kill "$running" 2>/dev/null || :
        echo "$name keeps dying. Its last error:
$(cat "$work/error.$name")" >"$work/cause"
        exit 1
    done
    [ -n "$is_well" ]
}

find_api_server() {
    sed -n "s/^ *kubeadm.kubernetes.io.kube-apiserver.advertise-address.endpoint: //p" \
        "$manifests/kube-apiserver.yaml" | tr -d "\"'"
}

# Any answer but an error will do, since anonymous requests may be off.
is_api_server_ready() {
    curl -q --silent --insecure --globoff --max-time 3 --output /dev/null --write-out '%{http_code}' \
        "https://$(find_api_server)/readyz" | grep -qE '200|401|403'
}

# settle LOOKS  Waits until the watched programs have been well twice in a row.
settle() {
    [ -e "$work/cause" ] || note_activity settling # or it is taking a change back
    well=0
    for _ in $(seq "$1"); do
        if look_for_deaths && case $watched in *' kube-apiserver '*) is_api_server_ready ;; esac; then
            [ $((well += 1)) -lt 2 ] || return 0
        else
            well=0
        fi
    done
    fail "the host's programs did not become ready.$(describe_deaths)"
}

# list_containers POD  Prints the ids of a static pod's containers that run.
list_containers() {
    for id in $(find /var/log/containers -name "$1-$(value node)_*" | sed 's/.*-//; s/\.log$//'); do
        ! grep -qsF "$id" /proc/[0-9]*/cgroup || echo "$id"
    done
}

# await_new_container POD OLD_ID...
await_new_container() {
    for _ in $(seq 150); do
        ! list_containers "$1" | grep -qvxF "$2" || return 0
        look_for_deaths || :
    done
    fail "the pod $1 did not start again.$(describe_deaths)"
}

# signal_containers SIGNAL IDS  Fails if none of them runs.
signal_containers() {
    # A life that is ended here is no death, however long the kubelet takes to start the next.
    [ "$1" = 0 ] || for signalled in $2; do
        readlink /var/log/containers/*-"$signalled".log || :
    done >>"$work/old-logs"
    pids=$(printf '%s\n' "${2:-none-runs}" | grep -lsFf - /proc/[0-9]*/cgroup | cut -d / -f 3)
    # shellcheck disable=SC2086
    [ -n "$pids" ] && { kill -s "$1" $pids 2>/dev/null || :; }
}

# Neither a restart of the kubelet nor deleting its mirror restarts a static pod, and crictl may be missing.
# An API server would wait a minute for its watches to end. Its other requests get five seconds.
stop_containers() {
    for signal in TERM 0 0 0 0 0 0 0 0 0 KILL; do
        signal_containers "$signal" "$1" || return 0
        sleep 0.5
    done
}

note_servers() {
    etcd_manifest=$(cat "$manifests/etcd.yaml" 2>/dev/null | cksum) etcd=$(list_containers etcd)
    server_manifest=$(cksum <"$manifests/kube-apiserver.yaml") server=$(list_containers kube-apiserver)
}

has_changed() {
    [ -e "$manifests/$1.yaml" ] && [ "$(cksum <"$manifests/$1.yaml")" != "$2" ]
}

# Left to itself, a host is without its API server for over a minute at each new manifest of these two. The
# kubelet starts a pod only after a call to that server, which hangs while etcd is away, and it shows the pod
# to kubeadm only at its next round. So the server is kept down until etcd runs, and the kubelet is
# restarted once the server is back.
hurry_new_servers() {
    if has_changed etcd "$etcd_manifest"; then
        stop_containers "$server"
        for _ in $(seq 40); do
            ! list_containers etcd | grep -qvxF "$etcd" || break
            signal_containers KILL "$(list_containers kube-apiserver)" || :
            sleep 1
        done
        systemctl restart kubelet # which forgets its back-off for the server
        await_new_container etcd "$etcd"
    elif has_changed kube-apiserver "$server_manifest"; then
        stop_containers "$server"
    else
        return 0
    fi
    await_new_container kube-apiserver "$server"
    for _ in $(seq 150); do
        ! is_api_server_ready || break
        look_for_deaths || :
    done
    note_servers
    : >"$work/down" # those deaths were ours
    systemctl restart kubelet
}

# Prints the name of each static pod that mounts a file which this step writes, edits or removes.
list_mounting_pods() {
    for item in $(list_values file) $(list_values gone) $(list_values edited); do
        value "$item.path" && echo
    done >"$work/paths"
    for manifest in "$manifests"/*; do
        [ ! -f "$manifest" ] || awk '
            FILENAME == ARGV[1] { paths[$0]; next }
            { gsub(/["\047,]/, "") }
            $1 == "name:" && !pod { pod = $2 }
            /hostPath:/ { volume = 1 }
            volume && sub(/.*path: */, "") {
                volume = 0
                sub(/\/?[ }]*$/, "")
                for (path in paths) if (index(path "/", $0 "/") == 1) found = 1
            }
            END { if (found) print pod }' "$work/paths" "$manifest"
    done
}

note_mounting_pods() {
    [ ! -e "$work/pods" ] || return 0
    for pod in $(list_mounting_pods); do
        echo "$pod $(list_containers "$pod" | xargs)"
    done >"$work/pods.new"
    mv "$work/pods.new" "$work/pods"
}

# Restarts those of the noted pods that still run the containers of then.
restart_mounting_pods() {
    while read -r restarted old; do
        old=$(list_containers "$restarted" | grep -xF "$(echo "$old" | tr ' ' '\n')") || continue
        note_activity restarting
        stop_containers "$old"
        await_new_container "$restarted" "$old"
    done <"$work/pods"
}

# Another control plane takes the virtual IP at once, instead of after a failed check.
yield_virtual_ip() {
    ! has_value yields || ! systemctl --quiet is-enabled bootstrap-api-virtual-ip 2>/dev/null ||
        systemctl stop bootstrap-api-virtual-ip
}

take_back() {
    note_activity taking-back
    for kept in "$work"/kept/*; do
        [ -d "$kept" ] || continue
        path=$(cat "$kept/path")
        if [ ! -e "$kept/file" ]; then
            rm -f -- "$path"
        elif ! cmp -s "$kept/file" "$path"; then
            replace_file "$kept/file" "$path"
        fi
    done
    systemctl daemon-reload
    [ "$(value step)" != profile ] || { update_trust_store && systemctl restart containerd kubelet; }
    ! has_value kubelet || systemctl restart kubelet
    # Those that came up with a new file have to read the old one.
    [ ! -e "$work/pods" ] || while read -r restarted old; do
        ! new=$(list_containers "$restarted" | grep -vxF "$(echo "$old" | tr ' ' '\n')") || stop_containers "$new"
    done <"$work/pods"
    watched=" $(cat "$work/watched") " patience=999 running=''
    note_leftovers
    settle 150
}

change_or_take_back() {
    running=''
    set +e
    if [ ! -e "$work/cause" ]; then # or it was cut short while it took the change back
        (set -e && "$1")
        # shellcheck disable=SC2181
        [ $? = 0 ] || [ -e "$work/cause" ] || tail -n 20 "$work/output" >"$work/cause"
    fi
    if [ -e "$work/cause" ]; then
        (set -e && take_back) >/dev/null 2>&1
        # shellcheck disable=SC2181
        [ $? = 0 ] && outcome='The change was taken back.' || outcome='The change was taken back, but the host is not well.'
    fi
    rm -rf /etc/kubernetes/tmp/kubeadm-upgraded-manifests*
    # shellcheck disable=SC2012 # kubeadm copies all of etcd's data at each run. The last copy stays.
    ls -dt /etc/kubernetes/tmp/kubeadm-backup-etcd-* 2>/dev/null | sed 1d | xargs rm -rf
    ! systemctl --quiet is-enabled bootstrap-api-virtual-ip 2>/dev/null || systemctl start bootstrap-api-virtual-ip
    [ -e "$work/cause" ] || return 0
    printf '%s\n%s\n' "$(cat "$work/cause")" "$outcome" >"$work/words"
    exit 1
}

begin_watching() {
    echo "$@" >"$work/watched"
    watch_programs "$@"
}

run_profile() {
    /bin/sh "$profile/prepare.sh" "$@"
}

# need_room FOLDER MEGABYTES
need_room() {
    [ -d "$1" ] || return 0
    free=$(df -Pm "$1" | awk 'NR == 2 { print $4 }')
    [ "$free" -ge "$2" ] || fail "the disk of $1 has $free MB free, and the upgrade needs $2 MB."
}

# Installs the new kubeadm, and fetches all else that the upgrade needs. Nothing that runs is changed.
prepare_upgrade() {
    for folder in /var/lib/containerd /var/cache "$(dirname "$(command -v kubelet)")"; do
        need_room "$folder" 700
    done
    data=$(sed -n 's/^ *- --data-dir=//p' "$manifests/etcd.yaml" 2>/dev/null) || :
    [ ! -d "$data" ] || need_room /etc/kubernetes $(($(du -sm "$data" | cut -f 1) * 2 + 100))
    write_files profile
    note_activity downloading
    UPDATE=prepare run_profile install
    note_activity pulling
    ! has_value pulls || UPDATE=prepare MORE_IMAGES=$(value etcd-image) run_profile images
}

update_trust_store() {
    for program in update-ca-certificates update-ca-trust; do
        ! command -v "$program" >/dev/null || "$program" || return
    done
}

apply_profile() {
    begin_watching containerd kubelet
    write_files profile
    remove_files
    keep /etc/containerd/config.toml
    if [ -e "$profile/proxy.env" ] && [ -e /etc/dnf/dnf.conf ]; then
        keep /etc/dnf/dnf.conf
        sed -i '/^proxy *=/d' /etc/dnf/dnf.conf
    fi
    # The profile's steps write again those that it still has.
    for file in "$profile/proxy.env" /etc/apt/apt.conf.d/90bootstrap-api-proxy \
        /etc/systemd/system/containerd.service.d/bootstrap-api-proxy.conf \
        /etc/systemd/system/kubelet.service.d/bootstrap-api-proxy.conf \
        /etc/pki/ca-trust/source/anchors/bootstrap-api-*.pem /usr/local/share/ca-certificates/bootstrap-api-*.crt \
        /etc/ssl/certs/bootstrap-api-*.pem; do
        [ -L "$file" ] || remove_file "$file"
    done
    run_profile network
    update_trust_store
    run_profile containerd
    systemctl restart kubelet
    settle 60
}

run_kubeadm() {
    note_activity kubeadm
    arguments=kubeadm
    # `upgrade apply` refuses a cluster whose API servers differ, as they do if it was cut short.
    ! has_value kubeadm-first || grep -q "image: .*:$(value upgrade)\$" "$manifests/kube-apiserver.yaml" ||
        arguments=kubeadm-first
    set --
    while IFS= read -r argument; do
        set -- "$@" "$argument"
    done <"$work/values/$arguments"
    [ ! -d "$(value patches)" ] || set -- "$@" "--patches=$(value patches)"
    ! has_value control-plane || note_servers
    kubeadm upgrade "$@" &
    running=$!
    while kill -0 "$running" 2>/dev/null; do
        ! has_value control-plane || hurry_new_servers
        look_for_deaths || :
    done
    wait "$running"
    running=''
}

# kubeadm adds no name to a certificate that exists. The servers read the new ones by themselves.
reissue_certificates() {
    address=$(sed -n 's/^ *- --advertise-address=//p' "$manifests/kube-apiserver.yaml")
    value kubeadm-config | sed "s/{address}/$address/" >"$work/kubeadm.yaml"
    for certificate in $(value certificates); do
        file=$(value certificates-folder)/$(echo "$certificate" | tr - /)
        remove_file "$file.crt"
        remove_file "$file.key"
        kubeadm init phase certs "$certificate" --config "$work/kubeadm.yaml"
    done
}

# Drops the flags that are named in `dropped-flags`, and adds `added-flags`.
edit_kubelet_flags() {
    added=$(expand added-flags)
    dropped=$(value dropped-flags) added=$added awk '
        sub(/^KUBELET_KUBEADM_ARGS="/, "") {
            sub(/"$/, "")
            for (n = 1; n <= NF; n++) {
                if (split($n, flag, "=") && $n ~ /^--/) drops = index("\n" ENVIRON["dropped"] "\n", "\n" flag[1] "\n")
                if (!drops) flags = flags $n " "
            }
            $0 = "KUBELET_KUBEADM_ARGS=\"" flags ENVIRON["added"] "\""
        }
        { print }' "$kubelet_flags" >"$work/flags"
    replace_file "$work/flags" "$kubelet_flags"
}

# The manifests stay, so `systemctl start kubelet` takes this back.
stop_control_plane() {
    systemctl stop kubelet
    stop_containers "$(list_containers kube-apiserver)"
    stop_containers "$(for program in $control_plane; do list_containers "$program"; done)"
}

# Writes files, and has kubeadm, the kubelet and the static pods take up what has changed.
configure() {
    note_mounting_pods
    programs='containerd kubelet'
    if has_value control-plane || has_value new-pods ||
        grep -qE '^(etcd|kube-(apiserver|controller-manager|scheduler)) ' "$work/pods"; then
        programs="$programs $control_plane"
    fi
    if grep -qvE '^(etcd|kube-(apiserver|controller-manager|scheduler)) ' "$work/pods" ||
        grep -q "^$manifests/" "$work/paths"; then
        programs="$programs any"
    fi
    begin_watching "$programs"
    write_files profile
    write_files file
    if has_value kubeadm; then
        [ "$(kubeadm version -o short | sed 's/+.*//')" = "$(value version)" ] || UPDATE=prepare run_profile install
        keep /var/lib/kubelet/config.yaml
    fi
    keep "$kubelet_flags"
    case $programs in *kube-apiserver*) yield_virtual_ip ;; esac
    if has_value control-plane; then
        for program in $control_plane; do
            # An etcd that has come up in a new version must not go back.
            [ "$program" = etcd ] && has_value upgrade || keep "$manifests/$program.yaml"
        done
        ! has_value certificates || reissue_certificates
    fi
    ! has_value kubeadm || run_kubeadm
    if has_value kubelet; then
        note_activity kubelet
        ! has_value dropped-flags || edit_kubelet_flags
        ! has_value upgrade || UPDATE=install run_profile install containerd
        systemctl daemon-reload
        # A kubelet of another minor version takes the static pods for new ones, and starts them while the old
        # ones still hold their ports. They would crash, and then wait out their back-off.
        ! has_value new-pods || stop_control_plane
        systemctl restart kubelet
    fi
    remove_files
    ! has_value restarts || restart_mounting_pods
    settle 150
}

raise_etcd() {
    begin_watching containerd kubelet "$control_plane"
    if ! grep -qF "image: $(value etcd-image)" "$manifests/etcd.yaml"; then
        yield_virtual_ip
        note_activity restarting
        note_servers
        keep "$manifests/etcd.yaml"
        image=$(value etcd-image) awk '$1 == "image:" { sub(/image: .*/, "image: "); $0 = $0 ENVIRON["image"] } { print }' \
            "$manifests/etcd.yaml" >"$work/etcd.yaml"
        chmod 600 "$work/etcd.yaml"
        replace_file "$work/etcd.yaml" "$manifests/etcd.yaml"
        hurry_new_servers
    fi
    settle 150
}

reboot_host() {
    [ -e "$work/boot" ] || { cat /proc/sys/kernel/random/boot_id >"$work/boot" && sync; }
    [ "$(cat "$work/boot")" = "$(cat /proc/sys/kernel/random/boot_id)" ] || return 0
    note_activity rebooting
    yield_virtual_ip
    systemctl reboot
    sleep 900
    fail "the host did not shut down."
}
