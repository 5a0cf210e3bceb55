#!/bin/sh
# CPU time and peak memory to read a data file in each format, at a usual size and at ten times it.
# Usage: scaling.sh TRAIN ANALYZE MEASURE
set -eu
train=$1 analyze=$2 measure=$3
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT

# Sets `seconds` and `megabytes`. One row is analysed, so nearly all of the work is the reading.
read_rows() {
    config=configs/sort.toml
    if [ "$1" = safetensors ]; then # from a file, so that there are no true_probs to write
        "$train" sample "$config" --rows "$2" --save "$folder/source.jsonl" >/dev/null 2>&1
        config=$folder/file.toml
        echo "task = {name = 'file', path = 'source.jsonl'}" >"$config"
    fi
    "$train" sample "$config" --rows "$2" --save "$folder/rows.$1" >/dev/null 2>&1
    "$measure" "$analyze" eval "$folder/run" --rows 1 --threads 1 --data "$folder/rows.$1" \
        --header no --index no --cells ids >"$folder/usage"
    read -r _ seconds megabytes <"$folder/usage"
    rm "$folder/rows.$1"
}

# The same for running text, of which a window is shown.
read_text() {
    awk -v n="$2" 'BEGIN { for (i = 0; i < 21 * n; i++) printf "w%d ", 5000 * rand() * rand() }' \
        >"$folder/text"
    echo "task = {name = 'text', path = 'text', tokens = '$1'}" >"$folder/text.toml"
    "$measure" "$train" sample "$folder/text.toml" >"$folder/usage"
    read -r _ seconds megabytes <"$folder/usage"
}

compare() {
    "$1" "$2" 100000
    usual="$seconds $megabytes"
    "$1" "$2" 1000000
    echo "$2 $usual $seconds $megabytes" | awk '{
        printf "%-12s %5.2f s %5.0f MB   %5.2f s %5.0f MB   %4.1f %4.1f\n",
            $1, $2, $3, $4, $5, $4 / $2, $5 / $3 }'
}

"$train" configs/sort.toml --set train.steps=1 --out "$folder/run" --quiet >/dev/null
echo 'format        100,000 rows       1,000,000 rows     ratios'
for format in txt jsonl npy safetensors; do compare read_rows "$format"; done
echo 'text by       2.1 million words  21 million words'
for unit in characters words; do compare read_text "$unit"; done
