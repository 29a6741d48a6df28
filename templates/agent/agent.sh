# shellcheck shell=sh disable=SC2034,SC2154
# agent.sh install  Makes this host's credential, enrols it, and starts the agent.
# agent.sh run      Waits for work at the service, has it done, and reports the result.
# agent.sh step     Does the work that is on disk. It runs in a unit of its own, and can be run again.
#
# The service joins this file, steps.sh and the stubs' service.sh and dying.sh into one program.
# Work is a list of lines `NAME BASE64`, then the line `end`. Each value becomes a file, so no shell reads it
# as code. Every later release must be able to replace an agent with the values `step` and `program`.

umask 077
export LC_ALL=C PATH="/opt/bin:$PATH:/usr/sbin:/sbin"
unset http_proxy https_proxy HTTP_PROXY HTTPS_PROXY # kubeadm would copy them into the control plane's pods
home=/etc/bootstrap-api/agent
state=/var/lib/bootstrap-api/agent
work=$state/work
SERVICE_CA=$home/service-ca.crt
SERVICE_ADDRESS=$home/address

fail() {
    printf 'bootstrap-api: %s\n' "$*" >&2
    exit 1
}

# post FILE [BODY]  Prints the HTTP status, and leaves the reply in $state/reply.
post() {
    call_service "$1" --max-time 30 --header 'Content-Type: text/plain' --data-binary "@${2:-/dev/null}" \
        --output "$state/reply" 2>/dev/null
}

install_agent() {
    [ -e /run/systemd/system ] || fail "the agent needs systemd."
    enrolment=$(cat "$home/enrolment")
    # A repeat keeps the credential. A Machine that was reset has another URL, and gets another.
    if [ "$(cat "$home/enrolled-at" 2>/dev/null)" != "$(sha256sum <"$home/enrolment")" ]; then
        printf '%s/boot/a%s/' "${enrolment%/boot/*}" "$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')" >"$home/url"
        sha256sum <"$home/enrolment" >"$home/enrolled-at"
        rm -rf "$work" "$SERVICE_ADDRESS"
        sync
    fi
    digest=$(sed 's,.*/boot/,,; s,/$,,' "$home/url" | tr -d '\n' | sha256sum | cut -c 1-64)
    for pause in 1 2 4 8 15 30 60 60 120 0; do
        # The second call finds out whether an earlier try has got through.
        for BOOT_URL in "$enrolment" "$(cat "$home/url")"; do
            status=$(post "enrol?digest=$digest")
            [ "$status" = 403 ] || break
        done
        case $status in 204) break ;; 403 | 409 | 410) pause=0 ;; esac
        [ "$pause" != 0 ] || fail "the agent was not enrolled: $(read_refusal "$state/reply" | grep . || echo "HTTP $status")"
        sleep "$pause"
    done
    rm "$home/enrolment"
    (umask 022 && cat >/etc/systemd/system/bootstrap-api-agent.service) <<END
[Unit]
Description=The agent with which bootstrap-api updates this host
Wants=network-online.target
After=network-online.target
StartLimitIntervalSec=0
[Service]
ExecStart=/bin/sh $home/agent.sh run
Restart=always
RestartSec=5
[Install]
WantedBy=multi-user.target
END
    systemctl daemon-reload && systemctl --quiet enable bootstrap-api-agent &&
        systemctl --no-block restart bootstrap-api-agent
}

needs_reboot() {
    [ -e /run/reboot-required ] || [ -e /run/update-engine/done ] ||
        needs-restarting -r 2>/dev/null | grep -q '^Reboot is required'
}

list_facts() {
    echo "program $(sha256sum <"$home/agent.sh" | cut -c 1-64)"
    echo "kubeadm $(kubeadm version -o short)"
    echo "kubelet $(kubelet --version | sed 's/.* //')"
    echo "containerd $(containerd --version | cut -d ' ' -f 3)"
    ! needs_reboot || echo 'reboot yes'
    list_certificates
} 2>/dev/null

report_facts() {
    list_facts >"$state/facts"
    facts=$(cksum <"$state/facts")
    [ "$facts" = "$reported_facts" ] || { [ "$(post facts "$state/facts")" = 204 ] && reported_facts=$facts; }
}

# Keeps the work that a reply holds, once all of it is on disk.
unpack_work() {
    rm -rf "$work.new"
    mkdir -p "$work.new/values" || return
    while read -r name text; do
        case $name in end) break ;; '' | .* | *[!a-z0-9.-]*) return 1 ;; esac
        printf %s "$text" | base64 -d >"$work.new/values/$name" || return
    done <"$1"
    [ "$name" = end ] && sync && mv "$work.new" "$work" && sync
}

