# shellcheck shell=sh disable=SC2034,SC2154
# The steps that renew certificates. actions/operations/renewal_steps.py writes the values that they read.

kubelet_conf=/etc/kubernetes/kubelet.conf
bootstrap_conf=/etc/kubernetes/bootstrap-kubelet.conf
kubelet_pem=/var/lib/kubelet/pki/kubelet-client-current.pem
leaves='apiserver apiserver-etcd-client apiserver-kubelet-client front-proxy-client etcd/peer etcd/server'

# Prints kubeadm's `certificatesDir`.
find_pki() {
    grep -B 1 'name: k8s-certs$' "$manifests/kube-apiserver.yaml" | sed -n 's/.* mountPath: //p'
}

# read_embedded FIELD KUBECONFIG
read_embedded() {
    sed -n "s/^ *$1-data: //p" "$2" | base64 -d
}

# Prints the first certificate of its input on one line.
flatten_certificate() {
    sed -n '/-BEGIN CERT/,/-END/{ /-END/q; /-BEGIN/!p; }' | tr -d '\n'
}

# Prints the facts `certificate` and `kubelet-certificate`. They hold no key.
list_certificates() {
    for file in $leaves; do
        echo "certificate $(flatten_certificate <"$(find_pki)/$file.crt")"
    done
    for file in controller-manager scheduler; do
        echo "certificate $(read_embedded client-certificate "/etc/kubernetes/$file.conf" | flatten_certificate)"
    done
    echo "kubelet-certificate $({ read_embedded client-certificate "$kubelet_conf" && cat "$kubelet_pem"; } | flatten_certificate)"
}

# Writes $work/signing.yaml. With another folder than the pods have, kubeadm would renew nothing and succeed.
prepare_signing() {
    [ -s "$(find_pki)/ca.key" ] || fail "this host lacks the key of the cluster's CA, so it can sign no certificate."
    { value renewal-config && echo "certificatesDir: $(find_pki)"; } >"$work/signing.yaml"
}

# renew_leaves NAME...  Renews certificates and kubeconfigs, by kubeadm's names or `all`. It needs no API server.
renew_leaves() {
    prepare_signing
    pki=$(find_pki)
    kubeconfigs=$(find /etc/kubernetes -maxdepth 1 -name '*.conf' | grep -E '/((super-)?admin|controller-manager|scheduler)\.conf$')
    # kubeadm does not write a file in one go, so a repeat begins with the old ones.
    for file in $leaves etcd/healthcheck-client; do
        printf '%s\n' "$pki/$file.crt" "$pki/$file.key"
    done | { cat && echo "$kubeconfigs"; } | while read -r file; do
        keep "$file"
        [ ! -e "$kept/file" ] || replace_file "$kept/file" "$file"
    done
    note_activity kubeadm
    for leaf; do
        kubeadm certs renew "$leaf" --config "$work/signing.yaml"
    done
    # kubeadm has left each of them only the first CA, while a rotation needs two.
    for file in $kubeconfigs; do
        edit_kubeconfig "$file" "s|\(certificate-authority-data:\).*|\1 $(base64 -w 0 "$pki/ca.crt")|"
    done
    sync
}

# edit_kubeconfig FILE SED_SCRIPT
edit_kubeconfig() {
    (umask 077 && sed "$2" "$1" >"$work/kubeconfig")
    replace_file "$work/kubeconfig" "$1"
}

# restart_pods POD...  Stops them in this order, and returns when each has a new container.
restart_pods() {
    note_activity restarting
    for restarted; do
        list_containers "$restarted" >"$work/stopped.$restarted"
        stop_containers "$(cat "$work/stopped.$restarted")"
    done
    for restarted; do
        [ -e "$manifests/$restarted.yaml" ] || continue # etcd may be external
        for _ in $(seq 10); do
            ! list_containers "$restarted" | grep -qvxF "$(cat "$work/stopped.$restarted")" || continue 2
            sleep 0.5
        done
        systemctl restart kubelet # which forgets its back-off, of up to five minutes
        await_new_container "$restarted" "$(cat "$work/stopped.$restarted")"
    done
    : >"$work/down" # those deaths were ours
}

