#!/bin/sh
# The training step on six workloads, and its ratio to each peer that PYTHON can import. A machine's
# speed drifts, so each ratio is of a peer to the mean of our step just before and just after it.
# usage: step.sh HEADLIGHT_TRAIN
set -eu
train=$1 python=${PYTHON:-python3} seconds=${SECONDS_EACH:-2} rounds=${ROUNDS:-5}
peers=${PEERS:-TransformerLens PyTorch torch.compile JAX}
. tests/bench/figures.sh
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# Each of these adds a line to a file in $scratch.
time_ours() {
    "$train" bench "$1" --seconds "$seconds" --json >"$scratch/json"
    ours=$(field ms_per_step <"$scratch/json")
    echo "$ours $(field share_of_peak peak_gflops <"$scratch/json")" >>"$scratch/Headlight"
}

time_peer() {
    status=0 before=$ours
    ms=$("$python" tests/bench/peers.py "$1" "$2" "$seconds" 2>/dev/null) || status=$?
    case $status in
    0)
        time_ours "$1"
        echo "$ms $before $ours" | awk '{ print $1, 2 * $1 / ($2 + $3) }' >>"$scratch/$2"
        ;;
    3 | 127) ;;
    *) echo "$2 failed; to see why: $python tests/bench/peers.py $1 $2 1" >&2 ;;
    esac
}

sorted() { cut -d ' ' -f "$2" "$scratch/$1" | sort -g; }
middle() { median "$(sorted "$@")"; }

compared=false
for name in ${WORKLOADS:-tiny recall induction long wide text}; do
    rm -f "$scratch"/*
    for _ in $(seq "$rounds"); do
        time_ours "tests/bench/workloads/$name.toml"
        for peer in $peers; do time_peer "tests/bench/workloads/$name.toml" "$peer"; done
    done
    echo "$name $(middle Headlight 1) $(middle Headlight 2) $(middle Headlight 3)" | awk '{
        printf "%-10s Headlight %.3f ms; %.0f%% of an FMA peak of %.0f GFLOP/s\n", $1, $2, 100 * $3, $4
    }'
    for peer in $peers; do
        [ -f "$scratch/$peer" ] || continue
        compared=true
        printf '%27s %8.2f ms %6.2f times ours (%.2f to %.2f)\n' "$peer" "$(middle "$peer" 1)" \
            "$(middle "$peer" 2)" "$(sorted "$peer" 2 | head -n 1)" "$(sorted "$peer" 2 | tail -n 1)"
    done
done
$compared || echo "No peer ran. For the ratios, set PYTHON to one that has them: see docs/speed.md."
