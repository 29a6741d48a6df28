#!/bin/sh
# send.sh RESULT STEP CODE <OUTPUT  Posts a report. Fails if another try may help.
# For hosts with curl and no Python. The URL is read from a file, so that no process list shows it.

here=/etc/bootstrap-api
step=$(printf %s "$2" | sed 's/\[/%5B/; s/]/%5D/')
query="result=$1"
[ "$1" = success ] || query="$query&step=$step&exitCode=$3"
set --
[ -e "$here/ca.crt" ] && set -- --cacert "$here/ca.crt"

status=$(
    curl -q --silent --max-time 15 --output /dev/null --write-out '%{http_code}' "$@" \
        --header 'Content-Type: text/plain' --data-binary @- --config /dev/fd/3 3<<END
url = "$(cat "$here/url")report?$query"
END
)
case $status in
204 | 400 | 403 | 410 | 413 | 422) exit 0 ;;
*) exit 1 ;;
esac
