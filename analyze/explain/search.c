/* Measuring every edge again after each cut would take quadratic time. Instead a round measures
 * them once, lines up those that cost less than a bar, and measures cutting the first one, the
 * first two, and so on. It stops at the first that now costs more, so that two edges which cover
 * for each other never both go. The bar rises to the threshold in stages. */
#include "analyze/explain/search.h"

#include <math.h>
#include <string.h>

#include "analyze/linalg/ranking.h"

/* An edge that cost this many times the bar is not measured again until the last stage. */
static const double OUT_OF_REACH = 3;

typedef struct {
    double bar; /* as a share of the threshold */
    bool only_logits, thorough;
} Stage;

/* Edges into the logits go first: a head that loses its last reader loses its inputs for free. */
static const Stage STAGES[] = {{1.0 / 9, .only_logits = true},
                               {.bar = 1.0 / 9},
                               {.bar = 1.0 / 3},
                               {.bar = 1},
                               {1, .thorough = true}};

typedef struct {
    Subject subject; /* its passes are many and short, so they show no progress of their own */
    Watcher watcher;
    Criterion criterion;
    const Model *model;
    Edge *edges;      /* [n_edges], in the graph's order */
    double *costs;    /* of each when it was last measured; -INFINITY before that */
    int *measured_at; /* n_cut at that time */
    int n_edges, n_cut;
    bool *cut;
    double cost; /* with those cut */
    Pruning *result;

    Ranked *line;    /* the edges of one pass, */
    bool *trials;    /* the sets that they make, */
    Effect *effects; /* and what those do */
} Search;

static bool is_live(const Search *search, int e) {
    return !search->cut[edge_place(search->model, search->edges[e])];
}

static void cut_edge(Search *search, int e, double cost) {
    search->cut[edge_place(search->model, search->edges[e])] = true;
    search->result->edges[search->n_cut++] = search->edges[e];
    search->result->costs[search->n_cut] = search->cost = cost;
}

static bool is_read(const Search *search, int head) {
    for (Edge edge = {WRITER_HEADS + head, 0}; edge.reader <= logits_reader(search->model);
         edge.reader++)
        if (edge_exists(search->model, edge) && !search->cut[edge_place(search->model, edge)])
            return true;
    return false;
}

/* From the last reader back, so that one sweep finds them all. */
static void cut_unread_heads(Search *search) {
    for (int e = search->n_edges - 1; e >= 0; e--) {
        int reader = search->edges[e].reader;
        if (is_live(search, e) && reader != logits_reader(search->model) &&
            !is_read(search, reader / READERS_PER_HEAD))
            cut_edge(search, e, search->cost);
    }
}

/* Cuts each of the first `count` in line: alone, or with all before it. */
static bool run_pass(Search *search, size_t count, bool cumulative, Error *err) {
    size_t size = edge_set_size(search->model);
    for (size_t t = 0; t < count; t++) {
        bool *trial = search->trials + t * size;
        memcpy(trial, cumulative && t > 0 ? trial - size : search->cut, size);
        trial[edge_place(search->model, search->edges[search->line[t].at[0]])] = true;
    }
    Ablation ablation = {.with = ABLATE_RESAMPLE,
                         .n_trials = (int)count,
                         .cuts = search->trials,
                         .baseline_cut = search->cut,
                         .criterion = search->criterion};
    return count == 0 || ablation_measure(&search->subject, &ablation, search->effects, err);
}

static bool in_stage(const Search *search, Stage stage, int e) {
    return is_live(search, e) &&
           (!stage.only_logits || search->edges[e].reader == logits_reader(search->model));
}

static bool update_costs(Search *search, Stage stage, double bar, Error *err) {
    size_t count = 0;
    for (int e = 0; e < search->n_edges; e++)
        if (in_stage(search, stage, e) && search->measured_at[e] != search->n_cut &&
            (stage.thorough || search->costs[e] < OUT_OF_REACH * bar))
            search->line[count++].at[0] = e;
    if (!run_pass(search, count, false, err)) return false;
    for (size_t t = 0; t < count; t++) {
        search->costs[search->line[t].at[0]] = search->effects[t].change;
        search->measured_at[search->line[t].at[0]] = search->n_cut;
        search->result->costs[search->n_cut] = search->cost = search->effects[t].baseline_cost;
    }
    return true;
}

