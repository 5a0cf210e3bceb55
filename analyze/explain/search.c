/* Measuring every edge again after each cut would take quadratic time. Instead a round lines up the
 * edges that cost less than a bar, and measures cutting more and more of that line. It stops where
 * the cost jumps, so that two edges which cover for each other never both go. The bar rises to the
 * threshold in stages. An edge's cost is at first its score by integrated gradients, and is
 * measured exactly only once the bar comes near it. */
#include "analyze/explain/search.h"

#include <math.h>
#include <string.h>

#include "analyze/linalg/ranking.h"

/* An edge that cost this many times the bar is not measured until the last stage. */
static const double OUT_OF_REACH = 3;

enum { MOST_BLOCKS = 8 }; /* into which one pass divides a line */

typedef enum {
    INTO_LOGITS, /* just those edges, all measured */
    BY_SCORES,   /* one round, which measures only the edges that have no score */
    NEAR_BAR,    /* measures those within reach of the bar */
    THOROUGH,    /* measures all, until a round cuts none */
} StageKind;

typedef struct {
    StageKind kind;
    double bar; /* as a share of the threshold */
} Stage;

/* Edges into the logits go first: a head that loses its last reader loses its inputs for free. */
static const Stage STAGES[] = {{INTO_LOGITS, 1.0 / 9}, {BY_SCORES, 1.0 / 9}, {NEAR_BAR, 1.0 / 9},
                               {NEAR_BAR, 1.0 / 3},    {NEAR_BAR, 1},        {THOROUGH, 1}};

typedef struct {
    Subject subject; /* its passes are many and short, so they show no progress of their own */
    Watcher watcher;
    PruningRequest request;
    const Model *model;
    Edge *edges;      /* [n_edges], in the graph's order */
    double *costs;    /* of each when it was last measured; its score before that */
    int *measured_at; /* n_cut at that time, or -1 */
    int n_edges, n_cut;
    bool *cut, *unheard; /* the second is [total_heads] */
    double cost;         /* with those cut */
    bool spent;          /* the next cut would pass most_cost */
    Pruning *result;

    Ranked *line;    /* the edges of one pass, */
    bool *trials;    /* the sets that they make, */
    Effect *effects; /* and what those do */
} Search;

static bool is_live(const Search *search, int e) {
    return !search->cut[edge_place(search->model, search->edges[e])];
}

static void cut_edge(Search *search, int e) {
    search->cut[edge_place(search->model, search->edges[e])] = true;
    search->result->edges[search->n_cut++] = search->edges[e];
}

static void cut_unheard_heads(Search *search) {
    find_unheard_heads(search->model, search->cut, search->unheard);
    for (int e = search->n_edges - 1; e >= 0; e--) {
        int reader = search->edges[e].reader;
        if (is_live(search, e) && reader != logits_reader(search->model) &&
            search->unheard[reader / READERS_PER_HEAD])
            cut_edge(search, e);
    }
}

/* Cuts each block of `stride` among line[count]: alone, or with all before it. */
static bool run_pass(Search *search, const Ranked *line, size_t count, size_t stride,
                     bool cumulative, Error *err) {
    size_t size = edge_set_size(search->model);
    for (size_t i = 0; i < count; i++) {
        bool *trial = search->trials + i / stride * size;
        if (i % stride == 0) memcpy(trial, cumulative && i > 0 ? trial - size : search->cut, size);
        trial[edge_place(search->model, search->edges[line[i].at[0]])] = true;
    }
    Ablation ablation = {.with = ABLATE_RESAMPLE,
                         .n_trials = (int)((count + stride - 1) / stride),
                         .cuts = search->trials,
                         .baseline_cut = search->cut,
                         .criterion = search->request.criterion};
    if (count == 0) return true;
    if (!ablation_measure(&search->subject, &ablation, search->effects, err)) return false;
    search->cost = search->effects[0].baseline_cost;
    return true;
}

static bool in_stage(const Search *search, Stage stage, int e) {
    return is_live(search, e) &&
           (stage.kind != INTO_LOGITS || search->edges[e].reader == logits_reader(search->model));
}

