#!/bin/sh
# `circuits` on an untrained model with 50,000 tokens and d_model 256, within 1 GB of address space,
# and the refusal of a --save that would need a vocabulary-by-vocabulary table.
# usage: vocabulary.sh HEADLIGHT_TRAIN HEADLIGHT_ANALYZE MEASURE
set -eu
train=$1 analyze=$2 measure=$3
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

"$train" tests/bench/workloads/vocabulary.toml --out "$scratch/large" --quiet >/dev/null
(
    # shellcheck disable=SC3045 # dash, bash and busybox all have -v
    ulimit -v 976562
    "$measure" "$analyze" circuits "$scratch/large" --threads 2 --table entries >"$scratch/figures"
    awk '{ printf "circuits on 50,000 tokens: %.1f s, %.0f MB\n", $1, $3 }' "$scratch/figures"
    if "$analyze" circuits "$scratch/large" --threads 2 --save "$scratch/all"; then exit 1; fi
)