/* Lines up the stage's edges that cost less than the bar, cheapest first. */
static size_t line_up(Search *search, Stage stage, double bar) {
    size_t count = 0;
    for (int e = 0; e < search->n_edges; e++)
        if (in_stage(search, stage, e) && search->costs[e] < bar)
            search->line[count++] = (Ranked){-search->costs[e], {e}};
    sort_ranked(search->line, count);
    return count;
}

static bool run_stage(Search *search, Stage stage, double threshold, Error *err) {
    double bar = stage.bar * threshold;
    for (bool again = true; again;) {
        watcher_tell(search->watcher, "edge", search->n_cut, search->n_edges);
        if (!update_costs(search, stage, bar, err)) return false;
        size_t count = line_up(search, stage, bar), taken = 0;
        if (!run_pass(search, count, true, err)) return false;
        /* The first was just measured alone, so every round with a line cuts something. */
        for (; taken < count && (taken == 0 || search->effects[taken].cost - search->cost < bar);
             taken++)
            cut_edge(search, search->line[taken].at[0], search->effects[taken].cost);
        cut_unread_heads(search);
        again = taken < count || (stage.thorough && taken > 0);
    }
    return true;
}

static bool run_search(Search *search, double threshold, Error *err) {
    for (int e = 0; e < search->n_edges; e++) {
        search->costs[e] = -INFINITY;
        search->measured_at[e] = -1;
    }
    for (size_t s = 0; s < COUNT_OF(STAGES); s++)
        if (!run_stage(search, STAGES[s], threshold, err)) return false;
    Pruning *result = search->result;
    result->n_kept = 0;
    for (int e = 0; e < search->n_edges; e++)
        if (is_live(search, e)) result->edges[search->n_cut + result->n_kept++] = search->edges[e];
    return true;
}

bool prune_edges(Arena *arena, const Subject *subject, Criterion criterion, double threshold,
                 Pruning *pruning, Error *err) {
    Arena scratch = {0};
    Search search = {.subject = *subject,
                     .watcher = subject->watcher,
                     .criterion = criterion,
                     .model = &subject->model,
                     .result = pruning};
    search.subject.watcher = (Watcher){0};
    search.edges = graph_edges(&scratch, search.model, &search.n_edges);
    size_t n_edges = (size_t)search.n_edges;
    search.costs = arena_new(&scratch, double, n_edges);
    search.measured_at = arena_new(&scratch, int, n_edges);
    search.line = arena_new(&scratch, Ranked, n_edges);
    search.effects = arena_new(&scratch, Effect, n_edges);
    search.cut = arena_new(&scratch, bool, edge_set_size(search.model));
    search.trials = ablation_new_cuts(&scratch, search.model, search.n_edges, err);
    *pruning = (Pruning){.edges = arena_new(arena, Edge, n_edges),
                         .costs = arena_new(arena, double, n_edges + 1),
                         .n_edges = search.n_edges};
    bool ok = search.trials && arena_ok(&scratch, err) && arena_ok(arena, err) &&
              run_search(&search, threshold, err);
    watcher_tell(search.watcher, "edge", search.n_edges, search.n_edges);
    arena_free(&scratch);
    return ok;
}

bool list_circuit(Arena *arena, const Model *model, const bool *circuit, Pruning *pruning,
                  Error *err) {
    *pruning = (Pruning){0};
    const Edge *edges = graph_edges(arena, model, &pruning->n_edges);
    pruning->edges = arena_new(arena, Edge, (size_t)pruning->n_edges);
    if (!arena_ok(arena, err)) return false;
    for (int e = 0; e < pruning->n_edges; e++)
        pruning->n_kept += circuit[edge_place(model, edges[e])];
    int next[] = {0, pruning->n_edges - pruning->n_kept};
    for (int e = 0; e < pruning->n_edges; e++)
        pruning->edges[next[circuit[edge_place(model, edges[e])]]++] = edges[e];
    return true;
}

void cut_all_but(const Model *model, const Pruning *pruning, int n_kept, bool *cut) {
    for (int e = 0; e < pruning->n_edges - n_kept; e++)
        cut[edge_place(model, pruning->edges[e])] = true;
}
