# shellcheck shell=sh
# Helpers for the benchmarks, which set `train` to the program.

# field NAME...: those numbers from the flat JSON object on standard input.
field() {
    tr ',{}' '\n' | awk -F: -v names="$*" '{ value[$1] = $2 } END {
        n = split(names, name, " ")
        for (i = 1; i <= n; i++) printf "%s%s", value["\"" name[i] "\""], i < n ? " " : "\n"
    }'
}

# median "X Y Z"
median() {
    echo "$1" | tr ' ' '\n' | grep . | sort -g | awk '{ x[NR] = $1 } END { print x[int((NR + 1) / 2)] }'
}

# step_ms CONFIG [FLAG]...
step_ms() {
    "${train:?}" bench "$@" --json | field ms_per_step
}
