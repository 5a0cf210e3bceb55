#!/bin/sh
# Makes sure that cmocka is there: installs it through the system's package manager where that
# needs no password, and otherwise prints the line to run.
has() { command -v "$1" >/dev/null 2>&1; }

found() {
    # shellcheck disable=SC2046 # the flags are separate words
    printf '#include <%s.h>\n' stdarg stddef stdint setjmp cmocka |
        ${CC:-cc} $(pkg-config --cflags cmocka 2>/dev/null) -E -x c - >/dev/null 2>&1
}

found && exit 0

sudo=
[ "$(id -u)" -eq 0 ] || sudo="sudo "
if has apt-get; then install="${sudo}apt-get update && ${sudo}apt-get install -y libcmocka-dev"
elif has dnf; then install="${sudo}dnf install -y libcmocka-devel"
elif has zypper; then install="${sudo}zypper install -y libcmocka-devel"
elif has pacman; then install="${sudo}pacman -S --noconfirm cmocka"
elif has apk; then install="${sudo}apk add cmocka-dev"
elif has brew; then install="brew install cmocka pkg-config" sudo=
else
    echo "The tests need cmocka, and no known package manager is here. See https://cmocka.org" >&2
    exit 1
fi

if [ -z "$sudo" ] || sudo -n true 2>/dev/null; then
    echo "The tests need cmocka. Running: $install" >&2
    sh -c "$install" >&2 && found && exit 0
fi
printf 'The tests need cmocka. Install it, then run make test again:\n    %s\n' "$install" >&2
exit 1
