#!/bin/sh
# Report a finished trial with curl alone:  curl.sh s3://runs/gsm8k/trial29
# The URL is put into JSON as it is, so it may hold no quote or backslash.
set -eu
id=$(cat /proc/sys/kernel/random/uuid)
# The password or token goes in through stdin, which keeps it out of the process list.
if [ -n "${PREFECT_API_AUTH_STRING:-}" ]; then
  printf 'header = "Authorization: Basic %s"\n' "$(printf %s "$PREFECT_API_AUTH_STRING" | base64 | tr -d '\n')"
elif [ -n "${PREFECT_API_KEY:-}" ]; then
  printf 'header = "Authorization: Bearer %s"\n' "$PREFECT_API_KEY"
fi |
  curl --config - --fail --silent --show-error --retry 3 --max-time 30 "$PREFECT_API_URL/events" \
    --header 'Content-Type: application/json' --data '[{
      "id": "'"$id"'", "occurred": "'"$(date -u +%FT%TZ)"'",
      "event": "rlverdict.trial.completed",
      "resource": {"prefect.resource.id": "rlverdict.trial.'"$id"'"},
      "payload": {"trial": "'"$1"'"}
    }]'
