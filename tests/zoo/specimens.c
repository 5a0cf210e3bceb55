#include "tests/zoo/specimens.h"

#include <math.h>
#include <string.h>

#include "common/base/random.h"

typedef enum { UNTRAINED, HALF_TRAINED, TRAINED, OVERFITTED, N_STAGES } Stage;
enum { TASKS, POSITIONS, NORMS, DEPTHS, SIZES, STAGES, THE_REST, DECK = 16 };

/* In `keys`, %d is the number of tokens. */
static const struct {
    const char *name, *keys;
    int least_tokens, n_ctx;
    bool reads_whole_row;
} TASK_LIST[DECK] = {
    {"induction", "d_vocab = %d", 2, 10, false},
    {"bigram", "d_vocab = %d", 2, 7, false},
    {"skip_trigram", "d_vocab = %d\nn_trigrams = 2", 8, 9, false},
    {"markov", "d_vocab = %d\nconcentration = 0.3", 2, 10, false},
    {"hmm", "process = \"rrxor\"", 2, 9, false},
    {"triggers", "d_vocab = %d\nn_triggers = 2", 4, 10, false},
    {"recall", "n_items = %d\nn_labels = 3", 3, 7, true},
    {"repeat", "d_vocab = %d\nmin_period = 3\nmax_period = 3", 2, 9, false},
    {"max", "d_vocab = %d", 2, 5, true},
    {"sort", "d_vocab = %d", 6, 8, false},
    {"first_unique", "d_vocab = %d", 3, 7, false},
    {"addition", "", 2, 7, false},
    {"palindrome", "d_vocab = %d", 4, 6, true},
    {"mixture", "parts = [{name = \"induction\", d_vocab = %d}, {name = \"bigram\", d_vocab = %d}]",
     2, 8, false},
    {"text", "held_out = 0.4", 2, 8, false},
    {"file", "held_out = 0.3", 2, 3, true},
};

/* Card `index` of packs of `size` cards, each pack shuffled afresh. */
static int deal(uint64_t seed, int pile, int index, int size) {
    int cards[DECK] = {0};
    Random random = random_stream(seed, RANDOM_TEST, (uint64_t)pile, (uint64_t)(index / size));
    for (int i = 0; i < size; i++) {
        int j = random_below(&random, i + 1);
        cards[i] = cards[j];
        cards[j] = i;
    }
    return cards[index % size];
}

static const char *publish(const char *path, const Text *text) {
    assert_ok(file_publish(path, text->data, text->size, &test_error));
    return path;
}

static const char *write_words(const char *path, Random *random) {
    static const char *const WORDS[] = {"the", "cat", "sat", "on", "a", "mat", "then", "ate"};
    Text text = text_new(&zoo_arena);
    for (int i = 0; i < 900; i++)
        text_printf(&text, "%s ", WORDS[random_below(random, COUNT_OF(WORDS))]);
    return publish(path, &text);
}

/* ---- Rows of one's own ---- */

enum { ROW_LENGTH = 8, MODULUS = 13 };

/* Fills one row of tokens and targets, and returns its length. */
typedef int MakeRow(int index, Random *random, int *tokens, int *targets);

/* a b = predicts (a + b) mod 13, in sorted rows. */
static int sum_row(int index, Random *random, int *tokens, int *targets) {
    (void)random;
    tokens[0] = index / MODULUS;
    tokens[1] = index % MODULUS;
    tokens[2] = MODULUS;
    targets[2] = (tokens[0] + tokens[1]) % MODULUS;
    return index < MODULUS * MODULUS ? 3 : 0;
}

/* After a start token, each position predicts the token before it. */
static int echo_row(int index, Random *random, int *tokens, int *targets) {
    (void)index;
    for (int i = 1; i < ROW_LENGTH; i++) tokens[i] = 1 + random_below(random, 6);
    for (int i = 2; i < ROW_LENGTH; i++) targets[i] = tokens[i - 1];
    return ROW_LENGTH;
}

/* No token comes twice. */
static int shuffled_row(int index, Random *random, int *tokens, int *targets) {
    (void)index;
    for (int i = 0; i < ROW_LENGTH; i++) {
        int j = random_below(random, i + 1);
        tokens[i] = tokens[j];
        tokens[j] = i;
    }
    for (int i = 1; i < ROW_LENGTH; i++) targets[i - 1] = tokens[i];
    return ROW_LENGTH - 1;
}