replace_agent() {
    cp "$work/values/program" "$home/agent.new" && rm -r "$work" && sh -n "$home/agent.new" && sync &&
        mv "$home/agent.new" "$home/agent.sh" && exec /bin/sh "$home/agent.sh" run
    rm -rf "$work"
    fail "the agent could not be replaced."
}

is_step_running() {
    systemctl --quiet is-active bootstrap-api-step
}

# Returns when the service has the result, or no longer wants it. A step that was cut short is run again.
see_work_through() {
    result="result?id=$(value id)" starts=0
    until [ -e "$work/result" ]; do
        status=$(post "$result&state=running&activity=$(cat "$work/activity" 2>/dev/null)")
        if ! is_step_running && [ ! -e "$work/result" ]; then
            case $status in 403 | 409) return ;; esac
            # Only a step that has begun goes on without the service.
            if [ "$status" = 204 ] || [ -e "$work/output" ]; then
                if [ $((starts += 1)) -le 3 ]; then
                    systemd-run --quiet --collect --unit bootstrap-api-step /bin/sh "$home/agent.sh" step
                else
                    echo "The step was killed three times." >>"$work/output"
                    keep_result failure
                fi
            fi
        fi
        for _ in $(seq 50); do
            [ ! -e "$work/result" ] || break
            sleep 0.2
        done
    done
    while :; do
        report_facts # so that the service judges the result by what the host has now
        case $(post "$result&state=$(cat "$work/result")" "$work/report") in 204 | 403 | 409 | 413 | 422) return ;; esac
        sleep 2
    done
}

keep_result() {
    [ -e "$work/words" ] && words=$work/words || words=$work/output
    if [ "$1" = failure ]; then tail -c 1000000 "$words" | redact | tail -n 40 | tail -c 4000; fi >"$work/report"
    echo "$1" >"$work/result.new" && sync && mv "$work/result.new" "$work/result"
}

# An agent that was enrolled through SSH knows no address. Once the service has one, it is on the Node.
learn_address() {
    node=$(sed -n 's/.*--hostname-override=\([a-z0-9.-]*\).*/\1/p' "$kubelet_flags" | grep . || uname -n | tr '[:upper:]' '[:lower:]')
    address=$(curl -q --silent --globoff --max-time 3 --cacert /etc/kubernetes/pki/ca.crt \
        --cert /var/lib/kubelet/pki/kubelet-client-current.pem \
        "$(sed -n 's/^ *server: *//p' /etc/kubernetes/kubelet.conf)/api/v1/nodes/$node" |
        sed -n 's|.*"bootstrap-api/service-address": *"\([][A-Za-z0-9._:-]*\)".*|\1|p')
    [ -z "$address" ] || [ "$address" = "$(cat "$SERVICE_ADDRESS")" ] || echo "$address" >"$SERVICE_ADDRESS"
} 2>/dev/null

run_agent() {
    BOOT_URL=$(cat "$home/url") HOLD_SECONDS=1800 reported_facts=''
    # Whoever may edit the Node can name any address, and only the pinned CA keeps the credential from them.
    case $BOOT_URL in https://127.* | https://localhost[:/]* | 'https://[::1]'*) [ ! -s "$SERVICE_CA" ] || BEFORE_REST=learn_address ;; esac
    while :; do
        if [ -d "$work" ]; then
            [ "$(value step)" != replace ] || replace_agent
            see_work_through
            [ ! -e "$work/output" ] || mv "$work/output" "$state/last-output"
            rm -rf "$work"
        fi
        report_facts || sleep 5 # until it has them, the service may ask for a replacement again
        # A credential that has ended may be valid again, once the service has been restored.
        (await_service work "$state/answer" end) || { note_forwards; rest 600; continue; }
        [ "$(head -n 1 "$state/answer")" = end ] || unpack_work "$state/answer" || sleep 30
        rm -f "$state/answer"
    done
}

mkdir -p "$state"
case $1 in
install) install_agent ;;
run) run_agent ;;
step)
    (set -e && do_step) >"$work/output" 2>&1 </dev/null
    # shellcheck disable=SC2181 # in a condition, `set -e` would have no effect
    if [ $? = 0 ]; then keep_result success; else keep_result failure; fi
    ;;
esac
