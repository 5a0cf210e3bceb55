/* What `circuits` says of tables and of skip-trigrams. */
#include <math.h>
#include <string.h>

#include "tests/zoo/claims.h"
#include "tests/zoo/weights.h"

/* ---- Tables ---- */

/* Under --raw, the tables are those of the same weights with no norms. */
static const Model *tabled_model(const Hearing *hearing) {
    if (!strstr(hearing->command, "--raw")) return hearing->model;
    Model *raw = arena_copy(&zoo_arena, hearing->model, sizeof *raw);
    Layer *layers = zoo_new(Layer, raw->spec.n_layers);
    for (int l = 0; l < raw->spec.n_layers; l++)
        layers[l] = (Layer){.heads = raw->layers[l].heads, .b_O = raw->layers[l].b_O};
    raw->layers = layers;
    raw->ln_final = (Norm){0};
    raw->spec.normalization = NORM_NONE;
    return raw;
}

static void check_position_table(Claim *claim) {
    const Witness *w = claim->hearing->rows;
    int head = head_named(w->model, claim->texts[0]);
    int lag = (int)claim->figures->value * (says(claim, " ahead") ? -1 : 1);
    Estimate attention = lag_score(w, head, lag);
    expect_figure(claim, 1, 100 * position_peaks(tabled_model(claim->hearing), head, lag), 0);
    expect(claim, says(claim, "takes data") == isnan(attention.mean), "the data gives %.2f",
           attention.mean);
    if (isnan(attention.mean)) return;
    expect_figure(claim, 2, attention.mean, 0);
    expect_verdict(claim, attention, LOOKS_BACK,
                   says(claim, "too little") ? EVIDENCE_TOO_LITTLE
                   : says(claim, "only")     ? EVIDENCE_NO
                                             : EVIDENCE_YES);
    expect_rows_settle(claim, attention, LOOKS_BACK, 1);
}

static void check_composed_table(Claim *claim) {
    const Model *model = tabled_model(claim->hearing);
    int late = head_named(model, claim->texts[0]), early = head_named(model, claim->texts[1]);
    expect_figure(claim, 0, 100 * composed_diagonal(model, early, late), 0);
    if (!says(claim, "copies")) return;
    expect_figure(claim, 1, copying_of(model, late), 1e-4);
    expect(claim, copying_of(model, late) >= COPIES, "that is too low a score");
}

static void check_options(Claim *claim) {
    const ModelSpec *spec = &claim->hearing->model->spec;
    if (says(claim, "scores are qk")) expect_figure(claim, 0, sqrt(spec->d_head), 0);
    expect(claim, !says(claim, "norm") || spec->normalization != NORM_NONE, "there is no norm");
    expect(claim, !says(claim, "rotary") || spec->positions == POSITIONS_ROTARY, "nothing rotates");
    expect(claim, !says(claim, "smeared") || spec->smeared_keys, "no key is smeared");
    expect(claim, !says(claim, "not causal") || !mask_is_causal(*claim->hearing->model->masks),
           "it is causal");
}

/* ---- Skip-trigrams ---- */

typedef struct {
    int source, destination, output;
} Trigram;

static Trigram read_trigram(Claim *claim, const char *words) {
    const Model *model = claim->hearing->model;
    Claim part;
    Trigram trigram = {-1, -1, -1};
    if (fits("* ... * -> *", words, &part))
        trigram = (Trigram){token_shown(model, part.texts[0], false),
                            token_shown(model, part.texts[1], false),
                            token_shown(model, part.texts[2], true)};
    bool read = trigram.source >= 0 && trigram.destination >= 0 && trigram.output >= 0;
    expect(claim, read, "\"%s\" cannot be read", words);
    return read ? trigram : (Trigram){0};
}

static double change_of(const Witness *w, Trigram trigram) {
    double *changes = zoo_new(double, w->model->spec.d_vocab_out);
    trigram_changes(average_context(w), trigram.source, trigram.destination, changes);
    return changes[trigram.output];
}

static bool follows(const Sequence *row, int d, int source) {
    for (int s = 0; s < d; s++)
        if (row->tokens[s] == source) return true;
    return false;
}

/* Fills counts[d_vocab_out] with the targets at that destination after that source. */
static int count_targets(const Witness *w, int source, int destination, int *counts) {
    int total = 0;
    memset(counts, 0, sizeof *counts * (size_t)w->model->spec.d_vocab_out);
    for (const Row *row = w->rows; row < w->rows + w->n_rows; row++)
        for (int d = 1; d < w->length; d++) {
            const Sequence *at = &row->sequence;
            if (at->tokens[d] != destination || at->targets[d] == UNSCORED ||
                !follows(at, d, source))
                continue;
            counts[at->targets[d]]++;
            total++;
        }
    return total;
}

static int count_of(const Witness *w, Trigram trigram) {
    int *counts = zoo_new(int, w->model->spec.d_vocab_out);
    count_targets(w, trigram.source, trigram.destination, counts);
    return counts[trigram.output];
}

static double observed_change(const Witness *w, Trigram trigram) {
    Cellwise with = cellwise_new(w), without = cellwise_new(w);
    for (int r = 0; r < w->n_rows; r++)
        for (int d = 1; d < w->length; d++) {
            const Sequence *row = &w->rows[r].sequence;
            if (row->tokens[d] == trigram.destination && row->targets[d] != UNSCORED)
                (follows(row, d, trigram.source) ? with : without)[r * w->length + d] =
                    exp(log_probability(w->runs[r].logits, d, trigram.output));
        }
    return mean_of(w, with).mean - mean_of(w, without).mean;
}

