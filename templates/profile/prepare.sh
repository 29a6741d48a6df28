#!/bin/sh
# prepare.sh STEP...  Makes this host fit for kubeadm, and stops at the first step that fails.
# Every step can be run again.

set -eu
umask 022
export LC_ALL=C PATH="/opt/bin:$PATH:/usr/sbin:/sbin"
here=/etc/bootstrap-api/profile
# shellcheck source=/dev/null
. "$here/settings"
# shellcheck source=common.sh
. "$here/common.sh"
SERVICE_CA=$here/service-ca.crt
# shellcheck source=../stubs/service.sh
[ -z "$BOOT_URL" ] || . "$here/service.sh"

case $(uname -m) in
x86_64) arch=amd64 ;;
aarch64) arch=arm64 ;;
*) arch= ;;
esac

os_release() {
    sed -n "s/^$1=//p" /etc/os-release | tr -d "\"'"
}

with_arch() {
    printf %s "$1" | sed "s/{arch}/$arch/g"
}

use_proxy() {
    [ -n "$PROXY" ] || return 0
    set -a
    # shellcheck source=/dev/null
    . "$here/proxy.env"
    set +a
}

# download URL FILE LOGIN  A mirror's password is passed in a pipe, so that no process list shows it.
download() {
    printf %s "$3" | curl -q --config - --fail --silent --show-error --location --globoff \
        --connect-timeout 20 --speed-limit 1000 --speed-time 60 --output "$2" "$(with_arch "$1")"
}

version_of() {
    has "$1" || return 0
    case $1 in
    kubeadm) kubeadm version -o short ;;
    kubelet) kubelet --version | sed 's/.* //' ;;
    kubectl) kubectl version --client -o yaml | sed -n 's/^  gitVersion: //p' ;;
    esac
}

# Succeeds also for a vendor's build of the release, such as v1.34.3+build.1.
is_current() {
    found=$(version_of "$1")
    [ "${found%%+*}" = "${VERSION%%+*}" ]
}

# is_at_least VERSION OTHER  A release candidate comes before its release.
is_at_least() {
    printf '%s\n' "$2" "$1" | sed 's/^v//; s/+.*//; s/-/~/' | sort -V -C
}

containerd_release() {
    containerd --version | awk '{ sub(/^v/, "", $3); sub(/[^0-9.].*/, "", $3); print $3 }'
}

package_manager() {
    case "$(os_release ID) $(os_release VERSION_ID) $(os_release PLATFORM_ID)" in
    'debian 12 '* | 'debian 13 '* | 'ubuntu 22.04 '* | 'ubuntu 24.04 '*) echo apt ;;
    *' platform:el9') echo dnf ;;
    *) fail "install: packages does not know the operating system \"$(os_release PRETTY_NAME)\"." \
        "It knows Debian 12 and 13, Ubuntu 22.04 and 24.04, and the RHEL 9 family." ;;
    esac
}

# extend_units NAME TEXT
extend_units() {
    for unit in containerd kubelet; do
        put "/etc/systemd/system/$unit.service.d/bootstrap-api-$1.conf" 644 "$2"
    done
}

step_disks() {
    while IFS= read -r folder; do
        [ -n "$folder" ] || continue
        mountpoint -q "$folder" || mount "$folder" || fail "the config mounts a disk at $folder, but none is there"
        rmdir "$folder/lost+found" 2>/dev/null || : # kubeadm wants etcd's folder empty
    done <<END
$MOUNTS
END
    # cloud-init mounts with `nofail`, so at a later boot nothing else would wait for them.
    folders=$(printf '%s\n' "$MOUNTS" | grep -Ex '[A-Za-z0-9_./-]+' | tr '\n' ' ')
    [ -z "$folders" ] || extend_units mounts "[Unit]
RequiresMountsFor=$folders"
}

step_system() {
    [ "$INSTALL" != packages ] || package_manager >/dev/null
    [ "$INSTALL" = none ] || [ -n "$arch" ] || fail "the architecture $(uname -m) is neither amd64 nor arm64"
    if [ -z "$KEEP_SWAP" ]; then
        swapoff -a
        [ ! -f /etc/fstab ] || sed -i -E 's/^[[:space:]]*[^#[:space:]]+[[:space:]]+[^[:space:]]+[[:space:]]+swap([[:space:]]|$)/# &/' /etc/fstab
        systemctl --quiet mask swap.target # systemd also finds swap that fstab does not list
    fi
    put /etc/modules-load.d/bootstrap-api.conf 644 "$(printf '%s\n' overlay br_netfilter)"
    modprobe -a overlay br_netfilter
    put /etc/sysctl.d/99-zz-bootstrap-api.conf 644 "$SYSCTLS" # after 99-sysctl.conf, in which images turn forwarding off
    sysctl -q -p /etc/sysctl.d/99-zz-bootstrap-api.conf
    # Without packages /usr may be read-only, so kubeadm is told that volume plugins are under /opt.
    # Where it is not, they are still found in their usual place.
    if [ "$INSTALL" != packages ] && [ -w /usr ] && [ ! -e /opt/libexec/kubernetes ]; then
        mkdir -p /opt/libexec /usr/libexec/kubernetes
        ln -sfn /usr/libexec/kubernetes /opt/libexec/kubernetes
    fi
}

