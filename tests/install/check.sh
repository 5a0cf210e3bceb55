#!/bin/sh
# Installs from the tarball and from a clone, by make and by pip, deletes the source, and does the
# main job elsewhere.
# usage: check.sh TARBALL
set -eu
here=$(cd "$(dirname "$0")" && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
unset MAKEFLAGS MAKELEVEL PYTHONPATH HEADLIGHT_BIN
venv=$scratch/venv
python3 -m venv "$venv"

# With the programs off the PATH, as they often are for a notebook's kernel.
use_module() {
    "$venv/bin/python" -c '
import sys, headlight
assert headlight.__file__.startswith(sys.argv[1]), headlight.__file__
run = headlight.train({"task": {"name": "max"}, "train": {"steps": 5}}, out="max", quiet=True)
assert run.info()["step"] == 5' "$1"
}

use_shell() (
    PATH=$1/bin:$PATH
    for page in train train-keys analyze analyze-rules; do
        grep -q '^\.SH OPTIONS' "$1/share/man/man1/headlight-$page.1"
    done
    # The pages have no date, so that they are the same from every build.
    if mandoc -T lint -W warning "$1"/share/man/man1/* 2>&1 | grep -v 'missing date'; then exit 1; fi
    python3 "$here/press_tab.py" "$1"
    configs=$(headlight-train --help | sed -n 's/^example configs are in //p')
    headlight-train "$configs/induction.toml" --quiet
    headlight-analyze explain runs/induction | grep -q induction
    headlight-analyze report runs/induction -o report.html >/dev/null
    grep -q '<svg' report.html
)

check() {
    source=$1 stage="$scratch/staged here" prefix=/opt/headlight
    make -C "$source" install DESTDIR="$stage" PREFIX=$prefix >/dev/null
    cp -R "$stage$prefix" "$scratch/prefix"
    make -C "$source" uninstall DESTDIR="$stage" PREFIX=$prefix >/dev/null
    [ -z "$(find "$stage" -type f)" ] || { echo "uninstall left files behind" && exit 1; }
    "$venv/bin/pip" install -q --no-index --disable-pip-version-check "$source/common/python"
    rm -rf "$source"
    mkdir "$scratch/élsewhere"
    (
        cd "$scratch/élsewhere"
        use_shell "$scratch/prefix"
        use_module "$venv"
        "$venv/bin/pip" uninstall -q -y headlight
        [ -z "$(find "$venv" -type f -path '*headlight*')" ] || { echo "pip left files" && exit 1; }
        export PYTHONPATH="$scratch/prefix/lib/python3/site-packages"
        use_module "$scratch/prefix"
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
