#!/bin/sh
# usage: tests/layers/check.sh TREE
#
# Fails if a source file of TREE lies outside the layers of order.txt, or includes what its layer
# may not. A layer can name only those above it in that file, so there can be no circle.
set -eu
order=$(cd "$(dirname "$0")" && pwd)/order.txt
cd "$1"
# shellcheck disable=SC2016 # the dollars are awk's
find common train analyze -name '*.[ch]' -exec awk '
    function layer_of(path, parts) {
        split(path, parts, "/")
        return parts[1] "/" parts[2]
    }
    function complain(words) {
        print FILENAME ":" FNR ": " words
        failed = 1
    }
    NR == FNR {
        if (!sub(/:$/, "", $1) || $1 ~ /^#/) next
        for (i = 2; i <= NF; i++) {
            if (!($i in layers)) complain($i " is not listed before " $1)
            for (below in layers) if (($i, below) in may) may[$1, below]
        }
        layers[$1]
        may[$1, $1]
        next
    }
    FNR == 1 && !(layer_of(FILENAME) in layers) { complain("is in no layer") }
    /^#include "/ {
        split($0, quoted, "\"")
        if (!((layer_of(FILENAME), layer_of(quoted[2])) in may))
            complain(layer_of(FILENAME) " may not include " quoted[2])
    }
    END { exit failed }
' "$order" {} +
