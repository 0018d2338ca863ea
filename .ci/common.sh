# shellcheck shell=bash
# What the scripts of this folder begin with.
set -euo pipefail
cd "$(dirname "$0")/.."
checkout=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

step() {
    printf '\n== [%d s] %s\n' "$SECONDS" "$*"
    "$@"
}

# Prints the code block of a page whose first line is given.
code_block() {
    awk -v first="$2" '$0 == first { found = inside = 1 } /^```/ { inside = 0 } inside; END { exit !found }' "$checkout/$1"
}
