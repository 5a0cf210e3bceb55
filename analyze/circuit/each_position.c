#include "analyze/circuit/each_position.h"

#include <math.h>

#include "analyze/circuit/routes.h"
#include "analyze/data/focus.h"
#include "analyze/linalg/ranking.h"
#include "common/base/machine.h"

typedef struct {
    Arena *arena;
    const Model *model;
    Routes routes;
    Focus focus;
    double *shares; /* [length, n_terms] */
    Finding *positions, *outputs, *paths;
} Job;

static const double *logits_at(const Job *job, int position) {
    return job->focus.cache.logits + (size_t)position * (size_t)job->model->spec.d_vocab_out;
}

static int explained_output(const Job *job, int position) {
    int target = job->focus.row.sequence.targets[position];
    return target != UNSCORED ? target
                              : arg_max(logits_at(job, position), job->model->spec.d_vocab_out);
}

static bool measure_shares(Job *job, Error *err) {
    int length = job->focus.cache.length, n_terms = job->routes.n_terms;
    size_t n_outputs = (size_t)job->model->spec.d_vocab_out;
    Arena dry = arena_dry_run();
    flow_new(&dry, &job->routes, length);
    if (!machine_fits(dry.asked, "following this row's paths", err)) return false;
    Flow flow = flow_new(job->arena, &job->routes, length);
    double *logits = arena_new(job->arena, double, (size_t)length *n_outputs);
    job->shares = arena_new(job->arena, double, (size_t)length *(size_t)n_terms);
    if (!arena_ok(job->arena, err)) return false;
    routes_follow(&job->routes, &job->focus.cache, &flow);
    for (int t = 0; t < n_terms; t++) {
        term_logits(&job->routes, &job->focus.cache, &flow, t, logits);
        for (int i = 0; i < length; i++) {
            const double *row = logits + (size_t)i * n_outputs;
            double total = 0;
            for (size_t o = 0; o < n_outputs; o++) total += row[o];
            job->shares[i * n_terms + t] =
                row[explained_output(job, i)] - total / (double)n_outputs;
        }
    }
    return true;
}

/* `probs` [d_vocab_out] is scratch. */
static void add_position(const Job *job, int i, double *probs) {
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
    return routes_create(arena, job.model, &job.routes, err) &&
           focus_run(arena, subject, &subject->data, &job.focus, err) &&
           measure_shares(&job, err) && add_tables(&job, out, err);
}
