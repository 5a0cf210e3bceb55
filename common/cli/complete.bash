# Completion of headlight-train and headlight-analyze, for bash 4 or later. The programs answer
# from their own tables: see complete.h.
# shellcheck shell=bash

_headlight() {
    # Bash splits words at "=" and ":", and leaves their quotes on.
    local words=() rest=${COMP_LINE:0:COMP_POINT} piece i
    for ((i = 0; i <= COMP_CWORD; i++)); do
        if ((i == 0)) || [[ $rest == [[:space:]]* ]]; then words+=(""); fi
        rest=${rest#"${rest%%[![:space:]]*}"}
        piece=${rest:0:${#COMP_WORDS[i]}}
        rest=${rest:${#piece}}
        words[${#words[@]} - 1]+=${piece//[\"\']/}
    done
    local word=${words[${#words[@]} - 1]} kind line
    local kept=${word%"$2"} # the start of the word, which bash will not replace

    COMPREPLY=()
    {
        read -r kind
        while read -r line; do
            line=${line%%$'\t'*}
            COMPREPLY+=("${line#"$kept"}")
        done
    } < <("${words[0]/#\~\//$HOME/}" "${words[@]:1:${#words[@]}-2}" "--complete=$word" 2>/dev/null)

    if [[ $kind == words ]]; then
        if [[ ${COMPREPLY[0]-} == *= ]]; then compopt -o nospace; fi
    elif ((${#COMPREPLY[@]} == 0)); then
        compopt -o default
    else
        compopt -o filenames
        mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen -f -- "$2")
    fi
}

complete -F _headlight headlight-train headlight-analyze
