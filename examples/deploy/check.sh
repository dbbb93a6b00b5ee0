#!/bin/sh
# Exits with 0 only if Countersign says that the commits after SINCE, up to COMMIT, pass.
# Without SINCE, it asks about everything on record up to COMMIT.
#
#   COUNTERSIGN_URL=https://countersign.example.com COUNTERSIGN_TOKEN=cs_... check.sh REPOSITORY COMMIT [SINCE]
set -u
export LC_ALL=C

refuse() {
    printf 'Refused: %s\n' "$1" >&2
    exit 1
}

# The portal's words must not reach a terminal as escapes, or begin a line, where a CI runner looks for commands.
show() {
    tr -cd '\12\40-\176' | cut -c 1-600 | sed 's/##\[/# #[/g; s/^/  - /' >&2
}

# A quote inside a JSON string is escaped, so no text from a commit can match a pattern that has a bare one.
explain() {
    string='"([^"\\]|\\.)*"'
    printf '%s\n' "$body" | grep -Eo '"commit":"[0-9a-f]+","outcome":"[a-z_]+"[^{]*"is_resolved":false' |
        grep -Ev '"outcome":"(signed|decided|by_policy|clean)"' | cut -d '"' -f 4,8 | sed 's/"/ is /' | head -n 50
    printf '%s\n' "$body" | grep -Eo "\"(obstacles|gaps)\":\[($string,?)+\]"
    case $body in *'"next":null}') ;; *) echo 'Older commits are not listed here. See the portal.' ;; esac
}

[ $# -eq 2 ] || [ $# -eq 3 ] || refuse 'usage: check.sh REPOSITORY COMMIT [SINCE]'
[ -n "$1" ] && [ -n "$2" ] || refuse 'the repository or the commit is empty.'
case ${COUNTERSIGN_URL-} in http://?* | https://?*) ;; *) refuse "set COUNTERSIGN_URL to the portal's address." ;; esac
token=$(printf '%s' "${COUNTERSIGN_TOKEN-}" | tr -d ' \t\r\n')
case $token in '' | *[!A-Za-z0-9_]*) refuse 'set COUNTERSIGN_TOKEN to a token of the scope check.' ;; esac

# The token goes by standard input, since other users can read a program's arguments. -q skips ~/.curlrc.
answer=$(
    printf 'header = "Authorization: Bearer %s"\n' "$token" |
        curl -q --config - --silent --show-error --globoff --max-time "${COUNTERSIGN_TIMEOUT:-90}" \
            --get --data-urlencode "repository=$1" --data-urlencode "to=$2" --data-urlencode "from=${3-}" \
            --write-out '%{http_code}' --url "${COUNTERSIGN_URL%/}/api/v1/audit/commits/"
) || refuse 'the portal did not answer.'
body=${answer%???}
status=$(printf '%s' "$answer" | tail -c 3)

# The verdict is the answer's first field, so nothing later in it can pass for one.
case $status$body in
'200{"passed":true,"all_approved":'*'"results":[{"commit":"'*'}')
    echo 'Passed: each commit met its gate, or had its exception closed.'
    ;;
'200{"passed":false,'*)
    explain | show
    refuse 'the range does not pass.'
    ;;
200*)
    refuse 'the answer is not one that Countersign gives. Check COUNTERSIGN_URL.'
    ;;
*)
    printf '%s\n' "$body" | head -n 1 | show
    refuse "the portal answered with HTTP $status."
    ;;
esac
