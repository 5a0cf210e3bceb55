#!/bin/sh
# The training step on six workloads, and its ratio to each peer that PYTHON can import.
# usage: step.sh HEADLIGHT_TRAIN
set -eu
train=$1 python=${PYTHON:-python3} seconds=${SECONDS_EACH:-1} rounds=${ROUNDS:-5}
. tests/bench/figures.sh

# sorted N: that column of $times
sorted() { echo "$times" | cut -d ' ' -f "$1" | sort -g; }
middle() { median "$(sorted "$1")"; }

time_ours() {
    times=$(for _ in $(seq "$rounds"); do
        "$train" bench "$1" --seconds "$seconds" --json | field ms_per_step share_of_peak peak_gflops
    done)
    echo "$(middle 1) $(middle 2) $(middle 3)" | awk '{
        printf "Headlight %.3f ms; %.0f%% of an FMA peak of %.0f GFLOP/s\n", $1, 100 * $2, $3
    }'
}

time_peer() {
    status=0
    times=$("$python" tests/bench/peers.py "$1" "$2" "$seconds" "$rounds" "$train" 2>/dev/null) || status=$?
    case $status in
    0)
        compared=true
        printf '%27s %8.2f ms %6.2f times ours (%.2f to %.2f)\n' "$2" "$(middle 1)" \
            "$(middle 2)" "$(sorted 2 | head -n 1)" "$(sorted 2 | tail -n 1)"
        ;;
    3 | 127) ;;
    *) echo "$2 failed; to see why: $python tests/bench/peers.py $1 $2 1 1 $train" >&2 ;;
    esac
}

compared=false
for name in ${WORKLOADS:-tiny recall induction long wide text}; do
    printf '%-10s ' "$name"
    time_ours "tests/bench/workloads/$name.toml"
    for peer in ${PEERS:-TransformerLens PyTorch torch.compile JAX}; do
        time_peer "tests/bench/workloads/$name.toml" "$peer"
    done
done
$compared || echo "No peer ran. For the ratios, set PYTHON to one that has them: see docs/speed.md."
