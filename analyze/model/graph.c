#include "analyze/model/graph.h"

#include <string.h>
#include <strings.h>

#include "common/base/words.h"

/* The layer of a reader's head; n_layers for the logits. */
static int reader_layer(const Model *model, int reader) {
    return reader == logits_reader(model) ? model->spec.n_layers
                                          : model->heads[reader / READERS_PER_HEAD].layer;
}

static bool hears_positions(const Model *model, int reader) {
    int into = reader == logits_reader(model) ? INTO_V : reader % READERS_PER_HEAD;
    const ModelSpec *spec = &model->spec;
    if (spec_positions_in_stream(spec)) return true;
    if (spec_positions_in_qk(spec) || spec_rotates(spec)) return into != INTO_V;
    return spec_is_relative(spec) && into == INTO_K;
}

bool edge_exists(const Model *model, Edge edge) {
    if (edge.writer == WRITER_TOKENS) return true;
    if (edge.writer == WRITER_POSITIONS) return hears_positions(model, edge.reader);
    return model->heads[edge.writer - WRITER_HEADS].layer < reader_layer(model, edge.reader);
}

Edge *graph_edges(Arena *arena, const Model *model, int *n_edges) {
    size_t most = edge_set_size(model);
    Edge *edges = arena_new(arena, Edge, most > INT32_MAX ? SIZE_MAX : most);
    *n_edges = 0;
    for (Edge edge = {0}; edges && edge.reader <= logits_reader(model); edge.reader++)
        for (edge.writer = 0; edge.writer < count_writers(model); edge.writer++)
            if (edge_exists(model, edge)) edges[(*n_edges)++] = edge;
    return edges;
}

const char *writer_name(const Model *model, int writer) {
    if (writer >= WRITER_HEADS) return model->heads[writer - WRITER_HEADS].name;
    return writer == WRITER_TOKENS ? "tokens" : "positions";
}

const char *reader_name(const Model *model, int reader) {
    return reader == logits_reader(model) ? "logits" : model->heads[reader / READERS_PER_HEAD].name;
}

const char *reader_input(const Model *model, int reader) {
    static const char *const INPUTS[] = {"q", "k", "v"};
    return reader == logits_reader(model) ? "logits" : INPUTS[reader % READERS_PER_HEAD];
}

Phrase edge_name(const Model *model, Edge edge) {
    bool into_head = edge.reader != logits_reader(model);
    return phrase_format("%s>%s%s%s", writer_name(model, edge.writer),
                         reader_name(model, edge.reader), into_head ? "." : "",
                         into_head ? reader_input(model, edge.reader) : "");
}

void edge_set_add_writer(const Model *model, bool *set, int writer) {
    for (Edge edge = {writer, 0}; edge.reader <= logits_reader(model); edge.reader++)
        if (edge_exists(model, edge)) set[edge_place(model, edge)] = true;
}

void edge_set_invert(const Model *model, bool *set) {
    for (Edge edge = {0}; edge.reader <= logits_reader(model); edge.reader++)
        for (edge.writer = 0; edge.writer < count_writers(model); edge.writer++)
            set[edge_place(model, edge)] =
                edge_exists(model, edge) && !set[edge_place(model, edge)];
}

static bool hears_the_same(const Model *model, const bool *before, const bool *after,
                           const bool *untouched, int reader) {
    for (Edge edge = {0, reader}; edge.writer < count_writers(model); edge.writer++) {
        if (!edge_exists(model, edge)) continue;
        bool was_cut = before && before[edge_place(model, edge)];
        bool is_cut = after[edge_place(model, edge)];
        bool carries_change =
            !is_cut && edge.writer >= WRITER_HEADS && !untouched[edge.writer - WRITER_HEADS];
        if (is_cut != was_cut || carries_change) return false;
    }
    return true;
}

void find_untouched_heads(const Model *model, const bool *before, const bool *after,
                          bool *untouched, bool *same_input) {
    for (int h = 0; h < model->total_heads; h++) untouched[h] = true;
    for (int reader = 0; reader < logits_reader(model); reader++) {
        bool same = hears_the_same(model, before, after, untouched, reader);
        untouched[reader / READERS_PER_HEAD] &= same;
        if (same_input) same_input[reader] = same;
    }
}

void find_unheard_heads(const Model *model, const bool *cut, bool *unheard) {
    for (int h = model->total_heads - 1; h >= 0; h--) {
        unheard[h] = cut[edge_place(model, (Edge){WRITER_HEADS + h, logits_reader(model)})];
        for (Edge edge = {WRITER_HEADS + h, 0}; edge.reader < logits_reader(model); edge.reader++)
            if (edge_exists(model, edge) && !cut[edge_place(model, edge)])
                unheard[h] &= unheard[edge.reader / READERS_PER_HEAD];
    }
}

static bool parse_writer(const Model *model, const char *name, int *writer, Error *err) {
    Nearest nearest = {.word = name};
    for (*writer = 0; *writer < count_writers(model); ++*writer) {
        if (strcasecmp(name, writer_name(model, *writer)) == 0) return true;
        if (*writer < WRITER_HEADS) nearest_offer(&nearest, writer_name(model, *writer));
    }
    return bad_input(err,
                     "an edge starts at tokens, positions or one of the model's heads, not %s%s",
                     name, nearest_hint(&nearest).text);
}

/* The readers first .. last that "logits", "L1H0" or "L1H0.k" stands for. */
static bool parse_readers(const Model *model, char *name, int *first, int *last, Error *err) {
    *first = *last = logits_reader(model);
    if (strcasecmp(name, "logits") == 0) return true;
    char *input = strchr(name, '.');
    if (input) *input++ = '\0';
    int head;
    if (!model_find_head(model, name, &head, err)) return false;
    *first = READERS_PER_HEAD * head;
    *last = *first + INTO_V;
    if (!input) return true;
    while (*first <= *last && strcasecmp(input, reader_input(model, *first)) != 0) ++*first;
    if (*first > *last) return bad_input(err, "a head's inputs are q, k and v, not %s", input);
    *last = *first;
    return true;
}

static bool parse_edge(const Model *model, Phrase word, bool *set, Error *err) {
    char *arrow = strpbrk(word.text, ">:");
    if (!arrow) return bad_input(err, "write an edge as L0H1:L1H0.k or L1H0:logits");
    if (arrow > word.text && arrow[-1] == '-') arrow[-1] = '\0';
    *arrow = '\0';
    Edge edge;
    int last, found = 0;
    if (!parse_writer(model, word.text, &edge.writer, err) ||
        !parse_readers(model, arrow + 1, &edge.reader, &last, err))
        return false;
    for (; edge.reader <= last; edge.reader++)
        if (edge_exists(model, edge)) found += set[edge_place(model, edge)] = true;
    if (found) return true;
    if (edge.writer != WRITER_POSITIONS)
        return bad_input(err, "a head is read only by later layers and the logits");
    return bad_input(err, "with positions = \"%s\", positions do not reach that reader",
                     POSITIONS_NAMES[model->spec.positions]);
}

bool edge_set_parse(const Model *model, const char *list, bool *set, Error *err) {
    if (count_words(list) == 0) return bad_input(err, "name some edges, as in L0H1:L1H0.k");
    if (strcasecmp(list, "all") == 0) {
        for (int w = 0; w < count_writers(model); w++) edge_set_add_writer(model, set, w);
        return true;
    }
    for (Phrase word; next_word(&list, &word);)
        if (!parse_edge(model, word, set, err)) return error_in(err, "edge %s: ", word.text);
    return true;
}