/* It is the positions' edges that have no score. */
static bool needs_measuring(const Search *search, Stage stage, double bar, int e) {
    if (!in_stage(search, stage, e) || search->measured_at[e] == search->n_cut) return false;
    if (stage.kind == BY_SCORES) return search->edges[e].writer == WRITER_POSITIONS;
    return stage.kind != NEAR_BAR || search->costs[e] < OUT_OF_REACH * bar;
}

static bool update_costs(Search *search, Stage stage, double bar, Error *err) {
    size_t count = 0;
    for (int e = 0; e < search->n_edges; e++)
        if (needs_measuring(search, stage, bar, e)) search->line[count++].at[0] = e;
    if (!run_pass(search, search->line, count, 1, false, err)) return false;
    for (size_t t = 0; t < count; t++) {
        search->costs[search->line[t].at[0]] = search->effects[t].change;
        search->measured_at[search->line[t].at[0]] = search->n_cut;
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

/* Cuts the first `count` in line, up to the first that costs `bar` or would pass most_cost. A block
 * that is cheap enough for its size goes whole, and the first that does not is divided again. */
static bool cut_line(Search *search, size_t count, double bar, size_t *taken, Error *err) {
    const PruningRequest *request = &search->request;
    *taken = 0;
    for (size_t end = count; *taken < count;) {
        size_t stride = (end - *taken + MOST_BLOCKS - 1) / MOST_BLOCKS;
        double allowed = fmin(bar * (double)stride, request->threshold);
        if (!run_pass(search, search->line + *taken, end - *taken, stride, true, err)) return false;
        const Effect *block = search->effects;
        for (; *taken < end && block->cost - search->cost < allowed &&
               block->cost <= request->most_cost;
             block++) {
            for (size_t i = 0; i < stride && *taken < end; i++)
                cut_edge(search, search->line[(*taken)++].at[0]);
            search->cost = block->cost;
        }
        if (*taken == end) {
            end = count;
        } else if (stride > 1) {
            end = *taken + stride < end ? *taken + stride : end;
        } else {
            int e = search->line[*taken].at[0];
            search->costs[e] = block->cost - search->cost;
            search->measured_at[e] = search->n_cut;
            search->spent = search->costs[e] < bar;
            break;
        }
    }
    return true;
}

static bool run_stage(Search *search, Stage stage, Error *err) {
    double bar = stage.bar * search->request.threshold;
    for (bool again = true; again && !search->spent;) {
        watcher_tell(search->watcher, "edge", search->n_cut, search->n_edges);
        if (!update_costs(search, stage, bar, err)) return false;
        size_t count = line_up(search, stage, bar), taken;
        if (!cut_line(search, count, bar, &taken, err)) return false;
        cut_unheard_heads(search);
        again = stage.kind != BY_SCORES && (taken < count || (stage.kind == THOROUGH && taken > 0));
    }
    return true;
}

static bool run_search(Search *search, Error *err) {
    for (int e = 0; e < search->n_edges; e++) {
        search->costs[e] =
            fabs(search->request.scores[edge_place(search->model, search->edges[e])]);
        search->measured_at[e] = -1;
    }
    for (size_t s = 0; s < COUNT_OF(STAGES); s++)
        if (!run_stage(search, STAGES[s], err)) return false;
    Pruning *result = search->result;
    for (int e = 0; e < search->n_edges; e++)
        if (is_live(search, e)) result->edges[search->n_cut + result->n_kept++] = search->edges[e];
    return true;
}

bool prune_edges(Arena *arena, const Subject *subject, PruningRequest request, Pruning *pruning,
                 Error *err) {
    Arena scratch = {0};
    Search search = {.subject = *subject,
                     .watcher = subject->watcher,
                     .request = request,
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
    search.unheard = arena_new(&scratch, bool, (size_t)search.model->total_heads);
    search.trials = ablation_new_cuts(&scratch, search.model, search.n_edges, err);
    *pruning = (Pruning){.edges = arena_new(arena, Edge, n_edges), .n_edges = search.n_edges};
    bool ok = search.trials && arena_ok(&scratch, err) && arena_ok(arena, err) &&
              run_search(&search, err);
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
