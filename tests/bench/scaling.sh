#!/bin/sh
# How the step's time and memory change with threads, batch, context, scoring and training. Each
# ratio is the median over pairs of runs made one after the other.
# usage: scaling.sh HEADLIGHT_TRAIN SERIAL_PROBE
# shellcheck disable=SC2086 # lists of flags are split on purpose
set -eu
train=$1 probe=$2 pairs=${PAIRS:-9} workloads=tests/bench/workloads demo=configs/induction.toml
. tests/bench/figures.sh
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# ratio LABEL MEASURE "ARGUMENTS A" "ARGUMENTS B": A over B.
ratio() {
    ratios=
    for _ in $(seq "$pairs"); do
        ratios="$ratios $(echo "$($2 $3) $($2 $4)" | awk '{ print $1 / $2 }')"
    done
    printf '%-66s %6.3f\n' "$1" "$(median "$ratios")"
}
brief_step() { step_ms "$@" --seconds 0.4; }
# With --threads 2, two one-thread processes instead: the most that the machine's cores can give.
unshared_step() {
    if [ "$3" -eq 1 ]; then brief_step "$@"; else
        { brief_step "$1" --threads 1 & brief_step "$1" --threads 1 && wait; } |
            awk '{ rate += 1 / $1 } END { print 1 / rate }'
    fi
}
megabytes() {
    "$train" bench "$@" --seconds 0 --json | field peak_memory_bytes | awk '{ printf "%.1f", $1 / 1e6 }'
}
demo_seconds() {
    rm -rf "$scratch/timed"
    "$train" $demo --out "$scratch/timed" --json "$@" 2>/dev/null | field seconds
}

for name in tiny induction long wide; do
    config=$workloads/$name.toml
    ratio "$name: time on 1 thread over 2" brief_step "$config --threads 1" "$config --threads 2"
    ratio "$name: the same for 2 separate processes" unshared_step "$config --threads 1" \
        "$config --threads 2"
    printf '%-66s %6.4f\n' "$name: share of a one-thread step that cannot be shared out" \
        "$("$probe" bench $config --threads 1 --seconds 1 2>&1 >/dev/null)"
done

config=$workloads/induction.toml
ratio "induction: 16 threads over the cores" brief_step "$config --threads 16" "$config"
ratio "induction: ten times the batch" brief_step "$config --set train.batch_size=640" "$config"
printf 'induction: memory %s MB; at ten times the batch %s MB\n' "$(megabytes $config)" \
    "$(megabytes $config --set train.batch_size=640)"
printf 'induction at n_ctx 1024: memory %s MB at batch 16, %s MB at batch 160\n' \
    "$(megabytes $config --set model.n_ctx=1024 --set train.batch_size=16)" \
    "$(megabytes $config --set model.n_ctx=1024 --set train.batch_size=160)"

for layers in 1 2; do
    flags="$config --set model.n_layers=$layers"
    ratio "induction, $layers layers: scored at the last position over all" brief_step \
        "$flags --set task.name=max" "$flags"
done

"$train" $demo --out "$scratch/trained" --quiet
still="$demo --set train.lr=0"
ratio "demo: a step of the trained model over the untrained" brief_step \
    "$still --set model.init_from=$scratch/trained" "$still"
ratio "demo: training with evaluation and checkpoints over without" demo_seconds "" \
    "--set train.eval_every=1500 --set train.eval_rows=1 --set train.checkpoint_every=1500"
