#!/usr/bin/env bash
# What the scripts in this folder share.

step() {
    printf '\n== %s\n' "$*"
    "$@"
}

# Installs the Debian package of a program that is missing.
need() {
    command -v "$1" >/dev/null && return
    local as_root=()
    [ "$(id -u)" -eq 0 ] || as_root=(sudo)
    [ -n "${has_package_lists:-}" ] || "${as_root[@]}" apt-get update -qq
    has_package_lists=1
    DEBIAN_FRONTEND=noninteractive "${as_root[@]}" apt-get install -y -qq "$2"
}

# Runs a command with loopback as its only network, where the machine allows that. The tests clear the environment of
# what they start either way.
offline() {
    if unshare --net ip link set lo up 2>/dev/null; then
        CARGO_NET_OFFLINE=true unshare --net sh -c 'ip link set lo up && exec "$@"' sh "$@"
    else
        "$@"
    fi
}
