#include "analyze/circuit/each_position.h"

#include <math.h>

#include "analyze/circuit/routes.h"
#include "analyze/data/focus.h"
#include "analyze/linalg/ranking.h"
#include "analyze/linalg/vector.h"

typedef struct {
    Arena *arena;
    const Model *model;
    Routes routes;
    Focus focus;
    double *shares; /* [length, n_terms] */
    Finding *positions, *outputs, *paths;
} Job;

static const double *logits_at(Job *job, int position) {
    return readout_at(&job->focus.readout, position);
}

static int explained_output(Job *job, int position) {
    int target = job->focus.row.sequence.targets[position];
    return target != UNSCORED ? target
                              : arg_max(logits_at(job, position), job->model->spec.d_vocab_out);
}

static bool measure_shares(Job *job, const Subject *subject, Error *err) {
    const Cache *cache = &job->focus.cache;
    const double *b_U = job->model->b_U;
    int length = cache->length, n_terms = job->routes.n_terms;
    int n_outputs = job->model->spec.d_vocab_out;
    Arena dry = arena_dry_run();
    flow_new(&dry, &job->routes, length);
    if (!subject_fits(subject, dry.asked, "following this row's paths", err)) return false;
    Flow flow = flow_new(job->arena, &job->routes, length);
    int *outputs = arena_new(job->arena, int, (size_t)length);
    job->shares = arena_new(job->arena, double, (size_t)length *(size_t)n_terms);
    if (!arena_ok(job->arena, err)) return false;
    for (int i = 0; i < length; i++) outputs[i] = explained_output(job, i);
    Matrix64 directions = centred_directions(job->arena, job->model, outputs, length);
    if (!arena_ok(job->arena, err)) return false;
    routes_follow(&job->routes, cache, &flow);
    for (int t = 0; t < n_terms; t++) {
        Matrix64 read = term_final(&job->routes, cache, &flow, t);
        for (int i = 0; i < length; i++)
            job->shares[i * n_terms + t] =
                matrix_dot(matrix_rows(read, i, 1), matrix_rows(directions, i, 1));
    }
    double mean_bias = b_U ? vectors()->sum(b_U, n_outputs) / n_outputs : 0;
    for (int i = 0; b_U && i < length; i++)
        job->shares[(i + 1) * n_terms - 1] += b_U[outputs[i]] - mean_bias;
    return true;
}

/* `probs` [d_vocab_out] is scratch. */
static void add_position(Job *job, int i, double *probs) {
    const Model *model = job->model;
    const Sequence *row = &job->focus.row.sequence;
    const double *shares = job->shares + i * job->routes.n_terms;
    int n_outputs = model->spec.d_vocab_out, target = row->targets[i];
    softmax(logits_at(job, i), n_outputs, probs);
    Ranking top = ranking_new(job->arena, TOP_OUTPUTS);
    for (int o = 0; o < n_outputs; o++) ranking_offer(&top, (Ranked){probs[o], {o}});
    ranking_settle(&top);
    for (int rank = 0; rank < top.count; rank++)
        put_row(job->outputs, cell_integer(i), cell_integer(rank),
                cell_text(model_output_name(job->arena, model, top.items[rank].at[0])),
                cell_number(top.items[rank].value));
    for (int t = 0; t < job->routes.n_terms; t++)
        put_row(job->paths, cell_integer(i), cell_text(job->routes.terms[t].name),
                cell_number(shares[t]));
    int prediction = arg_max(probs, n_outputs), strongest = arg_max(shares, job->routes.n_terms);
    Finding *table = job->positions;
    put_row(table, cell_integer(i), cell_text(model_token_name(job->arena, model, row->tokens[i])),
            cell_text(model_output_name(job->arena, model, prediction)),
            cell_number(probs[prediction]),
            cell_text(target == UNSCORED ? NULL : model_output_name(job->arena, model, target)),
            cell_number(target == UNSCORED ? NAN : probs[target]),
            cell_text(job->routes.terms[strongest].name), cell_number(shares[strongest]));
}

static bool add_tables(Job *job, Findings *out, Error *err) {
    static const Column POSITIONS[] = {{.name = "position"},
                                       {.name = "token"},
                                       {.name = "prediction"},
                                       {"probability", NULL, SHOW_PERCENT},
                                       {.name = "target"},
                                       {"target_probability", "its probability", SHOW_PERCENT},
                                       {.name = "strongest_path"},
                                       {"logit", "adds to its logit", SHOW_BAR},
                                       {0}};
    double *probs = arena_new(job->arena, double, (size_t)job->model->spec.d_vocab_out);
    if (!arena_ok(job->arena, err)) return false;
    job->positions = findings_table(out, "positions", "Each position's prediction", POSITIONS);
    findings_note(out, "Paths are to the target, or to the prediction where there is none. --table "
                       "paths lists them all.");
    job->outputs = findings_list(out, "outputs", "position rank output probability");
    job->paths = findings_list(out, "paths", "position path logit");
    for (int i = 0; i < job->focus.cache.length; i++) add_position(job, i, probs);
    return arena_ok(job->arena, err) && findings_ok(out, err);
}

bool paths_at_each_position(Arena *arena, const Subject *subject, Findings *out, Error *err) {
    Job job = {.arena = arena, .model = &subject->model};
    if (!routes_create(arena, job.model, &job.routes, err) ||
        !focus_run(arena, subject, &subject->data, KEEP_PATTERNS, &job.focus, err))
        return false;
    readout_begin(&job.focus.readout, job.focus.cache.final, NULL, job.focus.cache.length);
    return measure_shares(&job, subject, err) && add_tables(&job, out, err);
}
