#!/bin/sh
# usage: tests/bench/sweep.sh [HEADLIGHT-TRAIN]
# Measures runs a minute on one core and on two, and then how bookkeeping grows with a sweep's size.
# It wants a quiet machine, and 400 MB in TMPDIR.
set -eu
train=${1:-build/bin/headlight-train}
. tests/bench/figures.sh
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# The seconds that a sweep says it took, from its first check to its last write.
seconds() {
    "$train" "$@" --quiet --json | field seconds
}

# Where it can, keeps the threads that write files to the same cores.
on_cores() {
    pin=''
    if command -v taskset >/dev/null; then pin="taskset -c 0-$(($1 - 1))"; fi
    $pin "$train" configs/phase_change.toml --threads "$1" --out "$work/cores-$1" --quiet --json |
        field seconds
}

one=$(on_cores 1) two=$(on_cores 2)
awk -v one="$one" -v two="$two" 'BEGIN {
    printf "configs/phase_change.toml, 20 runs\n"
    printf "  one core   %6.1f s  %6.1f runs a minute\n", one, 1200 / one
    printf "  two cores  %6.1f s  %6.1f runs a minute  (%.2f times)\n", two, 1200 / two, one / two
}'

cat >"$work/tiny.toml" <<END
model = { n_layers = 1, d_model = 4, n_ctx = 4 }
task = { name = "bigram", d_vocab = 4 }
train = { steps = 2, batch_size = 2, eval_rows = 4 }
END
printf '\n%-9s %12s %12s %12s\n' 'tiny runs' 'start (s)' 'train (s)' 'again (s)'
for runs in 1000 10000; do
    set -- "$work/tiny.toml" --set "sweep.seed={from=1, to=$runs}" --out "$work/tiny-$runs"
    # An empty shard checks every run and writes the index, which is all that precedes training.
    printf '%9d %12.3f %12.3f %12.3f\n' "$runs" "$(seconds "$@" --shard 0/999999999)" \
        "$(seconds "$@")" "$(seconds "$@")"
done
