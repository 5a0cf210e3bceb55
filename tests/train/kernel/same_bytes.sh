#!/bin/sh
# Trains short runs of every config under two builds of headlight-train, and compares the folders.
# usage: same_bytes.sh "COMMAND" "OTHER COMMAND"
set -eu
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
count=0
compare() {
    short="--quiet --set train.steps=3 --set train.batch_size=6 --set train.eval_rows=4"
    # shellcheck disable=SC2086 # commands and flags are split on purpose
    $first "$@" $short --out "$scratch/a" && $second "$@" $short --out "$scratch/b" || exit
    diff -r "$scratch/a" "$scratch/b" || { echo "different bytes from $*" && exit 1; }
    rm -rf "$scratch/a" "$scratch/b"
    count=$((count + 1))
}
first=$1 second=$2
for config in configs/*.toml; do
    grep -q '^\[sweep' "$config" || compare "$config"
done
for options in rms,rotary,sgd layernorm_pre,relative,adam layernorm,shortformer,adamw; do
    IFS=, read -r norm positions optimizer <<END
$options
END
    compare configs/induction.toml --set model.normalization="$norm" --set model.smeared_keys=true \
        --set model.positions="$positions" --set train.optimizer="$optimizer" --set train.grad_clip=0.1
done
echo "$count runs have the same bytes from $first and $second"
