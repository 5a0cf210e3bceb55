#!/bin/sh
# `circuits` on an untrained model with 50,000 tokens and d_model 256, within 1 GB of address space,
# and the refusal of a --save that would need a vocabulary-by-vocabulary table. Then the time of
# each command that reads weights or checkpoints, on the demo model.
# usage: vocabulary.sh HEADLIGHT_TRAIN HEADLIGHT_ANALYZE
set -eu
train=$1 analyze=$2
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# timed LABEL COMMAND...: elapsed and processor seconds. The output goes to $scratch/out.
timed() {
    label=$1
    shift
    command time -p "$@" >"$scratch/out" 2>"$scratch/time" || { cat "$scratch/time" >&2 && exit 1; }
    awk -v label="$label" '{ s[$1] = $2 } END {
        printf "%-34s %6.2f s, %6.2f s of processor\n", label, s["real"], s["user"] + s["sys"]
    }' "$scratch/time"
}

"$train" tests/bench/workloads/vocabulary.toml --out "$scratch/large" --quiet >/dev/null
(
    # shellcheck disable=SC3045 # dash, bash and busybox all have -v
    ulimit -v 976562
    timed "circuits, 50,000 tokens, in 1 GB" "$analyze" circuits "$scratch/large" --threads 2 \
        --table entries
    echo "  $(($(wc -l <"$scratch/out") - 1)) top entries listed"
    if "$analyze" circuits "$scratch/large" --threads 2 --save "$scratch/all"; then exit 1; fi
)

"$train" configs/induction.toml --out "$scratch/demo" --quiet >/dev/null
for name in info circuits scores composition timeline; do
    timed "$name, the demo" "$analyze" $name "$scratch/demo"
done
