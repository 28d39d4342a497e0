#!/bin/sh
# Ends a child's processes if kinet dies before it could.
#
# usage: watchdog.sh MARK [SCRATCH_PATH ...] -- [PLACEHOLDER ...]
# Standard input brings the child's process group, and reaches its end only when kinet is gone.
mark=$1
shift
read -r group
read -r _

signal_all() {
    [ -z "$group" ] || kill -s "$1" -- "-$group"
    # shellcheck disable=SC2013 # These paths hold no spaces.
    for environ in $(grep -laF -- "$mark" /proc/[0-9]*/environ); do
        process=${environ#/proc/}
        kill -s "$1" "${process%/environ}"
    done
}

remove_scratch() {
    while [ "$1" != -- ]; do
        rm -rf -- "$1"
        shift
    done
}

signal_all TERM
remove_scratch "$@"
sleep 1
signal_all KILL
# A process that was winding down may have written there again.
remove_scratch "$@"
while [ "$1" != -- ]; do shift; done
shift

# Only now, since a placeholder guards its name for as long as a command lives. Another session may hold it too.
for folder; do
    if [ ! -k "$folder" ]; then
        continue
    elif command -v flock; then
        flock -n 9 9<"$folder" && rmdir "$folder"
    else
        rmdir "$folder"
    fi
done
