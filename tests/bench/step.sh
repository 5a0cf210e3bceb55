#!/bin/sh
# The training step on four workloads, and its ratio to each peer that PYTHON can import. Ours is
# timed before and after every peer, so that a machine whose speed drifts treats both alike.
# usage: step.sh HEADLIGHT_TRAIN
set -eu
train=$1 python=${PYTHON:-python3} seconds=${SECONDS_EACH:-2}
. tests/bench/figures.sh

for name in tiny induction long wide; do
    config=tests/bench/workloads/$name.toml
    first=$("$train" bench "$config" --seconds "$seconds" --json)
    ours=$(echo "$first" | field ms_per_step) peers=
    for peer in TransformerLens PyTorch torch.compile JAX; do
        status=0
        ms=$("$python" tests/bench/peers.py "$config" $peer "$seconds" 2>/dev/null) || status=$?
        case $status in
        0) peers="$peers $peer $ms" ours="$ours $(step_ms "$config" --seconds "$seconds")" ;;
        3 | 127) ;;
        *) echo "$peer failed; to see why: $python tests/bench/peers.py $config $peer 1" >&2 ;;
        esac
    done
    echo "$name $(median "$ours") $(echo "$first" | field share_of_peak peak_gflops) $peers" | awk '{
        printf "%-10s Headlight %.3f ms; %.0f%% of an FMA peak of %.0f GFLOP/s\n", $1, $2, 100 * $3, $4
        for (i = 5; i < NF; i += 2) printf "%27s %8.2f ms %6.1f times ours\n", $i, $(i + 1), $(i + 1) / $2
    }'
done
[ -n "$peers" ] || echo "No peer ran. For the ratios, set PYTHON to one that has them: see docs/speed.md."