# Restarts the four static pods, after `begin_watching`. `change_or_take_back` takes the virtual IP up again.
# The API server goes before etcd, without which its callers would hang. The other two exit if it is away.
restart_control_plane() {
    yield_virtual_ip
    restart_pods kube-apiserver etcd
    for _ in $(seq 150); do
        ! is_api_server_ready || break
        look_for_deaths || :
    done
    restart_pods kube-controller-manager kube-scheduler
    settle 150
}

renew_control_plane() {
    for pod in $control_plane; do
        echo "$pod $(list_containers "$pod" | xargs)"
    done >"$work/pods.new"
    [ -e "$work/pods" ] || mv "$work/pods.new" "$work/pods" # for `take_back`
    begin_watching containerd kubelet "$control_plane"
    renew_leaves all
    restart_control_plane
}

# For certificates that have ended. Nothing is worth taking back, and until most members of etcd have been
# through this, no API server can be ready.
revive_control_plane() {
    [ "$(date +%s)" -ge "$(value ended-at)" ] ||
        fail "by this host's clock its certificates have not ended, and by the service's they have. Set the clocks."
    running=''
    watch_programs containerd
    renew_leaves all
    restart_pods kube-apiserver etcd kube-controller-manager kube-scheduler
}

# A kubelet.conf that kubeadm has not finished has the certificate inside.
point_at_kubelet_pem() {
    edit_kubeconfig "$kubelet_conf" "s#\(client-\(certificate\|key\)\)-data:.*#\1: $kubelet_pem#"
}

# Has a control plane sign its own kubelet's client certificate, since a token would need an API server.
sign_kubelet_certificate() {
    prepare_signing
    mkdir -p "${kubelet_pem%/*}"
    (
        umask 077
        kubeadm kubeconfig user --config "$work/signing.yaml" --org system:nodes \
            --client-name "system:node:$(value node)" >"$work/signed.conf"
        { read_embedded client-certificate "$work/signed.conf" && read_embedded client-key "$work/signed.conf"; } >"$work/signed.pem"
    )
    signed=${kubelet_pem%/*}/kubelet-client-$(date +%F-%H-%M-%S).pem
    replace_file "$work/signed.pem" "$signed"
    ln -sf "$signed" "$kubelet_pem" # the kubelet's own rotation insists on a link
    point_at_kubelet_pem
    note_activity kubelet
    systemctl restart kubelet
}

# Has the kubelet ask for a new client certificate with the value `token`. Its server and CAs stay the same.
# If it gets none, it has the old one back.
renew_kubelet() {
    note_activity kubelet
    systemctl stop kubelet
    keep "$kubelet_conf"
    old_conf=$kept/file
    [ -e "$work/old-pem" ] || { readlink "$kubelet_pem" || :; } >"$work/old-pem"
    (umask 077 && cat >"$bootstrap_conf") <<END
apiVersion: v1
kind: Config
current-context: bootstrap
contexts: [{name: bootstrap, context: {cluster: cluster, user: token}}]
users: [{name: token, user: {token: "$(value token)"}}]
clusters:
- name: cluster
  cluster:
$(sed -n 's/^ *\(\(server\|certificate-authority\(-data\)\?\):\)/    \1/p' "$old_conf")
END
    point_at_kubelet_pem
    rm -f "$kubelet_pem"
    systemctl start kubelet
    for _ in $(seq 480); do
        [ ! -s "$kubelet_pem" ] || { rm "$bootstrap_conf" && return; }
        sleep 0.5
    done
    error=$(read_journal kubelet | grep -i certificate | last_error)
    rm "$bootstrap_conf"
    replace_file "$old_conf" "$kubelet_conf"
    [ ! -s "$work/old-pem" ] || ln -sf "$(cat "$work/old-pem")" "$kubelet_pem"
    systemctl restart kubelet
    fail "the kubelet got no certificate. Its last error: $error"
}
