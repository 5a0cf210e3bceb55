#!/bin/sh
# Writes the reports of the demo, of a small sweep and of a model with hostile token names, and
# checks each in Chromium. Usage: in_browser.sh BUILD
set -eu
train=$1/bin/headlight-train
analyze=$1/bin/headlight-analyze
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

$train configs/induction.toml --out "$work/demo" --quiet
$analyze report "$work/demo" -o "$work/demo.html" >/dev/null
$analyze attention "$work/demo" --row 1 --json >"$work/final.json"
$analyze attention "$work/demo/checkpoints/step-00000000.safetensors" --row 1 --json >"$work/start.json"
$analyze paths "$work/demo" --row 1 --each-position --json >"$work/paths.json"
$analyze circuits "$work/demo" --json >"$work/circuits.json"

$train tests/analyze/report/sweep.toml --out "$work/sweep" --quiet
$analyze report "$work/sweep" -o "$work/sweep.html" >/dev/null

$train tests/analyze/report/hostile.toml --out "$work/<i>\"&" --quiet
$analyze report "$work/<i>\"&" -o "$work/hostile.html" >/dev/null

node tests/analyze/report/check_pages.js "$work"
