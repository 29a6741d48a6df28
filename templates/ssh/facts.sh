# shellcheck shell=sh
# facts HOST URL SECONDS  Prints what the checks before the first change need, as lines of a key and a value.
# The arguments are the endpoint's, and how long to try it. It changes nothing, and asks little of a node.
# The client adds host.sh, and os_release and package_manager from profile/prepare.sh.

fact() {
    key=$1
    shift
    "$@" 2>&1 | sed "s/^/$key /"
}

# The filesystem that will hold the images.
find_room() {
    folder=/var/lib/containerd
    until [ -d "$folder" ]; do folder=$(dirname "$folder"); done
    df -Pk "$folder" | awk 'NR == 2 { print $4, $2, $6 }'
}

list_addresses() {
    ip -o address show scope global "$@" 2>/dev/null | awk '{ print $4 }'
}

list_main_addresses() {
    for device in $({ ip -4 route show default && ip -6 route show default; } 2>/dev/null | sed -n 's/.* dev \([^ ]*\).*/\1/p'); do
        list_addresses dev "$device"
    done
}

# In hexadecimal.
list_ports() {
    cat /proc/net/tcp /proc/net/tcp6 2>/dev/null | awk '$4 == "0A" { sub(/.*:/, "", $2); print $2 }'
}

# Nothing is sent but the request, so the certificate need not be checked. ARP gives up after three seconds.
probe() {
    said=$(curl -q --verbose --silent --insecure --globoff --noproxy '*' --connect-timeout "$2" --max-time 6 \
        --output /dev/null "$1" 2>&1) && echo answered && return
    case $said in
    *'Connected to'* | *'Established connection'* | *'TLS handshake'*) echo connected ;;
    *'Connection refused'*) echo refused ;;
    *'No route to host'* | *'is unreachable'*) echo unreachable ;;
    *) echo silent ;;
    esac
}

facts() {
    fact clock date +%s
    fact name uname -n
    fact boot cat /proc/sys/kernel/random/boot_id
    fact address list_addresses
    [ ! -e /var/lib/bootstrap-api/up/host ] || echo has mark
    [ -z "$1" ] || timeout 5 getent ahosts -- "$1" | awk '{ print "endpoint", $1 }'
    if [ -e /etc/kubernetes/kubelet.conf ]; then
        fact ca sed -n 's/^ *certificate-authority-data: *//p' /etc/kubernetes/kubelet.conf
        fact kubelet sed -n '/-BEGIN CERT/,/-END/p' /var/lib/kubelet/pki/kubelet-client-current.pem
        return
    fi
    [ ! -d /run/systemd/system ] || echo has systemd
    for program in curl apt-get dnf kubeadm kubelet; do
        ! command -v "$program" >/dev/null || echo has "$program"
    done
    fact architecture uname -m
    fact packages package_manager
    fact cpus nproc
    fact memory sed -n 's/^MemTotal: *\([0-9]*\).*/\1/p' /proc/meminfo
    fact room find_room
    fact main_address list_main_addresses
    fact port list_ports
    ! has_etcd_data || echo has etcd-data
    [ -n "$1" ] || return 0
    ! command -v curl >/dev/null || fact probe probe "$2" "$3"
}
