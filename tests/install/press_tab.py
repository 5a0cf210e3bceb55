"""Presses Tab in real shells, with the completions that are installed under a prefix."""

import os
import pty
import re
import signal
import sys
import tempfile
from pathlib import Path

SHARE = Path(sys.argv[1], "share")
# Each makes Ctrl-T print the line as it stands.
SHELLS = {
    "bash --norc": f"source '{SHARE}/bash-completion/completions/headlight-train'; "
    """bind -x '"\\C-t": printf "<%s>\\n" "=$READLINE_LINE"'""",
    "zsh -f": f"fpath=('{SHARE}/zsh/site-functions' $fpath); autoload compinit; compinit -u -D; "
    """show() { printf "<%s>\\n" "=$BUFFER" }; zle -N show; bindkey -e; bindkey '^T' show""",
}
# What is typed, and what Tab adds.
CASES = [
    ("headlight-analyze ru", "les "),
    ("headlight-analyze rules ru", "ns/"),
    ("headlight-analyze rules runs --ter", "ms "),
    ("headlight-analyze ablate runs --with z", "ero "),
    ("headlight-analyze ablate runs --with=z", "ero "),
    ("headlight-analyze eval runs --data=my", "\\ rows.txt "),
    ("headlight-analyze eval runs --tokens '1 2' --data my\\ r", "ows.txt "),
    ("headlight-analyze eval runs --rows my", ""),
    ("headlight-train sam", "ple "),
    ("headlight-train lo", "okup.toml "),
    ("headlight-train keys pal", "indrome "),
    ("headlight-train lookup.toml --set model.pos", "itions="),
    ("headlight-train lookup.toml --set seed=1 --set model.positions=ro", "tary "),
    ("headlight-train lookup.toml --set 'model.positions=ro", "tary' "),
    ("headlight-train lookup.toml --set=task.name=pal", "indrome "),
    ("headlight-train lookup.toml --set task.path=my", "\\ rows.txt "),
]


def type_and_await(terminal: int, keys: str, pattern: str) -> re.Match[str]:
    os.write(terminal, keys.encode())
    seen = ""
    while not (match := re.search(pattern, seen)):
        seen += os.read(terminal, 4096).decode(errors="replace")
    return match


def count_failures(shell: str, setup: str) -> int:
    child, terminal = pty.fork()
    if child == 0:
        environment = {**os.environ, "TERM": "vt100", "HISTFILE": "", "INPUTRC": os.devnull}
        os.execvpe(shell.split()[0], shell.split(), environment)
    type_and_await(terminal, f"{setup}; PS1=ready$((1 + 1))\n", "ready2")
    failures = 0
    for typed, added in CASES:
        line = type_and_await(terminal, f"\x15{typed}\t\x14", "<=(.*)>")[1]
        if line != typed + added:
            print(f"{shell}: {typed!r} became {line!r}")
            failures += 1
    os.close(terminal)
    os.waitpid(child, 0)
    return failures


signal.alarm(120)
with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    Path("runs").mkdir()
    Path("my rows.txt").touch()
    Path("lookup.toml").touch()
    sys.exit(any([count_failures(shell, setup) for shell, setup in SHELLS.items()]))