static void check_no_trigram(Claim *claim) {
    const Witness *w = claim->hearing->rows;
    const ModelSpec *spec = &w->model->spec;
    const Context *context = average_context(w);
    double *changes = zoo_new(double, spec->d_vocab_out), largest = 0;
    int *counts = zoo_new(int, spec->d_vocab_out);
    bool all = !says(claim, "occur");
    for (int source = 0; source < spec->d_vocab; source++)
        for (int destination = 0; destination < spec->d_vocab; destination++) {
            if (!count_targets(w, source, destination, counts) && !all) continue;
            trigram_changes(context, source, destination, changes);
            for (int o = 0; o < spec->d_vocab_out; o++)
                if (all || counts[o]) largest = fmax(largest, changes[o]);
        }
    expect(claim, largest < claim->figures->value, "one raises it by %.3f", largest);
    if (!says(claim, "nearest")) return;
    expect_figure(claim, 1, largest, 0);
    expect_figure(claim, 1, change_of(w, read_trigram(claim, claim->texts[1])), 0);
}

static void check_unseen(Claim *claim) {
    Trigram trigram = read_trigram(claim, claim->texts[0]);
    expect_figure(claim, 0, change_of(claim->hearing->rows, trigram), 0);
    expect(claim, count_of(claim->hearing->rows, trigram) == 0, "it occurs");
}

static void check_refuted(Claim *claim) {
    Claim part;
    for (const char *rest = zoo_format("%s; ", claim->texts[0]);
         fits("*; *", rest, &part) && strstr(rest, "..."); rest = part.texts[1]) {
        double observed = observed_change(claim->hearing->rows, read_trigram(claim, part.texts[0]));
        expect(claim, observed < claim->figures->value, "that of %s is %.3f", part.texts[0],
               observed);
    }
}

static void check_listed(Claim *claim) {
    const Witness *w = claim->hearing->rows;
    Trigram trigram = read_trigram(claim, claim->texts[0]);
    expect_figure(claim, 0, change_of(w, trigram), 0);
    expect_figure(claim, 1, observed_change(w, trigram), 0);
    expect_figure(claim, 2, count_of(w, trigram), 0);
}

void judge_trigrams(const Hearing *hearing) {
    const Value *table = value_get(hearing->json, "skip_trigrams");
    for (size_t i = 0; table && i < table->count; i++) {
        const Value *row = table->items[i];
        if (isnan(number_in(row, "observed_change"))) continue;
        judge_sentence(
            hearing,
            zoo_format(
                "Table: the trigram %s has a change of %.4f, observed %.4f, and a count of %.0f.",
                string_in(row, "trigram"), number_in(row, "change"),
                number_in(row, "observed_change"), number_in(row, "count")));
    }
}

#define PEAK "*'s position table peaks # {back|ahead} (#% of its rows)"
#define OWN_TOKEN "*'s qk through * peaks at the destination's own token (#% of its rows)"
#define NO_TRIGRAM                                                                                 \
    "Of the first layer's skip-trigrams that *, none raises a probability by # in an average "     \
    "context"

Kind CIRCUITS_KINDS[] = {
    KIND(PEAK ", and on this data the head looks there (# of its attention).",
         check_position_table),
    KIND(PEAK
         ", but on this data only # of the head's attention goes there; to look there takes #.",
         check_position_table),
    KIND(PEAK ", and on this data # of the head's attention goes there. To look there takes #: too "
              "little evidence (*).",
         check_position_table),
    KIND(PEAK "; it takes data{ with positions that far in|} to show whether attention follows.",
         check_position_table),
    KIND(OWN_TOKEN ".", check_composed_table),
    KIND(OWN_TOKEN ", and its ov copies (#).", check_composed_table),
    KIND(NO_TRIGRAM ".", check_no_trigram),
    KIND(NO_TRIGRAM "; the nearest is *, at #.", check_no_trigram),
    KIND("The largest change found, #, is of *, which was not seen in the data; --by-change lists "
         "such trigrams too.",
         check_unseen),
    KIND("The data does not bear out these skip-trigrams, whose observed change is under #: *.",
         check_refuted),
    KIND("Table: the trigram * has a change of #, observed #, and a count of #.", check_listed),
    KIND("By position, by token and size are a table's root mean square, *. Attention scores are "
         "qk / #*.",
         check_options),
    KIND("Under rotary positions qk holds at distance 0 only.", check_options),
    KIND("Keys are smeared: qk applies to a source's own token in its head's own_key_share, and to "
         "the token before it in the rest.",
         check_options),
    KIND("These tables are raw: they leave out the norms' gains and centring.", check_options),
    KIND("There are no skip-trigrams: they take a destination to see just the earlier tokens, and "
         "the first layer's model.mask is not causal.",
         check_options),
    KIND("Here the source is the token that the earlier head attended to.", NULL),
    KIND("Rank counts the singular values that hold #% of the squared norm.", NULL),
    KIND("p is the output's probability* with one source among *, and change is from none.", NULL),
    KIND("Observed is the whole model's probability at the destinations in the data that follow "
         "the source, *",
         NULL),
    KIND("Top entries and diagonals are from each table's # rows of largest norm; --shortlist "
         "searches more.",
         NULL),
    KIND("Only the # largest of # composed tables were examined; --heads examines all those of the "
         "heads that it names.",
         NULL),
    KIND("Skip-trigrams were counted in the data's first # rows alone.", NULL),
    KIND("Skip-trigrams were searched on a shortlist of pairs. For a full search, narrow it with "
         "--sources or --destinations.",
         NULL),
    {0},
};
