#!/bin/sh
# The time and size of a report: of the demo, and of the demo's model with a large vocabulary and
# with a long context, trained for a few steps. Usage: measure.sh BUILD
set -eu
train=$1/bin/headlight-train
analyze=$1/bin/headlight-analyze
timed=$1/tests/bench/measure
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# measure NAME [FLAG]...
measure() {
    name=$1
    shift
    rm -rf "$work/run"
    $train configs/induction.toml --out "$work/run" --quiet "$@"
    usage=$("$timed" "$analyze" report "$work/run" -o "$work/page.html")
    echo "$usage $(wc -c <"$work/page.html")" |
        awk -v name="$name" '{ printf "%-15s %5.1f s %5.1f s of CPU %5.2f MB\n", name, $1, $2, $4 / 1e6 }'
}

briefly() {
    measure "$@" --set train.steps=60 --set train.checkpoint_every=1 --set train.batch_size=2 \
        --set train.eval_rows=2
}

measure demo
briefly "50,000 tokens" --set task.d_vocab=50000
briefly "n_ctx 512" --set model.n_ctx=512
