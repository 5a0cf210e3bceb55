/* headlight-train: a config in, a run folder out. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/base/pool.h"
#include "common/cli/flags.h"
#include "common/cli/terminal.h"
#include "common/config/config.h"
#include "common/run/folder.h"
#include "train/command/bench.h"
#include "train/command/list_keys.h"
#include "train/command/llc.h"
#include "train/command/sample.h"
#include "train/command/single.h"
#include "train/command/sweep.h"

static const struct {
    const char *name, *operands, *summary;
    bool (*run)(Arena *arena, int n_words, char *const *words, Error *err);
} COMMANDS[] = {
    {"sample", "CONFIG", "show the task's sequences, or save them as a data file", sample_command},
    {"llc", "RUN", "estimate the local learning coefficient", llc_command},
    {"bench", "CONFIG", "time the training step", bench_command},
    {"keys", "[TASK]", "list the keys of a config, and the tasks", keys_command},
};

#define FLAG(flag, field, kind)                                                                    \
    .name = (flag), .offset = offsetof(TrainOptions, field), .type = (kind)

static const Flag FLAGS[] = {
    {FLAG("--out", out, FLAG_TEXT), .value = "DIR",
     .help = "the folder of the run or sweep (default: runs/ and the config's name)"},
    {FLAG("--set", overrides, FLAG_TEXTS), .value = "KEY=VALUE",
     .help = "change a setting; strings need no quotes, and sweep.KEY=[...] adds an axis"},
    {FLAG("--threads", threads, FLAG_INT), .value = "N", .least = 1, .most = POOL_MAX_THREADS,
     .help = "threads to use (default: the cores); the result is the same for any number"},
    {FLAG("--dry-run", dry_run, FLAG_SWITCH),
     .help = "check everything and show the settings and costs, without writing"},
    {FLAG("--json", json, FLAG_SWITCH), .help = "print the result as one JSON object"},
    WITH_JSON_FLAG(offsetof(TrainOptions, with_json)),
    {FLAG("--quiet", quiet, FLAG_SWITCH), .help = "print no progress and no summary"},
    {FLAG("--shard", shard, FLAG_TEXT), .value = "I/N",
     .help = "train share I of N of a sweep, counting from 0"},
    {FLAG("--slurm", slurm, FLAG_SWITCH), .help = "print an sbatch script that runs the sweep"},
    {FLAG("--array", array, FLAG_INT), .value = "N", .least = 1, .most = 4000001,
     .help = "with --slurm, the number of array tasks (default: a run a thread, up to 1000)"},
    {0},
};

/* Where the shell found this program, as an absolute path. */
static const char *own_path(Arena *arena, const char *name) {
    const char *folders = strchr(name, '/') ? NULL : getenv("PATH");
    while (folders && *folders) {
        int length = (int)strcspn(folders, ":");
        const char *path = path_join(arena, arena_format(arena, "%.*s", length, folders), name);
        if (access(path, X_OK) == 0 && !path_is_folder(path)) return path_absolute(arena, path);
        folders += length + (folders[length] == ':');
    }
    return strchr(name, '/') ? path_absolute(arena, name) : name;
}

/* The example configs lie beside an installed program, or at the top of the tree that built it. */
static const char *epilogue(Arena *arena, const char *program) {
    static const char *const places[] = {"../share/headlight/configs", "../../configs",
                                         "../../../configs"};
    Text text = text_new(arena);
    text_puts(&text, "other commands, each with its own --help:\n");
    for (size_t i = 0; i < COUNT_OF(COMMANDS); i++)
        text_printf(&text, "  headlight-train %-6s %-6s  %s\n", COMMANDS[i].name,
                    COMMANDS[i].operands, COMMANDS[i].summary);
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        const char *configs = path_join(arena, path_folder(arena, program), places[i]);
        if (!path_exists(path_join(arena, configs, "induction.toml"))) continue;
        text_printf(&text, "\nexample configs are in %s\n", path_absolute(arena, configs));
        break;
    }
    return text_string(&text);
}

/* A word that is no file, but is close to a command, was probably meant as one. */
static bool check_command(const char *word, Error *err) {
    if (strpbrk(word, "./") || word[0] == '-' || path_exists(word)) return true;
    Nearest nearest = {.word = word};
    for (size_t i = 0; i < COUNT_OF(COMMANDS); i++) nearest_offer(&nearest, COMMANDS[i].name);
    return bad_input(err, "%s is neither a config file nor a command%s", word,
                     nearest.best ? nearest_hint(&nearest).text : "; see headlight-train --help");
}

static bool train(Arena *arena, const char *path, TrainOptions *options, Error *err) {
    const char *file = path_name(path), *dot = strrchr(file, '.');
    options->name = dot && dot > file ? arena_format(arena, "%.*s", (int)(dot - file), file) : file;
    if (!options->out) options->out = path_join(arena, "runs", options->name);
    const char *inner = path_join(arena, path, RUN_CONFIG);
    if (path_exists(path_join(arena, path, RUN_RESUME)))
        return bad_input(err, "%s is a run, not a config; to resume it, train %s with --out %s",
                         path, inner, path);
    Source source;
    if (!source_read(arena, path, options->overrides, &source, err)) return false;
    if (source.is_sweep) return sweep_train(arena, &source, options, err);
    if (options->shard || options->slurm || options->array)
        return bad_input(err,
                         "%s has no [sweep] table, and --shard, --slurm and --array are for "
                         "sweeps; add one, or an axis such as --set 'sweep.seed=[0, 1]'",
                         path);
    return single_command(arena, &source, options, err);
}

static bool dispatch(Arena *arena, int argc, char **argv, Error *err) {
    for (size_t i = 0; argc > 1 && i < COUNT_OF(COMMANDS); i++)
        if (strcmp(argv[1], COMMANDS[i].name) == 0)
            return COMMANDS[i].run(arena, argc - 2, argv + 2, err);
    if (argc > 1 && !check_command(argv[1], err)) return false;
    TrainOptions options = {.program = own_path(arena, argc > 0 ? argv[0] : "headlight-train")};
    Topic topics[COUNT_OF(COMMANDS) + 1] = {{0}};
    for (size_t i = 0; i < COUNT_OF(COMMANDS); i++)
        topics[i] = (Topic){COMMANDS[i].name, COMMANDS[i].summary};
    Usage usage = {
        .command = "headlight-train",
        .operands = "CONFIG",
        .about = "Trains the attention-only transformer that a TOML config describes, or every run "
                 "of its [sweep]. The same command again resumes what is unfinished and leaves the "
                 "rest alone. Ctrl-C saves and stops.",
        .examples =
            "headlight-train configs/induction.toml\n"
            "headlight-train configs/induction.toml --set model.n_layers=1 --out runs/one\n"
            "headlight-train configs/induction.toml --set 'sweep.seed=[0, 1, 2]' --out runs/seeds\n"
            "headlight-train configs/phase_change.toml --slurm | sbatch",
        .epilogue = epilogue(arena, options.program),
        .groups = {{FLAGS, &options}},
        .topics = topics,
        .list_keys = config_list_keys};
    Arguments arguments;
    return flags_parse(arena, &usage, argc - 1, argv + 1, &arguments, err) &&
           (arguments.answered || train(arena, arguments.operands.items[0], &options, err));
}

int main(int argc, char **argv) {
    Arena arena = {0};
    Error err;
    program_begin("headlight-train");
    bool ok = dispatch(&arena, argc, argv, &err);
    arena_free(&arena);
    return program_end(ok, &err);
}