/* The last position says where the only 0 is. */
static int finding_row(int index, Random *random, int *tokens, int *targets) {
    (void)index;
    for (int i = 0; i < ROW_LENGTH; i++) tokens[i] = 1 + random_below(random, ROW_LENGTH);
    targets[ROW_LENGTH - 1] = random_below(random, ROW_LENGTH - 1);
    tokens[targets[ROW_LENGTH - 1]] = 0;
    return ROW_LENGTH;
}

/* What followed the latest earlier copy of the token. */
static int latest_row(int index, Random *random, int *tokens, int *targets) {
    (void)index;
    for (int i = 0; i < ROW_LENGTH; i++) {
        tokens[i] = random_below(random, 4);
        for (int s = 0; s < i; s++)
            if (tokens[s] == tokens[i]) targets[i] = tokens[s + 1];
    }
    return ROW_LENGTH;
}

static void write_list(Text *text, const char *before, const int *values, int count) {
    for (int i = 0; i < count; i++) text_printf(text, "%s%d", i ? ", " : before, values[i]);
}

static const char *write_rows(const char *path, MakeRow *make, Random *random) {
    enum { MOST_ROWS = 2000 };
    Text text = text_new(&zoo_arena);
    for (int r = 0; r < MOST_ROWS; r++) {
        int tokens[ROW_LENGTH] = {0}, targets[ROW_LENGTH];
        for (int i = 0; i < ROW_LENGTH; i++) targets[i] = UNSCORED;
        int length = make(r, random, tokens, targets);
        if (length == 0) break;
        write_list(&text, "{\"tokens\": [", tokens, length);
        write_list(&text, "], \"targets\": [", targets, length);
        text_puts(&text, "]}\n");
    }
    return publish(path, &text);
}

/* ---- Configs ---- */

static const char *with_size(const char *keys, int size) {
    const char *at = strstr(keys, "%d");
    return at ? zoo_format("%.*s%d%s", (int)(at - keys), keys, size, with_size(at + 2, size))
              : keys;
}

static const char *training(Stage stage, Random *random) {
    int steps = stage == UNTRAINED      ? random_below(random, 2)
                : stage == HALF_TRAINED ? 40 + random_below(random, 160)
                                        : 1200;
    return zoo_format(
        "%s[train]\nsteps = %d\nbatch_size = 32\nlr = %g\nwarmup_steps = %d\neval_every = %d\n"
        "eval_rows = 128\nmax_checkpoints = %d\ncheckpoint_spacing = \"%s\"\n",
        stage == OVERFITTED ? "train_rows = 24\n" : "", steps,
        0.003 * pow(2, random_below(random, 4)), steps / 4 * (random_below(random, 4) == 0),
        1 + steps / 50, 3 + random_below(random, 5), random_below(random, 2) ? "log" : "even");
}

/* The file lies beside the config. */
static const char *path_key(const char *file) {
    return file ? zoo_format("path = \"%s\"\n", strrchr(file, '/') + 1) : "";
}

static const char *opening(Random *random) {
    return zoo_format("seed = %d\n", random_below(random, 1 << 30));
}

