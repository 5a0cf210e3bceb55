#!/bin/sh
# Runs the given cmocka programs, as many at once as there are cores (or JOBS). Prints a line for
# each, the whole output of any that fails, and the number of tests.
count_passed() {
    grep -c '^\[ *OK \]' "$1.log"
}

if [ "${1:-}" = --one ]; then
    started=$(date +%s)
    if "$2" >"$2.log" 2>&1; then verdict=ok; else verdict=FAILED; fi
    echo "$verdict" >"$2.verdict"
    printf '%-6s %-40s %3d tests %3d s\n' "$verdict" "${2##*tests/}" "$(count_passed "$2")" \
        $(($(date +%s) - started))
    exit 0
fi

for program in "$@"; do rm -f "$program.verdict"; done
cores=$(nproc 2>/dev/null || getconf _NPROCESSORS_ONLN 2>/dev/null || echo 1)
[ $# -eq 0 ] || printf '%s\0' "$@" | xargs -0 -n 1 -P "${JOBS:-$cores}" "$0" --one

passed=0 failed=0
for program in "$@"; do
    passed=$((passed + $(count_passed "$program")))
    [ "$(cat "$program.verdict")" != ok ] || continue
    cat "$program.log"
    failures=$(sed -n 's/^ *\([0-9][0-9]*\) FAILED TEST.*/\1/p' "$program.log" | tail -n 1)
    failed=$((failed + ${failures:-1}))
done
echo "$passed passed, $failed failed"
[ "$failed" -eq 0 ] && [ "$passed" -gt 0 ]
