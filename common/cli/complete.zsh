#compdef headlight-train headlight-analyze
# The programs answer from their own tables: see complete.h.

local -a lines keys others expl
local line program=${(Q)words[1]} result=1
lines=("${(@f)$("${program/#\~\//$HOME/}" "${(@Q)words[2,CURRENT-1]}" \
    "--complete=${(Q)PREFIX}" 2>/dev/null)}")

local word=$PREFIX
compset -P '*='
local kept=${(Q)word%"$PREFIX"}

for line in "${(@)lines[2,-1]}"; do
    line=${${${line#"$kept"}%$'\t'}/$'\t'/:}
    if [[ ${line%%:*} == *= ]]; then keys+=("$line"); else others+=("$line"); fi
done
_describe -t keys key keys -S '' && result=0
_describe -t words word others && result=0
if [[ $lines[1] != words ]]; then _files && result=0; fi
return result
