# shellcheck shell=sh
set -eu
exec </dev/null # it is this script, which no command may read
umask 022
cd /
export PATH="$PATH:/usr/local/sbin:/usr/sbin:/sbin" BOOTSTRAP_API_SCRIPT=yes

fail() {
    printf 'bootstrap-api: %s\n' "$*" >&2
    exit 1
}

[ ! -e /etc/kubernetes/kubelet.conf ] ||
    fail "this host is already a node, so nothing was changed. To start again, run \`kubeadm reset\` first."
[ "$(id -u)" = 0 ] || fail "this needs root: pipe it into \`sudo sh\`."
