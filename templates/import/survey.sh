# shellcheck shell=sh
# What `import` reads of a host. client/importing/survey.py adds the calls, and reads the lines that they print.
# Nothing here may change the host.

encode() {
    base64 | tr -d '\n'
}

# say NAME COMMAND...  Prints what the command does, which is nothing if it fails.
say() {
    name=$1
    shift
    text=$("$@" 2>/dev/null) || text=''
    echo "fact $name $(printf %s "$text" | encode)"
}

# send PATH...  Prints each file, and those under each folder. One that is too large gets no content.
send() {
    for path; do
        [ ! -e "$path" ] || find -L "$path" -type f 2>/dev/null | head -n 101 | while IFS= read -r file; do
            content=-
            [ "$(stat -Lc %s "$file")" -gt 262144 ] || content=$(encode <"$file")
            echo "file $(printf %s "$file" | encode) $(stat -Lc '%a %U:%G' "$file") $content"
        done
    done
}

# read_process UNIT FILE  Prints a list from /proc, one item a line.
read_process() {
    tr '\0' '\n' <"/proc/$(systemctl show --property MainPID --value "$1")/$2"
}

# Only the variables' names, since a value may hold a password.
list_proxies() {
    read_process containerd environ | grep -ioE '^https?_proxy=.' | cut -d = -f 1
}

find_package() {
    program=$(command -v "$1")
    dpkg-query --search "$program" "$(readlink -f "$program")" || rpm --query --file "$program"
}

survey_host() {
    say machine-id cat /etc/machine-id
    say boot-id cat /proc/sys/kernel/random/boot_id
    say kubelet-arguments read_process kubelet cmdline
    say virtual-ip systemctl is-enabled bootstrap-api-virtual-ip
    say proxies list_proxies
    say kubelet-package find_package kubelet
    say containerd containerd config dump
    say containerd-default containerd config default
    send /var/lib/kubelet/config.yaml /var/lib/kubelet/kubeadm-flags.env /etc/default/kubelet \
        /etc/sysconfig/kubelet /etc/systemd/system/kubelet.service.d /etc/kubernetes/manifests \
        /etc/kubernetes/patches /etc/containerd/config.toml /etc/containerd/conf.d /etc/containerd/certs.d \
        /etc/apt/sources.list /etc/apt/sources.list.d /etc/yum.repos.d
}

# With --raw, kubectl writes no cache.
get() {
    command -v kubectl >/dev/null || { echo "This control plane has no kubectl. Install it." >&2 && exit 1; }
    reply=$(kubectl --kubeconfig /etc/kubernetes/admin.conf --request-timeout 40s get --raw "$1")
    echo "fact $1 $(printf %s "$reply" | encode)"
}

# render_static_pods CONFIG PHASE...  Prints the pods that kubeadm would write, through a folder in memory.
render_static_pods() {
    scratch=$(mktemp -d /run/bootstrap-api-import.XXXXXX)
    trap 'rm -rf "$scratch"' EXIT
    printf %s "$1" >"$scratch/config"
    shift
    # kubeadm would copy these into the pods, and an agent's kubeadm has none.
    # shellcheck disable=SC2046
    unset no_proxy $(env | sed -n 's/^\([A-Za-z_]*_\(proxy\|PROXY\)\)=.*/\1/p')
    for phase; do
        # shellcheck disable=SC2086
        KUBEADM_INIT_DRYRUN_DIR=$scratch kubeadm init phase $phase --dry-run --config "$scratch/config" \
            >/dev/null 2>"$scratch/errors" || say kubeadm-errors tail -n 1 "$scratch/errors"
    done
    find "$scratch" -name '*.yaml' | while IFS= read -r file; do
        say "rendered/${file##*/}" cat "$file"
    done
}
