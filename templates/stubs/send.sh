# shellcheck shell=sh disable=SC2034
# send.sh RESULT STEP CODE <OUTPUT  Posts a report. Fails if another try may help.
# For hosts with curl and no Python. The service puts service.sh before this.

here=/etc/bootstrap-api
step=$(printf %s "$2" | sed 's/\[/%5B/; s/]/%5D/')
query="result=$1"
[ "$1" = success ] || query="$query&step=$step&exitCode=$3"
BOOT_URL=$(cat "$here/url") SERVICE_CA=$here/ca.crt

status=$(
    exec 3<&0
    call_service "report?$query" --max-time 15 --output /dev/null --header 'Content-Type: text/plain' \
        --data-binary @/dev/fd/3 2>/dev/null
)
case $status in
204 | 400 | 403 | 410 | 413 | 422) exit 0 ;;
*) exit 1 ;;
esac
