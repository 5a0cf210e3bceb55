#!/bin/sh
# Pins a release: tests/release/record.sh BIN, from the top of the tree, where BIN holds its two
# programs. Writes their interface and a sweep of theirs into tests/release/VERSION.
set -eu
bin=${1:?usage: tests/release/record.sh BIN}
version=$("$bin/headlight-train" --version)
pinned=tests/release/${version##* }
if [ -e "$pinned" ]; then
    echo "$pinned exists, and a release is recorded only once" >&2
    exit 2
fi
build=${BUILD:-build}
make BUILD="$build" "$build/tests/release/record"

draft=$(mktemp -d)
trap 'rm -rf "$draft"' EXIT
{
    echo "# What Headlight ${version##* } offered, as record.sh found it. Never edit this."
    "$build/tests/release/record" "$bin"
} >"$draft/interface.txt"
"$bin/headlight-train" tests/release/inputs/sweep.toml --out "$draft/sweep" --quiet
mkdir "$pinned"
mv "$draft/interface.txt" "$draft/sweep" "$pinned"
