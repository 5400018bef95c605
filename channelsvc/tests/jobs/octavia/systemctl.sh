#!/usr/bin/env bash
# The amphora has no systemd. This starts a unit that its agent has written.
set -euo pipefail
[[ $1 == start ]] || exit 0
unit=/usr/lib/systemd/system/$2
eval "export $(sed -n 's/^Environment=//p' "$unit")"
setsid bash -c "exec $(sed -n 's/^ExecStart=//p' "$unit")" \
    </dev/null >>/var/log/haproxy.log 2>&1 &
