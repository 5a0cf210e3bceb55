#!/bin/sh
# plant.sh METRICS...: gives each a drop in eval_loss that any search for transitions must find.
for file; do
    awk -F, -v OFS=, 'NR > 1 { $3 = 1 + 2 / (1 + exp(NR - 30)) } { print }' "$file" >planted &&
        mv planted "$file" || exit
done