Specimen specimen_dealt(uint64_t seed, int index, const char *folder) {
    static const char *const KINDS[] = {"none", "learned", "shortformer", "rotary", "relative"};
    static const char *const NORM_KINDS[] = {"none", "layernorm", "layernorm_pre", "rms"};
    static const char *const STAGE_NAMES[] = {"untrained", "half", "trained", "overfitted"};
    static const int LAYERS[] = {0, 1, 1, 1, 2, 2, 3, 4}, TOKENS[] = {2, 3, 4, 6, 8, 12, 24, 64};
    static const Stage STAGE_PACK[] = {UNTRAINED, HALF_TRAINED, HALF_TRAINED, TRAINED,
                                       TRAINED,   TRAINED,      TRAINED,      OVERFITTED};
    Random random = random_stream(seed, RANDOM_TEST, THE_REST, (uint64_t)index);
    int task = deal(seed, TASKS, index, DECK),
        n_layers = LAYERS[deal(seed, DEPTHS, index, COUNT_OF(LAYERS))];
    int n_tokens =
        (int)fmax(TOKENS[deal(seed, SIZES, index, COUNT_OF(TOKENS))], TASK_LIST[task].least_tokens);
    int n_heads = 1 + random_below(&random, n_layers > 2    ? 1
                                            : n_layers == 2 ? 2
                                                            : 3),
        oddity = random_below(&random, 8);
    Stage stage = STAGE_PACK[deal(seed, STAGES, index, COUNT_OF(STAGE_PACK))];
    const char *name = TASK_LIST[task].name,
               *positions = KINDS[deal(seed, POSITIONS, index, COUNT_OF(KINDS))];
    /* Each row of markov draws a whole table, whenever the analyzer reads it. */
    if (strcmp(name, "markov") == 0 && n_tokens > 12) n_tokens = 12;
    const char *mask =
        oddity == 0 ? "s <= d and d - s < 4"
        : oddity < 4 && TASK_LIST[task].reads_whole_row && strcmp(positions, "relative") != 0
            ? "bidirectional"
            : NULL;
    Text config = text_new(&zoo_arena);
    text_printf(&config,
                "%s[model]\nn_layers = %d\nn_heads = %d\nd_model = 16\nd_head = %d\nn_ctx = %d\n",
                opening(&random), n_layers, n_heads, n_heads > 1 ? 6 : 8, TASK_LIST[task].n_ctx);
    text_printf(&config,
                "positions = \"%s\"\nnormalization = \"%s\"\nsmeared_keys = %s\nbiases = %s\n",
                positions, NORM_KINDS[deal(seed, NORMS, index, COUNT_OF(NORM_KINDS))],
                oddity == 6 ? "true" : "false", oddity == 7 ? "false" : "true");
    if (mask && n_layers) text_printf(&config, "mask = \"%s\"\n", mask);
    text_printf(&config, "[task]\nname = \"%s\"\nseed = %d\n%s\n", name,
                random_below(&random, 1 << 30), with_size(TASK_LIST[task].keys, n_tokens));
    const char *file =
        !strcmp(name, "text") ? write_words(zoo_format("%s/%02d.txt", folder, index), &random)
        : !strcmp(name, "file")
            ? write_rows(zoo_format("%s/%02d.jsonl", folder, index), sum_row, &random)
            : NULL;
    text_printf(&config, "%s%s", path_key(file), training(stage, &random));
    return (Specimen){zoo_format("%02d-%s-%s", index, name, STAGE_NAMES[stage]),
                      text_string(&config), file};
}

#define BRISK "batch_size = 32\neval_rows = 128\nmax_checkpoints = 5\n"
#define OWN_ROWS "name = \"file\"\nheld_out = 0.25"
#define ONE_LAYER "n_layers = 1\nd_model = 16\nn_ctx = 8\n"

