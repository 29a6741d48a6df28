# shellcheck shell=sh disable=SC2154
[ -z "$reports" ] || command -v curl >/dev/null || fail "this host needs curl, to report how the run ends."

without_line_end() {
    printf %s "$(cat)"
}

# attempt STEP COMMAND...  A failure is reported under the name of cloud-init's module, and ends the run.
attempt() {
    problem=$(shift && "$@" 2>&1) && return
    problem=$(printf %s "$problem" | tail -n 40 | tail -c 4000 | sed -E 's,://[^/@[:space:]]+@,://,g')
    [ -z "$reports" ] || printf %s "$problem" | /bin/sh /etc/bootstrap-api/send.sh failure "$1" 1 || :
    fail "$problem"
}

# put PATH MODE OWNER [NUMBER] <CONTENT  With a number, it is that one of the texts to append to the file.
put() {
    attempt write_files write_file "$@"
}

# Only its owner can read the file until it has its mode.
write_file() {
    notes=/var/lib/bootstrap-api/appended$1
    mkdir -p "${1%/*}/" && (umask 077 && : >>"$1") && chmod 600 "$1" &&
        if [ $# = 4 ]; then append_once "$1" "$4"; else cat >"$1" && { [ ! -f "$notes" ] || rm "$notes"; }; fi &&
        { [ -z "$3" ] || chown -- "$3" "$1"; } && chmod "$2" "$1"
}

as_hex() {
    od -An -v -tx1 "$1" | tr -d '\n'
}

# A text is left out if an earlier run has appended it, and the file still has it.
append_once() (
    work=$(mktemp -d) && trap 'rm -r "$work"' EXIT && cat >"$work/text" && as_hex "$work/text" >"$work/hex" || exit
    if grep -qsx "$2" "$notes" && as_hex "$1" | grep -qFf "$work/hex"; then exit 0; fi
    mkdir -p "${notes%/*}" && echo "$2" >>"$notes" && cat "$work/text" >>"$1"
)
