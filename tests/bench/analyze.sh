#!/bin/sh
# Times every analysis of the demo model, and shows how it grows with rows and with checkpoints.
# Times are medians of REPEATS runs. RUNS="build/reproduce/*-seed0" times the rules on those instead.
# usage: analyze.sh HEADLIGHT_TRAIN HEADLIGHT_ANALYZE MEASURE
set -eu
train=$1 analyze=$2 measure=$3 repeats=${REPEATS:-5} few=1024 many=${MANY_ROWS:-16384}
. tests/bench/figures.sh
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
run=$scratch/induction
"$train" configs/induction.toml --out "$run" --quiet >/dev/null

# measured COMMAND [FLAG]...: sets `clock`, `cpu` and `megabytes` from one run on the demo.
measured() {
    command=$1
    shift
    "$measure" "$analyze" "$command" "$run" "$@" >"$scratch/figures" 2>"$scratch/log" ||
        { cat "$scratch/log" >&2 && exit 1; }
    read -r clock cpu megabytes <"$scratch/figures"
}

timed() {
    clocks='' cpus=''
    for _ in $(seq "$repeats"); do
        measured "$@"
        clocks="$clocks $clock" cpus="$cpus $cpu"
    done
    printf '%-14s %8.2f %8.2f %8.1f\n' "$1" "$(median "$clocks")" "$(median "$cpus")" "$megabytes"
}

grown() {
    measured "$@" --rows "$few"
    before=$megabytes
    measured "$@" --rows "$many"
    echo "$1 $before $megabytes" | awk '{ printf "%-14s %8.1f %8.1f %8.2f\n", $1, $2, $3, $3 / $2 }'
}

printf '%-14s %8s %8s %8s\n' command seconds CPU MB
for run in ${RUNS:-}; do
    printf '%s %s\n' "$(timed rules)" "$run"
done
[ -z "${RUNS:-}" ] || exit 0
for name in info eval paths circuits attention scores composition heads ablate rules explain timeline; do
    timed "$name"
done
timed report -o "$scratch/report.html"
timed patch --row 0 --corrupt "$(seq 0 31 | tr '\n' ' ')"

printf '\n%-14s %8s %8s %8s\n' 'MB at rows' "$few" "$many" ratio
for name in eval paths scores composition heads ablate explain; do
    grown "$name"
done
grown attention --average

printf '\n%-14s %8s %8s %8s\n' checkpoints seconds CPU MB
for every in 50 5; do
    run=$scratch/every-$every
    "$train" configs/induction.toml --out "$run" --quiet --set train.checkpoint_every=$every
    measured timeline
    printf '%-14s %8.2f %8.2f %8.1f\n' "timeline, $((1500 / every + 1))" "$clock" "$cpu" "$megabytes"
done
