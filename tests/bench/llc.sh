#!/bin/sh
# The CPU time of a step of llc's sampler, and of a clamped training step, over that of a plain
# training step. Each is the difference between a long command and a short one, and the least of
# three tries.
# usage: llc.sh HEADLIGHT_TRAIN MEASURE
set -eu
train=$1 measure=$2
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

cpu() {
    for _ in 1 2 3; do
        rm -rf "$scratch/timed"
        "$measure" "$train" "$@" --threads 1 --quiet 2>/dev/null
    done | awk 'NR == 1 || $2 < least { least = $2 } END { print least }'
}

trained() {
    cpu "$config" --out "$scratch/timed" --set train.eval_every=1000000 \
        --set train.checkpoint_every=1000000 --set "train.steps=$1" --set "model.clamp=$2"
}

sampled() {
    cpu llc "$scratch/run" --chains 1 --burn-in "$1" --draws "$1" --nbeta 30 --localization 300 \
        --step-size 1e-5 --batch-size "$rows"
}

printf '%-12s %10s %22s\n' config sampling 'one head by induction'
for name in bigram recall induction; do
    config=configs/$name.toml
    rows=$(awk '$1 == "batch_size" { print $3 }' "$config")
    rm -rf "$scratch/run"
    "$train" "$config" --out "$scratch/run" --set train.steps=100 --quiet
    start=$(trained 16 '[]') clamped=0
    [ $name = bigram ] || clamped=$(trained 4112 "[{heads='L1H0', pattern='tok[s-1] == tok[d]'}]")
    echo "$name $start $(trained 4112 '[]') $(sampled 8) $(sampled 2056) $clamped" | awk '{
        step = $3 - $2
        printf "%-12s %10.2f %22s\n", $1, ($5 - $4) / step, $6 ? sprintf("%.2f", ($6 - $2) / step) : "-"
    }'
done