static const struct {
    const char *name, *model, *task, *train;
    MakeRow *rows;
} CHOSEN[] = {
    {"fixed-lag", "n_layers = 1\nn_heads = 1\nd_model = 8\nn_ctx = 12\npositions = \"relative\"",
     "name = \"repeat\"\nd_vocab = 8\nmin_period = 4\nmax_period = 4",
     BRISK "steps = 300\nlr = 0.01\neval_every = 3", NULL},
    {"induction",
     "n_layers = 2\nn_heads = 1\nd_model = 16\nn_ctx = 10\npositions = \"shortformer\"",
     "name = \"induction\"\nd_vocab = 12\ncopy_prob = 1",
     BRISK "steps = 1500\nlr = 0.01\neval_every = 15", NULL},
    {"many-heads", "n_layers = 1\nn_heads = 12\nd_model = 12\nd_head = 2\nn_ctx = 6",
     "name = \"sort\"\nd_vocab = 8", BRISK "steps = 600\nlr = 0.01\neval_every = 200", NULL},
    {"twins", "n_layers = 1\nn_heads = 3\nd_model = 12\nn_ctx = 5\nnormalization = \"layernorm\"",
     "name = \"max\"\nd_vocab = 8", BRISK "steps = 1000\nlr = 0.01\neval_every = 20", NULL},
    {"silenced",
     "n_layers = 2\nn_heads = 2\nd_model = 12\nn_ctx = 10\nclamp = [{heads = \"L0H1\", silence = "
     "true}]",
     "name = \"induction\"\nd_vocab = 6", BRISK "steps = 200\nlr = 0.01\neval_every = 5", NULL},
    {"late-sums", "n_layers = 1\nn_heads = 4\nd_model = 24\nn_ctx = 3", OWN_ROWS,
     "batch_size = 128\nmax_checkpoints = 5\nsteps = 4000\nlr = 0.01\nweight_decay = 1\nbetas = "
     "[0.9, 0.98]\neval_every = 25",
     sum_row},
    {"by-position",
     ONE_LAYER "clamp = [{heads = \"L0H0\", pattern = \"s == (d - 1) * (d % 2)\"}, "
               "{heads = \"L0H1\", pattern = \"s == (d - 1) * (1 - d % 2)\"}]",
     OWN_ROWS, BRISK "steps = 200\nlr = 0.01", echo_row},
    {"by-token",
     ONE_LAYER "clamp = [{heads = \"L0H0\", pattern = \"s == (d - 1) * (tok[d] > 3)\"}, "
               "{heads = \"L0H1\", pattern = \"s == (d - 1) * (tok[d] <= 3)\"}]",
     OWN_ROWS, BRISK "steps = 200\nlr = 0.01", echo_row},
    {"no-repeats", ONE_LAYER "n_heads = 1\nclamp = [{heads = \"L0H0\", pattern = \"0\"}]", OWN_ROWS,
     BRISK "steps = 300\nlr = 0.01", shuffled_row},
    {"finding", ONE_LAYER "n_heads = 1", OWN_ROWS "\nd_vocab_out = 7",
     BRISK "steps = 600\nlr = 0.01\nweight_decay = 0.1", finding_row},
    {"latest", "n_layers = 2\nn_heads = 1\nd_model = 16\nn_ctx = 8\npositions = \"relative\"",
     OWN_ROWS, BRISK "steps = 1500\nlr = 0.01\neval_every = 15", latest_row},
};

Specimen specimen_chosen(uint64_t seed, int index, const char *folder) {
    if ((size_t)index >= COUNT_OF(CHOSEN)) return (Specimen){0};
    Random random = random_stream(seed, RANDOM_TEST, THE_REST + 1, (uint64_t)index);
    const char *name = CHOSEN[index].name, *first = opening(&random);
    const char *file = CHOSEN[index].rows ? write_rows(zoo_format("%s/%s.jsonl", folder, name),
                                                       CHOSEN[index].rows, &random)
                                          : NULL;
    return (Specimen){name,
                      zoo_format("%s[model]\n%s\n[task]\n%s\n%s[train]\n%s\n", first,
                                 CHOSEN[index].model, CHOSEN[index].task, path_key(file),
                                 CHOSEN[index].train),
                      file};
}

Specimen specimen_sweep(uint64_t seed, int index) {
    static const char *const SWEEPS[] = {
        "n_layers = 1\nn_ctx = 8\ninit_scale = 0.02\n[task]\nname = \"repeat\"\nd_vocab = "
        "6\nmin_period = 3\nmax_period = 3\n[train]\nsteps = 200\neval_every = 5",
        "n_layers = 2\nn_ctx = 10\npositions = \"shortformer\"\n[task]\nname = "
        "\"induction\"\nd_vocab = 12\ncopy_prob = 1\n[train]\nsteps = 900\neval_every = 15",
    };
    Random random = random_stream(seed, RANDOM_TEST, THE_REST + 2, (uint64_t)index);
    int first = random_below(&random, 1 << 30);
    if ((size_t)index >= COUNT_OF(SWEEPS)) return (Specimen){0};
    return (Specimen){zoo_format("sweep-%d", index),
                      zoo_format("[model]\nn_heads = 1\nd_model = 16\n%s\n" BRISK
                                 "[sweep]\ntrain.lr = [1e-5, 0.005, 0.05]\nseed = [%d, %d, %d]\n",
                                 SWEEPS[index], first, first + 1, first + 2),
                      NULL};
}
