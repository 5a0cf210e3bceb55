#!/bin/sh
# Installs from the tarball and from a clone, deletes the source, and does the main job elsewhere.
# usage: check.sh TARBALL
set -eu
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
unset MAKEFLAGS MAKELEVEL

check() {
    source=$1 stage="$scratch/staged here" prefix=/opt/headlight
    make -C "$source" install DESTDIR="$stage" PREFIX=$prefix >/dev/null
    cp -R "$stage$prefix" "$scratch/prefix"
    make -C "$source" uninstall DESTDIR="$stage" PREFIX=$prefix >/dev/null
    [ -z "$(find "$stage" -type f)" ] || { echo "uninstall left files behind" && exit 1; }
    rm -rf "$source"
    mkdir "$scratch/élsewhere"
    (
        cd "$scratch/élsewhere"
        PATH=$scratch/prefix/bin:$PATH
        configs=$(headlight-train --help | sed -n 's/^example configs are in //p')
        headlight-train "$configs/induction.toml" --quiet
        headlight-analyze explain runs/induction | grep -q induction
        headlight-analyze report runs/induction -o report.html >/dev/null
        grep -q '<svg' report.html
    )
    rm -rf "$scratch/prefix" "$scratch/élsewhere"
    echo "installed and working from $2"
}

tar -C "$scratch" -xzf "$1"
check "$scratch/$(basename "$1" .tar.gz)" "the tarball"
if [ -e .git ]; then
    git clone -q . "$scratch/clone"
    check "$scratch/clone" "a clone"
fi
