#!/bin/sh
# An engine that answers with what it was given. Put a call to your model in place of the last two lines.
set -eu
system=
if [ "${1-}" = --system-file ]; then
    system=$(cat "$2")
fi
prompt=$(cat)
printf 'SYSTEM\n%s\n' "$system"
printf 'PROMPT\n%s' "$prompt"
