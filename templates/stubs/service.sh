# shellcheck shell=sh
# How a host calls the service. It needs curl, a function `fail`, and two variables: `BOOT_URL`, and `SERVICE_CA`,
# the path of the CA to pin. If no file is there, the host's own trust store decides.

# While a command such as `up` runs, this has a socket that leads to the service through its SSH connection.
forwards=/run/bootstrap-api-forwards

run_curl() {
    [ ! -s "$SERVICE_CA" ] || set -- --cacert "$SERVICE_CA" "$@"
    curl -q --silent --globoff --connect-timeout 10 "$@"
}

# Prints curl's settings for a call of FILE: through the latest forward that works, or else over the network.
# The service's own certificate always names localhost, wherever it is served.
find_route() {
    for socket in $([ ! -d "$forwards" ] || ls -r "$forwards"); do
        for origin in "${BOOT_URL%/boot/*}" https://localhost; do
            code=0
            run_curl --unix-socket "$forwards/$socket" --max-time 10 --output /dev/null "$origin/healthz" || code=$?
            case $code in
            0) printf 'unix-socket = "%s"\nurl = "%s"\n' "$forwards/$socket" "$origin/boot/${BOOT_URL##*/boot/}$1" && return ;;
            7) rm -f "$forwards/$socket" && break ;; # sshd leaves it behind
            28) break ;;
            esac
        done
    done
    if [ -s "${SERVICE_ADDRESS-}" ]; then
        printf 'connect-to = "::%s"\nurl = "%s"\n' "$(cat "$SERVICE_ADDRESS")" "https://localhost/boot/${BOOT_URL##*/boot/}$1"
    else
        printf 'url = "%s%s"\n' "$BOOT_URL" "$1"
    fi
}

# call_service FILE CURL_OPTION...  Prints the HTTP status. The URL is a credential, so it goes through a pipe.
call_service() {
    find_route "$1" </dev/null | { shift && run_curl --config - --show-error --write-out '%{http_code}' "$@"; }
}

note_forwards() {
    set -- "$forwards"/*
    [ -S "$1" ] && present=$* || present=''
}

# Sleeps for so many seconds, or until the forwards differ from those that were last noted.
rest() {
    noted=$present
    for _ in $(seq "$1"); do
        note_forwards
        [ "$present" = "$noted" ] || break
        sleep 1
    done
}

read_refusal() {
    sed -nE 's/"details".*//; s/.*"message": ?"(([^"\\]|\\.)*)".*/\1/p' "$1" | sed 's/\\"/"/g'
}

# await_service FILE ANSWER LINE  Asks for FILE until a reply has that whole line, and leaves the reply at the path
# ANSWER. It says once why it waits, and fails only if the service refuses for good. With `HOLD_SECONDS`, the
# very first call asks to be held, for so long. `BEFORE_REST` names a function to call after each failure.
await_service() {
    said='' pause=2 query=${HOLD_SECONDS:+?wait=$HOLD_SECONDS}
    while :; do
        asked=$(date +%s)
        : >"$2"
        note_forwards
        # Nothing tells a host when the laptop at the other end of a forward falls asleep.
        if [ -n "$present" ]; then limit=30 query=${query:+?wait=15}; else limit=$((${HOLD_SECONDS:-50} + 30)); fi
        if status=$(call_service "$1$query" --max-time "$limit" --output "$2" 2>"$2.error"); then
            # A captive portal also answers 200.
            [ "$status" != 200 ] || ! grep -qxF -- "$3" "$2" || break
            why=$(read_refusal "$2")
            case $status in
            403 | 409 | 410 | 422) ! grep -qE '"kind": ?"Status"' "$2" || fail "$why" ;; # a proxy's error may pass
            esac
        else
            why=$(cat "$2.error")
        fi
        why=${why:-HTTP $status}
        if [ "$why" != "$said" ]; then
            printf 'bootstrap-api: waiting: %s\n' "$why" >&2
            said=$why pause=2
        fi
        # After a 503 the service is asked to hold the call. If it does not, a whole rack may be waiting.
        if [ "$status" != 503 ] || { [ -n "$query" ] && [ $(($(date +%s) - asked)) -lt 10 ]; }; then
            ${BEFORE_REST:-:}
            rest $((pause + $(od -An -N1 -tu1 /dev/urandom) % (pause / 3 + 1)))
            pause=$((pause < 20 ? pause + 3 : pause))
        fi
        if [ "$status" = 503 ]; then query='?wait=50'; else query=''; fi
    done
}
