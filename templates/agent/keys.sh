# shellcheck shell=sh disable=SC2034,SC2154
# The steps that replace a cluster's keys. actions/operations/rotation_hosts.py writes the values that they read.

serving_pem=${kubelet_pem%/*}/kubelet-server-current.pem

# sign_with NAME  Points the controller manager at this file of the CA.
sign_with() {
    manifest=$manifests/kube-controller-manager.yaml
    (umask 077 && sed "s#^\( *- --cluster-signing-.*cert-file=\).*#\1$(find_pki)/$1#" "$manifest" >"$work/manifest")
    keep "$manifest"
    cmp -s "$work/manifest" "$manifest" || replace_file "$work/manifest" "$manifest"
}

# Writes the CAs, and on a control plane maybe their keys and new certificates. Then restarts all that reads them.
set_keys() {
    note_mounting_pods
    if has_value control-plane; then
        begin_watching containerd kubelet "$control_plane"
    else
        begin_watching containerd kubelet
    fi
    # The controller manager does not start if the file that it signs with has two certificates.
    signing=ca.crt
    if has_value control-plane && [ "$(value ca | grep -c 'BEGIN CERT')" -gt 1 ]; then
        signing=ca-signing.crt
        value ca | sed '/-END/q' >"$work/$signing"
        keep "$(find_pki)/$signing"
        replace_file "$work/$signing" "$(find_pki)/$signing"
    fi
    write_files file
    # shellcheck disable=SC2046
    ! has_value leaves || renew_leaves $(list_present_leaves)
    for item in $(list_values edited); do
        file=$(value "$item.path")
        [ -e "$file" ] || continue
        keep "$file"
        edit_kubeconfig "$file" "s|\(certificate-authority-data:\).*|\1 $(value ca | base64 -w 0)|"
    done
    if has_value control-plane; then
        sign_with "$signing"
        [ "$signing" != ca.crt ] || remove_file "$(find_pki)/ca-signing.crt"
    fi
    note_activity kubelet
    systemctl restart kubelet
    if has_value control-plane; then restart_control_plane; else settle 60; fi
    restart_mounting_pods
}

# Only the first control plane has super-admin.conf.
list_present_leaves() {
    for leaf in $(value leaves); do
        case $leaf in *.conf) [ -e "/etc/kubernetes/$leaf" ] || continue ;; esac
        echo "$leaf"
    done
}

# is_new FILE  Succeeds if the new CA has signed its certificate. No other CA has that name.
is_new() {
    [ -s "$1" ] && flatten_certificate <"$1" | base64 -d | grep -qaF "$(value issuer)"
}

# The restart also has the kubelet give each pod a new token.
move_kubelet_to_new_ca() {
    [ -e "$work/old-serving" ] || { readlink "$serving_pem" || :; } >"$work/old-serving"
    renew_kubelet
    is_new "$kubelet_pem" || fail "the kubelet's certificate is still of the old CA, so a controller manager signs with that."
    [ -s "$work/old-serving" ] || return 0
    rm -f "$serving_pem"
    systemctl restart kubelet
    for _ in $(seq 360); do
        ! is_new "$serving_pem" || return 0
        sleep 0.5
    done
    ln -sf "$(cat "$work/old-serving")" "$serving_pem"
    systemctl restart kubelet
    fail "the kubelet got no serving certificate. Approve its request, or remove $serving_pem if it is to have none."
}

# The API server reads this one without a restart.
move_server_to_new_ca() {
    begin_watching containerd kubelet "$control_plane"
    renew_leaves apiserver
    for _ in $(seq 150); do
        ! curl -q --silent --globoff --max-time 3 --output /dev/null --cacert "$work/values/signer" \
            "https://$(find_api_server)/livez" || return 0
        sleep 1
    done
    fail "the API server does not show its new certificate."
}
