#include "train/command/slurm.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "common/base/hash.h"

/* Slurm's MaxArraySize is 1001 unless a site changes it. Longer work requeues itself. */
enum { DEFAULT_MOST_TASKS = 1000 };
static const double SPARE_MINUTES = 10, MOST_MINUTES = 240, SPARE_MEGABYTES = 1000;

/* The warning comes to this shell alone, which passes it on. scancel sends TERM to them all. */
static const char BODY[] =
    "task=\"${SLURM_ARRAY_JOB_ID}_${SLURM_ARRAY_TASK_ID}\"\n"
    "result=\"$out/slurm/$task.json\"\n"
    "trainer='' warned='' ended='' waiting=1\n"
    "trap 'warned=1 waiting=1; kill -USR1 \"$trainer\" 2>/dev/null' USR1\n"
    "trap 'ended=1 waiting=1; kill -TERM \"$trainer\" 2>/dev/null' TERM\n"
    "\n"
    "\"$program\" \"$config\" --out \"$out\" --shard \"$SLURM_ARRAY_TASK_ID/$shards\" --json "
    ">\"$result\" &\n"
    "trainer=$!\n"
    "[ -z \"$warned$ended\" ] || kill -USR1 \"$trainer\" # a signal came before its id was known\n"
    "# A signal cuts a wait short, while the trainer is still saving.\n"
    "while [ -n \"$waiting\" ]; do\n"
    "    waiting=''\n"
    "    wait \"$trainer\"\n"
    "    status=$?\n"
    "done\n"
    "\n"
    "# Requeue only after the time-limit warning, with the state saved and some progress made.\n"
    "if [ \"$status\" -eq 75 ] && [ -n \"$warned\" ] && [ -z \"$ended\" ]; then\n"
    "    if grep -q '\"steps_trained\":[1-9]' \"$result\"; then\n"
    "        [ -z \"$ended\" ] && scontrol requeue \"$task\"\n"
    "    else\n"
    "        echo 'no progress before the time limit, so not requeued; raise --time' >&2\n"
    "    fi\n"
    "fi\n"
    "exit \"$status\"\n";

static void put_variable(Text *script, const char *name, const char *value) {
    text_printf(script, "%s=", name);
    text_shell_word(script, value);
    text_putc(script, '\n');
}

typedef struct {
    int tasks, cpus;
    double minutes, megabytes;
} Request;

/* Time for twice the estimate of the fullest shard. */
static Request size_request(Arena *arena, const Roster *roster, const TrainOptions *options,
                            double speed) {
    Request request = {.tasks = options->array, .cpus = options->threads ? options->threads : 1};
    if (!request.tasks)
        request.tasks = (int)fmin(ceil((double)roster->n_runs / request.cpus), DEFAULT_MOST_TASKS);
    double *work = arena_new(arena, double, (size_t)request.tasks), fullest = 0, memory = 0;
    for (const RosterRun *run = roster->runs; work && run < roster->runs + roster->n_runs; run++) {
        fullest = fmax(fullest, work[roster_shard(run, request.tasks)] += run->work);
        memory = fmax(memory, (double)run->memory);
    }
    request.minutes =
        fmin(ceil(2 * fullest / speed / request.cpus / 60) + SPARE_MINUTES, MOST_MINUTES);
    request.megabytes = ceil(2 * memory * request.cpus / 1e6) + SPARE_MEGABYTES;
    return request;
}

static void put_directives(Text *script, const char *name, const char *logs, Request request) {
    text_puts(script, "#!/bin/sh\n#SBATCH --job-name=");
    for (; *name; name++) text_putc(script, isalnum((unsigned char)*name) ? *name : '-');
    text_printf(script,
                "\n#SBATCH --array=0-%d\n#SBATCH --cpus-per-task=%d\n#SBATCH --mem=%.0fM\n"
                "#SBATCH --time=%.0f\n#SBATCH --signal=B:USR1@120\n#SBATCH --requeue\n"
                "#SBATCH --open-mode=append\n#SBATCH --output=\"",
                request.tasks - 1, request.cpus, request.megabytes, request.minutes);
    for (; *logs; logs++) text_printf(script, *logs == '%' ? "%%%c" : "%c", *logs);
    text_puts(script,
              "/%A_%a.log\"\n"
              "# Options given to sbatch override these. Submitting again does only what is "
              "missing.\n\n");
}

/* Named by its contents, so that a later edit never changes a job that is still queued. */
static bool freeze(Arena *arena, const Roster *roster, const char *logs, const char **path,
                   Error *err) {
    Text config = text_new(arena);
    text_puts(&config, "# A sweep as it was when its Slurm script was printed.\n");
    axes_freeze(&config, roster->source, &roster->axes);
    uint64_t hash = hash_bytes(text_string(&config), config.size, 0);
    *path = arena_format(arena, "%s/sweep-%016" PRIx64 ".toml", logs, hash);
    return arena_ok(arena, err) && roster_publish(roster, err) && folder_create(logs, err) &&
           file_publish(*path, config.data, config.size, err);
}

bool slurm_script(Text *script, const Roster *roster, const TrainOptions *options, double speed,
                  Error *err) {
    Arena *arena = script->arena;
    const char *out = path_absolute(arena, roster->folder), *config;
    const char *logs = path_join(arena, out, "slurm");
    if (strpbrk(out, "\n\r\"\\"))
        return bad_input(err,
                         "%s: sbatch cannot name a log in a path with a line break, a double "
                         "quote or a backslash; choose another --out",
                         out);
    Request request = size_request(arena, roster, options, speed);
    if (!freeze(arena, roster, logs, &config, err)) return false;
    put_directives(script, options->name, logs, request);
    put_variable(script, "program", options->program);
    put_variable(script, "config", config);
    put_variable(script, "out", out);
    text_printf(script, "shards=%d\n\n%s", request.tasks, BODY);
    return arena_ok(arena, err);
}
