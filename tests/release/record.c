/* Prints the interface of the programs in a folder. record.sh runs it. */
#include <stdio.h>

#include "tests/release/interface.h"
#include "tests/support/support.h"

int main(int argc, char **argv) {
    require(argc == 2, "usage: record BIN");
    const char *probes = read_whole("tests/release/inputs/probes.txt").data;
    return fputs(interface_record(argv[1], probes), stdout) < 0 || fflush(stdout) != 0;
}