step_network() {
    trust_cas
    [ -n "$PROXY" ] || return 0
    set_package_proxy
    # An API server calls the kubelets and etcd members on its own subnets.
    direct=$DIRECT_HOSTS$(ip -o address show scope global | awk '{ printf ",%s", $4 }')
    put "$here/proxy.env" 600 "$(printf "%s\nno_proxy='%s'\nNO_PROXY='%s'" "$PROXY" "$direct" "$direct")"
    extend_units proxy "[Service]
EnvironmentFile=$here/proxy.env"
}

step_install() {
    use_proxy
    # shellcheck source=install.sh
    . "$here/install.sh"
}

# For the kubeadm that is installed, which is a later one on a host that was upgraded.
list_images() {
    installed=$(version_of kubeadm)
    edits="s/^kubernetesVersion: .*/kubernetesVersion: ${installed%%+*}/"
    ! is_at_least "$installed" 1.31.0 || edits="$edits; /^apiVersion:/s/v1beta3/v1beta4/"
    ! is_current kubeadm || edits=
    printf %s "$IMAGES_CONFIG" | sed "$edits" >"$here/images.yaml"
    kubeadm config images list --config "$here/images.yaml"
}

# An image that was built for Kubernetes may have runtimes and settings of its own.
image_has_configured_containerd() {
    [ "$INSTALL" = none ] && dump=$(containerd config dump 2>/dev/null) || return 1
    printf %s "$dump" | grep -q 'SystemdCgroup = true' || return 1
    [ -z "$HAS_REGISTRY_MIRRORS" ] || printf %s "$dump" | grep -q 'config_path = .*/etc/containerd/certs.d'
}

registry_logins() {
    printf %s "$REGISTRY_LOGINS" | sed "s/{plugin}/io.containerd.$1/"
}

step_containerd() {
    if ! has containerd; then
        [ "$INSTALL" = none ] && [ -z "$HAS_REGISTRY_MIRRORS" ] && return 0 # the runtime is another
        fail "this host has no containerd, and the profile says install: $INSTALL"
    fi
    if [ -z "$KEEP_CONTAINERD_CONFIG" ] && ! image_has_configured_containerd; then
        release=$(containerd_release)
        case $release in
        1.[67].*) config="$CONTAINERD_1$(registry_logins grpc.v1.cri)" ;;
        2.0.*) config="$CONTAINERD_2$(registry_logins cri.v1.images)" ;;
        2.*) config=$CONTAINERD_2 ;;
        *) fail "containerd $release is none of 1.6, 1.7 and 2" ;;
        esac
        pause_image=$(list_images | grep '/pause:') || fail "kubeadm names no pause image"
        file=/etc/containerd/config.toml
        [ ! -e "$file" ] || [ -e "$file.orig" ] || cp -p "$file" "$file.orig"
        put "$file" 600 "$(printf %s "$config" | sed "s|{pause}|$pause_image|")"
    fi
    if [ "$(os_release ID)" = flatcar ] && [ -e /etc/containerd/config.toml ]; then # its unit names a file in /usr
        put /etc/systemd/system/containerd.service.d/bootstrap-api-config.conf 644 \
            "$(printf '[Service]\nExecStart=\nExecStart=%s' "$(command -v containerd)")"
    fi
    systemctl daemon-reload
    systemctl --quiet enable containerd
    # Its package started it with other settings. A restart leaves running containers alone.
    systemctl restart containerd || { journalctl --no-pager -n 15 -o cat -u containerd && exit 1; }
}

# At a first boot this only saves time. kubeadm pulls what is missing, after commands that may yet import it or log in.
step_images() {
    has ctr || return 0
    use_proxy
    present=$(ctr -n k8s.io images list -q) || return 0
    for image in $(list_images | grep -E "$IMAGES_WANTED") ${MORE_IMAGES-}; do
        printf '%s\n' "$present" | grep -qxF "$image" ||
            timeout 600 ctr -n k8s.io images pull --hosts-dir /etc/containerd/certs.d "$image" >/dev/null ||
            { [ -z "${UPDATE-}" ] && echo "bootstrap-api: $image was not pulled, and is left to kubeadm"; } ||
            fail "$image cannot be pulled"
    done
}

step_wait() {
    # shellcheck source=wait.sh
    . "$here/wait.sh"
}

step_virtual_ip() {
    /bin/sh "$here/virtual-ip.sh" start "$PPID"
}

# cloud-init runs its commands once. While its note of that is put aside, a reboot starts them again.
ran=/var/lib/cloud/instance/sem/config_scripts_user
if [ -n "$BOOT_URL" ] && [ -z "${BOOTSTRAP_API_SCRIPT-}" ] && [ -e "$ran" ]; then
    mv "$ran" "$here/ran"
    sync
    trap 'mv "$here/ran" "$ran"' EXIT
    trap 'trap - EXIT; exit 1' TERM HUP # a shutdown
fi

for step; do
    echo "bootstrap-api: profile/$step"
    echo "profile/$step" >>"${BOOTSTRAP_API_STEPS:-/dev/null}"
    if [ -n "$REPORTS" ]; then
        call_service "progress?step=profile/$step" --request POST --max-time 5 >/dev/null 2>&1 || :
    fi
    ("step_$(echo "$step" | tr - _)") # in a shell of its own, so that the proxy is gone afterwards
done
