#!/bin/sh
# usage: threads.sh BIN
# Drives every threaded path of programs built with ThreadSanitizer. A report fails the script.
set -eu
train=$1/headlight-train analyze=$1/headlight-analyze
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export TSAN_OPTIONS='halt_on_error=1 exitcode=66'

small() {
    "$train" configs/induction.toml --threads 3 --set model.d_model=8 --set model.d_head=4 \
        --set model.n_ctx=8 --set task.d_vocab=6 --set train.eval_rows=64 --set train.steps=20 \
        --set train.grad_clip=1 "$@"
}

# expect STATUS COMMAND...
expect() {
    wanted=$1 status=0
    shift
    "$@" >"$work/log" 2>&1 || status=$?
    if [ "$status" -ne "$wanted" ]; then
        cat "$work/log"
        echo "FAILED with status $status: $*"
        exit 1
    fi
    echo "ok  $*" | sed "s|$work/||g"
}

# Stops an endless sweep once it has begun to train.
interrupt() {
    "$train" configs/induction.toml --threads 4 --set train.steps=1e9 --set sweep.seed=0,1 \
        --set train.batch_size=16 --set train.eval_rows=8 --out "$work/stopped" &
    until ls "$work"/stopped/*/checkpoints/step-* >/dev/null 2>&1; do
        kill -0 $! || break
        sleep 1
    done
    sleep 1
    kill -TERM $!
    wait $!
}

expect 0 small --out "$work/run"
expect 0 small --out "$work/relative" --set model.positions=relative --set model.smeared_keys=true \
    --set model.normalization=layernorm
expect 1 small --out "$work/diverged" --set train.optimizer=sgd --set train.lr=1e30
expect 0 small --out "$work/sweep" --set sweep.seed=0,1,2,3,4
expect 0 small --out "$work/sweep" --set sweep.seed=0,1,2,3,4,5
expect 75 interrupt
for command in eval paths circuits scores composition heads probe explain timeline; do
    expect 0 "$analyze" "$command" "$work/run" --threads 3
done
expect 0 "$analyze" ablate "$work/run" --heads L0H0 --threads 3
expect 0 "$analyze" patch "$work/run" --tokens '1 2 1' --corrupt '1 3 1' --threads 3
expect 0 "$analyze" heads "$work/run" --over checkpoints --threads 3
expect 0 "$analyze" sweep "$work/sweep" --threads 3
expect 0 "$analyze" report "$work/run" -o "$work/report.html" --threads 3
