#!/bin/sh
# CPU time and peak memory to read a data file in each format, at a usual size and at ten times it.
# Usage: scaling.sh TRAIN ANALYZE MEASURE
set -eu
train=$1 analyze=$2 measure=$3
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT

# Sets `seconds` and `megabytes`. One row is analysed, so nearly all of the work is the reading.
read_rows() {
    "$train" sample configs/sort.toml --rows "$2" --save "$folder/rows.$1" >/dev/null 2>&1
    "$measure" "$analyze" eval "$folder/run" --rows 1 --threads 1 --data "$folder/rows.$1" \
        --header no --index no --cells ids >"$folder/usage"
    read -r _ seconds megabytes <"$folder/usage"
    rm "$folder/rows.$1"
}

"$train" configs/sort.toml --set train.steps=1 --out "$folder/run" --quiet >/dev/null
echo 'format        100,000 rows       1,000,000 rows     ratios'
for format in txt jsonl npy; do
    read_rows "$format" 100000
    usual="$seconds $megabytes"
    read_rows "$format" 1000000
    echo "$format $usual $seconds $megabytes" | awk '{
        printf "%-12s %5.2f s %5.0f MB   %5.2f s %5.0f MB   %4.1f %4.1f\n",
            $1, $2, $3, $4, $5, $4 / $2, $5 / $3 }'
done
