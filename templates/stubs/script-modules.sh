# shellcheck shell=sh disable=SC2154
# What cloud-init's modules for users, mounts and packages do. Each can be run again, and none relies on `set -e`.

# add_user NAME GROUPS HASH OPTION...  A user that exists stays as it is. No process list shows the hash.
add_user() {
    name=$1 groups=$2 hash=$3
    shift 3
    ! id -- "$name" >/dev/null 2>&1 || return 0
    for group in $groups; do
        getent group -- "$group" >/dev/null || groupadd -- "$group" || return
    done
    useradd "$@" -- "$name" && { [ -z "$hash" ] || set_password "$name" "$hash" --encrypted; }
}

# set_password NAME PASSWORD [--encrypted]
set_password() {
    printf '%s:%s\n' "$1" "$2" | chpasswd ${3:+"$3"}
}

# add_keys NAME KEY...  As that user, who decides where the links in its home lead.
add_keys() {
    entry=$(getent passwd -- "$1") || { echo "There is no user $1." && return 1; }
    shift
    printf '%s\n' "$@" | setpriv --init-groups --reuid="${entry%%:*}" --regid="$(echo "$entry" | cut -d: -f4)" sh -ec '
        umask 077
        mkdir -p "$0/.ssh"
        file=$0/.ssh/authorized_keys
        : >>"$file"
        [ -z "$(tail -c 1 "$file")" ] || echo >>"$file"
        while IFS= read -r key; do
            grep -qxF -- "$key" "$file" || printf "%s\n" "$key" >>"$file"
        done' "$(echo "$entry" | cut -d: -f6)"
}

# set_sudo_rules RULE...  A rule that sudo cannot read would lock the operator out, so it is checked first.
set_sudo_rules() {
    file=/etc/sudoers.d/90-bootstrap-api-users # sudo passes over the draft, since its name has a dot
    mkdir -p /etc/sudoers.d && (umask 337 && printf '%s\n' "$@" >"$file.new") || return
    if command -v visudo >/dev/null && ! visudo -c -f "$file.new"; then
        rm "$file.new"
        return 1
    fi
    mv "$file.new" "$file"
}

# A disk stands for its first partition if it has one, and DISK.2 for its second.
find_device() {
    case $1 in
    /dev/*.[0-9] | /dev/*.[0-9][0-9]) disk=${1%.*} number=${1##*.} ;;
    *) disk=$1 number=1 ;;
    esac
    for partition in "$disk$number" "${disk}p$number" "$disk-part$number"; do
        [ -b "$partition" ] && [ -e "/sys/block/$(basename "$(realpath "$disk")")/$(basename "$(realpath "$partition")")" ] &&
            echo "$partition" && return
    done
    printf '%s\n' "$1"
}

# add_mount SOURCE FOLDER TYPE OPTIONS DUMP PASS  It goes into fstab only once it has worked.
add_mount() {
    device=$(find_device "$1") mark=comment=bootstrap-api draft=/etc/fstab.bootstrap-api
    touch /etc/fstab && cp -p /etc/fstab "$draft" || return
    SOURCE=$device FOLDER=$2 awk -v mark="$mark" '!(index($4, mark) && $2 == ENVIRON["FOLDER"] &&
        ($3 != "swap" || $1 == ENVIRON["SOURCE"]))' /etc/fstab >"$draft" || return
    set -- "$device" "$2" "$3" "$4,$mark" "$5" "$6"
    if activate_mount "$@"; then
        mv "$draft" /etc/fstab && systemctl daemon-reload
    else
        rm "$draft"
        return 1
    fi
}

name_device() {
    realpath -qe -- "$(findfs "$1" 2>/dev/null)" || printf '%s\n' "$1"
}

# It adds the line to the draft of fstab, unless the host has one of its own.
activate_mount() {
    if [ "$3" = swap ]; then
        findmnt --fstab --tab-file "$draft" --source "$1" >/dev/null || printf '%s\n' "$*" >>"$draft"
        swapon --show=NAME --noheadings | grep -qxF "$(name_device "$1")" || swapon -- "$1"
        return
    fi
    folder=$(printf %b "$2") # fstab has \040 for a space
    if ! listed=$(findmnt --fstab --tab-file "$draft" --noheadings --first-only --output SOURCE --mountpoint "$folder"); then
        printf '%s\n' "$*" >>"$draft"
    elif [ "$(name_device "$listed")" != "$(name_device "$1")" ]; then
        echo "/etc/fstab has $listed at $folder, and not $1. Remove one of the two."
        return 1
    fi
    mkdir -p "$folder" || return
    case ,$4, in *,noauto,*) return ;; esac
    # Under `nofail`, mount ends well also if the device is not there.
    mountpoint -q "$folder" || { mount --fstab "$draft" --target "$folder" && mountpoint -q "$folder"; } ||
        { echo "$1 cannot be mounted at $folder. A script makes no filesystem." && return 1; }
}

# add_packages UPGRADE PACKAGE...  A package is NAME or NAME=VERSION. UPGRADE is empty or not.
add_packages() {
    upgrade=$1
    shift
    if command -v apt-get >/dev/null; then
        export DEBIAN_FRONTEND=noninteractive
        apt="apt-get -q --yes -o DPkg::Lock::Timeout=600 -o Dpkg::Options::=--force-confold"
        dpkg --force-confold --configure -a || : # in case an earlier run was cut short
        $apt update || :                         # a source that is down matters only if a package is then missing
        { [ -z "$upgrade" ] || $apt dist-upgrade; } && { [ $# = 0 ] || $apt install -- "$@"; }
    elif command -v dnf >/dev/null; then
        for package; do
            shift
            set -- "$@" "$(printf %s "$package" | tr '=' -)"
        done
        { [ -z "$upgrade" ] || dnf --assumeyes upgrade; } && { [ $# = 0 ] || dnf --assumeyes install "$@"; }
    else
        echo "This host has neither apt-get nor dnf, so a script installs no package on it."
        return 1
    fi
}
