#!/bin/sh
# Runs the given cmocka programs. Prints a line for each, the whole output of any that fails, and
# the number of tests.
passed=0 failed=0
for program in "$@"; do
    started=$(date +%s)
    if "$program" >"$program.log" 2>&1; then
        verdict=ok
    else
        verdict=FAILED
        cat "$program.log"
        failures=$(sed -n 's/^ *\([0-9][0-9]*\) FAILED TEST.*/\1/p' "$program.log" | tail -n 1)
        failed=$((failed + ${failures:-1}))
    fi
    count=$(grep -c '^\[ *OK \]' "$program.log")
    passed=$((passed + count))
    printf '%-6s %-40s %3d tests %3d s\n' "$verdict" "${program##*tests/}" "$count" \
        $(($(date +%s) - started))
done
echo "$passed passed, $failed failed"
[ "$failed" -eq 0 ] && [ "$passed" -gt 0 ]
